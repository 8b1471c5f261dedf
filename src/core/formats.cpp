#include "core/formats.hpp"

#include <algorithm>
#include <vector>

#include "core/dtype.hpp"
#include "core/error.hpp"

namespace foveal::core {
namespace {

constexpr std::array<std::int8_t, 16> iq4_nl_levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                    1,    13,   25,  38,  53,  69,  89,  113};

// clang-format off
constexpr auto format_table = std::to_array<CacheFormat>({
  // dtype               name             block: channels bytes  scales   their channels  append  bits zero minimum
  {{FOVEAL_DTYPE_F32,     "float32",       1,  4,  FOVEAL_SCALES_NONE,      0,  true},  {}},
  {{FOVEAL_DTYPE_F16,     "float16",       1,  2,  FOVEAL_SCALES_NONE,      0,  true},  {}},
  {{FOVEAL_DTYPE_BF16,    "bfloat16",      1,  2,  FOVEAL_SCALES_NONE,      0,  true},  {}},
  {{FOVEAL_DTYPE_I8,      "int8",          1,  1,  FOVEAL_SCALES_PER_ROW,   64, true},  {}},
  {{FOVEAL_DTYPE_F8_E4M3, "float8_e4m3fn", 1,  1,  FOVEAL_SCALES_PER_HEAD,  0,  true},  {}},
  {{FOVEAL_DTYPE_Q8_0,    "q8_0",          32, 34, FOVEAL_SCALES_IN_BLOCKS, 32, true},  {8, 0,  false}},
  {{FOVEAL_DTYPE_Q4_0,    "q4_0",          32, 18, FOVEAL_SCALES_IN_BLOCKS, 32, true},  {4, 8,  false}},
  {{FOVEAL_DTYPE_Q4_1,    "q4_1",          32, 20, FOVEAL_SCALES_IN_BLOCKS, 32, true},  {4, 0,  true}},
  {{FOVEAL_DTYPE_Q5_0,    "q5_0",          32, 22, FOVEAL_SCALES_IN_BLOCKS, 32, true},  {5, 16, false}},
  {{FOVEAL_DTYPE_Q5_1,    "q5_1",          32, 24, FOVEAL_SCALES_IN_BLOCKS, 32, true},  {5, 0,  true}},
  {{FOVEAL_DTYPE_IQ4_NL,  "iq4_nl",        32, 18, FOVEAL_SCALES_IN_BLOCKS, 32, false}, {4, 0,  false, &iq4_nl_levels}},
});
// clang-format on

static_assert(std::ranges::all_of(format_table, [](const CacheFormat& format) {
  return has_blocks(format.dtype) == (format.scales == FOVEAL_SCALES_IN_BLOCKS);
}));

template <class Test>
const CacheFormat* first_format(Test test) {
  const auto found = std::ranges::find_if(format_table, test);
  return found != format_table.end() ? &*found : nullptr;
}

}  // namespace

std::int64_t CacheFormat::row_elements(std::int64_t channels) const {
  require(channels % block_channels == 0, "the head size is {}, but {} has blocks of {} channels",
          channels, name, block_channels);
  return has_blocks() ? channels / block_channels * block_bytes : channels;
}

std::span<const CacheFormat> cache_formats() { return format_table; }

const CacheFormat* find_format(foveal_dtype dtype) {
  return first_format([&](const CacheFormat& format) { return format.dtype == dtype; });
}

const CacheFormat* find_format(std::string_view name) {
  return first_format([&](const CacheFormat& format) { return format.name == name; });
}

const CacheFormat& cache_format(foveal_dtype dtype, std::string_view subject) {
  if (const CacheFormat* found = find_format(dtype)) return *found;
  require(is_known(dtype), "{} has the unknown dtype {}", subject, int{dtype});
  std::vector<const char*> names(format_table.size());
  std::ranges::transform(format_table, names.begin(), name_of, &CacheFormat::dtype);
  fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} is {}, but must be {}", subject, name_of(dtype),
       join(names, " or "));
}

}  // namespace foveal::core
