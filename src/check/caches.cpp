#include "check/caches.hpp"

#include <algorithm>
#include <cmath>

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

}  // namespace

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
    const std::int64_t entry_pages = core::divide_up(sizes.kv_length, kind.page_size);
    const std::vector<std::int64_t> pages = trial.random().permutation(sizes.batch * entry_pages);
    cache.page_table =
        trial.tensor(FOVEAL_DTYPE_I32, {sizes.batch, entry_pages}, [&](const Index& index) {
          return pages[static_cast<std::size_t>(index[0] * entry_pages + index[1])];
        });
    shape = {std::ssize(pages), sizes.kv_heads, kind.page_size, 0};
  }
  const auto place = [&](Tensor& rows, Tensor& scales, std::int64_t channels) {
    shape.back() = channels;
    rows = trial.arena().place(sizes.dtype, shape, kind.layout);
    shape.back() = core::divide_up(channels, core::scale_group_channels);
    if (sizes.dtype == i8) scales = trial.arena().place(f16, shape, kind.layout);
  };
  place(cache.k, cache.k_scales, sizes.head_dim);
  place(cache.v, cache.v_scales, sizes.value_dim != 0 ? sizes.value_dim : sizes.head_dim);
  return cache;
}

CacheTensors random_cache(Trial& trial, const Sizes& sizes, const CacheKind& kind) {
  const CacheTensors cache = empty_cache(trial, sizes, kind);
  for (const auto& [rows, scales] :
       {std::pair(cache.k, cache.k_scales), {cache.v, cache.v_scales}}) {
    if (sizes.dtype != i8) {
      trial.arena().fill(rows, trial.normal());
      continue;
    }
    trial.arena().fill(rows, [&](const Index&) { return trial.random().int8_code(); });
    trial.arena().fill(scales, [&](const Index&) { return trial.random().int8_scale(); });
  }
  return cache;
}

Attend cached_attend(Trial& trial, const Sizes& sizes, const CacheKind& kind) {
  Sizes queries = sizes;
  queries.kv_length = 0;
  if (sizes.dtype == i8) queries.dtype = f16;
  const Attend attend = trial.random_attend(queries);
  return random_cache(trial, sizes, kind).in(attend);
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
