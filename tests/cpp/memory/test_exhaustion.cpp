// Each allocation of each call fails in turn.
#include <algorithm>
#include <optional>

#include "heap.hpp"
#include "support.hpp"
#include "vulkan/host.hpp"
#include "vulkan/spy.hpp"

namespace foveal::tests {
namespace {

class Exhaustion : public testing::Test {
 protected:
  using Body = std::function<void()>;
  static constexpr float untouched = -7;
  static constexpr std::size_t row = 8;

  // `countdown` reaches the failure. When this returns, `call` has succeeded once.
  void fail_in_turn(const char* what, const Body& call, const Body& expect_unchanged = [] {}) {
    for (std::int64_t successes = 0; !HasFailure(); ++successes) {
      *countdown_ = successes;
      const foveal_status status = status_of(call);
      const bool has_failed = std::exchange(*countdown_, -1) < 0;
      // Vulkan's allocator may get by with a second, smaller request.
      if (status == FOVEAL_OK) return;
      ++failures_;
      const Unwatched message;
      SCOPED_TRACE(testing::Message() << what << ", allocation " << successes);
      ASSERT_TRUE(has_failed) << foveal_last_error();
      ASSERT_EQ(status, FOVEAL_ERROR_OUT_OF_MEMORY) << foveal_last_error();
      expect_unchanged();
    }
  }

  void expect_out(float first, float second) {
    EXPECT_NEAR(out_.front(), first, 1e-5);
    EXPECT_NEAR(out_.back(), second, 1e-5);
    out_.fill(untouched);
  }

  // Two sequences of two keys. Queries are 0, so the results are the means, 2 and 6.
  void one_call(const Device& device) {
    const Tensor keys = tensor(values_.data(), {2, 1, 2, row});
    const Attend call{.q = q_, .k = keys, .v = keys, .out = out_view_};
    fail_in_turn("run", [&] { device.run(call); }, [&] { expect_out(untouched, untouched); });
    expect_out(2, 6);
  }

  // Its output is so large that a GPU runs it in two parts. Only its first token is in use.
  void large_call(const Device& device) {
    constexpr std::int64_t tokens = 1 << 14;
    constexpr std::int64_t channels = 128;
    std::vector<float> out(2 * tokens * channels, untouched);
    const std::vector<float> q(2 * tokens * row);
    std::vector<float> values(2 * channels, 3);
    values.back() = 5;
    const std::array<std::int32_t, 2> starts{0, 1};
    const Attend call{.q = tensor(q.data(), {tokens, 2, row}),
                      .k = tensor(zeros_.data(), {1, 2, 1, row}),
                      .v = tensor(values.data(), {1, 2, 1, channels}),
                      .out = tensor(out.data(), {tokens, 2, channels}),
                      .q_starts = tensor(starts.data(), {2})};
    device.run(call);  // Compiling is tried above, and takes most of the allocations.
    std::ranges::fill(out, untouched);
    const auto ends = [&] { return std::pair(out[0], out[2 * channels - 1]); };
    fail_in_turn(
        "a large run", [&] { device.run(call); },
        [&] { EXPECT_EQ(ends(), std::pair(untouched, untouched)); });
    EXPECT_EQ(ends(), std::pair(3.0F, 5.0F));
  }

  void three_steps(const Device& device) {
    std::array<Buffer, 4> buffers;
    for (Buffer& buffer : buffers)
      fail_in_turn("create_buffer", [&] { buffer = device.create_buffer(1 << 16); });
    const Tensor keys = buffers[1].tensor(check::f32, {2, 1, 2, row});
    const Attend call{.q = buffers[0].tensor(check::f32, {2, 1, 1, row}),
                      .k = keys,
                      .v = keys,
                      .out = buffers[2].tensor(check::f32, {2, 1, 1, row})};
    fail_in_turn("write", [&] { buffers[0].write(zeros_.data(), sizeof zeros_); });
    buffers[1].write(values_.data(), sizeof values_);
    std::optional<Prepared> prepared;
    std::optional<Binding> binding;
    std::optional<Recording> recording;
    fail_in_turn("prepare", [&] { prepared = device.prepare(call); });
    fail_in_turn("bind", [&] { binding = prepared.value().bind(call, buffers[3]); });
    fail_in_turn("create_recording", [&] { recording = device.create_recording(); });
    fail_in_turn("record", [&] { recording.value().record(binding.value()); });
    fail_in_turn("run_recording", [&] { recording.value().run(); });
    fail_in_turn("read", [&] { buffers[2].read(out_.data(), sizeof out_); });
    expect_out(2, 6);
  }

  void cache_calls(const Device& device) {
    std::optional<KVCache> made;
    fail_in_turn("create_kv_cache", [&] {
      made.emplace(
          device,
          KVCacheOptions{
              .batch = 2, .kv_heads = 1, .capacity = 4, .head_dim = row, .dtype = check::f32});
    });
    if (!made) return;
    KVCache& cache = *made;
    std::array<float, 8 * row> k{};
    std::array<float, 8 * row> v{};
    const auto read = [&] {
      cache.read(tensor(k.data(), {2, 1, 4, row}), tensor(v.data(), {2, 1, 4, row}));
    };
    const auto keeps_contents = [&](const char* what, const Body& call) {
      read();
      const std::tuple before(cache.lengths(), k, v);
      fail_in_turn(what, call, [&] {
        read();
        EXPECT_TRUE(std::tuple(cache.lengths(), k, v) == before);
        expect_out(untouched, untouched);
      });
    };
    const Tensor keys = tensor(values_.data(), {2, 1, 2, row});
    const RmsNorm norm{.weight = tensor(values_.data(), {row})};
    keeps_contents("append", [&] { cache.append({.k = keys, .v = keys}); });
    keeps_contents("a second append", [&] { cache.append({.k = keys, .v = keys}); });
    keeps_contents("reorder", [&] { cache.reorder({1, 0}); });
    keeps_contents("truncate", [&] { cache.truncate({4, 1}); });
    keeps_contents("read", read);
    keeps_contents("attend", [&] { cache.attend({.q = q_, .out = out_view_}, norm); });
    expect_out(6, 1);
  }

  void exhaust(std::int64_t& countdown, const std::function<Device()>& open) {
    countdown_ = &countdown;
    open();  // The first time, a loader is kept.
    const std::int64_t before = live_bytes();
    {
      std::optional<Device> opened;
      fail_in_turn("open", [&] { opened = open(); });
      for (const auto calls : {&Exhaustion::one_call, &Exhaustion::large_call,
                               &Exhaustion::three_steps, &Exhaustion::cache_calls}) {
        if (opened && !HasFailure()) (this->*calls)(*opened);
      }
    }
    EXPECT_EQ(live_bytes(), before);
    EXPECT_GT(failures_, 15);  // Later calls reuse the objects of earlier ones.
    RecordProperty("failures", failures_);
  }

  void SetUp() override {
    out_.fill(untouched);
    for (std::size_t at = 0; at < values_.size(); ++at) {
      const std::size_t key = at / row;
      values_[at] = static_cast<float>(2 * key + 1);
    }
  }

 private:
  std::int64_t* countdown_ = nullptr;
  int failures_ = 0;
  std::array<float, 2 * row> zeros_{}, out_{};
  std::array<float, 4 * row> values_{};
  Tensor q_ = tensor(zeros_.data(), {2, 1, 1, row});
  Tensor out_view_ = tensor(out_.data(), {2, 1, 1, row});
};

// Without subgroups, and so without matrices, a device compiles nothing when it is opened.
TEST_F(Exhaustion, OfTheHostIsAnErrorThatPasses) {
  exhaust(allocations_before_failure(), [] {
    return Device({.name = device_name(), .without = FOVEAL_FEATURE_SUBGROUPS, .cpu_threads = 3});
  });
}

// The host's validation layer reports any object that is left.
TEST_F(Exhaustion, OfVulkanIsAnErrorThatPasses) {
  const Host host;
  exhaust(spy().creations_before_failure,
          [&] { return host.adopt({.without = FOVEAL_FEATURE_SUBGROUPS}); });
}

}  // namespace
}  // namespace foveal::tests
