// An engine that records each graph anew.
#include <foveal/vulkan.hpp>
#include <optional>
#include <set>

#include "host.hpp"
#include "memory/heap.hpp"
#include "spy.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

class Recorder : public testing::Test {
 protected:
  explicit Recorder(DeviceOptions options = {}) : device_(host_.adopt(options)) {}

  // `record` gets the command buffer, which is then run.
  void run(const std::function<void(VkCommandBuffer)>& record) {
    arena_.upload();
    host_.record([&](VkCommandBuffer commands) {
      record(commands);
      engine_record_barrier(&host_.vulkan);
    });
    engine_run_commands(&host_.vulkan);
    recorder_.reset();
    arena_.download();
  }

  Attend attend(std::int64_t queries, std::int64_t keys) {
    return trial_.random_attend(
        {.q_heads = 2, .q_length = queries, .kv_length = keys, .head_dim = 16});
  }

  Host host_;
  Device device_;
  check::Arena arena_{device_};
  check::Trial trial_{device_, arena_, FOVEAL_KERNEL_AUTO};
  VulkanRecorder recorder_{device_};
};

TEST_F(Recorder, TakesShapesAsTheyComeAndCompilesOnlyWhatTheyNeed) {
  const std::vector<Attend> calls{attend(1, 3), attend(1, 20), attend(90, 20), attend(2, 7)};
  std::vector<int> compiled;
  run([&](VkCommandBuffer commands) {
    host_.submissions = 0;
    for (const Attend& call : calls) {
      spy().calls.clear();
      recorder_.record(commands, call);
      compiled.push_back(spy().calls["vkCreateComputePipelines"]);
    }
    EXPECT_EQ(host_.submissions, 0);
  });
  EXPECT_EQ(compiled, (std::vector{1, 0, 1, 0}));
  for (const Attend& call : calls) EXPECT_NO_THROW(trial_.compare(call));
}

TEST_F(Recorder, KeepsCallsWithoutBarriersOutOfEachOthersScratch) {
  std::vector<Attend> calls;
  for (const std::uint32_t key_splits : {400U, 400U, 400U, 400U, 1000U, 400U}) {
    calls.push_back(attend(50, 30));
    calls.back().tuning.key_splits = key_splits;
  }
  constexpr std::uint64_t mebibyte = 1U << 20U;
  ASSERT_GT(device_.prepare(calls.front()).scratch_bytes(), 8 * mebibyte / 3);
  ASSERT_LT(device_.prepare(calls.front()).scratch_bytes(), 8 * mebibyte / 2);
  std::vector<int> barriers;
  run([&](VkCommandBuffer commands) {
    for (const Attend& call : calls) {
      spy().calls.clear();
      recorder_.record(commands, call);
      barriers.push_back(spy().calls["vkCmdPipelineBarrier"]);
    }
  });
  // Each has one before its reduction, and another where the scratch wraps round.
  EXPECT_EQ(barriers, (std::vector{1, 1, 2, 1, 2, 2}));
  for (const Attend& call : calls) EXPECT_NO_THROW(trial_.compare(call));
}

TEST_F(Recorder, HoldsItsMemoryFlatWhileACacheGrows) {
  const Attend longest = attend(1, 400);
  const auto live_bytes_after = [&](std::int64_t first_keys, std::int64_t steps) {
    for (std::int64_t keys = first_keys; keys < first_keys + steps; ++keys) {
      Attend call = longest;
      for (Tensor* rows : {&call.k, &call.v}) *rows = check::narrow(*rows, 2, 0, keys);
      host_.record([&](VkCommandBuffer commands) { recorder_.record(commands, call); });
      recorder_.reset();
    }
    return live_bytes();
  };
  static_cast<void>(live_bytes_after(337, 64));  // Whatever the longest calls compile.
  const std::int64_t settled = live_bytes_after(81, 64);
  EXPECT_LT(live_bytes_after(145, 256), settled + 20'000);
}

TEST_F(Recorder, RepeatsAGraphWithoutAllocatingUntilItChanges) {
  std::vector<Attend> calls{attend(1, 30), attend(2, 30), attend(1, 20)};
  for (Attend& call : calls) call.tuning.key_splits = 2;
  const auto record_all = [&] {
    for (const Attend& call : calls) arena_.fill(call.q, trial_.normal());
    std::vector<bool> allocates;
    allocates.reserve(calls.size());
    run([&](VkCommandBuffer commands) {
      for (const Attend& call : calls) {
        const HeapUse use = heap_use_of([&] { recorder_.record(commands, call); });
        allocates.push_back(use.allocations != 0);
      }
    });
    for (const Attend& call : calls) EXPECT_NO_THROW(trial_.compare(call));
    return allocates;
  };
  EXPECT_EQ(record_all(), (std::vector{true, true, true}));
  EXPECT_EQ(record_all(), (std::vector{false, false, false}));
  calls[1].scale = 0.9F;
  EXPECT_EQ(record_all(), (std::vector{false, true, true}));
  EXPECT_EQ(record_all(), (std::vector{false, false, false}));
}

TEST_F(Recorder, TellsANewBufferFromTheReleasedOneWhoseHandleItHas) {
  Attend call = attend(1, 30);
  const Tensor in_arena = call.out;
  const Prepared prepared = device_.prepare(call);
  const Buffer scratch = device_.create_buffer(prepared.scratch_bytes());
  std::vector<Binding> keeping_alive;
  std::set<const foveal_buffer*> handles;
  constexpr std::size_t rounds = 8;
  for (std::size_t round = 0; round < rounds; ++round) {
    const Buffer out = device_.create_buffer(64);
    const std::array<std::byte, 64> zeros{};
    out.write(zeros.data(), zeros.size());
    call.out = out.tensor(in_arena.dtype, {1, 2, 1, 16});
    handles.insert(call.out.buffer);
    if (round % 2 == 0) keeping_alive.push_back(prepared.bind(call, scratch));
    run([&](VkCommandBuffer commands) { recorder_.record(commands, call); });
    std::array<std::byte, 64> written{};
    out.read(written.data(), written.size());
    EXPECT_NE(written, zeros) << round;
  }
  if (handles.size() == rounds) GTEST_SKIP() << "the allocator gave each handle a new address";
}

TEST_F(Recorder, KeepsABufferUntilItIsResetAndNoLonger) {
  Attend call = attend(1, 30);
  for (const int repeats : {1, 2}) {
    std::optional<Buffer> out = device_.create_buffer(64);
    call.out = out->tensor(call.out.dtype, {1, 2, 1, 16});
    for (int round = 0; round < repeats; ++round) {
      recorder_.reset();
      host_.record([&](VkCommandBuffer commands) { recorder_.record(commands, call); });
    }
    spy().calls.clear();
    out.reset();
    EXPECT_EQ(spy().calls["vkDestroyBuffer"], 0);
    recorder_.reset();
    EXPECT_EQ(spy().calls["vkDestroyBuffer"], 1);
  }
}

TEST_F(Recorder, RecordsNothingOfABadCall) {
  Attend call = attend(1, 3);
  call.v.shape[2] = 2;
  run([&](VkCommandBuffer commands) {
    spy().calls.clear();
    EXPECT_TRUE(fails_with("v has the shape", [&] { recorder_.record(commands, call); }));
    EXPECT_TRUE(
        fails_with("q is in no buffer", [&] { recorder_.record(commands, signature({})); }));
    EXPECT_TRUE(fails_with("command buffer is null", [&] { recorder_.record(nullptr, call); }));
    EXPECT_EQ(spy().calls["vkCmdDispatch"], 0);
  });
  EXPECT_TRUE(fails_with("not one of Vulkan's", [] { VulkanRecorder(Device({.name = "cpu"})); }));
}

class SlicingRecorder : public Recorder {
 protected:
  SlicingRecorder() : Recorder({.slice_seconds = 1e-9}) {}
};

TEST_F(SlicingRecorder, AsksForASubmissionBetweenSlices) {
  const Attend call = attend(3000, 20);
  int submissions = 0;
  const auto next = [&](VkCommandBuffer commands) {
    ++submissions;
    check_vulkan(vkEndCommandBuffer(commands));
    engine_run_commands(&host_.vulkan);
    check_vulkan(vkResetCommandPool(host_.vulkan.device, host_.vulkan.pool, 0));
    const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    check_vulkan(vkBeginCommandBuffer(commands, &begin));
    return commands;
  };
  run([&](VkCommandBuffer commands) { recorder_.record(commands, call, next); });
  EXPECT_GE(submissions, 2);
  EXPECT_NO_THROW(trial_.compare(call));

  const auto failing = [](VkCommandBuffer) -> VkCommandBuffer { throw std::runtime_error("lost"); };
  run([&](VkCommandBuffer commands) {
    EXPECT_TRUE(fails_with("lost", [&] { recorder_.record(commands, call, failing); }));
  });
}

TEST_F(Recorder, IsToldWhatCanRunWithoutAWordToTheDriver) {
  spy().calls.clear();
  Attend call = signature({.q_heads = 32, .kv_heads = 8, .q_length = 512, .kv_length = 1 << 17});
  EXPECT_EQ(device_.why_not(call), "");
  call.tuning.kernel = FOVEAL_KERNEL_PREFILL_DOT2;
  EXPECT_NE(device_.why_not(call).find("prefill_dot2"), std::string::npos);
  EXPECT_NE(device_.why_not(signature({.head_dim = 1088})).find("head size of 1088"),
            std::string::npos);
  EXPECT_TRUE(spy().calls.empty());
}

}  // namespace
}  // namespace foveal::tests
