#include <array>
#include <cmath>

#include "support.hpp"

namespace foveal::tests {
namespace {

using check::f16;
using check::f32;

Attend usual() {
  return signature({.batch = 2, .q_heads = 32, .kv_heads = 8, .q_length = 4, .kv_length = 10});
}

testing::AssertionResult refuses(const std::string& words,
                                 const std::function<void(Attend&)>& spoil) {
  Attend attend = usual();
  spoil(attend);
  return fails_with("attention: " + words, [&] { static_cast<void>(device().prepare(attend)); });
}

TEST(Validation, NamesABadShapeOrDtype) {
  EXPECT_TRUE(refuses("k has 6 heads, which does not divide the 32 heads of q",
                      [](Attend& a) { a.k.shape[1] = 6; }));
  EXPECT_TRUE(refuses("k has 0 heads", [](Attend& a) { a.k.shape[1] = 0; }));
  EXPECT_TRUE(refuses("q is missing", [](Attend& a) { a.q = {}; }));
  EXPECT_TRUE(refuses("q has 9 axes", [](Attend& a) { a.q.rank = 9; }));
  EXPECT_TRUE(refuses("mask has 9 axes", [](Attend& a) { a.mask = {.dtype = f16, .rank = 9}; }));
  EXPECT_TRUE(refuses("q has the unknown dtype -1",
                      [](Attend& a) { a.q.dtype = static_cast<foveal_dtype>(-1); }));
  EXPECT_TRUE(refuses("k has a batch of 3", [](Attend& a) { a.k.shape[0] = 3; }));
  EXPECT_TRUE(refuses("k has a head size of 32", [](Attend& a) { a.k.shape[3] = 32; }));
  EXPECT_TRUE(refuses("v has the shape [2, 8, 9, 64]", [](Attend& a) { a.v.shape[2] = 9; }));
  EXPECT_TRUE(refuses("v is i32, but must be", [](Attend& a) { a.v.dtype = FOVEAL_DTYPE_I32; }));
  EXPECT_TRUE(refuses("out has the shape [2, 32, 5, 64]", [](Attend& a) { a.out.shape[2] = 5; }));
  EXPECT_TRUE(
      refuses("lse is f16, but must be f32", [](Attend& a) { a.lse = tensor(f16, {2, 32, 4}); }));
  EXPECT_TRUE(refuses("sinks has the shape [8]", [](Attend& a) { a.sinks = tensor(f32, {8}); }));
  EXPECT_TRUE(refuses("mask has the shape [4, 9], which does not broadcast",
                      [](Attend& a) { a.mask = tensor(f16, {4, 9}); }));
}

TEST(Validation, NamesABadOption) {
  EXPECT_TRUE(refuses("a window needs causal", [](Attend& a) { a.window = 3; }));
  EXPECT_TRUE(refuses("window is -1", [](Attend& a) { a.window = -1; }));
  EXPECT_TRUE(refuses("scale is nan", [](Attend& a) { a.scale = NAN; }));
  EXPECT_TRUE(refuses("softcap is -2", [](Attend& a) { a.softcap = -2; }));
  EXPECT_TRUE(refuses("a query offset needs alignment", [](Attend& a) { a.query_offset = 1; }));
  EXPECT_TRUE(refuses("tuning.kernel has the unknown value 99",
                      [](Attend& a) { a.tuning.kernel = static_cast<foveal_kernel>(99); }));
  EXPECT_TRUE(
      refuses("there is no tunable 'speed'", [](Attend& a) { a.tuning.tunables = "speed=11"; }));
  EXPECT_TRUE(
      refuses("the tunable teams is '0'", [](Attend& a) { a.tuning.tunables = "teams=0"; }));
}

TEST(Validation, RefusesSizesPastTheLimits) {
  EXPECT_TRUE(refuses("q has a head size of 1025", [](Attend& a) { a.q.shape[3] = 1025; }));
  EXPECT_TRUE(refuses("v has a head size of 0", [](Attend& a) { a.v.shape[3] = 0; }));
  EXPECT_TRUE(refuses("k has -1 elements on axis 2", [](Attend& a) { a.k.shape[2] = -1; }));
  EXPECT_TRUE(refuses("k has 268435457 elements", [](Attend& a) { a.k.shape[2] = (1 << 28) + 1; }));
  EXPECT_TRUE(refuses("q has 2 x 32 x 268435456 rows", [](Attend& a) { a.q.shape[2] = 1 << 28; }));
  EXPECT_TRUE(refuses("k spans", [](Attend& a) { a.k.strides[2] = INT64_MIN; }));
  EXPECT_TRUE(refuses("k spans", [](Attend& a) { a.k.offset_bytes = UINT64_MAX; }));
  EXPECT_TRUE(fails_with("past the device's limit",
                         [] { static_cast<void>(device().create_buffer(UINT64_MAX)); }));
}

TEST(Validation, KeepsTensorsInsideTheirBuffersAndApart) {
  const Buffer buffer = device().create_buffer(32768);  // The size of q, and of out.
  const auto place = [&](Tensor& tensor, std::uint64_t offset_bytes) {
    tensor.buffer = buffer.handle();
    tensor.offset_bytes = offset_bytes;
  };
  EXPECT_TRUE(
      refuses("q covers bytes 2 to 32770 of a buffer of 32768", [&](Attend& a) { place(a.q, 2); }));
  EXPECT_TRUE(refuses("k starts at byte 1", [&](Attend& a) { place(a.k, 1); }));
  EXPECT_TRUE(
      refuses("k covers bytes -18", [&](Attend& a) { place(a.k, 0), a.k.strides[2] = -1; }));
  EXPECT_TRUE(refuses("out overlaps k", [&](Attend& a) { place(a.out, 0), place(a.k, 64); }));
  EXPECT_TRUE(refuses("out is an output, but its strides",
                      [](Attend& a) { a.out.flags = FOVEAL_TENSOR_EXACT_STRIDES; }));
  const float constant = 0;
  EXPECT_TRUE(refuses("out is an output, but is read-only",
                      [&](Attend& a) { a.out = tensor(&constant, {2, 32, 4, 64}); }));
  EXPECT_TRUE(refuses("q sets an unknown flag", [](Attend& a) { a.q.reserved[4] = 1; }));
  std::array<char, 8> bytes{};
  EXPECT_TRUE(fails_with("8 bytes from byte 32761 do not fit",
                         [&] { buffer.read(bytes.data(), 8, 32761); }));
  EXPECT_TRUE(fails_with("do not fit", [&] { buffer.write(bytes.data(), 8, UINT64_MAX); }));
}

TEST(Validation, TakesAStructFromALaterReleaseIfItUsesNothingNew) {
  struct {
    Attend attend = usual();
    std::uint64_t new_member = 0;
  } later;
  later.attend.operation = {FOVEAL_OPERATION_ATTEND, sizeof later};
  const char* text = nullptr;
  EXPECT_EQ(foveal_explain(device().handle(), &later.attend.operation, &text), FOVEAL_OK);
  later.new_member = 1;
  EXPECT_EQ(foveal_explain(device().handle(), &later.attend.operation, &text),
            FOVEAL_ERROR_UNSUPPORTED);
  later.attend.operation.struct_size = 8;
  EXPECT_EQ(foveal_explain(device().handle(), &later.attend.operation, &text),
            FOVEAL_ERROR_INVALID_ARGUMENT);
}

TEST(Validation, SurvivesNullPointers) {
  Attend attend = usual();
  EXPECT_EQ(foveal_run(device().handle(), &attend.operation), FOVEAL_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(foveal_run(nullptr, detail::header(attend)), FOVEAL_ERROR_INVALID_ARGUMENT);
  EXPECT_STREQ(foveal_last_error(), "attention: device is null");
  EXPECT_EQ(foveal_run(device().handle(), nullptr), FOVEAL_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(foveal_open_device(nullptr, nullptr), FOVEAL_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(foveal_record(nullptr, nullptr), FOVEAL_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(foveal_describe_faults(0, nullptr), FOVEAL_ERROR_INVALID_ARGUMENT);
  EXPECT_TRUE(fails_with("q has neither a buffer nor host memory", [&] { device().run(attend); }));
}

TEST(Validation, PutsEachBitOfAStatusWordIntoWords) {
  EXPECT_EQ(describe_faults(0), "");
  EXPECT_EQ(describe_faults(FOVEAL_FAULT_PAGE | FOVEAL_FAULT_INDEX),
            "page_table lists a page that is not in the pool; "
            "indices holds a negative number other than -1");
  for (std::uint32_t bit = 1; bit != 0; bit <<= 1U) {
    EXPECT_NE(describe_faults(bit), "");
    EXPECT_EQ(describe_faults(bit).starts_with("the status word"), bit > FOVEAL_FAULT_NOT_FINITE);
  }
}

TEST(Validation, NeverFallsBackToAnotherDevice) {
  const auto open = [](const char* name) {
    return [name] { const Device opened({.name = name}); };
  };
  EXPECT_TRUE(fails_with("there is no vulkan:99", open("vulkan:99")));
  EXPECT_TRUE(fails_with("there is no webgpu:99", open("webgpu:99")));
  EXPECT_TRUE(fails_with("must end in a number", open("vulkan:")));
  EXPECT_TRUE(fails_with("must end in a number", open("vulkan:-1")));
  EXPECT_TRUE(fails_with("there is no device 'cuda'", open("cuda")));
}

}  // namespace
}  // namespace foveal::tests
