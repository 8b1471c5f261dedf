#include "core/cache.hpp"

#include <algorithm>
#include <bit>

#include "core/arguments.hpp"
#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

void check_blocks(const Tensor& rows, const CacheFormat& format) {
  require(rows.shape[channel_axis] % format.block_bytes == 0,
          "{} has rows of {} bytes, but {} has blocks of {}", rows.name, rows.shape[channel_axis],
          format.name, format.block_bytes);
  if (rows.is_empty()) return;
  require(rows.strides[channel_axis] == 1, "{} is {}, so the bytes of a row have to be adjacent",
          rows.name, format.name);
  // Host memory is copied, or read by the CPU.
  const auto is_even = [&](Axis axis) { return rows.strides[axis] % 2 == 0; };
  require(rows.host != nullptr || (rows.offset_bytes % 2 == 0 && is_even(sequence_axis) &&
                                   is_even(head_axis) && is_even(token_axis)),
          "{} is {}, so its rows have to start on even bytes", rows.name, format.name);
}

Tensor cached_rows(const char* name, const foveal_tensor& given, bool is_packed, Access access) {
  Tensor rows = Argument(name, given, is_packed ? forms::packed_rows : forms::rows, access);
  if (!rows) return rows;
  const CacheFormat& format = cache_format(rows.dtype, name);
  if (format.has_blocks()) check_blocks(rows, format);
  return rows;
}

void check_head_size(const Tensor& rows) {
  require(rows.channels() >= 1 && rows.channels() <= max_head_dim,
          "{} has a head size of {}, outside the limits of 1 to {}", rows.name, rows.channels(),
          max_head_dim);
}

void check_values_match(const Tensor& v, const Tensor& k) {
  if (!std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin())) {
    fail(FOVEAL_ERROR_INVALID_ARGUMENT,
         "{} has the shape [{}], which must match {}'s [{}] in all but the head size", v.name,
         join(v.shape, ", "), k.name, join(k.shape, ", "));
  }
  check_head_size(v);
}

Tensor read_head_scales(const char* name, const foveal_tensor& given, const Tensor& quants) {
  constexpr Form form{1, {head_axis}, "[kv_heads or 1]"};
  return Argument(name, given, trailing_axes(form, given.rank))
      .of_dtype({FOVEAL_DTYPE_F32})
      .broadcast_to(quants.shape, form);
}

Tensor read_scales(const char* name, const foveal_tensor& given, const Tensor& quants,
                   bool is_packed) {
  constexpr Form padded{4, forms::rows.axes, "[batch, heads, length, ceil(head_dim / 64)]"};
  constexpr Form packed{3, forms::packed_rows.axes, "[tokens, heads, ceil(head_dim / 64)]"};
  const foveal_scales kind = quants ? cache_format(quants.dtype).scales : FOVEAL_SCALES_NONE;
  if (kind == FOVEAL_SCALES_PER_HEAD) return read_head_scales(name, given, quants);
  const bool is_needed = kind == FOVEAL_SCALES_PER_ROW;
  const bool is_given = given.dtype != FOVEAL_DTYPE_NONE;
  require(is_given || !is_needed, "{} is int8, but {} is missing", quants.name, name);
  require(is_needed || !is_given, "{} is given, but {} is not int8 or fp8", name, quants.name);
  Axes shape = quants.shape;
  if (is_needed) shape[channel_axis] = cache_format(quants.dtype).row_scales(quants.channels());
  return Argument(name, given, is_packed ? packed : padded, quants.access)
      .of_dtype({FOVEAL_DTYPE_F16})
      .of_shape(shape);
}

void check_pool(const Cache& cache) {
  require(!cache.is_ring, "a cache cannot be both a ring and paged");
  require(std::has_single_bit(static_cast<std::uint64_t>(cache.page_size())),
          "{} has pages of {} tokens, which is no power of two", cache.k.name, cache.page_size());
  require(cache.k.shape[sequence_axis] > 0, "{} has no pages", cache.k.name);
  require(cache.capacity() <= max_length, "page_table has room for {} keys, and the limit is {}",
          cache.capacity(), max_length);
}

}  // namespace

std::int64_t Cache::most_keys() const { return is_ring ? max_length : capacity(); }

std::optional<std::int64_t> Cache::start_of_values_in_keys() const {
  if (k.dtype != v.dtype || is_quantized()) return {};
  const std::int64_t spare_channels = k.shape[channel_axis] - v.shape[channel_axis];
  // Tensors without memory tell by their strides alone, which only a narrower V can.
  const bool may_share = k.buffer == v.buffer && (k.buffer || spare_channels > 0);
  const std::int64_t start = (v.offset_bytes - k.offset_bytes) / size_of(k.dtype);
  const bool is_inside = may_share && k.host == v.host && k.strides == v.strides &&
                         k.strides[channel_axis] == 1 && start >= 0 && start <= spare_channels;
  return is_inside ? std::optional(start) : std::nullopt;
}

Axes Cache::index_of(std::int64_t sequence, std::int64_t head, std::int64_t position) const {
  if (!page_table) return {sequence, head, position % capacity(), 0};
  return {page_table.host_integer({sequence, 0, position / page_size(), 0}), head,
          position % page_size(), 0};
}

Cache read_cache(const GivenCache& given, Access access) {
  constexpr Form table_form{2, {sequence_axis, token_axis}, "[batch, max_pages]"};
  Cache cache;
  cache.k = cached_rows(given.k_name, given.k, given.is_packed, access);
  require(static_cast<bool>(cache.k), "{} is missing", given.k_name);
  cache.v = cached_rows(given.v_name, given.v, given.is_packed, access);
  cache.page_table = Argument("page_table", given.page_table, table_form).of_i32();
  cache.is_ring = given.ring;
  require(!given.is_packed || (!cache.page_table && !cache.is_ring),
          "packed keys cannot be paged, or a ring");
  if (cache.page_table) check_pool(cache);
  require(!cache.is_ring || cache.capacity() > 0, "{} is a ring without a slot", cache.k.name);
  check_head_size(cache.k);
  if (cache.v) check_values_match(cache.v, cache.k);
  cache.k_scales = read_scales("k_scales", given.k_scales, cache.k, given.is_packed);
  cache.v_scales = read_scales("v_scales", given.v_scales, cache.v, given.is_packed);
  return cache;
}

Cache read_cache(const GivenCache& given, const Tensor& rows, std::int64_t batch, Access access) {
  // What is wrong about K beside the rows would also make V look wrong beside K.
  const Tensor k = cached_rows(given.k_name, given.k, given.is_packed, access);
  if (k) {
    const bool has_sequences = !given.is_packed && given.page_table.dtype == FOVEAL_DTYPE_NONE;
    require(!has_sequences || k.shape[sequence_axis] == batch, "{} has a batch of {}, and {} of {}",
            k.name, k.shape[sequence_axis], rows.name, batch);
    require(k.shape[head_axis] > 0 && rows.shape[head_axis] % k.shape[head_axis] == 0,
            "{} has {} heads, which does not divide the {} heads of {}", k.name, k.shape[head_axis],
            rows.shape[head_axis], rows.name);
    require(k.channels() == rows.channels(), "{} has a head size of {}, and {} of {}", k.name,
            k.channels(), rows.name, rows.channels());
  }
  Cache cache = read_cache(given, access);
  require(!cache.page_table || cache.sequences() == batch,
          "page_table has {} rows, but the batch is {}", cache.sequences(), batch);
  return cache;
}

void check_pages(const Cache& cache, std::int64_t sequence, KeyRange keys) {
  const auto [begin, end] = keys;
  if (cache.page_table.host == nullptr || begin >= end) return;
  const std::int64_t pages = cache.k.shape[sequence_axis];
  for (std::int64_t at = begin / cache.page_size(); at * cache.page_size() < end; ++at) {
    const std::int64_t page = cache.page_table.host_integer({sequence, 0, at, 0});
    require(page >= 0 && page < pages, "page_table[{}, {}] is {}, outside the range 0 to {}",
            sequence, at, page, pages - 1);
  }
}

}  // namespace foveal::core
