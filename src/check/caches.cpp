#include "check/caches.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "check/random_rows.hpp"
#include "core/arithmetic.hpp"

namespace foveal::check {
namespace {

template <class Operation>
Operation with_extras(const CacheTensors& cache, Operation operation) {
  operation.k_scales = cache.k_scales;
  operation.v_scales = cache.v_scales;
  operation.page_table = cache.page_table;
  operation.ring = cache.ring;
  return operation;
}

// The nearest one in which the bytes of a row are adjacent, and start on an even one.
Layout suited_to_blocks(Layout layout) {
  if (layout.axis_order.back() != core::channel_axis) layout.axis_order = token_major.axis_order;
  layout.row_gap *= 2;
  layout.misalignment *= 2;
  return layout;
}

}  // namespace

CacheView CacheTensors::view() const {
  const auto copied = [](const Tensor& scales) { return scales.dtype == f16 ? scales : Tensor{}; };
  return {k, v, copied(k_scales), copied(v_scales), page_table, ring};
}

Attend CacheTensors::in(Attend attend) const {
  attend.k = k;
  attend.v = v;
  return with_extras(*this, attend);
}

Append CacheTensors::in(Append append) const {
  append.k_cache = k;
  append.v_cache = v;
  return with_extras(*this, append);
}

CacheTensors empty_cache(Trial& trial, const Sizes& sizes, const CacheKind& kind) {
  CacheTensors cache{.ring = kind.is_ring};
  Shape shape{sizes.batch, sizes.kv_heads, sizes.kv_length, 0};
  if (kind.page_size != 0) {
    const std::int64_t sequence_pages = core::divide_up(sizes.kv_length, kind.page_size);
    const std::vector<std::int64_t> pages =
        trial.random().permutation(sizes.batch * sequence_pages);
    cache.page_table =
        trial.tensor(FOVEAL_DTYPE_I32, {sizes.batch, sequence_pages}, [&](const Index& index) {
          return pages[static_cast<std::size_t>(index[0] * sequence_pages + index[1])];
        });
    shape = {std::ssize(pages), sizes.kv_heads, kind.page_size, 0};
  }
  constexpr std::array head_scales{0.7, 1.3, 0.9, 1.1, 0.55};
  std::size_t heads = 0;
  const auto place = [&](Tensor& rows, Tensor& scales, foveal_dtype dtype, std::int64_t channels) {
    const core::CacheFormat& format = core::cache_format(dtype);
    shape.back() = format.row_elements(channels);
    rows = trial.arena().place(dtype, shape,
                               format.has_blocks() ? suited_to_blocks(kind.layout) : kind.layout);
    shape.back() = format.row_scales(channels);
    if (shape.back() != 0) scales = trial.arena().place(f16, shape, kind.layout);
    // Not random, so that two caches of one text hold the same quants.
    if (format.scales == FOVEAL_SCALES_PER_HEAD)
      scales = trial.tensor(f32, {sizes.kv_heads}, [&](const Index&) {
        return head_scales.at(heads++ % head_scales.size());
      });
  };
  place(cache.k, cache.k_scales, sizes.dtype, sizes.head_dim);
  place(cache.v, cache.v_scales,
        sizes.value_dtype != FOVEAL_DTYPE_NONE ? sizes.value_dtype : sizes.dtype,
        sizes.value_dim != 0 ? sizes.value_dim : sizes.head_dim);
  return cache;
}

CacheTensors random_cache(Trial& trial, const Sizes& sizes, const CacheKind& kind) {
  const CacheTensors cache = empty_cache(trial, sizes, kind);
  for (const auto& [rows, scales] :
       {std::pair(cache.k, cache.k_scales), {cache.v, cache.v_scales}}) {
    const std::function<double()> next =
        random_elements(core::cache_format(rows.dtype), trial.random());
    trial.arena().fill(rows, [&](const Index&) { return next(); });
    if (scales.dtype == f16)
      trial.arena().fill(scales, [&](const Index&) { return trial.random().int8_scale(); });
  }
  return cache;
}

Attend cached_attend(Trial& trial, const Sizes& sizes, const CacheKind& kind) {
  Sizes queries = sizes;
  queries.kv_length = 0;
  if (core::cache_format(sizes.dtype).is_quantized()) queries.dtype = f16;
  const Attend attend = trial.random_attend(queries);
  return random_cache(trial, sizes, kind).in(attend);
}

Append random_append(Trial& trial, const Sizes& sizes, foveal_dtype dtype, const CacheKind& kind) {
  const CacheTensors cache = empty_cache(trial, sizes, kind);
  const auto rows = [&](const Tensor& cached) {
    const std::int64_t channels =
        core::cache_format(cached.dtype).channels(cached.shape[core::channel_axis]);
    return trial.tensor(dtype, {sizes.batch, sizes.kv_heads, sizes.q_length, channels},
                        trial.normal(), kind.layout);
  };
  return cache.in(Append{.k = rows(cache.k), .v = rows(cache.v)});
}

Buffer huge_buffer(const Device& device, std::uint64_t size_bytes) {
  try {
    return device.create_buffer(size_bytes);
  } catch (const Error& error) {
    if (error.status() != FOVEAL_ERROR_OUT_OF_MEMORY) throw;
    throw Skip(error.what());
  }
}

Rotary rotary_tables(Trial& trial, std::int64_t positions, std::int64_t pairs, foveal_dtype dtype) {
  const auto angle = [pairs](const Index& index) {
    return static_cast<double>(index[0]) *
           std::pow(1e4, -static_cast<double>(index[1]) / static_cast<double>(pairs));
  };
  const Shape shape{positions, pairs};
  return {.cos = trial.tensor(dtype, shape, [&](const Index& at) { return std::cos(angle(at)); }),
          .sin = trial.tensor(dtype, shape, [&](const Index& at) { return std::sin(angle(at)); })};
}

Tensor packed(const Tensor& rows) {
  if (rows.dtype == FOVEAL_DTYPE_NONE) return rows;
  Tensor view = rows;
  view.rank = rows.rank - 1;
  std::uint32_t axis = 0;
  for (const core::Axis source : {core::token_axis, core::head_axis, core::channel_axis}) {
    view.shape[axis] = rows.shape[source];
    view.strides[axis++] = rows.strides[source];
  }
  return view;
}

}  // namespace foveal::check
