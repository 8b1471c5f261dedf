// The table of docs/reference/limits.md. A call past a limit has no memory, so no work precedes its
// refusal.
#include "plan/plan.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

constexpr std::int64_t longest = std::int64_t{1} << 28;

// `make` gives a call for a size. At the limit it is valid, and one past it has to be refused.
template <class Make>
void expect_limit(std::int64_t limit, const std::string& words, Make make) {
  auto last = make(limit);
  EXPECT_NO_THROW(static_cast<void>(core::validate(detail::header(last)))) << words;
  const auto past = make(limit + (limit < 0 ? -1 : 1));
  EXPECT_TRUE(fails_with(words, [&] { device().run(past); })) << words;
  EXPECT_TRUE(fails_with(words, [&] { static_cast<void>(device().prepare(past)); })) << words;
}

// The smallest call, changed to suit a size.
void expect_attend_limit(std::int64_t limit, const std::string& words,
                         const std::function<void(Attend&, std::int64_t)>& change) {
  expect_limit(limit, words, [&](std::int64_t size) {
    Attend call = signature({.head_dim = 1});
    change(call, size);
    return call;
  });
}

TEST(Limits, OfShapes) {
  using Size = std::int64_t;
  expect_attend_limit(1024, "q has a head size of 1025, outside the limits of 1 to 1024",
                      [](Attend& a, Size size) { a.q.shape[3] = a.k.shape[3] = size; });
  expect_attend_limit(1024, "v has a head size of 1025, outside the limits of 1 to 1024",
                      [](Attend& a, Size size) { a.v.shape[3] = a.out.shape[3] = size; });
  expect_attend_limit(65535, "65536 heads, outside the limits of 1 to 65535",
                      [](Attend& a, Size size) { a.q.shape[1] = a.out.shape[1] = size; });
  expect_attend_limit(longest, "on axis 0, outside the limits of 0 to 268435456",
                      [](Attend& a, Size size) { a = signature({.batch = size}); });
  expect_attend_limit(longest, "on axis 2, outside the limits of 0 to 268435456",
                      [](Attend& a, Size size) { a.k.shape[2] = a.v.shape[2] = size; });
  expect_attend_limit(1 << 20, "rows, and the limit is 1073741824", [](Attend& a, Size size) {
    a = signature({.batch = 32, .q_heads = 32, .q_length = size});
  });
  expect_attend_limit(Size{1} << 47, "bytes, and the limit is 2^48", [](Attend& a, Size elements) {
    a.k.shape[2] = a.v.shape[2] = 2;
    a.k.strides[2] = elements - 1;
  });
}

TEST(Limits, OfPositionsAndOptions) {
  using Size = std::int64_t;
  for (const Size offset : {longest, -longest}) {
    expect_attend_limit(offset, "the limit is 268435456 either way", [](Attend& a, Size size) {
      a.alignment = FOVEAL_ALIGN_TO_OFFSET;
      a.query_offset = size;
    });
  }
  std::int32_t length = 0;
  expect_attend_limit(longest, "kv_lengths[0] is 268435457, outside the range 0 to 268435456",
                      [&](Attend& a, Size size) {
                        length = static_cast<std::int32_t>(size);
                        a.kv_lengths = tensor(&length, FOVEAL_DTYPE_I32, {1});
                        a.ring = a.causal = true;
                        a.window = 1;
                      });
  expect_attend_limit(1024, "key_splits is 1025, and the limit is 1024", [](Attend& a, Size size) {
    a.tuning.key_splits = static_cast<std::uint32_t>(size);
  });
  EXPECT_TRUE(fails_with("cpu_threads is 1025, and the limit is 1024", [] {
    const Device refused({.name = device_name(), .cpu_threads = 1025});
  }));
}

TEST(Limits, OfBlockLayouts) {
  const auto blocks = [](std::int64_t layouts, std::int64_t rows) {
    return Blocks{.row_offsets = tensor(FOVEAL_DTYPE_I32, {layouts, rows + 1}),
                  .columns = tensor(FOVEAL_DTYPE_I32, {layouts, 1}),
                  .block_size = 16};
  };
  expect_attend_limit(65535, "65536 layouts, outside the limits of 1 to 65535",
                      [&](Attend& a, std::int64_t size) { a.blocks = blocks(size, 1); });
  expect_attend_limit(longest / 16, "covers 268435472 tokens, and the limit is 268435456",
                      [&](Attend& a, std::int64_t size) { a.blocks = blocks(1, size); });

  const auto refuses = [](const std::string& words, LocalStrided recipe) {
    recipe.block_size = 16;
    return fails_with(words, [&] { BlockLayout::local_strided(recipe); });
  };
  EXPECT_TRUE(refuses("length is 268435457, outside the limits of 0 to 268435456",
                      {.length = longest + 1, .local_blocks = 1}));
  EXPECT_TRUE(refuses("layouts is 65536, outside the limits of 1 to 65535",
                      {.local_blocks = 1, .layouts = 65536}));
  // 17 times this is 2^28 + 1.
  constexpr std::int64_t rows = 15790321;
  const std::string too_many = "numbers, and the limit is 2^28";
  EXPECT_TRUE(refuses(too_many, {.length = 16 * rows, .local_blocks = 16}));
  const bool kept = true;
  const auto mask_is_refused = [&](const std::string& words, const Shape& shape) {
    Tensor mask = tensor(&kept, FOVEAL_DTYPE_BOOL, shape);
    mask.flags = FOVEAL_TENSOR_EXACT_STRIDES;
    return fails_with(words, [&] { BlockLayout::from_mask(mask, 16); });
  };
  EXPECT_TRUE(mask_is_refused(too_many, {rows, 16}));
  EXPECT_TRUE(mask_is_refused("covers 268435472 tokens", {longest / 16 + 1, 1}));
}

TEST(Limits, OfSelectionAndMerging) {
  const auto score = [](std::int64_t blocks, std::int64_t block_size) {
    return Score{.index_q = tensor(check::f32, {1, 1, 1, 1}),
                 .index_k = tensor(check::f32, {1, blocks, 1}),
                 .out = tensor(check::f32, {1, 1, blocks}),
                 .block_size = block_size};
  };
  expect_limit(1 << 25, "is 33554433, outside the limits of 0 to 33554432",
               [&](std::int64_t size) { return score(size, 1); });
  expect_limit(1024, "block_size is 1025, outside the limits of 1 to 1024",
               [&](std::int64_t size) { return score(1, size); });
  const std::vector outputs(129, tensor(check::f32, {1, 1, 1, 1}));
  const std::vector lses(129, tensor(check::f32, {1, 1, 1}));
  expect_limit(128, "129 parts, outside the limits of 1 to 128", [&](std::int64_t size) {
    return Merge{.part_count = static_cast<std::uint32_t>(size),
                 .outputs = outputs.data(),
                 .lses = lses.data(),
                 .out = outputs.front()};
  });
}

TEST(Limits, OfDispatches) {
  Attend call =
      signature({.q_heads = 4, .q_length = longest, .kv_length = longest, .head_dim = 576});
  const core::Operation years_long = core::validate(detail::header(call));
  for (const char* profile : {"nvidia", "phone"}) {
    EXPECT_TRUE(fails_with("the limit of 65536 dispatches", [&] {
      plan::schedule(plan::choose(years_long, plan::profile_named(profile)), years_long, {});
    })) << profile;
  }
}

TEST(Limits, ARingChecksAWindowBeforeItLooksBack) {
  KVCache ring(device(), {.batch = 1, .kv_heads = 1, .capacity = 4, .head_dim = 1, .window = 2});
  float value = 1;
  const Tensor row = tensor(&value, {1, 1, 1, 1});
  ring.append({.k = row, .v = row});
  for (const std::int64_t window : {std::int64_t{-1}, INT64_MIN}) {
    EXPECT_TRUE(fails_with("but must be at least 1",
                           [&] { ring.attend({.q = row, .out = row, .window = window}); }));
  }
}

TEST(Limits, OfOneBuffer) {
  const auto create = [](std::uint64_t size_bytes) {
    return [=] { static_cast<void>(device().create_buffer(size_bytes)); };
  };
  ASSERT_EQ(status_of(create(UINT64_MAX)), FOVEAL_ERROR_OUT_OF_MEMORY);
  const std::string message = foveal_last_error();
  const std::string limit = message.substr(message.rfind(' ') + 1);
  EXPECT_TRUE(fails_with("past the device's limit", create(std::stoull(limit) + 1)));
  EXPECT_TRUE(fails_with("past the device's limit", [&] {
    const KVCache refused(device(),
                          {.batch = 1024, .kv_heads = 1, .capacity = longest, .head_dim = 64});
  }));
}

}  // namespace
}  // namespace foveal::tests
