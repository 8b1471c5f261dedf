#include "plan/pass_builder.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::plan {

// Granlund and Montgomery's: n / value is (n + the high word of n * multiplier) >> shift.
Divisor divisor_of(std::uint32_t value) {
  const auto shift = static_cast<std::uint32_t>(std::bit_width(value - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - value;
  return {value, static_cast<std::uint32_t>((excess << 32U) / value + 1), shift, 0};
}

TensorView view_of(const core::Tensor& tensor) {
  if (!tensor) return {};
  // Negative strides wrap around, and wrap back when a kernel adds them.
  const auto bytes = [](std::int64_t count) { return uvec2{static_cast<std::uint64_t>(count)}; };
  return {.address = bytes(tensor.offset_bytes),
          .sequence_stride = bytes(tensor.stride_bytes(core::sequence_axis)),
          .head_stride = bytes(tensor.stride_bytes(core::head_axis)),
          .token_stride = bytes(tensor.stride_bytes(core::token_axis)),
          .channel_stride = bytes(tensor.stride_bytes(core::channel_axis)),
          .format = static_cast<uint>(tensor.dtype),
          .vectorized = static_cast<uint>(tensor.is_vectorized())};
}

void add_dispatches(Pass whole, const Grid& most, std::vector<Pass>& passes) {
  const auto [width, height, depth] = whole.grid;
  GridOrigin start{};
  std::memcpy(&start, whole.parameters.data(), sizeof start);
  for (std::uint32_t z = 0; z < depth; z += most[2]) {
    for (std::uint32_t y = 0; y < height; y += most[1]) {
      for (std::uint32_t x = 0; x < width; x += most[0]) {
        core::require(
            passes.size() < core::max_dispatches,
            "the call needs more than the limit of {} dispatches; cut it into smaller ones",
            core::max_dispatches);
        const bool is_last = width - x <= most[0] && height - y <= most[1] && depth - z <= most[2];
        // NOLINTNEXTLINE(*-use-after-move): the loops end with it.
        Pass& pass = is_last ? passes.emplace_back(std::move(whole)) : passes.emplace_back(whole);
        pass.grid = {std::min(most[0], width - x), std::min(most[1], height - y),
                     std::min(most[2], depth - z)};
        const GridOrigin origin{start.x + x, start.y + y, start.z + z, 0};
        std::memcpy(pass.parameters.data(), &origin, sizeof origin);
      }
    }
  }
}

core::Tensor take_from_scratch(core::Scratch& scratch, const char* name, foveal_dtype dtype,
                               const core::Axes& shape, std::int64_t row_words) {
  core::Tensor tensor{.name = name,
                      .access = core::Access::write,
                      .buffer = scratch.buffer,
                      .offset_bytes = scratch.offset_bytes,
                      .dtype = dtype,
                      .shape = shape,
                      .strides = core::dense_strides(shape)};
  for (std::int64_t& stride : tensor.strides) stride *= row_words;
  const std::int64_t words = shape[0] * shape[1] * shape[2] * shape[3] * row_words;
  scratch.offset_bytes += core::round_up<std::int64_t>(words * core::size_of(dtype), 16);
  return tensor;
}

Choice sole_kernel(const char* name, const Pipeline& pipeline, const Capabilities& capabilities) {
  const Kernel kernel{.role = Role::whole_operation,
                      .name = name,
                      .reason = "one kernel serves every shape",
                      .pipeline = pipeline};
  return {.capabilities = capabilities, .kernels = {kernel}};
}

std::vector<Pass> dispatches_of(const Pass& whole, const Capabilities& capabilities) {
  const std::uint32_t most = capabilities.max_grid_size;
  std::vector<Pass> passes;
  add_dispatches(whole, {most, most, most}, passes);
  return passes;
}

}  // namespace foveal::plan
