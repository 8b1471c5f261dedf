#include "plan/selection/kernels.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/kernels/variants.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

std::uint32_t common_vectors(const Capabilities& capabilities) {
  return capabilities.api == Api::webgpu ? 1 : 0;
}

Pipeline scoring_pipeline(Shader shader, const core::Select& select, Vendor vendor) {
  return {.shader = shader,
          .unrolls = vendor != Vendor::software,
          .constants = {.head_dim = to_u32(select.head_dim()),
                        .q_format = to_u32(select.index_q.dtype),
                        .k_format = to_u32(select.index_k.dtype),
                        .q_vectorized = to_flag(select.index_q.is_vectorized()),
                        .k_vectorized = to_flag(select.index_k.is_vectorized())}};
}

Kernel tiled_kernel(Role role, const core::Select& select, const Capabilities& capabilities) {
  constexpr std::uint32_t threads = 128;
  constexpr std::uint32_t fetch_channels = 32;
  const bool has_few_rows = role == Role::few_rows;
  Pipeline pipeline = scoring_pipeline(Shader::score_tiled, select, capabilities.vendor);
  Constants& constants = pipeline.constants;
  constants.workgroup_threads = threads;
  constants.common_vectors = common_vectors(capabilities);
  // Few queries wait for memory, so a key is shared out until one fetch of each thread covers it.
  constants.channel_slices =
      has_few_rows ? std::min(std::bit_ceil(divide_up(constants.head_dim, fetch_channels)), 4U) : 1;
  constants.tile_keys = has_few_rows ? threads / constants.channel_slices : 2 * threads;
  constants.row_pitch =
      core::round_up(constants.head_dim, fetch_channels * constants.channel_slices) / 4;
  constants.exchange_vectors = has_few_rows ? SCORED_HEADS * threads / 4 : 1;
  const std::uint32_t token_vectors = SCORED_HEADS * constants.row_pitch;
  constants.tile_rows =
      std::min(has_few_rows ? 1U : 4U,
               (capabilities.max_shared_bytes - constants.shared_bytes()) / 16 / token_vectors);
  constants.row_tile_vectors = constants.tile_rows * token_vectors;
  return {.role = role,
          .name = "score_tiled",
          .reason = has_few_rows ? "few queries, in f32, with a few threads for each key"
                                 : "many queries, in f32 register tiles",
          .pipeline = pipeline,
          .resident_workgroups = 4 * capabilities.core_count};
}

Fit matrix_kernel(const core::Select& select, const Capabilities& capabilities) {
  // A subgroup's keys have to stay in registers.
  constexpr std::uint32_t held_channels = 256;
  if (capabilities.api == Api::webgpu) return {.obstacle = "WebGPU has no such kernel"};
  if (!capabilities.f16_matrices) return {.obstacle = "the device has no usable f16 matrices"};
  if (select.head_dim() > held_channels) return {.obstacle = "the head size is over 256"};
  const MatrixUnit& unit = *capabilities.f16_matrices;
  if (unit.rows != unit.depth() || unit.columns != unit.depth())
    return {.obstacle = "the device's matrices are not square"};
  const std::uint32_t subgroups =
      capabilities.max_workgroup_threads >= 8 * unit.subgroup_size() ? 8 : 4;
  Pipeline pipeline = scoring_pipeline(Shader::score_matrix, select, capabilities.vendor);
  pipeline.operands = FOVEAL_DTYPE_F16;
  pipeline.subgroup_size = unit.subgroup_size();
  Constants& constants = pipeline.constants;
  constants.workgroup_threads = subgroups * unit.subgroup_size();
  constants.matrix_rows = unit.rows;
  constants.matrix_columns = constants.tile_rows = unit.columns;
  constants.channel_slices = 1;
  constants.head_blocks = divide_up(constants.head_dim, unit.columns);
  constants.key_blocks = constants.head_dim <= held_channels / 2 ? 2 : 1;
  constants.tile_keys = subgroups * constants.key_blocks * unit.rows;
  constants.row_pitch = (constants.head_blocks * unit.columns / 8) | 1U;
  const std::uint32_t parts = select.index_q.dtype == FOVEAL_DTYPE_F32 ? 2 : 1;
  constants.row_tile_vectors = 2 * parts * unit.columns * constants.row_pitch;
  constants.statistics_vectors = 2 * unit.columns / 4;
  constants.exchange_vectors = subgroups * unit.rows * unit.columns / 4;
  if (constants.shared_bytes() > capabilities.max_shared_bytes) {
    return {.obstacle = core::format("it needs {} bytes of shared memory, and the device has {}",
                                     constants.shared_bytes(), capabilities.max_shared_bytes)};
  }
  return {.kernel = Kernel{.role = Role::many_rows,
                           .name = "score_matrix",
                           .reason = "many queries, on matrix units, with f32 as two parts of f16",
                           .pipeline = pipeline,
                           .resident_workgroups = capabilities.core_count}};
}

void add_forced(const core::Select& signature, Choice& choice) {
  const Variant& variant = variant_of(signature.tuning.kernel, choice.capabilities.api);
  if (!variant.needs_matrices()) {
    choice.kernels.push_back(tiled_kernel(variant.role, signature, choice.capabilities));
    return;
  }
  Fit result = matrix_kernel(signature, choice.capabilities);
  if (!result.kernel)
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "score_matrix cannot run: {}", result.obstacle);
  choice.kernels.push_back(std::move(*result.kernel));
}

}  // namespace

void add_scoring_kernels(const core::Select& signature, Choice& choice) {
  if (signature.tuning.kernel != FOVEAL_KERNEL_AUTO) {
    add_forced(signature, choice);
    return;
  }
  choice.kernels.push_back(tiled_kernel(Role::few_rows, signature, choice.capabilities));
  if (signature.batch.tokens <= few_scored_tokens) return;
  const Fit result = matrix_kernel(signature, choice.capabilities);
  if (!result.kernel) choice.passed_over.push_back("score_matrix: " + result.obstacle);
  choice.kernels.push_back(
      result.kernel.value_or(tiled_kernel(Role::many_rows, signature, choice.capabilities)));
}

Kernel top_k_kernel(const Capabilities& capabilities) {
  const std::uint32_t threads = capabilities.max_workgroup_threads >= 256 ? 256 : 128;
  return {.role = Role::top_k,
          .name = "top_k",
          .reason = "histograms find the last score to take, and prefix sums place the others",
          .pipeline = {.shader = Shader::top_k,
                       .unrolls = capabilities.vendor != Vendor::software,
                       .constants = {.workgroup_threads = threads,
                                     .row_tile_vectors = (1U << DIGIT_BITS) / 4 + 1,
                                     .exchange_vectors = (threads + threads / 16) / 4,
                                     .common_vectors = common_vectors(capabilities)}},
          .resident_workgroups = 2 * capabilities.core_count};
}

}  // namespace foveal::plan
