// Plays an engine that owns its WGPUDevice, and watches Foveal through find_function.
#include <foveal/webgpu.h>
#include <gtest/gtest.h>

#include <array>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <span>
#include <thread>

#include "support.hpp"
#include "webgpu/api.hpp"
#include "webgpu/probe.hpp"
#include "wgsl/facts.hpp"

namespace foveal::tests {
namespace {

using webgpu::own;

std::set<std::string> called;  // NOLINT(*-non-const-global-variables): C functions fill it.
std::mutex called_mutex;       // NOLINT(*-non-const-global-variables)

template <class Result, class... Arguments>
Result noted(const char* name, Result (*function)(Arguments...),
             std::type_identity_t<Arguments>... arguments) {
  {
    const std::scoped_lock lock(called_mutex);
    called.insert(name);
  }
  return function(arguments...);
}

foveal_webgpu_function find_watched(void* /*user_data*/, const char* wanted) {
  static const std::map<std::string, foveal_webgpu_function> functions{
#define FUNCTION(name)                                                                        \
  {"wgpu" #name, reinterpret_cast<foveal_webgpu_function>(static_cast<decltype(&wgpu##name)>( \
                     [](auto... arguments) { return noted(#name, wgpu##name, arguments...); }))},
#include "webgpu/functions.inc"
#undef FUNCTION
  };
  return functions.contains(wanted) ? functions.at(wanted) : nullptr;
}

foveal_webgpu_host start_webgpu_engine() {
  foveal_webgpu_host host{.struct_size = sizeof host, .find_function = find_watched};
  const WGPUInstanceEnumerateAdapterOptions options{.backends = WGPUInstanceBackend_Primary};
  WGPUInstance instance = wgpuCreateInstance(nullptr);
  std::vector<WGPUAdapter> adapters(wgpuInstanceEnumerateAdapters(instance, &options, nullptr));
  wgpuInstanceEnumerateAdapters(instance, &options, adapters.data());
  host.adapter = adapters.at(0);
  const auto keep = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView, void* result,
                       void*) { *static_cast<WGPUDevice*>(result) = device; };
  wgpuAdapterRequestDevice(host.adapter, nullptr,
                           {.mode = WGPUCallbackMode_AllowSpontaneous,
                            .callback = keep,
                            .userdata1 = static_cast<void*>(&host.device)});
  return host;
}

const foveal_webgpu_host& webgpu_host() {
  static const foveal_webgpu_host host = start_webgpu_engine();
  return host;
}

Device adopt_webgpu(DeviceOptions options = {}) {
  options.struct_size = sizeof options;
  return Device(
      detail::own(foveal_release_device, foveal_webgpu_adopt_device, &webgpu_host(), &options));
}

const Device& on_webgpu() {
  static const Device* const shared = new Device(adopt_webgpu());
  return *shared;
}

Buffer adopt_handle(WGPUBuffer handle) {
  return Buffer(
      detail::own(foveal_release_buffer, foveal_webgpu_adopt_buffer, on_webgpu().handle(), handle));
}

Buffer adopted_buffer(std::uint64_t size_bytes, WGPUBufferUsage usage) {
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = size_bytes};
  const auto handle =
      own(wgpuDeviceCreateBuffer(webgpu_host().device, &descriptor), wgpuBufferRelease);
  return adopt_handle(handle.get());
}

void submit_pass(const std::function<void(WGPUComputePassEncoder)>& record) {
  const auto encoder =
      own(wgpuDeviceCreateCommandEncoder(webgpu_host().device, nullptr), wgpuCommandEncoderRelease);
  auto pass = own(wgpuCommandEncoderBeginComputePass(encoder.get(), nullptr),
                  wgpuComputePassEncoderRelease);
  record(pass.get());
  wgpuComputePassEncoderEnd(pass.get());
  pass.reset();
  const auto commands =
      own(wgpuCommandEncoderFinish(encoder.get(), nullptr), wgpuCommandBufferRelease);
  const std::array all{commands.get()};
  wgpuQueueSubmit(own(wgpuDeviceGetQueue(webgpu_host().device), wgpuQueueRelease).get(), all.size(),
                  all.data());
}

// With queries of zeros, and V[j] = first + j, so that a result is a mean.
struct MeanLayer {
  static constexpr std::int64_t keys = 300;
  static constexpr std::int64_t channels = 8;

  MeanLayer(const Device& device, const Buffer& lengths, float first, std::int64_t heads = 1)
      : zeros(device.create_buffer(4 * keys * channels)),
        values(device.create_buffer(4 * keys * channels)),
        out(device.create_buffer(4 * static_cast<std::uint64_t>(heads) * channels)),
        call{.q = zeros.tensor(check::f32, {1, heads, 1, channels}),
             .k = zeros.tensor(check::f32, {1, 1, keys, channels}),
             .v = values.tensor(check::f32, {1, 1, keys, channels}),
             .out = out.tensor(check::f32, {1, heads, 1, channels}),
             .kv_lengths = lengths.tensor(FOVEAL_DTYPE_I32, {1})} {
    std::vector<float> rows(keys * channels);
    zeros.write(rows.data(), 4 * rows.size());
    for (std::size_t key = 0; key < keys; ++key)
      rows[key * channels] = first + static_cast<float>(key);
    values.write(rows.data(), 4 * rows.size());
  }

  [[nodiscard]] float mean(std::uint64_t head = 0) const {
    float result = 0;
    out.read(&result, sizeof result, 4 * head * channels);
    return result;
  }

  Buffer zeros, values, out;
  Attend call;
};

// Opening a software device skips it.
TEST(WebGpuEmbedding, TheProbeFindsARateThatADeviceCanHave) {
  wgpuDeviceAddRef(webgpu_host().device);
  const auto context = std::make_shared<webgpu::Context>(
      webgpu::load_api(), own(webgpu_host().device, wgpuDeviceRelease));
  const double rate = webgpu::probe_workgroups_per_second(context);
  const double flops = wgsl::capabilities_of({.probe_rate = rate}).measured_flops;
  EXPECT_GT(flops, 1e7);
  EXPECT_LT(flops, on_webgpu().info().is_software ? 1e13 : 1e15);
}

TEST(WebGpuEmbedding, LayersInOnePassReplayAndRecordingOnlyDispatches) {
  const Buffer lengths = adopted_buffer(
      4, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
  std::vector<MeanLayer> layers;
  layers.reserve(32);
  for (int layer = 0; layer < 32; ++layer) layers.emplace_back(on_webgpu(), lengths, 1000 * layer);
  const Prepared prepared = on_webgpu().prepare(layers.front().call);
  const Buffer scratch = adopted_buffer(prepared.scratch_bytes(), WGPUBufferUsage_Storage);
  called.clear();
  std::vector<Binding> bindings;
  bindings.reserve(layers.size());
  for (const MeanLayer& layer : layers) bindings.push_back(prepared.bind(layer.call, scratch));
  EXPECT_FALSE(called.contains("DeviceCreateComputePipeline") ||
               called.contains("QueueSubmitForIndex"));

  for (const std::int32_t length : {257, 3}) {
    lengths.write(&length, sizeof length);
    called.clear();
    submit_pass([&](WGPUComputePassEncoder pass) {
      for (const Binding& binding : bindings)
        detail::check(foveal_webgpu_record(pass, binding.handle()));
    });
    EXPECT_EQ(called, (std::set<std::string>{"ComputePassEncoderSetPipeline",
                                             "ComputePassEncoderSetBindGroup",
                                             "ComputePassEncoderDispatchWorkgroups"}));
    for (std::size_t layer = 0; layer < layers.size(); ++layer)
      EXPECT_NEAR(layers[layer].mean(), 1000.0 * static_cast<double>(layer) + (length - 1) / 2.0,
                  0.1);
  }
}

TEST(WebGpuEmbedding, ALongCallGoesInSlices) {
  const Device device = adopt_webgpu({.slice_seconds = 1e-12});
  const Buffer lengths = device.create_buffer(4);
  const std::int32_t length = 101;
  lengths.write(&length, sizeof length);
  constexpr std::int64_t heads = 256;
  MeanLayer layer(device, lengths, 0, heads);
  layer.call.tuning = {FOVEAL_KERNEL_DECODE_TILED, 16, "thread_rows=1"};
  const Prepared prepared = device.prepare(layer.call);
  const Buffer scratch = device.create_buffer(prepared.scratch_bytes());
  const Binding binding = prepared.bind(layer.call, scratch);
  ASSERT_GT(binding.slice_count(), 1U);
  for (std::uint32_t slice = 0; slice < binding.slice_count(); ++slice)
    submit_pass([&](WGPUComputePassEncoder pass) {
      detail::check(foveal_webgpu_record_slice(pass, binding.handle(), slice));
    });
  for (const std::uint64_t head : {0U, 100U, 255U}) EXPECT_NEAR(layer.mean(head), 50, 1e-3);
}

TEST(WebGpuEmbedding, OneBufferCanBeAdoptedForEachOfItsTensors) {
  const WGPUBufferDescriptor descriptor{
      .usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst,
      .size = 512};
  const auto arena =
      own(wgpuDeviceCreateBuffer(webgpu_host().device, &descriptor), wgpuBufferRelease);
  const Buffer inputs = adopt_handle(arena.get());
  const Buffer outputs = adopt_handle(arena.get());
  float value = 7;
  inputs.write(&value, sizeof value);
  on_webgpu().run(NormRotary{.x = inputs.tensor(check::f32, {1, 1, 1, 8}),
                             .out = outputs.tensor(check::f32, {1, 1, 1, 8}, 256)});
  value = 0;
  outputs.read(&value, sizeof value, 256);
  EXPECT_EQ(value, 7);
}

TEST(WebGpuEmbedding, ALostDeviceIsAnError) {
  const foveal_webgpu_host host = start_webgpu_engine();
  const Device device(
      detail::own(foveal_release_device, foveal_webgpu_adopt_device, &host, nullptr));
  wgpuDeviceDestroy(host.device);
  foveal_buffer* buffer = nullptr;
  EXPECT_EQ(foveal_create_buffer(device.handle(), 16, &buffer), FOVEAL_ERROR_DEVICE_LOST);
}

// As wgpu-native reports a buffer past the largest allocation of an NVIDIA driver.
WGPUFuture pop_no_memory(WGPUDevice device, WGPUPopErrorScopeCallbackInfo answer) {
  answer.callback(WGPUPopErrorScopeStatus_Success, WGPUErrorType_Validation,
                  webgpu::view_of("In wgpuDeviceCreateBuffer\n    Not enough memory left."),
                  answer.userdata1, answer.userdata2);
  return wgpuDevicePopErrorScope(device, answer);
}

TEST(WebGpuEmbedding, ExhaustedMemoryIsNamedAsSuch) {
  foveal_webgpu_host host = webgpu_host();
  host.find_function = [](void* /*user_data*/, const char* name) {
    const bool pops = std::string_view(name) == "wgpuDevicePopErrorScope";
    return pops ? reinterpret_cast<foveal_webgpu_function>(pop_no_memory)
                : find_watched(nullptr, name);
  };
  const Device device(
      detail::own(foveal_release_device, foveal_webgpu_adopt_device, &host, nullptr));
  foveal_buffer* buffer = nullptr;
  EXPECT_EQ(foveal_create_buffer(device.handle(), 16, &buffer), FOVEAL_ERROR_OUT_OF_MEMORY);
}

TEST(WebGpuEmbedding, ThreadsWritePartsOfOneWord) {
  const Buffer buffer = on_webgpu().create_buffer(4);
  const auto count_in = [&](std::uint64_t offset_bytes) {
    for (std::uint16_t number = 0; number < 200; ++number) {
      std::uint16_t found = 0;
      buffer.write(&number, sizeof number, offset_bytes);
      buffer.read(&found, sizeof found, offset_bytes);
      ASSERT_EQ(found, number);
    }
  };
  const std::jthread other(count_in, 2);
  count_in(0);
}

TEST(WebGpuEmbedding, MistakesAreErrors) {
  EXPECT_TRUE(
      fails_with("lacks the usage Storage", [] { adopted_buffer(16, WGPUBufferUsage_Uniform); }));
  EXPECT_TRUE(fails_with("no multiple of 4", [] { adopted_buffer(6, WGPUBufferUsage_Storage); }));
  std::uint32_t word = 0;
  const Buffer unreadable = adopted_buffer(4, WGPUBufferUsage_Storage);
  EXPECT_TRUE(fails_with("lacks the usage CopySrc", [&] { unreadable.read(&word, 4); }));
  EXPECT_TRUE(fails_with("lacks the usage", [&] { unreadable.write(&word, 4); }));
  EXPECT_TRUE(fails_with("maxBufferSize is 268435456",
                         [] { static_cast<void>(on_webgpu().create_buffer(1U << 29U)); }));
  const Buffer foreign = Device({.name = "cpu"}).create_buffer(4);
  const MeanLayer layer(on_webgpu(), foreign, 0);
  EXPECT_TRUE(
      fails_with("kv_lengths belongs to another device", [&] { on_webgpu().run(layer.call); }));
}

TEST(WebGpuEmbedding, BytesAreWrittenAndReadAtAnyOffset) {
  const Buffer buffer = on_webgpu().create_buffer(23);
  std::vector<std::uint8_t> expected(23);
  buffer.write(expected.data(), expected.size());
  std::uint8_t next = 0;
  for (std::size_t offset = 0; offset < 6; ++offset) {
    for (const std::size_t size : {1U, 2U, 4U, 9U, 18U}) {
      const std::span part = std::span(expected).subspan(offset, size);
      std::iota(part.begin(), part.end(), ++next);
      buffer.write(part.data(), size, offset);
      std::vector<std::uint8_t> found(expected.size() - offset % 3);
      buffer.read(found.data(), found.size(), offset % 3);
      ASSERT_TRUE(std::ranges::equal(found, std::span(expected).subspan(offset % 3)))
          << offset << " " << size;
    }
  }
}

TEST(WebGpuEmbedding, ThreadsShareADevice) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::int32_t length = 11; length < 50; length += 10) {
    threads.emplace_back([length] {
      const Buffer lengths = on_webgpu().create_buffer(4);
      lengths.write(&length, sizeof length);
      const MeanLayer layer(on_webgpu(), lengths, 0);
      for (int turn = 0; turn < 10; ++turn) {
        on_webgpu().run(layer.call);
        EXPECT_NEAR(layer.mean(), (length - 1) / 2.0, 1e-3);
      }
    });
  }
}

}  // namespace
}  // namespace foveal::tests
