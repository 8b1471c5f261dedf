// A task is a run of the blocks that a sequence's new tokens complete.
#include <algorithm>

#include "cpu/norm_rotary.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

constexpr std::int64_t task_blocks = 16;

std::int64_t runs_of(const core::Pool& call) {
  return core::divide_up(core::divide_up(call.batch.tokens, call.block_size), task_blocks);
}

// A sequence with a bad number has none.
core::Pool::BlockRange sound_blocks(const core::Pool& call, Executor& executor,
                                    std::int64_t sequence) {
  const core::SequenceLengths lengths = call.batch.lengths_of(sequence);
  const std::int64_t keys = lengths.kv_length.value_or(call.capacity());
  const std::int64_t most_tokens =
      std::min(call.batch.tokens, call.batch.q_lengths ? keys : call.batch.tokens);
  if (!executor.holds(keys >= 0 && keys <= call.most_keys(), FOVEAL_FAULT_KV_LENGTH) ||
      !executor.holds(lengths.q_length >= 0 && lengths.q_length <= most_tokens,
                      FOVEAL_FAULT_Q_LENGTH))
    return {};
  const core::Pool::BlockRange blocks = call.completed_blocks(sequence);
  const bool fits = blocks.begin == blocks.end || call.rotary.positions ||
                    has_position(call.rotary, (blocks.end - 1) * call.block_size);
  return executor.holds(fits, FOVEAL_FAULT_ROTARY_POSITION) ? blocks : core::Pool::BlockRange{};
}

void pool_block(Executor& executor, const core::Pool& call, const Norm& norm, std::int64_t sequence,
                std::int64_t block) {
  const std::int64_t first = block * call.block_size;
  const core::Rotary::Position rotary_position =
      call.rotary.position_at({sequence, 0, first % call.capacity(), 0}, first);
  if (!executor.holds(has_position(call.rotary, rotary_position), FOVEAL_FAULT_ROTARY_POSITION))
    return;
  const Simd& simd = executor.simd();
  FloatRow sums{};
  FloatRow key;
  const std::span mean = std::span(sums).first(format_of(call.k).channels);
  for (std::int64_t position = first; position < first + call.block_size; ++position) {
    load_row(simd, call.k, {sequence, 0, position % call.capacity(), 0}, key.data());
    simd.blend(mean, 1, key.data(), 1);
  }
  simd.scale(mean, 1 / static_cast<float>(call.block_size));
  norm.apply(mean);
  Rotation(simd, call.rotary, rotary_position).apply(mean);
  store_row(simd, mean.data(), call.out, {sequence, 0, block, 0});
}

void pool(const core::Pool& call, Executor& executor) {
  const std::int64_t runs = runs_of(call);
  const auto elements =
      static_cast<double>(call.batch.size * call.batch.tokens * call.k.shape.back());
  executor.for_each(
      call.batch.size * runs, element_cost * elements, [&](std::int64_t task, Workspace& /*own*/) {
        const std::int64_t sequence = task / runs;
        const auto [begin, end] = sound_blocks(call, executor, sequence);
        const std::int64_t first = begin + task % runs * task_blocks;
        const Norm norm(executor.simd(), call.norm);
        for (std::int64_t block = first; block < std::min(first + task_blocks, end); ++block)
          pool_block(executor, call, norm, sequence, block);
      });
}

}  // namespace

core::Explanation explain(const core::Pool& call) {
  return {{pass_of("pool", "a run of blocks for each task", call.batch.size * runs_of(call))}};
}

std::unique_ptr<Step> make_step(const core::Pool& call, const Resources& /*resources*/) {
  return std::make_unique<PlainStep<core::Pool, pool>>(call);
}

}  // namespace foveal::cpu
