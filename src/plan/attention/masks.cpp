#include "plan/attention/masks.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/attention/attend_parameters.hpp"
#include "plan/kernels/geometry.hpp"

namespace foveal::plan {
namespace {

// docs/reference/limits.md states these two.
constexpr double most_summary_bytes = 16 << 20;
constexpr double most_list_bytes = 64 << 20;

// A thread for each chunk of a word's keys.
constexpr std::uint32_t summary_threads = core::summary_keys / chunk_channels;

double bytes_of_words(const core::Axes& shape) {
  double bytes = sizeof(std::int32_t);
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  return bytes;
}

core::Axes shape_of_lists(const core::Attend& call) {
  return {call.q.shape[core::sequence_axis], 1, call.batch.tokens, call.max_visible_keys};
}

Kernel summary_kernel(const core::Mask& mask) {
  return {.role = Role::summarize_mask,
          .name = "summarize_mask",
          .reason = "finds the blocks that the mask hides, and those that it leaves alone",
          .pipeline = {.shader = Shader::summarize_mask,
                       .constants = {.workgroup_threads = summary_threads,
                                     .exchange_vectors = 1,
                                     .mask_format = to_u32(mask.values.dtype)}}};
}

Kernel list_kernel(const core::Attend& signature, const Capabilities& capabilities) {
  // A decode step has few rows, so each needs many loads in flight.
  const std::uint32_t threads = std::bit_floor(std::min(capabilities.max_workgroup_threads, 512U));
  return {.role = Role::list_mask,
          .name = "list_mask",
          .reason = "finds the keys that the mask shows each query, and checks max_visible_keys",
          .pipeline = {.shader = Shader::list_mask,
                       .constants = {.workgroup_threads = threads,
                                     .exchange_vectors = word_vectors(threads + threads / 16),
                                     .is_ragged = to_flag(signature.batch.is_packed()),
                                     .mask_format = to_u32(signature.mask.values.dtype)}}};
}

void add_summary_pass(const core::SummarizeMask& call, const Capabilities& capabilities,
                      std::vector<Pass>& passes) {
  if (call.summary.is_empty()) return;
  const auto [sequences, heads, rows, row_words] = call.summary.shape;
  PassBuilder<SummaryParameters> builder;
  builder->options = {.flags = flag_if(call.mask.adds_lowest_value, ADDS_LOWEST_MASK_VALUE),
                      .queries = to_u32(call.mask.values.shape[core::token_axis]),
                      .keys = to_u32(call.keys())};
  builder->row_words = divisor_of(to_u32(row_words));
  builder.use(builder->mask, call.mask.values);
  builder.use(builder->summary, call.summary);
  const std::uint32_t most = capabilities.max_grid_size;
  add_dispatches(builder.pass(Role::summarize_mask,
                              {to_u32(heads), to_u32(rows * row_words), to_u32(sequences)}),
                 {most, most, most}, passes);
}

// Skipping a tile changes no bit, but skipping a part of one would regroup the keys after it.
bool keeps_tiles_whole(const Stage& stage) {
  const std::uint32_t tile_keys = stage.kernel->pipeline.constants.tile_keys;
  return std::has_single_bit(tile_keys) && tile_keys <= core::summary_keys;
}

// A pass takes about as long as a core does over this many tiles.
bool is_worth_a_pass(const Stage& stage) {
  constexpr std::int64_t least_tiles = 4;
  const Kernel& kernel = *stage.kernel;
  const auto key_tiles =
      core::divide_up<std::int64_t>(stage.split_keys * stage.splits, SUMMARY_BLOCK_KEYS);
  return stage.tiles() * key_tiles > least_tiles * kernel.resident_workgroups;
}

}  // namespace

Choice choose_for(const core::SummarizeMask& signature, const Capabilities& capabilities) {
  return {.capabilities = capabilities, .kernels = {summary_kernel(signature.mask)}};
}

std::vector<Pass> schedule_for(const Choice& choice, const core::SummarizeMask& call,
                               const core::Scratch& /*scratch*/) {
  std::vector<Pass> passes;
  add_summary_pass(call, choice.capabilities, passes);
  return passes;
}

bool is_worth_listing(const core::Attend& signature) {
  return signature.has_sparse_mask() &&
         bytes_of_words(shape_of_lists(signature)) <= most_list_bytes;
}

core::Attend with_key_lists(core::Attend call, core::Scratch& scratch) {
  call.indices = take_from_scratch(scratch, "the lists of visible keys", FOVEAL_DTYPE_I32,
                                   shape_of_lists(call));
  call.indices.access = core::Access::read;
  return call;
}

void add_mask_kernels(const core::Attend& signature, Choice& choice) {
  if (signature.max_visible_keys != 0)
    choice.kernels.push_back(list_kernel(signature, choice.capabilities));
  double bytes = 0;
  if (is_worth_listing(signature)) {
    bytes = bytes_of_words(shape_of_lists(signature));
  } else if (choice.kernels.front().pipeline.constants.key_pattern == PATTERN_MASK &&
             !signature.mask_summary) {
    choice.kernels.push_back(summary_kernel(signature.mask));
    // A later call's mask need not be broadcast as this one is.
    core::Mask largest{signature.q};
    largest.values.shape[core::channel_axis] =
        std::max(signature.cache.most_keys(), signature.kv_length);
    bytes = std::min(bytes_of_words(largest.summary_shape()), most_summary_bytes);
  }
  choice.mask_scratch_bytes = core::round_up<std::uint64_t>(static_cast<std::uint64_t>(bytes), 16);
  choice.scratch_bytes += choice.mask_scratch_bytes;
}

void add_list_pass(const Choice& choice, core::Attend call, bool writes_indices,
                   std::vector<Pass>& passes) {
  if (writes_indices) {
    call.indices.access = core::Access::write;
  } else {
    call.indices = {};
  }
  PassBuilder<AttendParameters> builder = parameters_of(call);
  builder->options.flags |= flag_if(call.batch.is_packed(), HAS_PACKED_GRID);
  const Grid grid{builder->masks.heads.value, to_u32(call.batch.tokens),
                  to_u32(call.q.shape[core::sequence_axis])};
  const std::uint32_t most = choice.capabilities.max_grid_size;
  add_dispatches(builder.pass(Role::list_mask, grid), {most, most, most}, passes);
}

void provide_summary(const Choice& choice, std::span<const Stage> stages, core::Attend& call,
                     core::Scratch& scratch, std::vector<Pass>& passes) {
  if (call.batch_invariant && !std::ranges::all_of(stages, keeps_tiles_whole)) {
    call.mask_summary = {};
    return;
  }
  if (choice.find(Role::summarize_mask) == nullptr || call.mask.values.is_empty()) return;
  core::SummarizeMask summarize{.mask = call.mask.without_repeats()};
  const core::Axes shape = summarize.mask.summary_shape();
  if (bytes_of_words(shape) > static_cast<double>(choice.mask_scratch_bytes) ||
      std::ranges::none_of(stages, is_worth_a_pass))
    return;
  call.mask_summary = summarize.summary =
      take_from_scratch(scratch, "the mask's summary", FOVEAL_DTYPE_I32, shape);
  call.mask_summary.access = core::Access::read;
  add_summary_pass(summarize, choice.capabilities, passes);
}

}  // namespace foveal::plan
