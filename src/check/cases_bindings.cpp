#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/sparse.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

// A cache just over WebGPU's default 128 MiB, whose eight parts are heads, and then sequences. It
// is both K and V. Part n holds n + 1, except in its last row.
void past_the_binding_limit(Trial& trial) {
  constexpr std::int64_t parts = 8;
  constexpr std::int64_t keys = 65600;
  constexpr std::int64_t channels = 128;
  std::vector<std::uint16_t> part(keys * channels);
  const std::uint64_t part_bytes = part.size() * sizeof part.front();
  const Buffer buffer = huge_buffer(trial.device(), parts * part_bytes);
  for (std::int64_t index = 0; index < parts; ++index) {
    core::store_element(reinterpret_cast<std::byte*>(part.data()), f16,
                        static_cast<double>(index + 1));
    std::ranges::fill(part, std::uint16_t{part.front()});
    buffer.write(part.data(), part_bytes, static_cast<std::uint64_t>(index) * part_bytes);
  }

  for (const auto& [sequences, last_value] :
       {std::pair<std::int64_t, float>(1, 60000), {parts, -30000}}) {
    const Shape rows{sequences, parts / sequences, 1, channels};
    const Tensor cache = buffer.tensor(f16, {sequences, parts / sequences, keys, channels});
    const std::vector<std::int32_t> lengths(static_cast<std::size_t>(sequences), keys);
    const std::vector<float> zeros(parts * channels);
    std::vector<float> out(zeros.size());
    // The new rows are aligned only once a single one is cut out.
    const std::vector<float> spaced(parts * (channels + 1), last_value);
    const Buffer last_rows = trial.device().create_buffer(spaced.size() * sizeof(float));
    last_rows.write(spaced.data(), spaced.size() * sizeof(float));
    Tensor new_rows = last_rows.tensor(f32, rows);
    std::ranges::copy(core::dense_strides({sequences, parts / sequences, 1, channels + 1}),
                      std::begin(new_rows.strides));
    trial.device().run(
        Append{.k = new_rows, .k_cache = cache, .kv_lengths = tensor(lengths.data(), {sequences})});
    trial.device().run(Attend{
        .q = tensor(zeros.data(), rows), .k = cache, .v = cache, .out = tensor(out.data(), rows)});
    for (std::size_t index = 0; index < out.size(); ++index) {
      const std::size_t held = index / channels + 1;
      const double mean = (static_cast<double>(held) * (keys - 1) + last_value) / keys;
      Trial::expect(
          std::abs(out[index] - mean) <= 2e-3 * mean,
          core::format("part {} has the mean {}, but must have {}", held - 1, out[index], mean));
    }
  }
}

// Both calls have far more tensors than WebGPU's eight bindings.
void small_device(Trial& trial) {
  const Sizes sizes{.batch = 2,
                    .q_heads = 6,
                    .kv_heads = 2,
                    .q_length = 3,
                    .kv_length = 96,
                    .head_dim = 256,
                    .dtype = i8};
  const Shape new_rows{2, 2, 3, 256};
  Attend attend = cached_attend(trial, sizes, {.page_size = 16});
  attend.kv_lengths = trial.integers({96, 50});
  attend.q_lengths = trial.integers({3, 2});
  attend.status = trial.integers({0});
  const RmsNorm norm{trial.tensor(f32, {256}, constant(1))};
  const CacheTensors cache{attend.k, attend.v, attend.k_scales, attend.v_scales, attend.page_table};
  trial.run(cache.in(Append{.k = trial.tensor(f16, new_rows, trial.normal()),
                            .v = trial.tensor(f16, new_rows, trial.normal()),
                            .kv_lengths = attend.kv_lengths,
                            .q_lengths = attend.q_lengths,
                            .k_norm = norm,
                            .rotary = rotary_tables(trial, 96, 32),
                            .q = attend.q,
                            .q_out = attend.q,
                            .q_norm = norm,
                            .status = attend.status}));
  attend.indices = random_indices(trial, {2, 1, 3, 70}, 96);
  attend.gate = trial.tensor(f16, {2, 6, 3, 256}, trial.normal());
  attend.sinks = trial.tensor(f32, {6}, trial.normal());
  attend.causal = true;
  attend.tuning.key_splits = 2;
  trial.run(attend);
}

// Inputs and the output with no gap between them: first one after another, then row by row.
void tight_arena(Trial& trial) {
  constexpr std::int64_t length = 9;
  for (const std::uint32_t axis : {core::token_axis, core::channel_axis}) {
    const std::int64_t step = axis == core::token_axis ? length : 24;
    Shape shape{1, 2, length, 24};
    shape[axis] *= 4;
    const Tensor whole = trial.tensor(f16, shape, trial.normal(), token_major);
    const auto part = [&](std::int64_t index) {
      return narrow(whole, axis, index * step, (index + 1) * step);
    };
    trial.run(Attend{.q = part(0), .k = part(2), .v = part(3), .out = part(1), .causal = true});
  }
}

// A software driver is otherwise spared WGSL's unrolled loops, which every GPU gets.
void unrolled_loops(Trial& trial) {
  Attend attend =
      trial.random_attend({.q_heads = 2, .q_length = 3, .kv_length = 70, .head_dim = 16});
  attend.causal = true;
  attend.tuning.tunables = "unrolled_vectors=2,thread_rows=1";
  trial.run(attend);
}

}  // namespace

std::vector<Case> binding_cases() {
  return {{"fault/binding-limit", past_the_binding_limit, false},
          {"fault/small-device", small_device},
          {"fault/one-arena", tight_arena},
          {"sizes/unrolled-loops", unrolled_loops}};
}

}  // namespace foveal::check
