#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <vector>

#include "core/host_copier.hpp"
#include "runtime/parts.hpp"

namespace foveal::tests {
namespace {

core::Tensor words_at(std::vector<std::int32_t>& memory, const core::Axes& shape) {
  return {.host = reinterpret_cast<std::byte*>(memory.data()),
          .dtype = FOVEAL_DTYPE_I32,
          .shape = shape,
          .strides = core::dense_strides(shape)};
}

TEST(RoundTrip, ThreadsCopyALargeTensorAsOneDoes) {
  core::HostCopier copier(3);
  for (const core::Axes& shape : std::vector<core::Axes>{
           {3, 5, 1501, 128}, {1, 7, 3001, 128}, {1, 1, 17'001, 128}, {1, 1, 1, 2'100'001}}) {
    std::vector<std::int32_t> given(
        static_cast<std::size_t>(shape[0] * shape[1] * shape[2] * shape[3]));
    std::iota(given.begin(), given.end(), 1);
    core::Tensor source = words_at(given, shape);
    for (const bool is_reversed : {false, true}) {
      if (is_reversed) {
        source.offset_bytes = (shape[2] - 1) * source.stride_bytes(core::token_axis);
        source.strides[core::token_axis] *= -1;
      }
      std::vector<std::int32_t> alone(given.size());
      std::vector<std::int32_t> shared(given.size());
      core::copy_elements(source, words_at(alone, shape));
      copier.copy(source, words_at(shared, shape));
      EXPECT_TRUE(alone == shared) << shape[2] << " tokens, reversed: " << is_reversed;
    }
  }
}

TEST(RoundTrip, CallsOnSeveralThreadsShareACopier) {
  core::HostCopier copier(3);
  const core::Axes shape{1, 8, 1024, 128};
  const auto copy_often = [&](std::int32_t first) {
    std::vector<std::int32_t> given(std::size_t{1} << 20U);
    std::vector<std::int32_t> copied(given.size());
    for (std::int32_t round = 0; round < 20; ++round) {
      std::iota(given.begin(), given.end(), first + round);
      copier.copy(words_at(given, shape), words_at(copied, shape));
      if (copied != given) return false;
    }
    return true;
  };
  std::vector<std::future<bool>> callers(4);
  std::int32_t first = 0;
  for (auto& caller : callers) caller = std::async(std::launch::async, copy_often, first += 100);
  for (auto& caller : callers) EXPECT_TRUE(caller.get());
}

// A prompt with rows of 128 words, whose memory is never read.
core::Attend prompt(std::int64_t q_heads, std::int64_t kv_heads, std::int64_t tokens) {
  static std::vector<std::int32_t> memory(1);
  const core::Tensor queries = words_at(memory, {1, q_heads, tokens, 128});
  const core::Tensor keys = words_at(memory, {1, kv_heads, tokens, 128});
  return {.q = queries, .out = queries, .cache = {.k = keys, .v = keys}};
}

TEST(RoundTrip, ALargeCallRunsInEqualPartsOfItsKvHeads) {
  EXPECT_EQ(runtime::parts_for(prompt(32, 8, 1023)), 1);
  EXPECT_EQ(runtime::parts_for(prompt(32, 8, 1024)), 2);
  EXPECT_EQ(runtime::parts_for(prompt(32, 8, 3072)), 4);
  EXPECT_EQ(runtime::parts_for(prompt(30, 6, 3072)), 3);
  EXPECT_EQ(runtime::parts_for(prompt(32, 16, 5000)), 4);
  EXPECT_EQ(runtime::parts_for(prompt(32, 1, 3072)), 1);
  EXPECT_EQ(runtime::parts_for(prompt(32, 8, 8192)), 1) << "it would lock too much memory";

  core::Attend invariant = prompt(32, 8, 3072);
  invariant.batch_invariant = true;
  EXPECT_EQ(runtime::parts_for(invariant), 1);
}

}  // namespace
}  // namespace foveal::tests
