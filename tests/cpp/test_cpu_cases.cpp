// The case list on each instruction set. Every operation in it runs a second time, on another
// number of threads and with each tensor in a heap block of its exact size, where a sanitizer sees
// a stray byte. The two runs must give the same bits.
#include <algorithm>
#include <iostream>
#include <map>
#include <tuple>

#include "check/runner.hpp"
#include "cpu/device.hpp"
#include "plan/kernels/variants.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

// By their offsets in the arena. Tensors that overlap or interleave share a block.
using HeapBlocks = std::map<std::int64_t, std::vector<std::byte>>;

HeapBlocks copy_apart(const std::vector<core::Tensor*>& tensors, std::span<const std::byte> arena) {
  std::multimap<std::int64_t, std::int64_t> spans;
  for (const core::Tensor* tensor : tensors)
    spans.emplace(tensor->span().begin, tensor->span().end);
  HeapBlocks blocks;
  for (auto next = spans.begin(); next != spans.end();) {
    auto [begin, end] = *next;
    for (; next != spans.end() && next->first < end; ++next) end = std::max(end, next->second);
    blocks[begin].assign(arena.begin() + begin, arena.begin() + end);
  }
  return blocks;
}

void run_again(core::Device& device, core::Operation call, std::span<const std::byte> before) {
  std::vector<core::Tensor*> tensors = core::tensors_of(call);
  for (core::Tensor* tensor : tensors) tensor->buffer = nullptr;
  std::erase_if(tensors, [](const core::Tensor* tensor) { return !*tensor || tensor->is_empty(); });
  if (tensors.empty()) return;
  const std::byte* const after = tensors.front()->host;
  HeapBlocks blocks = copy_apart(tensors, before);
  for (core::Tensor* tensor : tensors) {
    auto& [begin, block] = *std::prev(blocks.upper_bound(tensor->span().begin));
    tensor->buffer = device.borrow(block);
    tensor->host = nullptr;
    tensor->offset_bytes -= begin;
  }

  const auto prepared = device.prepare(call, core::Coverage::this_shape);
  const auto recording = device.create_recording();
  recording->record(prepared->bind(call, {device.create_buffer(prepared->scratch_bytes())}));
  recording->run();
  for (const auto& [begin, block] : blocks) {
    check::Trial::expect(std::equal(block.begin(), block.end(), after + begin),
                         "other threads give other bits");
  }
}

using Variant = std::tuple<std::string, foveal_kernel>;
class CpuCases : public testing::TestWithParam<Variant> {};

TEST_P(CpuCases, Pass) {
  const auto& [name, kernel] = GetParam();
  const Device alone({.name = name.c_str(), .cpu_threads = 1});
  const auto shared = cpu::open_device(name, {.cpu_threads = 5});
  const check::Witness witness = [&](const core::Operation& done,
                                     std::span<const std::byte> before) {
    run_again(*shared, done, before);
  };
  check::Arena arena(alone);
  const int shares = from_environment("FOVEAL_TEST_SHARES", 1);
  // Each kernel starts elsewhere, so that no share has a long case on all of them.
  int turn = from_environment("FOVEAL_TEST_SHARE", 0) + kernel;
  for (const check::Case& next : check::all_cases(24, 0)) {
    if (++turn % shares != 0) continue;
    if (!next.depends_on_kernel && kernel != FOVEAL_KERNEL_AUTO) continue;
    const check::Outcome outcome = check::run_case(next, alone, arena, kernel, witness);
    EXPECT_NE(outcome.verdict, check::Outcome::failed) << next.name << ": " << outcome.reason;
    if (outcome.verdict == check::Outcome::skipped)
      std::cout << "Skipped " << next.name << ", as " << outcome.reason << '\n';
  }
}

std::string name_of(const testing::TestParamInfo<Variant>& variant) {
  auto [name, kernel] = variant.param;
  std::ranges::replace(name, ':', '_');
  return name + "_on_" + plan::name_of(kernel);
}

INSTANTIATE_TEST_SUITE_P(, CpuCases,
                         testing::Combine(testing::ValuesIn(cpu::device_names()),
                                          testing::Values(FOVEAL_KERNEL_AUTO,
                                                          FOVEAL_KERNEL_PREFILL_TILED,
                                                          FOVEAL_KERNEL_DECODE_TILED)),
                         name_of);

}  // namespace
}  // namespace foveal::tests
