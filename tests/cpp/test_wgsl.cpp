// WebGPU's programs and dispatches, for devices that are not there.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "layers/kinds.hpp"
#include "support.hpp"
#include "wgsl/planner.hpp"
#include "wgsl/unrolling.hpp"

namespace foveal::tests {
namespace {

using check::bf16;
using check::f16;
using check::f32;
using check::i8;

class NoMemory final : public core::Buffer {
 public:
  [[nodiscard]] std::uint64_t size_bytes() const override { return std::uint64_t{1} << 40U; }
  void write(std::uint64_t /*offset_bytes*/, std::span<const std::byte> /*source*/) override {
    FAIL();
  }
  void read(std::uint64_t /*offset_bytes*/, std::span<std::byte> /*destination*/) const override {
    FAIL();
  }
};

template <class Operation>
std::vector<core::Operation> steps_of(Operation operation) {
  return layers::validate(detail::header(operation))->steps().operations;
}

core::Operation in_own_buffers(core::Operation call) {
  for (core::Tensor* tensor : core::tensors_of(call)) {
    if (*tensor && !tensor->buffer) tensor->buffer = std::make_shared<NoMemory>();
  }
  return call;
}

Attend with_every_option(const check::Sizes& sizes) {
  Attend attend = signature(sizes);
  const Tensor per_sequence = tensor(FOVEAL_DTYPE_I32, {sizes.batch});
  attend.k = attend.v = tensor(i8, {64, sizes.kv_heads, 16, sizes.head_dim});
  attend.k_scales = attend.v_scales =
      tensor(f16, {64, sizes.kv_heads, 16, (sizes.head_dim + 63) / 64});
  attend.page_table = tensor(FOVEAL_DTYPE_I32, {sizes.batch, 64});
  attend.mask = tensor(f16, {sizes.q_length, 1024});
  attend.lse = tensor(f32, {sizes.batch, sizes.q_heads, sizes.q_length});
  attend.gate = attend.out;
  attend.sinks = attend.alibi_slopes = tensor(f32, {sizes.q_heads});
  attend.kv_lengths = attend.q_lengths = per_sequence;
  attend.status = tensor(FOVEAL_DTYPE_I32, {1});
  attend.softcap = 30;
  return attend;
}

// Between them they have every kernel, key pattern, kind of cache and kind of binding.
std::vector<core::Operation> sample_calls() {
  std::vector<core::Operation> calls;
  const auto add = [&](auto operation) {
    for (core::Operation& step : steps_of(operation))
      calls.push_back(in_own_buffers(std::move(step)));
  };
  const check::Sizes usual{
      .q_heads = 8, .kv_heads = 2, .q_length = 100, .kv_length = 1024, .head_dim = 128};
  add(signature(usual));
  add(signature({.q_length = 100, .kv_length = 999, .head_dim = 67, .value_dim = 5, .dtype = f32}));
  add(signature({.q_heads = 16,
                 .q_length = 9,
                 .kv_length = 999,
                 .head_dim = 576,
                 .value_dim = 512,
                 .dtype = bf16}));
  Attend sparse = with_every_option(usual);
  sparse.blocks = {tensor(FOVEAL_DTYPE_I32, {2, 17}), tensor(FOVEAL_DTYPE_I32, {2, 99}), 64};
  add(sparse);
  Attend ring = signature(usual);
  ring.q = ring.out = tensor(f16, {100, 8, 128});
  ring.q_starts = tensor(FOVEAL_DTYPE_I32, {2});
  ring.kv_lengths = tensor(FOVEAL_DTYPE_I32, {1});
  ring.ring = ring.causal = true;
  ring.window = 64;
  add(ring);

  const Tensor rows = tensor(f16, {1, 2, 5, 64});
  const std::vector outputs(9, rows);
  const std::vector lses(9, tensor(f32, {1, 2, 5}));
  add(Merge{.part_count = 9, .outputs = outputs.data(), .lses = lses.data(), .out = rows});
  const Tensor codes = tensor(i8, {1, 2, 4096, 64});
  const Tensor scales = tensor(f16, {1, 2, 4096, 1});
  const RmsNorm norm{tensor(f32, {64})};
  add(QwenSparse{.q = rows,
                 .k = rows,
                 .v = rows,
                 .index_q = rows,
                 .index_k = tensor(f16, {1, 5, 64}),
                 .out = rows,
                 .k_cache = codes,
                 .v_cache = codes,
                 .k_scales = scales,
                 .v_scales = scales,
                 .raw_index_cache = tensor(f16, {1, 4096, 64}),
                 .pooled_index_cache = tensor(f32, {1, 1024, 64}),
                 .kv_lengths = ring.kv_lengths,
                 .q_norm = norm,
                 .k_norm = norm,
                 .rotary = {tensor(f32, {4096, 16}), tensor(f32, {4096, 16})}});
  add(onnx::Attention{.q = rows,
                      .k = rows,
                      .v = rows,
                      .nonpad_kv_seqlen = tensor(FOVEAL_DTYPE_I64, {1}),
                      .y = rows});
  return calls;
}

wgsl::Commands commands_for(wgsl::Planner& planner, const core::Operation& call) {
  return planner.commands(plan::choose(call, planner.capabilities()), call,
                          {std::make_shared<NoMemory>()});
}

void expect_within(const plan::BindingLimits& limits, const wgsl::Commands& commands) {
  for (const wgsl::Dispatch& dispatch : commands.dispatches) {
    EXPECT_LE(dispatch.ranges.size(), limits.count + 1) << dispatch.program->label;
    for (const wgsl::BufferRange& range : dispatch.ranges) {
      EXPECT_TRUE(range.size_bytes > 0 && std::cmp_less_equal(range.size_bytes, limits.most_bytes))
          << std::string_view(range.name);
      EXPECT_EQ(range.offset_bytes % 256, 0U) << std::string_view(range.name);
    }
  }
}

TEST(Wgsl, PlansFitAnAppleChipAndAPhoneAndBindCompilesNothing) {
  for (const char* profile : {"webgpu-apple", "webgpu-phone"}) {
    wgsl::Planner planner(plan::profile_named(profile));
    const plan::Capabilities& limits = planner.capabilities();
    for (const core::Operation& call : sample_calls()) {
      const plan::Choice choice = plan::choose(call, limits);
      for (const plan::Kernel& kernel : choice.kernels) {
        EXPECT_LE(kernel.pipeline.constants.shared_bytes(), limits.max_shared_bytes) << kernel.name;
        EXPECT_LE(kernel.pipeline.constants.workgroup_threads, limits.max_workgroup_threads)
            << kernel.name;
      }
      const auto prepared = planner.programs(choice, call, core::Coverage::all_smaller_shapes);
      const wgsl::Commands commands = commands_for(planner, call);
      expect_within(limits.bindings.value_or(plan::BindingLimits{}), commands);
      for (const wgsl::Dispatch& dispatch : commands.dispatches)
        EXPECT_NE(std::ranges::count(prepared, dispatch.program), 0) << dispatch.program->label;
    }
  }
}

TEST(Wgsl, AnAppleChipTakesItsF32MatricesForEveryNarrowCache) {
  for (const foveal_dtype dtype : {f16, bf16}) {
    const core::Operation call =
        steps_of(signature({.q_length = 99, .kv_length = 99, .head_dim = 128, .dtype = dtype}))
            .at(0);
    const plan::Choice choice = plan::choose(call, plan::profile_named("webgpu-apple"));
    EXPECT_EQ(choice.find(plan::Role::many_rows)->pipeline.operands, f32);
  }
}

TEST(Wgsl, ACachePastTheBindingLimitIsCutUnlessOneHeadIsPastIt) {
  wgsl::Planner planner(plan::profile_named("webgpu-phone"));
  const auto commands_of = [&](std::int64_t keys) {
    return commands_for(
        planner,
        in_own_buffers(
            steps_of(
                signature(
                    {.batch = 5, .q_heads = 16, .kv_heads = 8, .kv_length = keys, .head_dim = 128}))
                .at(0)));
  };
  // The last sequence lies past 4 GiB.
  const wgsl::Commands commands = commands_of(524288);
  expect_within({}, commands);
  EXPECT_EQ(commands.dispatches.back().ranges.at(1).offset_bytes, std::uint64_t{39} << 27U);
  EXPECT_TRUE(fails_with("maxStorageBufferBindingSize is 134217728", [&] { commands_of(524289); }));
}

TEST(Wgsl, LongQueriesAndPackedRowsAreWrittenHeadByHead) {
  wgsl::Planner planner(plan::profile_named("webgpu-phone"));
  const Tensor prompt = tensor(f16, {1, 32, 17000, 128});
  const Tensor rows = tensor(f16, {9, 2, 128});
  const Tensor cache = tensor(f16, {4, 2, 70000, 128});
  const Append packed{.k = rows, .k_cache = cache, .q_starts = tensor(FOVEAL_DTYPE_I32, {5})};
  const wgsl::Commands turned =
      commands_for(planner, in_own_buffers(steps_of(NormRotary{.x = prompt, .out = prompt}).at(0)));
  expect_within({}, turned);
  EXPECT_EQ(turned.dispatches.size(), 32U);
  expect_within({}, commands_for(planner, in_own_buffers(steps_of(packed).at(0))));
}

TEST(Wgsl, LoopsAreUnrolledByTheirConstants) {
  const std::string text = "const N = (A + 3) / 2 * 2 - 4;UNROLLED(i, N){UNROLLED(j, 1){x}}";
  const auto expanded = [&](bool unrolls) {
    return wgsl::with_loops_expanded(text, {{"A", 4}}, unrolls).substr(30);
  };
  const std::string inner = "{{ const j = 0u;{x} }\n}";
  EXPECT_EQ(expanded(true), "{ const i = 0u;" + inner + " }\n{ const i = 1u;" + inner + " }\n");
  EXPECT_EQ(expanded(false), "for (var i = 0u; i < kept_rolled(2); i++)" + inner);
  EXPECT_TRUE(fails_with("count has",
                         [] { wgsl::with_loops_expanded("UNROLLED(i, 4 % 3) {}", {}, true); }));
}

// wgpu has no subgroup matrices, so those kernels are left out.
TEST(WgslTranslation, NagaMakesMetalAndHlslOfEveryKernel) {
  const char* naga = std::getenv("NAGA");
  if (naga == nullptr || *naga == 0)
    GTEST_SKIP() << "NAGA does not name the program, which needs cargo to build";
  const std::filesystem::path folder = std::filesystem::current_path() / "translated";
  std::filesystem::create_directories(folder);
  std::map<std::string, int> translated;
  for (const auto& [profile, ending] :
       {std::pair("webgpu-apple", "metal"), {"webgpu-windows", "hlsl"}}) {
    wgsl::Planner planner(
        plan::lowered(plan::profile_named(profile), {.without = FOVEAL_FEATURE_MATRICES}));
    std::map<std::uint32_t, const wgsl::Program*> programs;
    for (const core::Operation& call : sample_calls()) {
      const plan::Choice choice = plan::choose(call, planner.capabilities());
      for (const wgsl::Program* program :
           planner.programs(choice, call, core::Coverage::all_smaller_shapes))
        programs[program->id] = program;
    }
    for (const auto& [id, program] : programs) {
      const std::string stem = (folder / core::format("{}_{}", program->label, id)).string();
      std::ofstream(stem + ".wgsl") << program->source;
      const std::string command =
          core::format("\"$NAGA\" --metal-version 2.4 {0}_{1}.wgsl {0}_{1}.{2}",
                       "translated/" + program->label, id, ending);
      // NOLINTNEXTLINE(*-command-processor): it has only our own words.
      ASSERT_EQ(std::system(command.c_str()), 0) << command;
      EXPECT_GT(std::filesystem::file_size(stem + "." + ending), 100U);
      ++translated[program->label];
    }
  }
  EXPECT_EQ(translated.size(), 10U) << "of WebGPU's kernels without matrices";
}

}  // namespace
}  // namespace foveal::tests
