#include "plan/kernels/tunables.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <string_view>

#include "core/error.hpp"

namespace foveal::plan {
namespace {

struct Row {
  Shader shader;
  std::optional<Vendor> vendor;
  std::optional<foveal_dtype> cache;
  std::int64_t widest_head;
  Tunables tunables;
  std::int64_t least_group = 1;  // Query heads to a KV head.
};

constexpr std::nullopt_t any = std::nullopt;
constexpr Vendor nvidia = Vendor::nvidia;
constexpr Vendor intel = Vendor::intel;
constexpr Vendor apple = Vendor::apple;
constexpr Vendor adreno = Vendor::qualcomm;
constexpr foveal_dtype f16 = FOVEAL_DTYPE_F16;
constexpr foveal_dtype quants = FOVEAL_DTYPE_I8;  // See kind_of_cache.

// The first row that matches is used. Registers set the pattern: a subgroup's queries and outputs
// grow with its share of the channels, so wider heads get fewer keys at a time, then more slices.
// Decode takes twice the keys of a narrow cache, to keep as many bytes in flight.
// clang-format off
constexpr auto tuning_table = std::to_array<Row>({
  // shader                 vendor  cache head  teams slices key_blocks thread_rows per_core min_split
  {Shader::prefill_matrix,  nvidia, any,  64,  {8,    1,     8,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  128, {8,    1,     4,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  192, {8,    1,     2,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  256, {8,    1,     1,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  512, {4,    2,     1,         0,          1,       128}},
  {Shader::prefill_matrix,  any,    any, 1024, {2,    4,     1,         0,          1,       128}},
  {Shader::decode_matrix,   any,   quants, 128, {4,    1,     2,         0,          2,       64}},
  {Shader::decode_matrix,   any,   quants, 256, {2,    2,     2,         0,          2,       64}},
  {Shader::decode_matrix,   any,    any,  64,  {4,    1,     2,         0,          2,       64}},
  {Shader::decode_matrix,   any,    any,  128, {4,    1,     1,         0,          2,       64}},
  {Shader::decode_matrix,   any,    any,  256, {2,    2,     1,         0,          2,       64}},
  {Shader::decode_matrix,   any,    any,  512, {1,    4,     1,         0,          2,       32}},
  {Shader::decode_matrix,   any,    any,  576, {1,    5,     1,         0,          2,       32}},
  {Shader::decode_matrix,   any,    any, 1024, {1,    8,     1,         0,          1,       32}},
  {Shader::decode_tiled,    intel,  any, 1024, {0,    0,     0,         2,          4,       128}},
  {Shader::decode_tiled,    apple,  any, 1024, {0,    0,     0,         4,          4,       128}},
  {Shader::decode_tiled,    adreno, any, 1024, {0,    0,     0,         4,          4,       128}},
  {Shader::decode_tiled,    any,    any, 1024, {0,    0,     0,         8,          4,       128}},
});

// Narrow heads leave room for two workgroups a core, so one works while the other starts or ends.
constexpr auto tall_table = std::to_array<Row>({
  {Shader::prefill_matrix,  nvidia, any,  64,  {4,    1,     8,         0,          2,       256}},
  {Shader::prefill_matrix,  any,    any, 1024, {8,    1,     4,         0,          1,       256}},
});

// With no V to fetch, the registers hold wider slices.
constexpr auto values_in_keys_table = std::to_array<Row>({
  {Shader::prefill_matrix,  any,    any,  256, {8,    1,     1,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  576, {4,    2,     1,         0,          1,       128}},
  {Shader::prefill_matrix,  any,    any, 1024, {2,    4,     1,         0,          1,       128}},
});

// The transposed kernels have prefill_matrix with one team for decode. Their tiles, like all those for
// Intel, Apple and Adreno, go by the spills that `./dev drivers` reports.
constexpr auto rdna_table = std::to_array<Row>({
  {Shader::prefill_matrix,  any,   quants, 128, {8,    1,     2,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  128, {8,    1,     4,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  256, {4,    2,     2,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  512, {2,    4,     1,         0,          1,       128}},
  {Shader::prefill_matrix,  any,    any, 1024, {1,    8,     1,         0,          1,       128}},
  {Shader::decode_matrix,   any,    any,  256, {1,    4,     2,         0,          2,       64}},
  {Shader::decode_matrix,   any,    any, 1024, {1,    8,     1,         0,          1,       32}},
});

// On Intel a lane has all outputs of a row, and each uniform value takes one of its 128 registers too.
// So a slice has 16 channels.
constexpr auto xe_table = std::to_array<Row>({
  {Shader::prefill_matrix,  any,    any,  64,  {4,    4,     1,         0,          2,       256}},
  {Shader::prefill_matrix,  any,    any,  128, {4,    8,     1,         0,          2,       256}},
  {Shader::prefill_matrix,  any,    any, 1024, {2,   16,     1,         0,          1,       128}},
  {Shader::decode_matrix,   any,    any,  64,  {1,    4,     1,         0,          4,       64}},
  {Shader::decode_matrix,   any,    any,  128, {1,    8,     1,         0,          4,       64}},
  {Shader::decode_matrix,   any,    any, 1024, {1,   16,     1,         0,          2,       32}},
});

// A range of keys leaves room for slices of 32 channels, which repeat the softmax half as often.
constexpr auto xe_range_table = std::to_array<Row>({
  {Shader::prefill_matrix,  any,    any,  64,  {8,    2,     1,         0,          2,       256}},
  {Shader::prefill_matrix,  any,    any,  128, {8,    4,     1,         0,          2,       256}},
  {Shader::prefill_matrix,  any,    any,  256, {4,    8,     1,         0,          2,       256}},
  {Shader::prefill_matrix,  any,    any, 1024, {2,   16,     1,         0,          1,       128}},
});

// Both APIs have these two kernels. prefill_tiled's slices are the threads across its table, and its
// key_blocks a thread's words of weights in one round. In decode they are the fetches in flight.
constexpr auto shared_table = std::to_array<Row>({
  // shader                 vendor  cache head  teams slices key_blocks thread_rows per_core min_split segment threads staged unrolled group
  {Shader::prefill_tiled,   intel,  any,  64,  {0,    8,     1,         1,          4,       128,      0,      256,    2,     1}},
  {Shader::prefill_tiled,   intel,  any,  128, {0,    16,    1,         2,          4,       128,      0,      256,    2,     1}},
  {Shader::prefill_tiled,   intel,  any, 1024, {0,    16,    1,         1,          4,       128,      0,      256,    2,     1}},
  {Shader::prefill_tiled,   apple,  any,  64,  {0,    8,     1,         2,          2,       128,      0,      256,    2,     2}},
  {Shader::prefill_tiled,   apple,  any,  128, {0,    16,    1,         2,          2,       128,      0,      256,    4,     2}},
  {Shader::prefill_tiled,   apple,  any, 1024, {0,    16,    1,         1,          2,       128,      0,      256,    4,     2}},
  {Shader::prefill_tiled,   adreno, any,  128, {0,    16,    1,         4,          1,       128,      0,      256,    4,     2}},
  {Shader::prefill_tiled,   any,    any,  64,  {0,    8,     2,         4,          1,       128,      0,      256,    4,     8}},
  {Shader::prefill_tiled,   any,    any,  128, {0,    16,    1,         8,          1,       128,      0,      256,    4,     8}},
  {Shader::prefill_tiled,   any,    any,  256, {0,    16,    2,         4,          1,       128,      0,      256,    4,     4}},
  {Shader::prefill_tiled,   any,    any,  576, {0,    16,    2,         2,          1,       128,      0,      256,    4,     2}},
  {Shader::prefill_tiled,   any,    any, 1024, {0,    16,    2,         1,          1,       128,      0,      256,    4,     1}},
  {Shader::decode_subgroup, nvidia, f16,  128, {0,    0,     8,         8,          2,       64,       0,      128,    2,     0}, 5},
  {Shader::decode_subgroup, intel,  f16, 1024, {0,    0,     1,         4,          4,       64,       0,      256,    2,     0}},
  {Shader::decode_subgroup, intel,  any, 1024, {0,    0,     1,         2,          4,       64,       0,      256,    2,     0}},
  {Shader::decode_subgroup, apple,  any, 1024, {0,    0,     2,         4,          2,       64,       0,      256,    2,     0}},
  {Shader::decode_subgroup, adreno, any, 1024, {0,    0,     4,         4,          2,       64,       0,      256,    2,     0}},
  {Shader::decode_subgroup, any,    any, 1024, {0,    0,     4,         8,          2,       64,       0,      256,    2,     0}},
});

// Here decode_matrix is prefill_matrix with one team.
constexpr auto wgsl_tuning_table = std::to_array<Row>({
  // shader                 vendor  cache head  teams slices key_blocks thread_rows per_core min_split segment threads staged unrolled group
  {Shader::prefill_matrix,  any,   quants, 64,  {8,    1,     2,         0,          1,       256}},
  {Shader::prefill_matrix,  any,   quants, 128, {4,    2,     2,         0,          1,       256}},
  {Shader::prefill_matrix,  any,   quants, 256, {2,    4,     1,         0,          1,       256}},
  {Shader::prefill_matrix,  any,   quants,1024, {1,    8,     1,         0,          1,       128}},
  {Shader::prefill_matrix,  any,    any,  128, {8,    1,     2,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any,  256, {4,    2,     1,         0,          1,       256}},
  {Shader::prefill_matrix,  any,    any, 1024, {2,    4,     1,         0,          1,       128}},
  {Shader::decode_matrix,   any,    any, 1024, {1,    4,     2,         0,          2,       64}},
  {Shader::decode_tiled,    nvidia, f16,  128, {0,    0,     8,         8,          2,       64,       0,      128,    2,     0}},
  {Shader::decode_tiled,    intel,  f16, 1024, {0,    0,     1,         4,          8,       64,       0,      128,    2,     0}},
  {Shader::decode_tiled,    intel,  any, 1024, {0,    0,     1,         2,          8,       64,       0,      128,    2,     0}},
  {Shader::decode_tiled,    apple,  any, 1024, {0,    0,     2,         4,          2,       64,       0,      256,    2,     0}},
  {Shader::decode_tiled,    any,    any, 1024, {0,    0,     4,         8,          2,       64,       0,      256,    2,     0}},
});
// clang-format on

// WGSL's rows for quants are for keys with scales, and the transposed ones for any quants. The rest
// are for int8, fp8 and plain nibbles, as other blocks need their registers for decoding.
foveal_dtype kind_of_cache(const core::Cache& cache, Api api, const MatrixUnit& unit) {
  if (unit.is_transposed()) return cache.key_format().is_quantized() ? quants : FOVEAL_DTYPE_NONE;
  if (api == Api::webgpu) return cache.key_format().scale_channels != 0 ? quants : cache.k.dtype;
  const auto is_plain = [](const core::CacheFormat& format) {
    return format.block_bytes == 1 ||
           (format.coding.quant_bits == 4 && format.coding.levels == nullptr);
  };
  if (is_plain(cache.key_format()) && is_plain(cache.value_format())) return quants;
  return cache.k.dtype == f16 ? f16 : FOVEAL_DTYPE_NONE;
}

std::span<const Row> table_for(Shader shader, Role role, Api api, const MatrixUnit& unit,
                               const core::Attend& attend) {
  if (shader == Shader::prefill_tiled || shader == Shader::decode_subgroup) return shared_table;
  if (api == Api::webgpu) return wgsl_tuning_table;
  if (unit.depth() > unit.columns) {
    const bool is_range = !attend.mask && !attend.blocks && !attend.indices;
    if (is_range && shader == Shader::prefill_matrix) return xe_range_table;
    return xe_table;
  }
  if (unit.is_transposed()) return rdna_table;
  if (role == Role::most_rows) return tall_table;
  if (role == Role::values_in_keys) return values_in_keys_table;
  return tuning_table;
}

// Long straight code was measured only on NVIDIA under Vulkan, and Direct3D's compilers choke on
// it.
std::uint32_t most_unrolled_vectors(const Capabilities& capabilities) {
  if (capabilities.vendor == Vendor::software || capabilities.driver == Driver::direct3d) return 1;
  if (capabilities.vendor != nvidia) return 2;
  return capabilities.driver == Driver::vulkan ? 8 : 4;
}

constexpr auto knobs = std::to_array<Knob>({
    {"teams", &Tunables::teams, 32},
    {"channel_slices", &Tunables::channel_slices, 16},
    {"key_blocks", &Tunables::key_blocks, 16},
    {"thread_rows", &Tunables::thread_rows, 8},
    {"workgroups_per_core", &Tunables::workgroups_per_core, 64},
    {"min_split_keys", &Tunables::min_split_keys, 65536},
    {"stretch_length", &Tunables::stretch_length, 4096},
    {"workgroup_threads", &Tunables::workgroup_threads, 1024},
    {"staged_steps", &Tunables::staged_steps, 8},
    {"unrolled_vectors", &Tunables::unrolled_vectors, 8},
});

void apply_override(Tunables& tunables, std::string_view setting) {
  const std::size_t equals = std::min(setting.find('='), setting.size());
  const std::string_view name = setting.substr(0, equals);
  const auto knob = std::ranges::find(knobs, name, &Knob::name);
  if (knob == knobs.end()) {
    std::array<const char*, knobs.size()> names{};
    std::ranges::transform(knobs, names.begin(), &Knob::name);
    core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "there is no tunable '{}'; there are {}", name,
               core::join(names, ", "));
  }
  const std::string_view digits = setting.substr(std::min(equals + 1, setting.size()));
  const char* end = std::to_address(digits.end());
  std::uint32_t value = 0;
  const bool is_number = std::from_chars(std::to_address(digits.begin()), end, value).ptr == end;
  core::require(is_number && value >= 1 && value <= knob->most,
                "the tunable {} is '{}', but must be a number from 1 to {}", name, digits,
                knob->most);
  tunables.*knob->member = value;
}

}  // namespace

Tunables tunables_for(Shader shader, Role role, const Capabilities& capabilities,
                      const MatrixUnit& unit, const core::Attend& attend) {
  const foveal_dtype cache = kind_of_cache(attend.cache, capabilities.api, unit);
  const std::int64_t widest_head = std::max(attend.head_dim(), attend.value_dim());
  // Tiles that are too large cost far more than small ones, so unknown GPUs get Apple's.
  const bool is_unknown =
      capabilities.vendor == Vendor::other || capabilities.vendor == Vendor::arm;
  const Vendor vendor = is_unknown ? apple : capabilities.vendor;
  const std::span<const Row> table = table_for(shader, role, capabilities.api, unit, attend);
  Tunables tunables = std::ranges::find_if(table, [&](const Row& row) {
                        return row.shader == shader && row.vendor.value_or(vendor) == vendor &&
                               row.cache.value_or(cache) == cache &&
                               row.widest_head >= widest_head &&
                               row.least_group <= attend.group_size();
                      })->tunables;
  // WGSL's checks of bounds and loops take the registers that a mask's longer steps would need.
  if (capabilities.api == Api::webgpu && vendor == intel && attend.mask) tunables.staged_steps = 1;
  tunables.unrolled_vectors =
      std::min(tunables.unrolled_vectors, most_unrolled_vectors(capabilities));
  tunables.workgroup_threads =
      std::min(tunables.workgroup_threads, capabilities.max_workgroup_threads);
  return overridden(tunables, attend.tuning.tunables);
}

std::span<const Knob> all_knobs() { return knobs; }

std::string to_text(const Tunables& tunables) {
  std::vector<std::string> settings;
  for (const Knob& knob : knobs) {
    if (tunables.*knob.member != 0)
      settings.push_back(core::format("{}={}", knob.name, tunables.*knob.member));
  }
  return core::join(settings, ",");
}

Tunables overridden(Tunables tunables, std::string_view overrides) {
  while (!overrides.empty()) {
    const std::size_t comma = std::min(overrides.find(','), overrides.size());
    apply_override(tunables, overrides.substr(0, comma));
    overrides.remove_prefix(std::min(comma + 1, overrides.size()));
  }
  return tunables;
}

}  // namespace foveal::plan
