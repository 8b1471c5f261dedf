#include <algorithm>
#include <cmath>
#include <cstring>

#include "host.hpp"
#include "memory/heap.hpp"
#include "spy.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

using check::f16;
using check::f32;

// The mean of 1 and 3.
float small_call(const Device& device) {
  const std::vector<float> zeros(2);
  const std::vector<float> values{1, 3};
  float out = 0;
  device.run(Attend{.q = tensor(zeros.data(), {1, 1, 1, 1}),
                    .k = tensor(zeros.data(), {1, 1, 2, 1}),
                    .v = tensor(values.data(), {1, 1, 2, 1}),
                    .out = tensor(&out, {1, 1, 1, 1})});
  return out;
}

// A decode step of 32 layers, in the host's one buffer. Each has its own values and window.
class Layers : public testing::Test {
 protected:
  static constexpr int count = 32;
  static constexpr int capacity = 600;
  static constexpr int head_dim = 64;
  struct Layer {
    std::array<float, head_dim> zeros, value, out;
    std::array<std::uint16_t, std::size_t{capacity} * head_dim> k_cache, v_cache;
  };
  struct Memory {
    std::array<Layer, count> layers;
    std::int32_t length, status;
  };

  static int window_of(int layer) { return 3 + 17 * layer; }

  Layers() {
    void* mapped = nullptr;
    buffer_ = host_.adopt_buffer(device_, sizeof(Memory), &mapped);
    memory_ = static_cast<Memory*>(std::memset(mapped, 0, sizeof(Memory)));
    const Prepared append = device_.prepare(calls(0).first);
    const Prepared attend = device_.prepare(calls(0).second);
    const Buffer scratch = device_.create_buffer(attend.scratch_bytes());
    for (int layer = 0; layer < count; ++layer) {
      bindings_.push_back(append.bind(calls(layer).first));
      bindings_.push_back(attend.bind(calls(layer).second, scratch));
    }
  }

  [[nodiscard]] std::pair<Append, Attend> calls(int layer) const {
    const auto rows = [&](foveal_dtype dtype, std::int64_t length, std::size_t offset) {
      return buffer_.tensor(dtype, {1, 1, length, head_dim},
                            static_cast<std::size_t>(layer) * sizeof(Layer) + offset);
    };
    const Append append{
        .k = rows(f32, 1, offsetof(Layer, zeros)),
        .v = rows(f32, 1, offsetof(Layer, value)),
        .k_cache = rows(f16, capacity, offsetof(Layer, k_cache)),
        .v_cache = rows(f16, capacity, offsetof(Layer, v_cache)),
        .kv_lengths = buffer_.tensor(FOVEAL_DTYPE_I32, {1}, offsetof(Memory, length)),
        .status = buffer_.tensor(FOVEAL_DTYPE_I32, {1}, offsetof(Memory, status))};
    return {append, Attend{.q = append.k,
                           .k = append.k_cache,
                           .v = append.v_cache,
                           .out = rows(f32, 1, offsetof(Layer, out)),
                           .causal = true,
                           .window = window_of(layer),
                           .kv_lengths = append.kv_lengths,
                           .status = append.status}};
  }

  Host host_;
  Device device_ = host_.adopt();
  Buffer buffer_;
  Memory* memory_ = nullptr;
  std::vector<Binding> bindings_;
};

TEST_F(Layers, RecordCompilesAllocatesAndSubmitsNothing) {
  // The spy does see such calls, when there are any.
  EXPECT_GT(spy().calls["vkCreateComputePipelines"], 0);
  EXPECT_GT(spy().calls["vkAllocateMemory"], 0);
  EXPECT_EQ(spy().pipeline_cache, host_.vulkan.pipeline_cache);
  EXPECT_GT(heap_use_of([&] { static_cast<void>(device_.prepare(calls(0).first)); }).allocations,
            0);

  spy().calls.clear();
  host_.submissions = 0;
  host_.record([&](VkCommandBuffer commands) {
    for (const Binding& binding : bindings_) {
      foveal_status status = FOVEAL_ERROR_INTERNAL;
      const auto record = [&] { status = foveal_vulkan_record(commands, binding.handle()); };
      EXPECT_EQ(heap_use_of(record).allocations, 0);
      EXPECT_EQ(status, FOVEAL_OK);
    }
  });
  EXPECT_EQ(host_.submissions, 0);
  // Each call has one dispatch. A reduction is one more, and the only cause of a barrier.
  const int reductions = spy().calls["vkCmdPipelineBarrier"];
  const int dispatches = 2 * count + reductions;
  EXPECT_LE(reductions, count);
  EXPECT_EQ(spy().calls, (std::map<std::string, int>{{"vkCmdBindPipeline", dispatches},
                                                     {"vkCmdBindDescriptorSets", dispatches},
                                                     {"vkCmdDispatch", dispatches},
                                                     {"vkCmdPipelineBarrier", reductions}}));
}

TEST_F(Layers, KeepTheirOwnParametersInOneReplayedCommandBuffer) {
  host_.record([&](VkCommandBuffer commands) {
    for (const Binding& binding : bindings_) {
      detail::check(foveal_vulkan_record(commands, binding.handle()));
      engine_record_barrier(&host_.vulkan);
    }
  });
  spy().calls.clear();
  for (int token = 0; token < 140; ++token) {
    for (int layer = 0; layer < count; ++layer)
      memory_->layers.at(static_cast<std::size_t>(layer))
          .value.fill(static_cast<float>(token - 50 * layer));
    memory_->length = token + 1;
    engine_run_commands(&host_.vulkan);
    for (int layer = 0; layer < count; ++layer) {
      const double mean = (std::max(token + 1 - window_of(layer), 0) + token) / 2.0 - 50 * layer;
      ASSERT_NEAR(memory_->layers.at(static_cast<std::size_t>(layer)).out.back(), mean, 0.01)
          << token << " " << layer;
    }
  }
  EXPECT_EQ(memory_->status, 0);
  EXPECT_TRUE(spy().calls.empty());

  memory_->length = capacity + 1;
  engine_run_commands(&host_.vulkan);
  EXPECT_EQ(memory_->status, FOVEAL_FAULT_KV_LENGTH);
}

TEST(Embedding, GetsTheKernelsOfADeviceOfItsOwn) {
  const Host host;
  for (const std::int64_t q_length : {1, 500}) {
    for (const foveal_dtype dtype : {f16, check::bf16}) {
      const Attend call = signature({.q_length = q_length, .kv_length = 5000, .dtype = dtype});
      EXPECT_EQ(host.adopt().explain(call), device().explain(call));
    }
  }
}

TEST(Embedding, WishesJoinTheHostsOwnFeatures) {
  VkPhysicalDeviceVulkan13Features newer{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .synchronization2 = VK_TRUE};
  VkPhysicalDeviceVulkan12Features older{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = &newer,
      .timelineSemaphore = VK_TRUE};
  static constexpr VkPhysicalDeviceFeatures basic{.robustBufferAccess = VK_TRUE};
  const char* extension = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
  const Host host({.pNext = &older,
                   .enabledExtensionCount = 1,
                   .ppEnabledExtensionNames = &extension,
                   .pEnabledFeatures = &basic});
  const VkDeviceCreateInfo& created = *host.handles.device_create_info;
  EXPECT_TRUE(older.bufferDeviceAddress && older.timelineSemaphore);
  EXPECT_TRUE(created.pEnabledFeatures->robustBufferAccess);
  EXPECT_STREQ(created.ppEnabledExtensionNames[0], extension);
  EXPECT_EQ(host.adopt().explain(signature({})), device().explain(signature({})));
  EXPECT_EQ(small_call(host.adopt()), 2);
}

TEST(Embedding, UsesNoMoreThanTheHostEnabled) {
  const VkPhysicalDeviceBufferDeviceAddressFeatures addresses{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
      .bufferDeviceAddress = VK_TRUE};
  const Host host({.pNext = &addresses}, false);
  const Device adopted = host.adopt();
  EXPECT_TRUE(adopted.explain(signature({})).starts_with("decode_tiled"));
  EXPECT_EQ(small_call(adopted), 2);
}

TEST(Embedding, RefusesWhatItCannotUse) {
  EXPECT_TRUE(fails_with("without bufferDeviceAddress",
                         [&] { static_cast<void>(Host({}, false).adopt()); }));

  Host host;
  const Device adopted = host.adopt();
  void* mapped = nullptr;
  const Buffer buffer = host.adopt_buffer(adopted, 1024, &mapped);
  foveal_buffer* refused = nullptr;
  for (const std::uint64_t size_bytes : {1022U, 1U << 20U}) {
    EXPECT_EQ(
        foveal_vulkan_adopt_buffer(adopted.handle(), host.vulkan.buffer, size_bytes, &refused),
        FOVEAL_ERROR_INVALID_ARGUMENT);
  }
  const auto adopt = [&] { static_cast<void>(host.adopt()); };
  host.handles.queue_family = 99;
  EXPECT_TRUE(fails_with("queue_family is 99", adopt));
  host.handles.submit = nullptr;
  EXPECT_TRUE(fails_with("submit is null", adopt));
  host.handles.instance = VK_NULL_HANDLE;
  EXPECT_TRUE(fails_with("instance is null", adopt));
}

// More workgroups than any device runs at once, with split keys so that a reduction is sliced too.
Attend long_prefill(check::Trial& trial) {
  Attend attend = trial.random_attend({.batch = 3,
                                       .q_heads = 20,
                                       .kv_heads = 20,
                                       .q_length = 300,
                                       .kv_length = 300,
                                       .head_dim = 8});
  attend.causal = true;
  attend.tuning.key_splits = 2;
  return attend;
}

TEST(Watchdog, ASmallBudgetGivesSeveralSubmissionsAndTheSameBits) {
  Host host;
  const auto run_with = [&](double slice_seconds) {
    const Device adopted = host.adopt({.slice_seconds = slice_seconds});
    check::Arena arena(adopted);
    check::Trial trial(adopted, arena, FOVEAL_KERNEL_AUTO);
    const Attend attend = long_prefill(trial);
    Recording recording = trial.record(attend);
    trial.execute(recording, attend);
    host.submissions = 0;
    recording.run();
    return std::pair(host.submissions, arena.bits_of(attend.out));
  };
  const auto [whole_submissions, whole_bits] = run_with(INFINITY);
  const auto [sliced_submissions, sliced_bits] = run_with(1e-9);
  EXPECT_EQ(whole_submissions, 1);
  EXPECT_GE(sliced_submissions, 3);
  EXPECT_EQ(sliced_bits, whole_bits);
}

TEST(Watchdog, AHostSubmitsSlicesOneByOne) {
  const Host host;
  const Device adopted = host.adopt({.slice_seconds = 1e-9});
  check::Arena arena(adopted);
  check::Trial trial(adopted, arena, FOVEAL_KERNEL_AUTO);
  const Attend attend = long_prefill(trial);
  const Prepared prepared = adopted.prepare(attend);
  const Binding binding = prepared.bind(attend, adopted.create_buffer(prepared.scratch_bytes()));
  ASSERT_GE(binding.slice_count(), 3);
  arena.upload();
  for (std::uint32_t slice = 0; slice <= binding.slice_count(); ++slice) {
    host.record([&](VkCommandBuffer commands) {
      EXPECT_EQ(foveal_vulkan_record_slice(commands, binding.handle(), slice),
                slice < binding.slice_count() ? FOVEAL_OK : FOVEAL_ERROR_INVALID_ARGUMENT);
    });
    engine_run_commands(&host.vulkan);
  }
  arena.download();
  EXPECT_NO_THROW(trial.compare(attend));
}

TEST(Watchdog, ALostDeviceIsAnErrorAndANewOneWorks) {
  for (const bool while_waiting : {false, true}) {
    Host host;
    const Device adopted = host.adopt();
    EXPECT_EQ(small_call(adopted), 2);
    (while_waiting ? spy().failures["vkWaitForFences"] : host.submit_failure) =
        VK_ERROR_DEVICE_LOST;
    EXPECT_EQ(status_of([&] { small_call(adopted); }), FOVEAL_ERROR_DEVICE_LOST);

    spy().failures.clear();
    host.submit_failure = VK_SUCCESS;
    host.submissions = 0;
    EXPECT_EQ(status_of([&] { small_call(adopted); }), FOVEAL_ERROR_DEVICE_LOST);
    EXPECT_EQ(host.submissions, 0);
  }
  EXPECT_EQ(small_call(Host().adopt()), 2);
}

TEST(WaitingCall, IsOneSubmissionAndMakesNoObjectTheSecondTime) {
  Host host;
  const Device device = host.adopt();
  small_call(device);
  host.submissions = 0;
  spy().calls.clear();
  EXPECT_EQ(small_call(device), 2);
  EXPECT_EQ(host.submissions, 1);
  EXPECT_EQ(spy().calls["vkWaitForFences"], 1);
  for (const char* function : {"vkAllocateMemory", "vkCreateCommandPool", "vkCreateFence",
                               "vkCreateQueryPool", "vkCreateComputePipelines"})
    EXPECT_EQ(spy().calls[function], 0) << function;
}

TEST(Embedding, ADecodeStepOfACacheIsOneSubmission) {
  Host host;
  KVCache cache(host.adopt(), {.batch = 1, .kv_heads = 1, .capacity = 4, .head_dim = 1});
  float row = 0;
  float out = 0;
  const Tensor rows = tensor(&row, {1, 1, 1, 1});
  const auto step = [&](float value) {
    row = value;
    cache.append({.k = rows, .v = rows});
    row = 0;  // The cache has its own copy. As a query, this weighs all keys alike.
    return status_of([&] { cache.attend({.q = rows, .out = tensor(&out, {1, 1, 1, 1})}); });
  };
  step(2);
  host.submissions = 0;
  step(4);
  EXPECT_EQ(host.submissions, 1);
  EXPECT_NEAR(out, 3, 0.01);

  host.submit_failure = VK_ERROR_OUT_OF_HOST_MEMORY;
  EXPECT_EQ(step(6), FOVEAL_ERROR_OUT_OF_MEMORY);
  host.submit_failure = VK_SUCCESS;
  step(8);
  EXPECT_NEAR(out, 5, 0.01);
}

TEST(Embedding, ACacheSurvivesAFailedSubmission) {
  Host host;
  KVCache cache(host.adopt(),
                {.batch = 2, .kv_heads = 1, .capacity = 2, .head_dim = 1, .window = 1});
  const std::vector<float> rows{1, 2, 3, 4};
  const Append step{.k = tensor(rows.data(), {2, 1, 2, 1}), .v = tensor(rows.data(), {2, 1, 2, 1})};
  std::vector<float> k(4);
  std::vector<float> v(4);
  const auto read = [&] {
    cache.read(tensor(k.data(), {2, 1, 2, 1}), tensor(v.data(), {2, 1, 2, 1}));
  };
  cache.append(step);
  host.submit_failure = VK_ERROR_OUT_OF_HOST_MEMORY;
  EXPECT_EQ(status_of([&] { cache.append(step); }), FOVEAL_ERROR_OUT_OF_MEMORY);
  host.submit_failure = VK_SUCCESS;
  read();
  EXPECT_EQ(k, rows);
  host.submit_failure = VK_ERROR_OUT_OF_HOST_MEMORY;
  EXPECT_EQ(status_of([&] { cache.reorder({1, 0}); }), FOVEAL_ERROR_OUT_OF_MEMORY);
  host.submit_failure = VK_SUCCESS;
  host.submissions = 0;
  cache.reorder({1, 0});
  EXPECT_EQ(host.submissions, 1);  // So it cannot stop halfway.
  read();
  EXPECT_EQ(k, (std::vector<float>{3, 4, 1, 2}));
  EXPECT_EQ(v, k);
}

TEST(Embedding, ExhaustedMemoryIsAnErrorThatPasses) {
  const Host host;
  for (const char* function :
       {"vkAllocateMemory", "vkCreateBuffer", "vkCreateComputePipelines",
        "vkAllocateDescriptorSets", "vkCreateCommandPool", "vkCreateFence"}) {
    spy().failures = {{function, VK_ERROR_OUT_OF_DEVICE_MEMORY}};
    EXPECT_EQ(status_of([&] { small_call(host.adopt()); }), FOVEAL_ERROR_OUT_OF_MEMORY) << function;
    spy().failures.clear();
    const Device adopted = host.adopt({.without = FOVEAL_FEATURE_MATRICES});
    spy().failures = {{function, VK_ERROR_OUT_OF_DEVICE_MEMORY}};
    EXPECT_EQ(status_of([&] { small_call(adopted); }), FOVEAL_ERROR_OUT_OF_MEMORY) << function;
    spy().failures.clear();
    EXPECT_EQ(small_call(adopted), 2) << function;
  }
}

}  // namespace
}  // namespace foveal::tests
