#include "wgsl/ranges.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/error.hpp"

namespace foveal::wgsl {
namespace {

constexpr std::size_t grid_axis_of_sequences = 2;

plan::Grid origin_of(const plan::Pass& pass) {
  plan::Grid origin{};
  std::memcpy(origin.data(), pass.parameters.data(), sizeof origin);
  return origin;
}

core::Tensor share_of(const core::Tensor& tensor, core::Axis axis, const plan::Pass& pass,
                      std::size_t grid_axis) {
  const std::int64_t first = origin_of(pass).at(grid_axis);
  const std::int64_t whole = pass.whole_grid.at(grid_axis);
  const std::int64_t size = tensor.shape[axis];
  return tensor.narrowed(axis, first * size / whole,
                         core::divide_up((first + pass.grid.at(grid_axis)) * size, whole));
}

// A tensor of a pass, and the bytes of its buffer that the pass can reach.
struct Reach {
  const plan::TensorUse* use;
  const Operand* operand;
  std::uint32_t binding;
  core::ByteRange range;
};

class PassCutter {
 public:
  PassCutter(const std::vector<Operand>& operands, const BindingLayout& layout,
             const plan::BindingLimits& limits)
      : operands_(operands), bindings_(layout), limits_(limits) {}

  [[nodiscard]] std::vector<BoundPass> pieces_of(const plan::Pass& whole) const {
    std::vector<BoundPass> pieces;
    for (std::vector<plan::Pass> waiting{whole}; !waiting.empty();) {
      BoundPass piece = bound(waiting.back());
      waiting.pop_back();
      const auto largest = std::ranges::max_element(piece.ranges, {}, &BufferRange::size_bytes);
      if (largest == piece.ranges.end() ||
          std::cmp_less_equal(largest->size_bytes, limits_.most_bytes)) {
        pieces.push_back(std::move(piece));
        continue;
      }
      const auto [first, second] = halves_of(piece.pass, *largest);
      waiting.insert(waiting.end(), {second, first});
    }
    return pieces;
  }

 private:
  [[nodiscard]] std::vector<Reach> reaches_of(const plan::Pass& pass) const {
    std::vector<Reach> reaches;
    for (const plan::TensorUse& use : pass.tensors) {
      const auto operand = std::ranges::find_if(operands_, [&](const Operand& known) {
        return known.tensor && std::ranges::count(known.addresses_at, use.address_at) != 0;
      });
      if (operand == operands_.end()) continue;
      core::Tensor part = operand->is_scratch ? operand->tensor : use.tensor;
      const auto [by_sequence, grid_axis_of_heads] = operand->sharing;
      if (by_sequence) part = share_of(part, core::sequence_axis, pass, grid_axis_of_sequences);
      if (grid_axis_of_heads) part = share_of(part, core::head_axis, pass, *grid_axis_of_heads);
      const TensorRef& tensor_ref =
          bindings_.tensor_refs[static_cast<std::size_t>(operand - operands_.begin())];
      reaches.push_back({&use, &*operand, tensor_ref.binding, bound_range(part, limits_)});
    }
    return reaches;
  }

  static BufferRange range_of(const Reach& reach, core::ByteRange range) {
    const core::Tensor& tensor = reach.operand->tensor;
    return {.buffer = tensor.buffer,
            .offset_bytes = static_cast<std::uint64_t>(range.begin),
            .size_bytes = static_cast<std::uint64_t>(range.end - range.begin),
            .name = tensor.name};
  }

  static core::ByteRange binding_range(const std::vector<Reach>& reaches, const Reach& one) {
    core::ByteRange range = one.range;
    for (const Reach& other : reaches) {
      if (other.binding == one.binding)
        range = {std::min(range.begin, other.range.begin), std::max(range.end, other.range.end)};
    }
    return range;
  }

  [[nodiscard]] BoundPass bound(const plan::Pass& pass) const {
    BoundPass result{.pass = pass, .ranges = std::vector<BufferRange>(bindings_.bindings.size())};
    const std::vector<Reach> reaches = reaches_of(pass);
    for (const Reach& reach : reaches) {
      BufferRange& range = result.ranges[reach.binding];
      std::int64_t binding_start = 0;  // As a place in the tensor's buffer.
      if (bindings_.bindings[reach.binding].holds_copies) {
        binding_start = reach.range.begin - static_cast<std::int64_t>(range.size_bytes);
        result.copies.push_back({range_of(reach, reach.range), range.size_bytes});
        range.size_bytes +=
            core::round_up(result.copies.back().source.size_bytes, own_alignment_bytes);
        range.name = "the inputs that share the last binding";
      } else {
        range = range_of(reach, binding_range(reaches, reach));
        binding_start = static_cast<std::int64_t>(range.offset_bytes);
      }
      const std::array address{
          static_cast<std::uint32_t>(reach.use->tensor.offset_bytes - binding_start),
          reach.binding};
      std::memcpy(&result.pass.parameters[reach.use->address_at], address.data(), sizeof address);
    }
    return result;
  }

  [[nodiscard]] std::array<plan::Pass, 2> halves_of(const plan::Pass& pass,
                                                    const BufferRange& too_large) const {
    // A tensor that the grid does not share out stays too large, which shows at the first piece.
    std::optional<std::size_t> axis;
    for (const Operand& operand : operands_) {
      const std::optional<std::size_t> of_heads = operand.sharing.grid_axis_of_heads;
      if (of_heads && pass.grid.at(*of_heads) > 1) axis = of_heads;
    }
    if (pass.grid[grid_axis_of_sequences] > 1) axis = grid_axis_of_sequences;
    if (!axis) {
      core::fail(
          FOVEAL_ERROR_UNSUPPORTED,
          "cut as far as it can be, the call needs {} bytes around {} in one binding, and the "
          "device's maxStorageBufferBindingSize is {}",
          too_large.size_bytes, too_large.name, limits_.most_bytes);
    }
    std::array halves{pass, pass};
    halves[0].grid.at(*axis) /= 2;
    halves[1].grid.at(*axis) -= halves[0].grid.at(*axis);
    plan::Grid origin = origin_of(pass);
    origin.at(*axis) += halves[0].grid.at(*axis);
    std::memcpy(halves[1].parameters.data(), origin.data(), sizeof origin);
    halves[0].seconds = halves[1].seconds = pass.seconds / 2;
    return halves;
  }

  const std::vector<Operand>& operands_;
  const BindingLayout& bindings_;
  const plan::BindingLimits& limits_;
};

}  // namespace

std::vector<BoundPass> bind_pass(const plan::Pass& pass, const std::vector<Operand>& operands,
                                 const BindingLayout& layout, const plan::BindingLimits& limits) {
  return PassCutter(operands, layout, limits).pieces_of(pass);
}

std::vector<core::Operation> bindable_calls(const core::Operation& call,
                                            const plan::BindingLimits& limits) {
  const auto* append = std::get_if<core::Append>(&call);
  if (append == nullptr) return {call};
  const auto is_too_large = [&](const core::Tensor* tensor) {
    if (!*tensor || tensor->is_empty()) return false;
    const bool is_cut_by_sequence = !append->batch.is_packed();
    const auto [begin, end] =
        (is_cut_by_sequence ? tensor->narrowed(core::sequence_axis, 0, 1) : *tensor).span();
    return end - begin + limits.alignment_bytes > limits.most_bytes;
  };
  if (std::ranges::none_of(core::Append::tensors(*append), is_too_large)) return {call};

  std::vector<core::Operation> calls;
  const std::int64_t heads =
      std::max(append->q.shape[core::head_axis], append->k.shape[core::head_axis]);
  for (std::int64_t head = 0; head < heads; ++head) {
    core::Append part = *append;
    core::Cache& cache = part.cache;
    for (core::Tensor* tensor : {&part.q, &part.q_out, &part.k, &part.v, &cache.k, &cache.v,
                                 &cache.k_scales, &cache.v_scales, &part.basis.product_offsets}) {
      if (head < tensor->shape[core::head_axis])
        *tensor = tensor->narrowed(core::head_axis, head, head + 1);
    }
    const std::int64_t rebased_heads = append->rebased_rows().shape[core::head_axis];
    const std::int64_t center = head * part.basis.centers.shape[core::head_axis] / rebased_heads;
    part.basis.centers = head < rebased_heads
                             ? part.basis.centers.narrowed(core::head_axis, center, center + 1)
                             : core::Tensor{};
    // What has run out of heads has no rows left.
    if (head >= append->q.shape[core::head_axis]) part.q = {};
    if (head >= append->k.shape[core::head_axis]) part.k = part.v = {};
    calls.emplace_back(std::move(part));
  }
  return calls;
}

}  // namespace foveal::wgsl
