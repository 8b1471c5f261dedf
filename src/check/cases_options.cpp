#include <cfloat>
#include <limits>
#include <set>

#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

// Several tiles of rows and of keys for every kernel, and a partial one of each.
constexpr Sizes usual{.batch = 2, .q_heads = 4, .kv_heads = 2, .q_length = 70, .kv_length = 150};
Shape usual_rows() { return {usual.batch, usual.q_heads, usual.q_length, usual.head_dim}; }
Shape usual_cache() { return {usual.batch, usual.kv_heads, usual.kv_length, usual.head_dim}; }

void causal_offsets(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  attend.causal = true;
  trial.run(attend);
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  for (const int offset : {0, -20, 130, 1 << 28, -(1 << 28)}) {
    attend.query_offset = offset;
    trial.run(attend);
  }
  attend.query_offset = 0;
  attend.query_offsets = trial.integers({7, 100});
  trial.run(attend);
}

void windows(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  attend.causal = true;
  for (const std::int64_t window : {std::int64_t{1}, std::int64_t{17}, std::int64_t{100},
                                    std::numeric_limits<std::int64_t>::max()}) {
    attend.window = window;
    trial.run(attend);
  }
  // The windows of the late queries lie wholly past the keys.
  attend.window = 20;
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.query_offset = 140;
  trial.run(attend);
}

void scales(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  attend.causal = true;
  for (const float scale : {1.0F, -0.2F, FLT_MIN}) {
    attend.scale = scale;
    trial.run(attend);
  }
}

void softcaps(Trial& trial, foveal_dtype dtype) {
  Sizes sizes = usual;
  sizes.dtype = dtype;
  Attend attend = trial.random_attend(sizes);
  for (const float softcap : {0.01F, 2.0F, 50.0F, 1e6F, std::numeric_limits<float>::max()}) {
    attend.softcap = softcap;
    trial.run(attend);
  }
}

void boolean_masks(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  for (const Shape& shape : {Shape{2, 4, 70, 150}, {2, 1, 1, 150}, {70, 150}, {4, 70, 1}, {}}) {
    attend.mask = trial.tensor(FOVEAL_DTYPE_BOOL, shape,
                               [&](const Index&) { return !trial.random().one_in(3); });
    trial.run(attend);
  }
}

void additive_masks(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  for (const auto& lowest :
       {std::pair(f32, -double{FLT_MAX}), {f16, -65504}, {bf16, -0x1.fep127}}) {
    attend.mask = trial.tensor(lowest.first, {2, 1, 70, 150}, [&](const Index& index) {
      // Some rows are hidden wholly, by the lowest value alone.
      if (index[core::token_axis] % 9 == 0) return lowest.second;
      return trial.random().pick({minus_infinity, lowest.second, trial.random().normal(), 0.0});
    });
    trial.run(attend);
  }
}

// With a query of zeros, as what the lowest value leaves of a score depends on the precision.
void lowest_mask_value_added(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  trial.arena().fill(attend.q, constant(0));
  attend.adds_lowest_mask_value = true;
  for (const auto& lowest :
       {std::pair(f32, -double{FLT_MAX}), {f16, -65504}, {bf16, -0x1.fep127}}) {
    attend.mask = trial.tensor(lowest.first, {2, 1, 70, 150}, [&](const Index& index) {
      const std::int64_t kind = index[core::token_axis] % 4;
      if (kind == 0 || trial.random().one_in(3)) return minus_infinity;
      return kind == 1 && index[core::channel_axis] >= 140 ? 0 : lowest.second;
    });
    for (const std::uint32_t key_splits : {1U, 2U}) {
      attend.tuning.key_splits = key_splits;
      trial.run(attend);
    }
  }
}

// Kernels skip the tiles that a mask hides, so a lone key in one must still be found.
void masks_that_hide_tiles(Trial& trial) {
  using core::channel_axis, core::head_axis, core::token_axis;
  constexpr std::int64_t keys = 4300;  // Over a segment of the longest tiles.
  for (const std::int64_t queries : {1, 37}) {
    Attend attend = trial.random_attend({.q_heads = 3, .q_length = queries, .kv_length = keys});
    for (const Shape& shape :
         {Shape{1, 3, queries, keys}, {1, 1, queries, keys}, {1, 3, 1, keys}, {1, 1, 1, keys}}) {
      std::set<Index> lone;
      while (lone.size() < 6) {
        Index index{};
        for (const std::size_t axis : {head_axis, token_axis, channel_axis})
          index[axis] = trial.random().between(0, shape[axis] - 1);
        lone.insert(index);
      }
      const std::int64_t band_start = trial.random().between(0, keys);
      attend.mask = trial.tensor(FOVEAL_DTYPE_BOOL, shape, [&](const Index& index) {
        const std::int64_t in_band = index[channel_axis] - index[token_axis] - band_start;
        return lone.contains(index) || (in_band >= 0 && in_band < 20);
      });
      trial.run(attend);
    }
  }
}

void alibi(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  attend.alibi_slopes = trial.tensor(f32, {4}, listed(0, {0.5, 0.1, 0.01, 0}));
  trial.run(attend);
  attend.causal = true;
  attend.scale = -0.1F;
  trial.run(attend);
}

void sinks_gate_and_lengths(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  attend.causal = true;
  attend.sinks = trial.tensor(f32, {4}, listed(0, {2, -3, 200, minus_infinity}));
  attend.gate = trial.tensor(bf16, usual_rows(), trial.normal(30));
  attend.kv_lengths = trial.integers({20, 149});
  attend.q_lengths = trial.integers({70, 33});
  // A padded query and its gate may hold anything.
  for (const Tensor& tensor : {attend.q, attend.gate}) {
    trial.arena().fill(narrow(narrow(tensor, core::sequence_axis, 1, 2), core::token_axis, 33, 70),
                       constant(not_a_number));
  }
  attend.out = trial.arena().place(f32, usual_rows());
  for (const std::uint32_t key_splits : {1U, 3U}) {
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

void key_splits(Trial& trial) {
  Attend attend =
      trial.random_attend({.q_heads = 6, .kv_heads = 2, .q_length = 2, .kv_length = 3000});
  attend.causal = true;
  for (const std::uint32_t splits : {0U, 1U, 2U, 7U, 40U, 200U}) {
    attend.tuning.key_splits = splits;
    trial.run(attend);
  }
}

// Splits that count each other as they finish have to start from zero each time, idle ones too.
void replayed_splits(Trial& trial) {
  Attend attend = trial.random_attend({.batch = 2, .q_heads = 4, .kv_heads = 2, .kv_length = 900});
  attend.lse = {};
  attend.kv_lengths = trial.integers({0, 0});
  attend.tuning.key_splits = 3;
  Recording recording = trial.record(attend);
  for (const std::vector<double>& lengths :
       {std::vector<double>{900, 1}, {0, 17}, {333, 900}, {900, 0}}) {
    trial.arena().fill(attend.kv_lengths, listed(0, lengths));
    trial.execute(recording, attend);
    trial.compare(attend);
  }
}

void empty_shapes(Trial& trial) {
  for (const Sizes& sizes : {Sizes{.batch = 0}, {.q_length = 0}, {.q_length = 3, .kv_length = 0}}) {
    trial.run(trial.random_attend(sizes));
  }
  Attend attend = trial.random_attend(usual);
  attend.kv_lengths = trial.integers({0, 150});
  attend.q_lengths = trial.integers({70, 0});
  trial.run(attend);
}

void tile_edges(Trial& trial) {
  for (const int length : {1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257}) {
    Attend attend = trial.random_attend({.q_length = length, .kv_length = length});
    attend.causal = length % 2 != 0;
    trial.run(attend);
  }
}

void same_bits_again(Trial& trial) {
  const Attend attend = trial.random_attend({.q_heads = 8, .kv_heads = 2, .kv_length = 2000});
  trial.run(attend);
  const std::vector<std::byte> first = trial.arena().bits_of(attend.out);
  trial.run(attend);
  Trial::expect(first == trial.arena().bits_of(attend.out), "the same call gave other bits");
}

void packed_qkv(Trial& trial) {
  const Tensor packed = trial.tensor(f16, {2, 8, 70, 64}, trial.normal(), token_major);
  trial.run(Attend{.q = narrow(packed, core::head_axis, 0, 4),
                   .k = narrow(packed, core::head_axis, 4, 6),
                   .v = narrow(packed, core::head_axis, 6, 8),
                   .out = trial.arena().place(f16, usual_rows(), token_major),
                   .causal = true});
}

void shared_cache(Trial& trial) {
  Attend attend = trial.random_attend(usual);
  attend.k.strides[core::sequence_axis] = attend.v.strides[core::sequence_axis] = 0;
  trial.run(attend);
}

void strides(Trial& trial, foveal_dtype dtype, const Layout& layout) {
  trial.run(
      Attend{.q = trial.tensor(dtype, usual_rows(), trial.normal(), layout),
             .k = trial.tensor(dtype, usual_cache(), trial.normal(), layout),
             .v = trial.tensor(dtype, usual_cache(), trial.normal(), layout),
             .out = trial.arena().place(dtype, usual_rows(), layout),
             .lse = trial.arena().place(f32, {usual.batch, usual.q_heads, usual.q_length}, layout),
             .causal = true,
             .gate = trial.tensor(dtype, usual_rows(), trial.normal(), layout)});
}

void dtypes(Trial& trial, foveal_dtype q, foveal_dtype cache, foveal_dtype out, bool rounds_cache) {
  trial.run(Attend{.q = trial.tensor(q, usual_rows(), trial.normal()),
                   .k = trial.tensor(cache, usual_cache(), trial.normal()),
                   .v = trial.tensor(cache, usual_cache(), trial.normal()),
                   .out = trial.arena().place(out, usual_rows()),
                   .causal = true,
                   .round_cache_to_f16 = rounds_cache});
}

void head_sizes(Trial& trial, std::int64_t head_dim, std::int64_t value_dim) {
  Attend attend = trial.random_attend({.q_heads = 3,
                                       .q_length = 23,
                                       .kv_length = 140,
                                       .head_dim = head_dim,
                                       .value_dim = value_dim});
  attend.causal = true;
  for (const std::uint32_t splits : {1U, 2U}) {
    attend.tuning.key_splits = splits;
    trial.run(attend);
  }
}

void add_stride_cases(std::vector<Case>& cases) {
  const auto add = [&](const char* name, foveal_dtype dtype, const Layout& layout) {
    cases.push_back(
        {core::format("strides/{}", name), [=](Trial& trial) { strides(trial, dtype, layout); }});
  };
  add("token-major", f16, token_major);
  add("reversed-tokens", f16, {.row_gap = 8, .reverses_tokens = true});
  add("transposed", f16, transposed);
  add("misaligned", f16, {.row_gap = 1, .misalignment = 1});
  add("every-third-element", f16, {.element_step = 3});
  add("fortran-order", f32, {.axis_order = {3, 2, 1, 0}});
}

void add_dtype_cases(std::vector<Case>& cases) {
  const auto add = [&](foveal_dtype q, foveal_dtype cache, foveal_dtype out, bool rounds = false) {
    cases.push_back(
        {core::format("dtypes/{}-over-{}{}-to-{}", core::name_of(q), rounds ? "rounded-" : "",
                      core::name_of(cache), core::name_of(out)),
         [=](Trial& trial) { dtypes(trial, q, cache, out, rounds); }});
  };
  add(f32, f32, f32);
  add(bf16, bf16, bf16);
  add(f32, f16, f32);
  add(f16, f16, bf16);
  add(bf16, f16, f16);
  add(f32, bf16, f32);
  add(f16, f32, f16);
  add(f32, f32, f32, true);
}

}  // namespace

std::vector<Case> option_cases() {
  std::vector<Case> cases{
      {"option/none", [](Trial& trial) { trial.run(trial.random_attend(usual)); }},
      {"option/causal-offsets", causal_offsets},
      {"option/windows", windows},
      {"option/scales", scales},
      {"option/softcaps-f16", [](Trial& trial) { softcaps(trial, f16); }},
      {"option/softcaps-f32", [](Trial& trial) { softcaps(trial, f32); }},
      {"option/boolean-masks", boolean_masks},
      {"option/additive-masks", additive_masks},
      {"option/lowest-mask-value-added", lowest_mask_value_added},
      {"option/masks-that-hide-tiles", masks_that_hide_tiles},
      {"option/alibi", alibi},
      {"option/sinks-gate-and-lengths", sinks_gate_and_lengths},
      {"option/key-splits", key_splits},
      {"option/replayed-splits", replayed_splits},
      {"option/same-bits-again", same_bits_again},
      {"sizes/empty", empty_shapes},
      {"sizes/tile-edges", tile_edges},
      {"strides/packed-qkv", packed_qkv},
      {"strides/shared-cache", shared_cache},
  };
  add_stride_cases(cases);
  add_dtype_cases(cases);
  for (const auto& dims :
       {std::pair(1, 1), {100, 37}, {192, 128}, {32, 320}, {576, 576}, {1024, 1024}, {1000, 650}}) {
    cases.push_back({core::format("sizes/head-{}-value-{}", dims.first, dims.second),
                     [=](Trial& trial) { head_sizes(trial, dims.first, dims.second); }});
  }
  return cases;
}

}  // namespace foveal::check
