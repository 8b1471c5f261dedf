#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

struct Element {
  const char* tensor_name;
  Tensor tensor;
  Index index;
  bool minus_infinity_hides = false;
};

// Calls `run` with NaN and with either infinity in each element in turn. The reference says which
// results must then not be finite, and the others must be right.
template <class Run>
void spoil_each(Trial& trial, std::initializer_list<Element> elements, const Run& run) {
  for (const auto& [name, tensor, index, minus_infinity_hides] : elements) {
    Tensor element = tensor;
    for (std::uint32_t axis = 0; axis < tensor.rank; ++axis)
      element = narrow(element, axis, index[axis], index[axis] + 1);
    const double good_value = trial.arena().at(element, {});
    for (const double value : {not_a_number, infinity, minus_infinity}) {
      if (value == minus_infinity && minus_infinity_hides) continue;
      trial.arena().fill(element, constant(value));
      try {
        run();
      } catch (const Failure& failure) {
        throw Failure(core::format("with {} in {}[{}], {}", value, name, core::join(index, ", "),
                                   failure.what()));
      }
    }
    trial.arena().fill(element, constant(good_value));
  }
}

// With one sign in a channel, an infinity opposite it takes all its products to -inf, which look
// like hidden keys.
void make_positive(Trial& trial, const Tensor& tensor, std::int64_t channel) {
  trial.arena().fill(narrow(tensor, tensor.rank - 1, channel, channel + 1), constant(1));
}

void expect_spoilt(Trial& trial, const Tensor& out) {
  bool is_finite = true;
  core::for_each_row({out.shape[0], out.shape[1], out.shape[2], 1}, [&](Index index) {
    for (; index.back() < out.shape[3]; ++index.back())
      is_finite = is_finite && std::isfinite(trial.arena().at(out, index));
  });
  Trial::expect(!is_finite, "the whole result is finite");
}

void spoil_attention(Trial& trial, Attend attend, std::initializer_list<Element> elements) {
  for (const std::uint32_t key_splits : {1U, 2U}) {
    attend.tuning.key_splits = key_splits;
    Recording recording = trial.record(attend);
    spoil_each(trial, elements, [&] {
      trial.execute(recording, attend);
      trial.compare(attend);
      expect_spoilt(trial, attend.out);
    });
  }
}

constexpr Sizes spoilt_sizes{.q_length = 19, .kv_length = 300};

// Every query sees the spoilt value. Only some see the last of the spoilt keys.
void spoilt_rows(Trial& trial, foveal_dtype q_dtype, foveal_dtype cache_dtype) {
  Sizes sizes = spoilt_sizes;
  sizes.dtype = cache_dtype;
  Attend attend = cached_attend(trial, sizes);
  attend.q = trial.tensor(q_dtype, {1, 1, sizes.q_length, sizes.head_dim}, trial.normal());
  attend.causal = true;
  attend.round_cache_to_f16 = cache_dtype == f32;
  make_positive(trial, attend.q, 5);
  make_positive(trial, attend.k, 5);
  const bool is_int8 = cache_dtype == i8;
  const Tensor& keys = is_int8 ? attend.k_scales : attend.k;
  const std::int64_t channel = is_int8 ? 0 : 5;
  spoil_attention(trial, attend,
                  {{"q", attend.q, {0, 0, 11, 5}},
                   {"k", keys, {0, 0, 0, channel}},
                   {"k", keys, {0, 0, 139, channel}},
                   {"k", keys, {0, 0, 290, channel}},
                   {"v", is_int8 ? attend.v_scales : attend.v, {0, 0, 77, channel}}});
}

void spoilt_options(Trial& trial) {
  Attend attend = trial.random_attend(spoilt_sizes);
  attend.softcap = 30;
  // It hides the last query's own key, whose distance of zero would turn an infinite slope to NaN.
  attend.mask = trial.tensor(f32, {1, 1, 19, 300},
                             [](const Index& at) { return at[3] == 299 ? minus_infinity : 0; });
  attend.alibi_slopes = trial.tensor(f32, {1}, constant(0.01));
  attend.sinks = trial.tensor(f32, {1}, constant(1));
  attend.gate = trial.tensor(f16, {1, 1, 19, 64}, trial.normal());
  // The first query sees no key.
  trial.arena().fill(narrow(attend.mask, core::token_axis, 0, 1), constant(minus_infinity));
  spoil_attention(trial, attend,
                  {{"q", attend.q, {0, 0, 11, 5}},
                   {"k", attend.k, {0, 0, 139, 5}},
                   {"mask", attend.mask, {0, 0, 7, 200}, true},
                   {"sinks", attend.sinks, {}, true},
                   {"gate", attend.gate, {0, 0, 3, 9}},
                   {"gate", attend.gate, {0, 0, 0, 9}}});
  trial.arena().fill(narrow(narrow(attend.mask, core::token_axis, 0, 1), 3, 0, 1), constant(0));
  spoil_attention(trial, attend, {{"alibi_slopes", attend.alibi_slopes, {}}});
}

void spoilt_parts(Trial& trial) {
  const Shape shape{1, 1, 3, 16};
  const std::vector outputs{trial.tensor(f16, shape, trial.normal()),
                            trial.tensor(f16, shape, trial.normal())};
  const std::vector lses{trial.tensor(f32, {1, 1, 3}, trial.normal()),
                         trial.tensor(f32, {1, 1, 3}, trial.normal())};
  for (const std::uint32_t parts : {1U, 2U}) {
    const Merge merge{.part_count = parts,
                      .outputs = outputs.data(),
                      .lses = lses.data(),
                      .out = trial.arena().place(f16, shape),
                      .lse = trial.arena().place(f32, {1, 1, 3})};
    spoil_each(trial,
               {{"outputs", outputs[0], {0, 0, 1, 5}},
                {"lses", lses[0], {0, 0, 1}, true},
                {"lses", lses[parts - 1], {0, 0, 2}, true}},
               [&] {
                 trial.run(merge);
                 expect_spoilt(trial, merge.out);
               });
  }
}

void spoilt_new_rows(Trial& trial) {
  const Shape shape{1, 1, 3, 136};
  for (const foveal_dtype dtype : {f16, bf16, i8}) {
    Append append = empty_cache(trial, {.kv_length = 3, .head_dim = 136, .dtype = dtype})
                        .in(Append{.k = trial.tensor(f16, shape, trial.normal()),
                                   .v = trial.tensor(f32, shape, trial.normal())});
    const auto run = [&] { trial.run(append); };
    spoil_each(trial, {{"k", append.k, {0, 0, 1, 70}}, {"v", append.v, {0, 0, 2, 135}}}, run);
    append.k_norm.weight = trial.tensor(f32, {136}, trial.normal());
    append.rotary = rotary_tables(trial, 3, 32);
    spoil_each(trial,
               {{"k", append.k, {0, 0, 1, 70}},
                {"k_norm.weight", append.k_norm.weight, {100}},
                {"rotary.sin", append.rotary.sin, {2, 4}}},
               run);
  }
}

void spoilt_pooling(Trial& trial) {
  const Pool pool{.k = trial.tensor(f16, {1, 12, 64}, trial.normal()),
                  .out = trial.arena().place(f16, {1, 3, 64}),
                  .block_size = 4};
  spoil_each(trial, {{"k", pool.k, {0, 5, 9}}}, [&] { trial.run(pool); });
}

void spoilt_indexer(Trial& trial) {
  for (const foveal_dtype dtype : {f32, f16}) {
    const Score score{.index_q = trial.tensor(dtype, {1, 4, 9, 128}, trial.normal()),
                      .index_k = trial.tensor(dtype, {1, 70, 128}, trial.normal()),
                      .out = trial.arena().place(f32, {1, 9, 70}),
                      .weights = trial.tensor(f32, {1, 4, 9}, trial.normal())};
    make_positive(trial, score.index_q, 5);
    make_positive(trial, score.index_k, 5);
    const Select select{.index_q = score.index_q,
                        .index_k = score.index_k,
                        .out = trial.arena().place(FOVEAL_DTYPE_I32, {1, 1, 9, 8}),
                        .budget = 8,
                        .weights = score.weights,
                        .status = trial.integers({0})};
    trial.run(select);
    trial.expect_values(select.status, constant(0));
    spoil_each(trial,
               {{"index_q", score.index_q, {0, 2, 4, 5}},
                {"index_k", score.index_k, {0, 66, 5}},
                {"weights", score.weights, {0, 1, 7}}},
               [&] {
                 trial.run(score);
                 trial.arena().fill(select.status, constant(0));
                 trial.execute(select);
                 trial.expect_values(select.status, constant(FOVEAL_FAULT_SCORE));
               });
  }
}

}  // namespace

std::vector<Case> non_finite_cases() {
  return {
      {"non-finite/f16", [](Trial& trial) { spoilt_rows(trial, f16, f16); }},
      {"non-finite/bf16", [](Trial& trial) { spoilt_rows(trial, bf16, bf16); }},
      {"non-finite/f32-rounded", [](Trial& trial) { spoilt_rows(trial, f32, f32); }},
      {"non-finite/int8", [](Trial& trial) { spoilt_rows(trial, f16, i8); }},
      {"non-finite/options", spoilt_options},
      {"non-finite/indexer", spoilt_indexer},
      {"non-finite/merge", spoilt_parts, false},
      {"non-finite/append", spoilt_new_rows, false},
      {"non-finite/pool", spoilt_pooling, false},
  };
}

}  // namespace foveal::check
