// Barriers follow from the memory that passes reach, whatever their tensors are called.
#include "check/random.hpp"
#include "core/limits.hpp"
#include "plan/plan.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

// A plan reads no memory, so a small buffer stands for any.
std::shared_ptr<core::Buffer> any_buffer() {
  static const Device cpu({.name = "cpu", .cpu_threads = 1});
  const Buffer buffer = cpu.create_buffer(16);
  return buffer.handle()->object;
}

std::vector<plan::Pass> passes_in(const core::Scratch& scratch, const core::Operation& call) {
  plan::Capabilities capabilities = plan::profile_named("nvidia");
  capabilities.has_counters = false;
  capabilities.max_grid_size = 16;
  return plan::schedule(plan::choose(call, capabilities), call, scratch);
}

std::vector<bool> barriers_of(const std::vector<plan::Pass>& passes) {
  std::vector<bool> barriers;
  barriers.reserve(passes.size());
  for (const plan::Pass& pass : passes) barriers.push_back(pass.needs_barrier);
  return barriers;
}

// Whether a pass reads bytes of the scratch that another writes, with no barrier between them.
bool races_in_scratch(const std::vector<plan::Pass>& passes, const core::Scratch& scratch) {
  std::vector<core::Tensor> unfinished;
  for (const plan::Pass& pass : passes) {
    if (pass.needs_barrier) unfinished.clear();
    for (const plan::TensorUse& use : pass.tensors) {
      if (use.tensor.buffer != scratch.buffer) continue;
      const auto clashes = [&](const core::Tensor& earlier) {
        return earlier.access != use.tensor.access &&
               earlier.span().begin < use.tensor.span().end &&
               use.tensor.span().begin < earlier.span().end;
      };
      if (std::ranges::any_of(unfinished, clashes)) return true;
      unfinished.push_back(use.tensor);
    }
  }
  return false;
}

TEST(Barriers, DoNotDependOnNames) {
  const core::Scratch scratch{any_buffer()};
  Attend attend =
      signature({.q_heads = 32, .kv_heads = 8, .q_length = 1, .kv_length = 32768, .head_dim = 128});
  core::Operation call = core::validate(detail::header(attend));
  for (core::Tensor* tensor : core::tensors_of(call)) tensor->buffer = any_buffer();
  const std::vector<bool> expected = barriers_of(passes_in(scratch, call));
  EXPECT_GT(expected.size(), 2);
  EXPECT_EQ(std::ranges::count(expected, true), 1);  // Before the splits are added up.
  for (core::Tensor* tensor : core::tensors_of(call)) tensor->name = "a temporary";
  EXPECT_EQ(barriers_of(passes_in(scratch, call)), expected);
}

// A sequence's last tile is shorter, so its candidates lie where the next tile's scores will.
TEST(Barriers, KeepTensorsApartThatTakeTurnsInTheScratch) {
  const core::Scratch scratch{any_buffer(), 256};
  check::Random random(1);
  for (int round = 0; round < 40; ++round) {
    const std::int64_t batch = random.between(2, 3);
    const std::int64_t tokens = random.between(1, 12);
    const std::int64_t blocks = core::max_scored_blocks / random.between(1, 6);
    Select select{.index_q = tensor(check::f32, {batch, 4, tokens, 128}),
                  .index_k = tensor(check::f32, {batch, blocks, 128}),
                  .out = tensor(FOVEAL_DTYPE_I32, {batch, 1, tokens, 2048 + 3}),
                  .budget = 2048,
                  .block_size = 4};
    const core::Operation call = core::validate(detail::header(select));
    const plan::Choice choice = plan::choose(call, plan::profile_named("nvidia"));
    EXPECT_FALSE(races_in_scratch(plan::schedule(choice, call, scratch), scratch))
        << batch << " x " << tokens << " queries, " << blocks << " blocks";
  }
}

}  // namespace
}  // namespace foveal::tests
