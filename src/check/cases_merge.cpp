#include "check/cases.hpp"
#include "core/limits.hpp"

namespace foveal::check {
namespace {

struct Parts {
  std::vector<Tensor> outputs, lses;

  [[nodiscard]] Merge merged_into(const Tensor& out, const Tensor& lse) const {
    return {.part_count = static_cast<std::uint32_t>(outputs.size()),
            .outputs = outputs.data(),
            .lses = lses.data(),
            .out = out,
            .lse = lse};
  }
};

void equals_the_whole(Trial& trial) {
  Attend whole = trial.random_attend(
      {.batch = 2, .q_heads = 4, .kv_heads = 2, .q_length = 19, .kv_length = 150});
  whole.causal = true;
  whole.sinks = trial.tensor(f32, {4}, trial.normal());
  Parts parts;
  // The last part is hidden from most queries.
  for (const auto& [begin, end] : {std::pair(0, 40), {40, 145}, {145, 150}}) {
    Attend part = whole;
    part.k = narrow(whole.k, core::token_axis, begin, end);
    part.v = narrow(whole.v, core::token_axis, begin, end);
    part.alignment = FOVEAL_ALIGN_TO_OFFSET;
    part.query_offset = 150 - 19 - begin;
    if (begin != 0) part.sinks = {};
    part.out = parts.outputs.emplace_back(trial.arena().place(f32, {2, 4, 19, 64}));
    part.lse = parts.lses.emplace_back(trial.arena().place(f32, {2, 4, 19}));
    trial.run(part);
  }
  trial.run(parts.merged_into(whole.out, whole.lse));
  trial.compare(whole);
}

void packed_parts(Trial& trial) {
  Parts parts;
  for (const foveal_dtype dtype : {f16, f32, bf16}) {
    parts.outputs.push_back(trial.tensor(dtype, {23, 3, 40}, trial.normal()));
    parts.lses.push_back(trial.tensor(f32, {23, 3}, trial.normal(3)));
  }
  trial.run(
      parts.merged_into(trial.arena().place(f16, {23, 3, 40}), trial.arena().place(f32, {23, 3})));
}

void ignores_empty_parts(Trial& trial) {
  constexpr double junk = not_a_number;
  const Shape shape{1, 1, 3, 8};
  const Parts parts{
      {trial.tensor(f16, shape, listed(core::token_axis, {junk, junk, 1})),
       trial.tensor(f16, shape, listed(core::token_axis, {junk, 5, 3}))},
      {trial.tensor(f32, {1, 1, 3},
                    listed(core::token_axis, {minus_infinity, minus_infinity, 1e4})),
       trial.tensor(f32, {1, 1, 3}, listed(core::token_axis, {minus_infinity, -1e30, 1e4}))}};
  const Merge merge =
      parts.merged_into(trial.arena().place(f16, shape), trial.arena().place(f32, {1, 1, 3}));
  trial.run(merge);
  trial.expect_values(merge.out, listed(core::token_axis, {0, 5, 2}));
}

void mixed_parts(Trial& trial, std::uint32_t count, std::int64_t value_dim, foveal_dtype dtype) {
  const Shape shape{2, 3, 21, value_dim};
  const Shape rows{2, 3, 21};
  const auto any_layout = [&] {
    return trial.random().pick({Layout{}, token_major, transposed, Layout{.misalignment = 1}});
  };
  Parts parts;
  for (std::uint32_t part = 0; part < count; ++part) {
    const foveal_dtype part_dtype = trial.random().pick({f32, f16, bf16});
    parts.outputs.push_back(trial.tensor(part_dtype, shape, trial.normal(), any_layout()));
    parts.lses.push_back(trial.tensor(f32, rows, trial.normal(3), any_layout()));
  }
  trial.run(parts.merged_into(trial.arena().place(dtype, shape, token_major),
                              trial.arena().place(f32, rows)));
}

}  // namespace

std::vector<Case> merge_cases() {
  return {
      {"merge/equals-the-whole", equals_the_whole},
      {"merge/ignores-empty-parts", ignores_empty_parts, false},
      {"merge/packed", packed_parts, false},
      {"merge/one-part", [](Trial& trial) { mixed_parts(trial, 1, 576, bf16); }, false},
      {"merge/odd-head-size", [](Trial& trial) { mixed_parts(trial, 3, 37, f16); }, false},
      {"merge/most-parts", [](Trial& trial) { mixed_parts(trial, core::max_merge_parts, 16, f32); },
       false},
  };
}

}  // namespace foveal::check
