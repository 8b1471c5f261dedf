// ONNX's operators in three steps. The Python tests check their results in one call.
#include "check/caches.hpp"
#include "check/sparse.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

using check::f16;
using check::narrow;

constexpr std::int64_t node_heads = 4;
constexpr std::int64_t node_head_dim = 64;
constexpr std::int64_t node_capacity = 100;
constexpr std::int64_t longest_prompt = 63;

Tensor with_heads(Tensor hidden) {
  const std::array shape{hidden.shape[0], hidden.shape[2] / node_head_dim, hidden.shape[1],
                         node_head_dim};
  const std::array strides{hidden.strides[0], node_head_dim, hidden.strides[1], std::int64_t{1}};
  std::ranges::copy(shape, std::begin(hidden.shape));
  std::ranges::copy(strides, std::begin(hidden.strides));
  hidden.rank = 4;
  return hidden;
}

class Onnx : public testing::Test {
 protected:
  onnx::SparseAttention prompt() {
    const Blocks blocks = check::random_blocks(trial_, 2, node_capacity, 64, 1);
    return {.query = trial_.tensor(f16, {1, longest_prompt, (node_heads + 2) * node_head_dim},
                                   trial_.normal()),
            .past_key = arena_.place(f16, {1, 1, node_capacity, node_head_dim}),
            .past_value = arena_.place(f16, {1, 1, node_capacity, node_head_dim}),
            .block_row_indices = blocks.row_offsets,
            .block_col_indices = blocks.columns,
            .total_sequence_length = longest_prompt,
            .key_total_sequence_lengths = trial_.integers({0}),
            .output = arena_.place(f16, {1, longest_prompt, node_heads * node_head_dim}),
            .num_heads = node_heads,
            .kv_num_heads = 1,
            .sparse_block_size = 64};
  }

  check::Arena arena_{device()};
  check::Trial trial_{device(), arena_, FOVEAL_KERNEL_AUTO};
};

TEST_F(Onnx, OnePreparationServesThePromptAndAReplayedStep) {
  onnx::SparseAttention node = prompt();
  const Prepared prepared = device().prepare(node);
  const Buffer scratch = device().create_buffer(prepared.scratch_bytes() + 32);
  const auto run = [&](Recording& recording, double length, std::int64_t tokens) {
    arena_.fill(node.key_total_sequence_lengths, check::constant(length));
    arena_.upload();
    recording.run();
    arena_.download();
    const Tensor rows = with_heads(narrow(node.query, 1, 0, tokens));
    const auto past = static_cast<std::int64_t>(length) - tokens;
    EXPECT_EQ(arena_.bits_of(narrow(node.past_value, 2, past, past + tokens)),
              arena_.bits_of(narrow(rows, 1, node_heads + 1, node_heads + 2)));
    trial_.compare({.q = narrow(rows, 1, 0, node_heads),
                    .k = node.past_key,
                    .v = node.past_value,
                    .out = with_heads(narrow(node.output, 1, 0, tokens)),
                    .causal = true,
                    .blocks = {node.block_row_indices, node.block_col_indices, 64},
                    .kv_lengths = node.key_total_sequence_lengths});
  };
  Recording recording = device().create_recording();
  const Binding binding = prepared.bind(node, scratch, 32);
  EXPECT_EQ(binding.slice_count(), 1);
  recording.record(binding);
  run(recording, 62, 62);

  for (Tensor* rows : {&node.query, &node.output}) *rows = narrow(*rows, 1, 7, 8);
  node.total_sequence_length = node_capacity;
  recording.reset();
  recording.record(prepared.bind(node, scratch));
  for (const int length : {63, 64, 65, 66, 10}) {
    arena_.fill(node.query, trial_.normal());
    run(recording, length, 1);
  }
}

TEST_F(Onnx, BindRefusesAnotherNodeAndOverlappingOutputs) {
  onnx::SparseAttention node = prompt();
  const Prepared prepared = device().prepare(node);
  const Buffer scratch = device().create_buffer(prepared.scratch_bytes());
  const auto bind = [&](auto call) { static_cast<void>(prepared.bind(call, scratch)); };
  EXPECT_TRUE(fails_with("another kind of operation", [&] { bind(trial_.random_attend({})); }));

  onnx::SparseAttention turned = node;
  const Rotary tables = check::rotary_tables(trial_, node_capacity, 8);
  turned.cos_cache = tables.cos;
  turned.sin_cache = tables.sin;
  turned.do_rotary = true;
  EXPECT_TRUE(fails_with("but was prepared as", [&] { bind(turned); }));

  node.past_value = node.past_key;
  EXPECT_TRUE(fails_with("SparseAttention: past_key overlaps past_value", [&] { bind(node); }));
}

}  // namespace
}  // namespace foveal::tests
