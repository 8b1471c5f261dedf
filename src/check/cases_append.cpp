#include <cfloat>
#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

using core::channel_axis;
using core::head_axis;
using core::sequence_axis;
using core::token_axis;

RmsNorm random_norm(Trial& trial, std::int64_t head_dim, foveal_dtype dtype, float eps = 0) {
  return {trial.tensor(dtype, {head_dim}, trial.normal()), eps};
}

// Ties either way, the edges of the subnormals, and the edges of the range.
void hard_conversions(Trial& trial) {
  const std::vector<double> hard{
      1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1.002p-11, 1 + 0x1p-8, 1 + 0x3p-8, 0x1p-24,  0x1p-25,
      0x1.002p-25, 0x3p-25,     0x1.ffep-15,     0x1p-14,    0x1p-133,   0x1p-149, 0,
      65504,       65519,       65520,           1e9,        FLT_MAX,    infinity, not_a_number};
  for (const foveal_dtype rows : {f32, f16, bf16}) {
    for (const foveal_dtype cached : {f32, f16, bf16}) {
      const Append append = random_append(
          trial, {.q_length = 3, .kv_length = 3, .head_dim = std::ssize(hard), .dtype = cached},
          rows);
      trial.arena().fill(narrow(append.k, token_axis, 0, 1), listed(channel_axis, hard));
      trial.arena().fill(narrow(append.v, token_axis, 0, 1),
                         [&](const Index& index) { return -listed(channel_axis, hard)(index); });
      trial.run(append);
    }
  }
}

void hard_quants(Trial& trial) {
  const Append append =
      random_append(trial, {.q_length = 6, .kv_length = 6, .head_dim = 136, .dtype = i8}, f32);
  // Nothing, too little for a scale, a subnormal scale, the usual, and too much.
  trial.arena().fill(append.k, [&](const Index& index) {
    return listed(token_axis, {0, 1e-7, 1e-5, 1e-3, 1, 1e6})(index) * trial.random().normal();
  });
  // With a scale of 1, these are all ties.
  trial.arena().fill(append.v, [](const Index& index) {
    const std::int64_t place = index[channel_axis] % 64;
    return place == 0 ? 127 : static_cast<double>(place) - 31.5;
  });
  trial.run(append);
  trial.expect_values(append.v_scales, constant(1));
  trial.expect_values(narrow(append.v_cache, channel_axis, 30, 35),
                      listed(channel_axis, {-2, 0, 0, 2, 2}));
}

void rotary_at_a_far_position(Trial& trial) {
  constexpr std::int64_t position = 100001;
  const Append append = [&] {
    Append made = random_append(trial, {.kv_length = position + 1, .head_dim = 2}, f16);
    made.kv_lengths = trial.integers({position + 1});
    made.rotary = rotary_tables(trial, position + 1, 1);
    return made;
  }();
  trial.arena().fill(append.k, listed(channel_axis, {1, 0}));
  trial.run(append);
  trial.expect_values(narrow(append.k_cache, token_axis, position, position + 1),
                      listed(channel_axis, {-0.57004, -0.82162}));
}

// One projection's output, [batch, tokens, heads of q, k and v, head size], with q rotated in
// place.
void append_packed_qkv(Trial& trial) {
  const Sizes sizes{.batch = 3, .kv_heads = 2, .kv_length = 40, .head_dim = 128};
  const Tensor qkv = trial.tensor(f32, {3, 10, 9, 128}, trial.normal(3), token_major);
  const Tensor q = narrow(qkv, head_axis, 0, 6);
  trial.run(empty_cache(trial, sizes)
                .in(Append{.k = narrow(qkv, head_axis, 6, 8),
                           .v = narrow(qkv, head_axis, 8, 10),
                           .kv_lengths = trial.integers({40, 4, 17}),
                           .q_lengths = trial.integers({9, 4, 0}),
                           .k_norm = random_norm(trial, 128, bf16),
                           .rotary = rotary_tables(trial, 40, 64),
                           .q = q,
                           .q_out = q,
                           .q_norm = random_norm(trial, 128, f32, 0.5F)}));
}

void rotary_forms(Trial& trial) {
  for (const auto& [head_dim, pairs] :
       {std::pair(64, 32), {256, 32}, {80, 10}, {7, 3}, {576, 288}, {1024, 512}}) {
    for (const bool interleaved : {false, true}) {
      const Shape shape{2, 3, 5, head_dim};
      NormRotary call{.x = trial.tensor(f16, shape, trial.normal()),
                      .out = trial.arena().place(interleaved ? f16 : f32, shape, token_major),
                      .rotary = rotary_tables(trial, 30, pairs, interleaved ? bf16 : f32),
                      .kv_lengths = trial.integers({30, 5})};
      call.rotary.interleaved = interleaved;
      trial.run(call);
      call.norm = random_norm(trial, head_dim, f16);
      call.rotary.positions =
          trial.tensor(FOVEAL_DTYPE_I32, {interleaved ? 1 : 2, 5},
                       [&](const Index&) { return trial.random().between(0, 29); });
      trial.run(call);
    }
  }
}

// A picture's tokens have a time, a height and a width.
void rotary_axes(Trial& trial) {
  const auto positions = [&](const Shape& shape) {
    return trial.tensor(FOVEAL_DTYPE_I32, shape,
                        [&](const Index&) { return trial.random().between(0, 29); });
  };
  for (const bool take_turns : {false, true}) {
    Append append = random_append(
        trial, {.batch = 2, .kv_heads = 2, .q_length = 5, .kv_length = 5, .head_dim = 80}, f32);
    append.rotary = rotary_tables(trial, 30, 32);
    append.rotary.interleaved = take_turns;
    append.rotary.height_pairs = 11;
    append.rotary.width_pairs = 9;
    append.rotary.interleaved_axes = take_turns;
    for (const Shape& shape : {Shape{2, 5}, Shape{3, 1, 5}, Shape{3, 2, 5}}) {
      append.rotary.positions = positions(shape);
      trial.run(append);
    }
    append.status = trial.integers({0});
    trial.arena().fill(narrow(append.rotary.positions, 0, 2, 3), constant(30));
    const std::vector<std::byte> held = trial.arena().bits_of(append.k_cache);
    trial.execute(append);
    Trial::expect(trial.arena().at(append.status, {}) == int{FOVEAL_FAULT_ROTARY_POSITION} &&
                      held == trial.arena().bits_of(append.k_cache),
                  "a width past the tables was not reported, or not ignored");

    Pool pool{.k = trial.tensor(f16, {2, 23, 80}, trial.normal()),
              .out = trial.arena().place(f32, {2, 5, 80}),
              .block_size = 4,
              .rotary = append.rotary};
    pool.rotary.positions = positions({3, 2, 23});
    trial.run(pool);
  }
}

void kinds_and_layouts(Trial& trial) {
  for (const foveal_dtype dtype : {f32, f16, bf16, i8}) {
    for (const CacheKind& kind : {CacheKind{.layout = transposed},
                                  {.is_ring = true, .layout = token_major},
                                  {.page_size = 4},
                                  {.page_size = 1, .layout = {.row_gap = 1, .misalignment = 1}}}) {
      Append append = random_append(trial,
                                    {.batch = 2,
                                     .kv_heads = 3,
                                     .q_length = 7,
                                     .kv_length = 20,
                                     .head_dim = 72,
                                     .value_dim = 133,
                                     .dtype = dtype},
                                    f16, kind);
      append.kv_lengths = trial.integers({kind.is_ring ? 1003 : 20, 9});
      append.rotary = rotary_tables(trial, 1003, 8);
      trial.run(append);
    }
  }
}

void keys_alone(Trial& trial) {
  Append append = random_append(trial, {.q_length = 3, .kv_length = 8, .head_dim = 576}, bf16);
  append.v = append.v_cache = {};
  trial.run(append);
}

void packed_tokens(Trial& trial) {
  const auto rows = [&](std::int64_t heads) {
    return trial.tensor(f16, {50, heads, 64}, trial.normal());
  };
  Append append =
      empty_cache(trial, {.batch = 5, .kv_heads = 2, .kv_length = 64}, {.page_size = 16})
          .in(Append{.k = rows(2),
                     .v = rows(2),
                     .kv_lengths = trial.integers({64, 9, 41, 0, 2}),
                     .q_starts = trial.integers({2, 3, 3, 44, 44, 46}),
                     .rotary = rotary_tables(trial, 64, 32),
                     .q = rows(4),
                     .q_out = rows(4)});
  trial.run(append);
  append.rotary.positions = trial.tensor(FOVEAL_DTYPE_I32, {50}, counting(0, 7));
  trial.run(append);
}

// The second sequence is bad in one way after another. It must write nothing, and the first its
// rows.
void trusted_numbers(Trial& trial) {
  Append append =
      random_append(trial, {.batch = 2, .q_length = 4, .kv_length = 32}, f16, {.page_size = 8});
  append.kv_lengths = trial.integers({4, 20});
  append.q_lengths = trial.integers({4, 4});
  append.rotary = rotary_tables(trial, 24, 4);
  append.status = trial.integers({0});
  trial.arena().fill(append.page_table, [](const Index& index) { return 4 * index[0] + index[1]; });
  const auto expect_fault = [&](const Tensor& numbers, std::initializer_list<double> values,
                                int fault) {
    const Tensor second = narrow(numbers, sequence_axis, 1, 2);
    const double good_value = trial.arena().at(second, {});
    for (const double value : values) {
      trial.arena().fill(second, constant(value));
      for (const Tensor& cleared : {append.status, append.k_cache, append.v_cache})
        trial.arena().fill(cleared, constant(0));
      trial.execute(append);
      Trial::expect(trial.arena().at(append.status, {}) == fault,
                    core::format("{} was not reported", value));
      Trial::expect(trial.arena().at(append.v_cache, {}) == trial.arena().at(append.v, {}),
                    "the good sequence was not written");
      for (const Tensor& pool : {append.k_cache, append.v_cache})
        trial.expect_values(narrow(pool, sequence_axis, 1, 8), constant(0));
    }
    trial.arena().fill(second, constant(good_value));
  };
  expect_fault(append.kv_lengths, {-1, 3, 33, 0x1p31 - 1}, FOVEAL_FAULT_KV_LENGTH);
  expect_fault(append.kv_lengths, {25}, FOVEAL_FAULT_ROTARY_POSITION);
  expect_fault(append.q_lengths, {-1, 5}, FOVEAL_FAULT_Q_LENGTH);
  expect_fault(narrow(append.page_table, 1, 2, 3), {-1, 8}, FOVEAL_FAULT_PAGE);
  append.rotary.positions = trial.tensor(FOVEAL_DTYPE_I32, {2, 4}, constant(3));
  expect_fault(append.rotary.positions, {-1, 24}, FOVEAL_FAULT_ROTARY_POSITION);
  trial.arena().fill(append.status, constant(0));
  trial.run(append);
}

// What belongs to padding alone may be anything, and is no fault.
void padding_is_not_checked(Trial& trial) {
  Append append =
      random_append(trial, {.batch = 2, .q_length = 4, .kv_length = 8}, f16, {.page_size = 8});
  append.kv_lengths = trial.integers({3, 0});
  append.q_lengths = trial.integers({3, 0});
  append.rotary = rotary_tables(trial, 8, 4);
  append.rotary.positions = trial.tensor(FOVEAL_DTYPE_I32, {2, 4}, listed(1, {0, 1, 2, -1}));
  append.status = trial.integers({0});
  trial.arena().fill(append.page_table, listed(sequence_axis, {0, -1}));
  trial.run(append);
  trial.expect_values(append.status, constant(0));
}

// A ring takes no more rows than the call has, nor than it has slots.
void too_many_rows_for_a_ring(Trial& trial) {
  for (const std::int64_t tokens : {2, 12}) {
    Append append =
        random_append(trial, {.q_length = tokens, .kv_length = 8}, f16, {.is_ring = true});
    append.kv_lengths = trial.integers({20});
    append.q_lengths = trial.integers({std::min<std::int64_t>(tokens, 8) + 1});
    append.status = trial.integers({0});
    trial.arena().fill(append.v_cache, constant(0));
    trial.execute(append);
    trial.expect_values(append.status, constant(FOVEAL_FAULT_Q_LENGTH));
    trial.expect_values(append.v_cache, constant(0));
  }
}

}  // namespace

std::vector<Case> append_cases() {
  return {
      {"fault/rotary-at-a-far-position", rotary_at_a_far_position, false},
      {"fault/padding-is-not-checked", padding_is_not_checked, false},
      {"append/hard-conversions", hard_conversions, false},
      {"append/hard-quants", hard_quants, false},
      {"append/packed-qkv", append_packed_qkv, false},
      {"append/rotary-forms", rotary_forms, false},
      {"append/rotary-axes", rotary_axes, false},
      {"append/kinds-and-layouts", kinds_and_layouts, false},
      {"append/keys-alone", keys_alone, false},
      {"append/packed-tokens", packed_tokens, false},
      {"append/trusted-numbers", trusted_numbers, false},
      {"append/too-many-rows-for-a-ring", too_many_rows_for_a_ring, false},
  };
}

}  // namespace foveal::check
