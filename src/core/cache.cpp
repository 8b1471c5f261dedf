#include "core/cache.hpp"

#include <algorithm>
#include <bit>

#include "core/arguments.hpp"
#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

Argument cached_rows(const char* name, const foveal_tensor& given, bool is_packed, Access access) {
  return Argument(name, given, is_packed ? forms::packed_rows : forms::rows, access)
      .of_dtype({FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16, FOVEAL_DTYPE_I8});
}

void check_values_match(const Tensor& v, const Tensor& k) {
  require(std::equal(k.shape.begin(), k.shape.end() - 1, v.shape.begin()),
          "{} has the shape [{}], which must match {}'s [{}] in all but the head size", v.name,
          join(v.shape, ", "), k.name, join(k.shape, ", "));
  require(v.shape[channel_axis] >= 1 && v.shape[channel_axis] <= max_head_dim,
          "{} has a head size of {}, outside the limits of 1 to {}", v.name, v.shape[channel_axis],
          max_head_dim);
  require(v.dtype == k.dtype, "{} is {} and {} is {}, but a cache has one dtype", v.name,
          name_of(v.dtype), k.name, name_of(k.dtype));
}

Tensor read_scales(const char* name, const foveal_tensor& given, const Tensor& codes,
                   bool is_packed) {
  constexpr Form padded{4, forms::rows.axes, "[batch, heads, length, ceil(head_dim / 64)]"};
  constexpr Form packed{3, forms::packed_rows.axes, "[tokens, heads, ceil(head_dim / 64)]"};
  const bool has_codes = codes.dtype == FOVEAL_DTYPE_I8;
  const bool is_given = given.dtype != FOVEAL_DTYPE_NONE;
  require(is_given || !has_codes, "{} is int8, but {} is missing", codes.name, name);
  require(has_codes || !is_given, "{} is given, but {} is not int8", name, codes.name);
  Axes shape = codes.shape;
  shape[channel_axis] = divide_up(shape[channel_axis], scale_group_channels);
  return Argument(name, given, is_packed ? packed : padded, codes.access)
      .of_dtype({FOVEAL_DTYPE_F16})
      .of_shape(shape);
}

void check_pool(const Cache& cache, std::int64_t batch) {
  const Axes& table = cache.page_table.shape;
  require(!cache.is_ring, "a cache cannot be both a ring and paged");
  require(table[entry_axis] == batch, "page_table has {} rows, but the batch is {}",
          table[entry_axis], batch);
  require(std::has_single_bit(static_cast<std::uint64_t>(cache.page_size())),
          "{} has pages of {} tokens, which is no power of two", cache.k.name, cache.page_size());
  require(cache.k.shape[entry_axis] > 0, "{} has no pages", cache.k.name);
  require(cache.capacity() <= max_length, "page_table has room for {} keys, and the limit is {}",
          cache.capacity(), max_length);
}

}  // namespace

std::int64_t Cache::most_keys() const { return is_ring ? max_length : capacity(); }

std::optional<std::int64_t> Cache::start_of_values_in_keys() const {
  const std::int64_t spare_channels = k.shape[channel_axis] - v.shape[channel_axis];
  // Tensors without memory tell by their strides alone, which only a narrower V can.
  const bool may_share = k.buffer == v.buffer && (k.buffer || spare_channels > 0);
  const std::int64_t start = (v.offset_bytes - k.offset_bytes) / size_of(k.dtype);
  const bool is_inside = may_share && k.host == v.host && k.strides == v.strides &&
                         k.strides[channel_axis] == 1 && start >= 0 && start <= spare_channels;
  return is_inside ? std::optional(start) : std::nullopt;
}

Axes Cache::index_of(std::int64_t entry, std::int64_t head, std::int64_t position) const {
  if (!page_table) return {entry, head, position % capacity(), 0};
  return {page_table.host_integer({entry, 0, position / page_size(), 0}), head,
          position % page_size(), 0};
}

double cached_value(const Tensor& rows, const Tensor& scales, Axes index) {
  const double stored = rows.host_element(index);
  index[channel_axis] /= scale_group_channels;
  return scales ? stored * scales.host_element(index) : stored;
}

Cache read_cache(const GivenCache& given, const Tensor& rows, std::int64_t batch, Access access) {
  constexpr Form table_form{2, {entry_axis, token_axis}, "[batch, max_pages]"};
  Cache cache;
  cache.k = cached_rows(given.k_name, given.k, given.is_packed, access).required();
  cache.v = cached_rows(given.v_name, given.v, given.is_packed, access);
  cache.page_table = Argument("page_table", given.page_table, table_form).of_i32();
  cache.is_ring = given.ring;
  const Axes& k = cache.k.shape;
  if (given.is_packed) {
    require(!cache.page_table && !cache.is_ring, "packed keys cannot be paged, or a ring");
  } else if (cache.page_table) {
    check_pool(cache, batch);
  } else {
    require(k[entry_axis] == batch, "{} has a batch of {}, and {} of {}", cache.k.name,
            k[entry_axis], rows.name, batch);
  }
  require(cache.heads() > 0 && rows.shape[head_axis] % cache.heads() == 0,
          "{} has {} heads, which does not divide the {} heads of {}", cache.k.name, cache.heads(),
          rows.shape[head_axis], rows.name);
  require(k[channel_axis] == rows.shape[channel_axis], "{} has a head size of {}, and {} of {}",
          cache.k.name, k[channel_axis], rows.name, rows.shape[channel_axis]);
  require(!cache.is_ring || cache.capacity() > 0, "{} is a ring without a slot", cache.k.name);
  if (cache.v) check_values_match(cache.v, cache.k);
  cache.k_scales = read_scales("k_scales", given.k_scales, cache.k, given.is_packed);
  cache.v_scales = read_scales("v_scales", given.v_scales, cache.v, given.is_packed);
  return cache;
}

void check_pages(const Cache& cache, std::int64_t entry, KeyRange keys) {
  const auto [begin, end] = keys;
  if (cache.page_table.host == nullptr || begin >= end) return;
  const std::int64_t pages = cache.k.shape[entry_axis];
  for (std::int64_t at = begin / cache.page_size(); at * cache.page_size() < end; ++at) {
    const std::int64_t page = cache.page_table.host_integer({entry, 0, at, 0});
    require(page >= 0 && page < pages, "page_table[{}, {}] is {}, outside the range 0 to {}", entry,
            at, page, pages - 1);
  }
}

}  // namespace foveal::core
