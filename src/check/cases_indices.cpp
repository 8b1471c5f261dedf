#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/sparse.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

using core::channel_axis;
using core::token_axis;

// Keys 2 and 4 are listed. The others are NaN.
Attend two_listed_keys(Trial& trial) {
  const auto only_listed = [](const Index& index) {
    const std::int64_t key = index[token_axis];
    return key == 2 || key == 4 ? static_cast<double>(key) : not_a_number;
  };
  Attend attend = trial.mean_attend({.kv_length = 6}, only_listed);
  trial.arena().fill(attend.k, only_listed);
  attend.indices = trial.tensor(FOVEAL_DTYPE_I32, {1, 1, 1, 3}, listed(channel_axis, {2, -1, 4}));
  return attend;
}

void padding_in_a_list(Trial& trial) {
  Attend attend = two_listed_keys(trial);
  trial.run(attend);
  trial.expect_values(attend.out, constant(3));
  for (const std::int64_t length : {2, 1}) {
    attend.indices = narrow(attend.indices, channel_axis, 1, length);
    trial.run(attend);
    trial.expect_values(attend.out, constant(0));
  }
}

void trusted_indices(Trial& trial) {
  Attend attend = two_listed_keys(trial);
  attend.kv_lengths = trial.integers({5});
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  // One past the length is only hidden.
  for (const double index : {-2.0, -0x1p31, 5.0, 6.0, 0x1p31 - 1, -1.0}) {
    trial.arena().fill(attend.indices, listed(channel_axis, {2, index, 4}));
    trial.arena().fill(attend.status, constant(0));
    trial.execute(recording, attend);
    Trial::expect(trial.arena().at(attend.status, {}) == (index < -1 ? FOVEAL_FAULT_INDEX : 0),
                  core::format("the index {} was reported wrongly", index));
    trial.compare(attend);
  }
}

// A list for each KV head, longer than a segment, under every other way to hide a key.
void lists_with_options(Trial& trial) {
  Attend attend = trial.random_attend(
      {.batch = 2, .q_heads = 6, .kv_heads = 2, .q_length = 5, .kv_length = 400});
  attend.indices = random_indices(trial, {2, 2, 5, 300}, 410);
  attend.kv_lengths = trial.integers({400, 150});
  attend.q_lengths = trial.integers({5, 3});
  attend.causal = true;
  attend.window = 350;
  attend.mask = trial.tensor(f32, {5, 400}, trial.normal());
  attend.alibi_slopes = trial.tensor(f32, {6}, constant(0.01));
  attend.sinks = trial.tensor(f32, {6}, trial.normal());
  attend.tuning.tunables = "stretch_length=90";
  for (const std::uint32_t key_splits : {1U, 3U}) {
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

void qwen_heads(Trial& trial) {
  Attend attend = cached_attend(
      trial,
      {.q_heads = 24, .kv_heads = 2, .q_length = 3, .kv_length = 300, .head_dim = 256, .dtype = i8},
      {.page_size = 16});
  attend.indices = random_indices(trial, {1, 1, 3, 131}, 300);
  attend.gate = trial.tensor(f16, {1, 24, 3, 256}, trial.normal());
  for (const std::uint32_t key_splits : {0U, 1U}) {
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

// Enough tokens to fill a device, which changes the kernel's shape.
void many_lists(Trial& trial) {
  Attend attend = cached_attend(
      trial, {.q_heads = 2, .q_length = 128, .kv_length = 90, .head_dim = 256, .dtype = i8}, {});
  attend.indices = random_indices(trial, {1, 1, 128, 70}, 90);
  trial.run(attend);
}

void deepseek_heads(Trial& trial) {
  Attend attend = trial.random_attend({.q_heads = 128,
                                       .q_length = 2,
                                       .kv_length = 90,
                                       .head_dim = 576,
                                       .value_dim = 512,
                                       .dtype = bf16});
  attend.v = narrow(attend.k, channel_axis, 0, 512);
  attend.indices = random_indices(trial, {1, 1, 2, 40}, 90);
  attend.scale = 0.04F;
  trial.run(attend);
}

// A step has the same bits alone as beside a chunk, and with a longer padding.
void packed_and_invariant_lists(Trial& trial) {
  const Attend padded =
      trial.random_attend({.batch = 2, .q_heads = 2, .q_length = 9, .kv_length = 900});
  const Attend crowd{.q = packed(padded.q),
                     .k = padded.k,
                     .v = padded.v,
                     .out = packed(trial.arena().place(f32, {1, 2, 9, 64})),
                     .indices = random_indices(trial, {9, 1, 40000}, 900),
                     .q_starts = trial.integers({0, 1, 9}),
                     .batch_invariant = true};
  trial.run(crowd);
  Attend alone = crowd;
  for (Tensor* rows : {&alone.q, &alone.k, &alone.v, &alone.out, &alone.indices})
    *rows = narrow(*rows, 0, 0, 1);
  alone.indices = narrow(alone.indices, 2, 0, 900);
  alone.q_starts = narrow(alone.q_starts, 0, 0, 2);
  const std::vector<std::byte> bits = trial.arena().bits_of(alone.out);
  trial.run(alone);
  Trial::expect(bits == trial.arena().bits_of(alone.out), "the bits differ in a packed batch");
}

}  // namespace

std::vector<Case> index_cases() {
  return {
      {"fault/padding-in-a-list", padding_in_a_list},
      {"fault/trusted-indices", trusted_indices},
      {"indices/with-options", lists_with_options},
      {"indices/qwen-heads", qwen_heads},
      {"indices/many-lists", many_lists},
      {"indices/deepseek-heads", deepseek_heads},
      {"indices/packed-and-invariant", packed_and_invariant_lists},
  };
}

}  // namespace foveal::check
