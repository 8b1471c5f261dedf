#include <cfloat>
#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

using core::sequence_axis;
using core::token_axis;

constexpr Sizes int8_sizes{.batch = 2,
                           .q_heads = 4,
                           .kv_heads = 2,
                           .q_length = 37,
                           .kv_length = 200,
                           .head_dim = 128,
                           .dtype = i8};

// One layer's q, k and v for a whole text, to be fed to a cache in any steps.
class Text {
 public:
  static constexpr std::int64_t tokens = 45;
  static constexpr std::int64_t window = 13;

  Text(Trial& trial, foveal_dtype dtype, const CacheKind& kind)
      : trial_(trial), sizes_(int8_sizes), kind_(kind), rotary_(rotary_tables(trial, tokens, 32)) {
    sizes_.dtype = dtype;
    sizes_.q_length = sizes_.kv_length = tokens;
    Sizes rows = sizes_;
    if (core::cache_format(dtype).is_quantized()) rows.dtype = f16;
    text_ = trial.random_attend(rows);
    rejected_ = trial.random_attend(rows);
  }

  // In steps of `step` tokens, with a step of other tokens before each if `rolls_back`. Returns the
  // last step's call, on all the queries and all the results.
  Attend feed(std::int64_t step, bool rolls_back) {
    Sizes sizes = sizes_;
    if (kind_.is_ring) sizes.kv_length = window + step - 1;
    const Shape rows(std::begin(text_.q.shape), std::end(text_.q.shape));
    const CacheTensors cache = empty_cache(trial_, sizes, kind_);
    Attend all = cache.in(Attend{.q = trial_.arena().place(text_.q.dtype, rows),
                                 .out = trial_.arena().place(text_.q.dtype, rows),
                                 .causal = true,
                                 .window = kind_.is_ring ? window : 0,
                                 .kv_lengths = trial_.integers({0, 0})});
    for (std::int64_t begin = 0; begin < tokens; begin += step) {
      const std::int64_t end = std::min(begin + step, tokens);
      const auto part = [&](const Tensor& tensor) {
        return narrow(tensor, token_axis, begin, end);
      };
      trial_.arena().fill(all.kv_lengths, constant(static_cast<double>(end)));
      const auto append = [&](const Attend& source) {
        trial_.run(cache.in(Append{.k = part(source.k),
                                   .v = part(source.v),
                                   .kv_lengths = all.kv_lengths,
                                   .rotary = rotary_,
                                   .q = part(source.q),
                                   .q_out = part(all.q)}));
      };
      if (rolls_back) append(rejected_);
      append(text_);
      Attend attend = all;
      attend.q = part(all.q);
      attend.out = part(all.out);
      trial_.run(attend);
    }
    return all;
  }

 private:
  Trial& trial_;
  Sizes sizes_;
  CacheKind kind_;
  Rotary rotary_;
  Attend text_{}, rejected_{};
};

void steps_agree(foveal_dtype dtype, const CacheKind& kind, Trial& trial) {
  Text text(trial, dtype, kind);
  Attend whole = text.feed(Text::tokens, false);
  for (const auto& [step, rolls_back] : {std::pair(1, false), {19, false}, {4, true}}) {
    whole.out = text.feed(step, rolls_back).out;
    trial.compare(whole);
  }
}

void stale_scales(Trial& trial) {
  const CacheTensors cache = empty_cache(trial, {.batch = 2, .kv_length = 128, .dtype = i8});
  Attend attend = cache.in(trial.mean_attend({.batch = 2}, constant(0)));
  attend.kv_lengths = trial.integers({1, 33});
  const Shape rows{2, 1, 33, 64};
  trial.run(cache.in(Append{.k = trial.tensor(f16, rows, constant(1)),
                            .v = trial.tensor(f16, rows, counting(token_axis, 1)),
                            .q_lengths = attend.kv_lengths}));
  trial.run(attend);
  trial.expect_values(attend.out, listed(sequence_axis, {1, 17}));
}

void int8_ranges(Trial& trial) {
  Attend attend = cached_attend(trial, int8_sizes);
  attend.causal = true;
  attend.tuning.key_splits = 2;
  trial.arena().fill(attend.q, trial.normal(8));
  trial.run(attend);
  // The scales of the first are subnormal, and a quant of 127 takes the second to f16's edge.
  for (const double deviation : {0.001, 17000.0}) {
    trial.arena().fill(attend.v_scales,
                       [&](const Index&) { return deviation * trial.random().int8_scale(); });
    trial.run(attend, {.value_scale = deviation});
  }
  trial.arena().fill(narrow(attend.k_scales, token_axis, 0, 150), constant(0));
  trial.run(attend, {.value_scale = 17000});
}

void int8_head(Trial& trial, std::int64_t head_dim, std::int64_t value_dim, foveal_dtype queries,
               const Layout& layout) {
  Attend attend = cached_attend(trial,
                                {.q_heads = 3,
                                 .q_length = 7,
                                 .kv_length = 90,
                                 .head_dim = head_dim,
                                 .value_dim = value_dim,
                                 .dtype = i8},
                                {.layout = layout});
  attend.q = trial.tensor(queries, {1, 3, 7, head_dim}, trial.normal());
  trial.run(attend);
}

void page_sizes(Trial& trial) {
  for (const std::int64_t page_size : {1, 16, 256}) {
    Attend attend = cached_attend(trial,
                                  {.batch = 2,
                                   .q_heads = 4,
                                   .kv_heads = 2,
                                   .q_length = 21,
                                   .kv_length = 700,
                                   .head_dim = 128},
                                  {.page_size = page_size});
    attend.causal = true;
    attend.kv_lengths = trial.integers({700, 333});
    // The second sequence shares the first one's start, and has no pages past its end.
    const Tensor second = narrow(attend.page_table, sequence_axis, 1, 2);
    trial.arena().fill(narrow(second, 1, 0, 256 / page_size), [&](const Index& index) {
      return trial.arena().at(attend.page_table, index);
    });
    trial.arena().fill(narrow(second, 1, 332 / page_size + 1, second.shape[1]), constant(-1));
    attend.status = trial.integers({0});
    trial.run(attend);

    attend.window = 50;
    attend.tuning.key_splits = 1;
    trial.arena().fill(narrow(attend.page_table, 1, 0, (333 - 21 - 49) / page_size), constant(-1));
    trial.run(attend);
    Trial::expect(trial.arena().at(attend.status, {}) == 0,
                  "a page that is not needed was reported");
  }
}

void trusted_pages(Trial& trial) {
  Attend attend =
      cached_attend(trial, {.q_length = 2, .kv_length = 192, .head_dim = 128}, {.page_size = 16});
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  for (const auto& [place, page] : {std::pair(0, -1.0), {5, 12}, {11, 0x1p31 - 1}}) {
    const Tensor number = narrow(attend.page_table, 1, place, place + 1);
    const double good_page = trial.arena().at(number, {});
    for (const double value : {page, good_page}) {
      trial.arena().fill(number, constant(value));
      trial.arena().fill(attend.status, constant(0));
      trial.execute(recording, attend);
      Trial::expect(trial.arena().at(attend.status, {}) == (value == page ? FOVEAL_FAULT_PAGE : 0),
                    core::format("the status is wrong for page {}", value));
    }
    trial.compare(attend);
  }
}

// The first page is someone else's.
void bad_page_leaks_nothing(Trial& trial) {
  Attend attend =
      trial.mean_attend({.batch = 9, .q_length = 2, .kv_length = 16, .head_dim = 128}, constant(1));
  trial.arena().fill(narrow(attend.v, sequence_axis, 0, 1), constant(777));
  for (Tensor* rows : {&attend.q, &attend.out, &attend.lse})
    *rows = narrow(*rows, sequence_axis, 0, 1);
  attend.page_table = trial.tensor(FOVEAL_DTYPE_I32, {1, 8}, listed(1, {1, 2, 3, 4, 5, 6, -1, 8}));
  for (const std::uint32_t key_splits : {1U, 4U}) {
    attend.tuning.key_splits = key_splits;
    Recording recording = trial.record(attend);
    trial.execute(recording, attend);
    const double found = trial.arena().at(attend.out, {});
    Trial::expect(std::isnan(found) || found <= 1.01, "the result has a part of the first page");
  }
}

// Each sequence lists its rows of one cache, as pages of one token, with -1 for padding.
void row_lists(Trial& trial) {
  constexpr std::int64_t keys = 150;
  Attend attend = cached_attend(
      trial, {.batch = 2, .q_heads = 4, .kv_heads = 2, .q_length = 11, .kv_length = keys},
      {.page_size = 1});
  const auto is_padding = [](std::int64_t sequence, std::int64_t key) {
    return key % 7 == sequence || key >= keys - 80 * sequence;
  };
  trial.arena().fill(attend.page_table, [&](const Index& at) {
    return is_padding(at[0], at[1]) ? -1 : trial.arena().at(attend.page_table, at);
  });
  attend.mask = trial.tensor(f16, {2, 1, 11, keys}, [&](const Index& at) {
    return is_padding(at[0], at[3]) ? minus_infinity : trial.random().normal();
  });
  attend.masks_missing_pages = true;
  for (const std::uint32_t key_splits : {1U, 2U}) {
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

void ring_far_on(Trial& trial) {
  Attend attend = cached_attend(
      trial, {.batch = 3, .q_heads = 2, .q_length = 9, .kv_length = 308, .head_dim = 128},
      {.is_ring = true});
  attend.causal = true;
  attend.window = 300;
  attend.kv_lengths = trial.integers({core::max_length, 5, 1000});
  trial.run(attend);
  // A mask goes by position, not by slot.
  attend.kv_lengths = trial.integers({620, 5, 1000});
  attend.mask = trial.tensor(f16, {9, 1000}, trial.normal());
  trial.run(attend);
}

// The fifth sequence, or page, is 2^33 bytes from the first, where 32 bits would have wrapped
// twice.
void offsets_past_32_bits(Trial& trial) {
  constexpr std::int64_t stride = std::int64_t{1} << 30U;
  constexpr std::int64_t slots = 16;
  constexpr std::uint64_t part_bytes = slots * 64 * 2;
  const Buffer buffer = huge_buffer(trial.device(), 8 * stride + 2 * part_bytes);
  const auto cached = [&](std::uint64_t offset_bytes) {
    Tensor view = buffer.tensor(f16, {5, 1, slots, 64}, offset_bytes);
    std::ranges::copy(std::array<std::int64_t, 4>{stride, 0, 64, 1}, std::begin(view.strides));
    return view;
  };
  const auto mean_after = [&](CacheTensors cache, float value,
                              const std::vector<std::int32_t>& counts,
                              const std::vector<std::int32_t>& lengths) {
    const Shape rows{std::ssize(counts), 1, 1, 64};
    const std::vector<float> values(64 * counts.size(), value);
    std::vector<float> out(values.size());
    const Tensor kv_lengths = tensor(lengths.data(), {rows[0]});
    const Tensor given = tensor(values.data(), rows);
    trial.device().run(cache.in(Append{.k = given,
                                       .v = given,
                                       .kv_lengths = kv_lengths,
                                       .q_lengths = tensor(counts.data(), {rows[0]})}));
    trial.device().run(cache.in(Attend{.q = given,
                                       .out = tensor(out.data(), rows),
                                       .scale = FLT_MIN,
                                       .kv_lengths = kv_lengths,
                                       .tuning = {trial.kernel()}}));
    return std::pair(std::round(out.front()), std::round(out.back()));
  };
  CacheTensors cache{.k = cached(0), .v = cached(part_bytes)};
  mean_after(cache, 3, {1, 0, 0, 0, 0}, {1, 0, 0, 0, 0});
  Trial::expect(mean_after(cache, 7, {0, 0, 0, 0, 1}, {1, 0, 0, 0, 1}) == std::pair(3.0F, 7.0F),
                "the last sequence was mistaken for the first");
  const std::array<std::int32_t, 2> pages{0, 4};
  cache.page_table = tensor(pages.data(), {2, 1});
  const DeviceInfo info = trial.device().info();
  if (std::string_view(std::data(info.name)).starts_with("webgpu"))
    throw Skip("WebGPU cannot bind a pool of 8 GiB; the sequences of such a cache passed");
  Trial::expect(mean_after(cache, 11, {0, 1}, {1, 2}) == std::pair(3.0F, 9.0F),
                "the last page was mistaken for the first");
}

}  // namespace

std::vector<Case> cache_cases() {
  std::vector<Case> cases{
      {"fault/stale-scales", stale_scales},
      {"fault/trusted-pages", trusted_pages},
      {"fault/bad-page-leaks-nothing", bad_page_leaks_nothing},
      {"fault/offsets-past-32-bits", offsets_past_32_bits},
      {"cache/int8-ranges", int8_ranges},
      {"cache/int8-head-72", [](Trial& trial) { int8_head(trial, 72, 200, f32, token_major); }},
      {"cache/int8-head-576", [](Trial& trial) { int8_head(trial, 576, 512, f16, {}); }},
      {"cache/int8-unaligned", [](Trial& trial) { int8_head(trial, 67, 5, f16, transposed); }},
      {"cache/int8-bf16-queries", [](Trial& trial) { int8_head(trial, 128, 128, bf16, {}); }},
      {"cache/page-sizes", page_sizes},
      {"cache/row-lists", row_lists},
      {"cache/ring-far-on", ring_far_on},
  };
  const std::vector<std::pair<std::string, CacheKind>> kinds{
      {"plain", {}}, {"ring", {.is_ring = true}}, {"paged", {.page_size = 16}}};
  for (const foveal_dtype dtype : {f16, i8, bf16, f32}) {
    for (const auto& [name, kind] : kinds) {
      cases.push_back({core::format("cache/steps-{}-{}", core::name_of(dtype), name),
                       std::bind_front(steps_agree, dtype, kind)});
    }
  }
  cases.push_back(
      {"cache/steps-q4_0-ring", std::bind_front(steps_agree, FOVEAL_DTYPE_Q4_0, kinds[1].second)});
  cases.push_back({"cache/steps-f8_e4m3-paged",
                   std::bind_front(steps_agree, FOVEAL_DTYPE_F8_E4M3, kinds[2].second)});
  return cases;
}

}  // namespace foveal::check
