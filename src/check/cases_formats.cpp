#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/sparse.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

constexpr foveal_dtype fp8 = FOVEAL_DTYPE_F8_E4M3;
constexpr foveal_dtype q8_0 = FOVEAL_DTYPE_Q8_0;
constexpr foveal_dtype q4_0 = FOVEAL_DTYPE_Q4_0;
constexpr foveal_dtype q4_1 = FOVEAL_DTYPE_Q4_1;
constexpr foveal_dtype q5_0 = FOVEAL_DTYPE_Q5_0;
constexpr foveal_dtype q5_1 = FOVEAL_DTYPE_Q5_1;

Sizes format_sizes(foveal_dtype keys, foveal_dtype values, std::int64_t head_dim,
                   std::int64_t value_dim = 0) {
  return {.batch = 2,
          .q_heads = 4,
          .kv_heads = 2,
          .q_length = 19,
          .kv_length = 170,
          .head_dim = head_dim,
          .value_dim = value_dim,
          .dtype = keys,
          .value_dtype = values};
}

// Wide scores would show any rounding of K.
void read_format(const Sizes& sizes, const CacheKind& kind, Trial& trial) {
  Attend attend = cached_attend(trial, sizes, kind);
  attend.causal = true;
  attend.kv_lengths = trial.integers({170, 77});
  trial.run(attend);
  trial.arena().fill(attend.q, trial.normal(8));
  attend.tuning.key_splits = 2;
  trial.run(attend);
}

void formats_with_queries(foveal_dtype queries, const Sizes& sizes, Trial& trial) {
  Attend attend = cached_attend(trial, sizes, {.layout = token_major});
  attend.q = trial.tensor(queries, {sizes.batch, sizes.q_heads, sizes.q_length, sizes.head_dim},
                          trial.normal());
  attend.out =
      trial.arena().place(queries, {sizes.batch, sizes.q_heads, sizes.q_length, sizes.head_dim});
  attend.softcap = 20;
  attend.sinks = trial.tensor(f32, {sizes.q_heads}, trial.normal());
  trial.run(attend);
}

// Kernels divide each of K's scales by the next, which may be zero or subnormal.
void uneven_key_scales(Trial& trial) {
  for (const foveal_dtype format : {q8_0, q4_1}) {
    Attend attend = cached_attend(trial, format_sizes(format, f16, 128));
    const std::int64_t block_bytes = core::cache_format(format).block_bytes;
    // The high byte of a scale has its exponent.
    trial.arena().fill(attend.k, [&](const Index& index) {
      const auto [sequence, head, key, byte] = index;
      const std::int64_t kind = key >> 2 * (byte / block_bytes) & 3;
      const bool is_cleared = byte % block_bytes < 2 && (kind == 0 || (kind == 1 && byte % 2 == 1));
      return is_cleared ? 0 : trial.arena().at(attend.k, index);
    });
    trial.run(attend);
  }
}

void rounded_blocks(Trial& trial) {
  for (const Sizes& sizes : {format_sizes(q5_1, q8_0, 128), format_sizes(q8_0, q4_0, 96)}) {
    Attend attend = cached_attend(trial, sizes);
    attend.round_cache_to_f16 = true;
    trial.run(attend);
  }
}

// A decode step as llama.cpp makes it.
void formats_under_masks(Trial& trial) {
  for (const foveal_dtype format : {q8_0, q4_0}) {
    Sizes sizes = format_sizes(format, format, 128);
    sizes.q_length = 1;
    sizes.kv_length = 256;
    Attend attend = cached_attend(trial, sizes, {.layout = token_major});
    attend.q = trial.tensor(f32, {2, 4, 1, 128}, trial.normal());
    attend.out = trial.arena().place(f32, {2, 4, 1, 128});
    attend.mask = trial.tensor(f16, {1, 1, 1, 256}, [](const Index& index) {
      return index[core::channel_axis] < 170 ? 0 : minus_infinity;
    });
    trial.run(attend);
  }
}

void formats_under_blocks(Trial& trial) {
  Attend attend = cached_attend(trial, format_sizes(fp8, q4_0, 64), {.page_size = 16});
  attend.causal = true;
  attend.blocks = random_blocks(trial, 4, 176, 16, 3);
  trial.run(attend);
}

void formats_under_lists(Trial& trial) {
  Attend attend = cached_attend(trial, format_sizes(q5_0, fp8, 256));
  attend.indices = random_indices(trial, {2, 2, 19, 70}, 170);
  trial.run(attend);
}

// With one key, the result is its row of V.
void every_fp8_number(Trial& trial) {
  Attend attend = cached_attend(
      trial, {.batch = 2, .q_heads = 2, .kv_heads = 2, .head_dim = 128, .dtype = fp8});
  attend.out = trial.arena().place(f32, {2, 2, 1, 128});
  Tensor bytes = attend.v;
  bytes.dtype = i8;
  trial.arena().fill(
      bytes, [](const Index& at) { return std::min<std::int64_t>(at[3], 126) - 128 * at[0]; });
  attend.k_scales = {};
  attend.v_scales = trial.tensor(f32, {1}, constant(-0.25));
  trial.run(attend);
  trial.expect_values(attend.out,
                      [&](const Index& at) { return -0.25 * trial.arena().at(attend.v, at); });
}

void spoilt_formats(Trial& trial) {
  const Attend attend =
      cached_attend(trial, {.q_length = 3, .kv_length = 90, .dtype = fp8, .value_dtype = q4_1});
  const auto spoil = [&](const Tensor& element, double value) {
    const double sound = trial.arena().at(element, {});
    trial.arena().fill(element, constant(value));
    Recording recording = trial.record(attend);
    trial.execute(recording, attend);
    Trial::expect(!std::isfinite(trial.arena().at(attend.out, {0, 0, 2, 5})),
                  core::format("{} gave a finite result", value));
    trial.arena().fill(element, constant(sound));
  };
  spoil(narrow(narrow(attend.k, core::token_axis, 71, 72), core::channel_axis, 9, 10),
        not_a_number);
  for (const double value : {not_a_number, minus_infinity}) {
    spoil(attend.k_scales, value);
    for (const std::uint64_t offset_bytes : {0U, 2U}) {  // A block's scale and its minimum.
      const Tensor row = narrow(attend.v, core::token_axis, 40, 41);
      spoil(trial.arena().buffer().tensor(f16, {1}, row.offset_bytes + offset_bytes), value);
    }
  }
}

void write_format(foveal_dtype dtype, Trial& trial) {
  for (const CacheKind& kind : {CacheKind{.layout = token_major},
                                {.is_ring = true, .layout = {.row_gap = 1, .misalignment = 1}},
                                {.page_size = 4}}) {
    Append append = random_append(trial,
                                  {.batch = 2,
                                   .kv_heads = 3,
                                   .q_length = 9,
                                   .kv_length = 20,
                                   .head_dim = 96,
                                   .value_dim = 576,
                                   .dtype = dtype},
                                  f32, kind);
    append.kv_lengths = trial.integers({kind.is_ring ? 1003 : 20, 9});
    // Nothing, too little for a scale, a subnormal scale, the usual, and too much.
    trial.arena().fill(append.k, [&](const Index& at) {
      return listed(core::token_axis, {1e-35, 1e-9, 1e-5, 1e-3, 1, 1, 30, 500, 1e6})(at) *
             trial.random().normal();
    });
    // Few values make many ties, between quants and for the largest.
    trial.arena().fill(append.v, [&](const Index& at) {
      const std::int64_t most =
          std::array{0, 8, 15, 16, 31, 127, 254, 5, 1000}.at(static_cast<std::size_t>(at[2]));
      return static_cast<double>(trial.random().between(-most, most)) / 2;
    });
    trial.arena().fill(narrow(narrow(append.v, core::token_axis, 7, 8), core::channel_axis, 63, 66),
                       listed(core::channel_axis, {infinity, 1, not_a_number}));
    trial.run(append);
    trial.arena().fill(append.k, trial.normal());
    append.rotary = rotary_tables(trial, 1003, 16);
    trial.run(append);
  }
}

}  // namespace

std::vector<Case> format_cases() {
  std::vector<Case> cases{
      {"format/under-masks", formats_under_masks},
      {"format/under-blocks", formats_under_blocks},
      {"format/uneven-key-scales", uneven_key_scales},
      {"format/rounded", rounded_blocks},
      {"format/under-lists", formats_under_lists},
      {"format/every-fp8-number", every_fp8_number},
      {"format/non-finite", spoilt_formats},
      {"format/f32-queries",
       std::bind_front(formats_with_queries, f32, format_sizes(q4_1, q8_0, 64))},
      {"format/bf16-queries",
       std::bind_front(formats_with_queries, bf16, format_sizes(q5_1, fp8, 64))},
  };
  const auto add_pair = [&](const Sizes& sizes, const CacheKind& kind) {
    cases.push_back({core::format("format/{}-{}-head-{}", core::name_of(sizes.dtype),
                                  core::name_of(sizes.value_dtype), sizes.head_dim),
                     std::bind_front(read_format, sizes, kind)});
  };
  foveal_dtype before = i8;
  for (const core::CacheFormat& format : core::cache_formats()) {
    if (!format.is_quantized() || format.dtype == i8) continue;
    add_pair(format_sizes(format.dtype, format.dtype, 128), {.layout = token_major});
    // Rows of three blocks start on only two bytes.
    add_pair(format_sizes(format.dtype, std::exchange(before, format.dtype), 96),
             {.page_size = 8, .layout = {.misalignment = 1}});
    if (format.can_append)
      cases.push_back({core::format("append/{}", core::name_of(format.dtype)),
                       std::bind_front(write_format, format.dtype), false});
  }
  for (const Sizes& sizes : {format_sizes(f16, before, 96), format_sizes(q8_0, f16, 32, 40),
                             format_sizes(q8_0, q4_1, 256), format_sizes(q4_0, q5_1, 576, 512),
                             format_sizes(q8_0, q4_0, 1024), format_sizes(bf16, f16, 64),
                             format_sizes(f16, bf16, 64), format_sizes(f32, q8_0, 64)})
    add_pair(sizes, {});
  return cases;
}

}  // namespace foveal::check
