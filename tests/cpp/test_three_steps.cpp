#include <cmath>
#include <thread>

#include "support.hpp"

namespace foveal::tests {
namespace {

class ThreeSteps : public testing::Test {
 protected:
  check::Arena arena_{device()};
  check::Trial trial_{device(), arena_, FOVEAL_KERNEL_AUTO};
};

TEST_F(ThreeSteps, OnePreparationServesPrefillAndDecode) {
  const Prepared prepared =
      device().prepare(signature({.batch = 4, .q_heads = 4, .q_length = 200, .kv_length = 900}));
  const Buffer scratch = device().create_buffer(prepared.scratch_bytes());
  Recording recording = device().create_recording();
  std::vector<Attend> calls;
  for (const int q_length : {200, 1, 9}) {
    calls.push_back(
        trial_.random_attend({.q_heads = 4, .q_length = q_length, .kv_length = 901 - q_length}));
    calls.back().lse = {};
    recording.record(prepared.bind(calls.back(), scratch));
  }
  arena_.upload();
  EXPECT_GT(recording.run(), 0);
  arena_.download();
  for (const Attend& call : calls) trial_.compare(call);
}

TEST_F(ThreeSteps, AResetRecordingTakesACallWithoutThePreparedWindow) {
  Attend global = trial_.random_attend({.kv_length = 60});
  global.causal = true;
  Attend local = global;
  local.window = 5;
  local.softcap = 1;
  Recording recording = trial_.record(local);
  trial_.execute(recording, local);
  recording.reset();
  arena_.fill(global.out, check::constant(7));
  arena_.upload();
  recording.run();
  arena_.download();
  EXPECT_EQ(arena_.at(global.out, {}), 7);

  const Prepared prepared = device().prepare(local);
  recording.record(prepared.bind(global, device().create_buffer(prepared.scratch_bytes())));
  trial_.execute(recording, global);
  trial_.compare(global);
}

TEST_F(ThreeSteps, BindRefusesWhatWasNotPrepared) {
  const Attend call = trial_.random_attend({.kv_length = 2000});
  const Prepared prepared = device().prepare(call);
  const Buffer scratch = device().create_buffer(prepared.scratch_bytes());
  const auto refuses = [&](const char* words, const Attend& other, const Buffer& given_scratch,
                           std::uint64_t offset = 0) {
    return fails_with(words,
                      [&] { static_cast<void>(prepared.bind(other, given_scratch, offset)); });
  };
  EXPECT_TRUE(refuses("keys is 2001, but was prepared as at most 2000",
                      trial_.random_attend({.kv_length = 2001}), scratch));
  EXPECT_TRUE(refuses("q is f32, but was prepared as f16",
                      trial_.random_attend({.dtype = check::f32}), scratch));
  EXPECT_TRUE(refuses("scratch is missing", call, {}));
  EXPECT_TRUE(refuses("scratch needs", call, scratch, 16));
  EXPECT_TRUE(refuses("scratch overlaps q", call, arena_.buffer()));
  EXPECT_TRUE(refuses("scratch overlaps k", call, arena_.buffer(), call.k.offset_bytes + 1024));

  Attend other = call;
  other.k.offset_bytes += 2;
  EXPECT_TRUE(
      refuses("k having adjacent channels and rows aligned to 16 bytes is false", other, scratch));
  other = call;
  other.out.offset_bytes += 2;
  EXPECT_TRUE(refuses("out having adjacent channels and rows aligned", other, scratch));
  other = call;
  other.sinks = trial_.tensor(check::f32, {1}, check::constant(0));
  EXPECT_TRUE(refuses("sinks is f32, but was prepared as absent", other, scratch));
  other = call;
  const Buffer foreign = open_device().create_buffer(1024);
  other.q.buffer = foreign.handle();
  EXPECT_TRUE(refuses("the buffer of q belongs to another device", other, scratch));
}

TEST_F(ThreeSteps, ABindingOutlivesAllThatMadeIt) {
  Buffer out;
  Recording recording = [&] {
    const Device own = open_device();
    const Buffer ones = own.create_buffer(32);
    const std::vector<float> values(8, 1);
    ones.write(values.data(), 32);
    out = own.create_buffer(32);
    const Tensor input = ones.tensor(check::f32, {1, 1, 1, 8});
    const Attend call{
        .q = input, .k = input, .v = input, .out = out.tensor(check::f32, {1, 1, 1, 8})};
    Recording made = own.create_recording();
    made.record(own.prepare(call).bind(call));
    return made;
  }();
  recording.run();
  float first = 0;
  out.read(&first, sizeof first);
  EXPECT_EQ(first, 1);
}

TEST_F(ThreeSteps, ManyBindingsKeepTheirOwnParameters) {
  constexpr int count = 700;  // More than one page of parameters.
  const Attend whole = trial_.mean_attend({.q_length = count, .kv_length = count},
                                          check::counting(core::token_axis));
  Attend step = whole;
  step.lse = {};
  const Prepared prepared = device().prepare(step);
  const Buffer scratch = device().create_buffer(prepared.scratch_bytes());
  Recording recording = device().create_recording();
  for (int token = 0; token < count; ++token) {
    step.q = check::narrow(whole.q, core::token_axis, token, token + 1);
    step.out = check::narrow(whole.out, core::token_axis, token, token + 1);
    step.k.shape[core::token_axis] = step.v.shape[core::token_axis] = token + 1;
    recording.record(prepared.bind(step, scratch));
  }
  arena_.upload();
  recording.run();
  arena_.download();
  for (int token = 0; token < count; ++token)
    ASSERT_NEAR(arena_.at(whole.out, {0, 0, token, 5}), token / 2.0, 0.01);
}

TEST_F(ThreeSteps, ABatchPastTheGridLimitIsRight) {
  const Attend attend =
      trial_.random_attend({.batch = 65600, .kv_length = 2, .head_dim = 1, .dtype = check::f32});
  EXPECT_NO_THROW(trial_.run(attend));
}

TEST_F(ThreeSteps, ThreadsShareADevice) {
  std::vector<std::vector<float>> results(4, std::vector<float>(8));
  std::vector<std::jthread> threads(results.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    threads[index] = std::jthread([&results, index] {
      const std::vector<float> values(2400, static_cast<float>(index));
      const Tensor cache = tensor(values.data(), {1, 1, 300, 8});
      for (int round = 0; round < 20; ++round) {
        device().run(Attend{.q = tensor(values.data(), {1, 1, 1, 8}),
                            .k = cache,
                            .v = cache,
                            .out = tensor(results[index].data(), {1, 1, 1, 8})});
      }
    });
  }
  threads.clear();
  for (std::size_t index = 0; index < results.size(); ++index)
    EXPECT_NEAR(results[index][7], static_cast<float>(index), 1e-5);
}

// The case list is worth only as much as its checks.
TEST_F(ThreeSteps, TheTrialNoticesAWrongRowAndAStrayWrite) {
  Attend attend = trial_.random_attend({.q_length = 2, .kv_length = 50});
  Recording recording = trial_.record(attend);
  trial_.execute(recording, attend);
  trial_.compare(attend);
  const Tensor element =
      check::narrow(check::narrow(attend.out, core::token_axis, 1, 2), core::channel_axis, 0, 1);
  for (const double wrong : {arena_.at(element, {}) + 0.02, double{NAN}}) {
    arena_.fill(element, check::constant(wrong));
    EXPECT_TRUE(fails_with("row [0, 0, 1] is off", [&] { trial_.compare(attend); }));
  }
  attend.lse = {};
  arena_.fill(attend.q, trial_.normal());
  EXPECT_TRUE(fails_with("outside the outputs", [&] { trial_.execute(recording, attend); }));
}

}  // namespace
}  // namespace foveal::tests
