#include "wgsl/bindings.hpp"

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/error.hpp"

namespace foveal::wgsl {
namespace {

using Group = std::vector<std::size_t>;  // The operands of one binding, in their order.

bool is_written(const core::Tensor& tensor) {
  return tensor && tensor.access != core::Access::read;
}

Element element_for(const Operand& operand) {
  const core::Tensor& tensor = operand.tensor;
  if (operand.is_vectorized)
    return core::size_of(tensor.dtype) == 1 ? Element::pair : Element::vector;
  const bool shares_words =
      core::size_of(tensor.dtype) < 4 || tensor.access == core::Access::update;
  return is_written(tensor) && shares_words ? Element::atomic_word : Element::word;
}

class BindingAssignment {
 public:
  BindingAssignment(const std::vector<Operand>& operands, const plan::BindingLimits& limits)
      : operands_(operands), limits_(limits) {
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (operands[index].tensor) add_to_group(index);
    }
    if (groups_.size() > limits.count) set_copies_aside();
  }

  [[nodiscard]] BindingLayout layout() const {
    BindingLayout result;
    for (const Operand& operand : operands_) result.tensor_refs.push_back({.name = operand.name});
    for (const Group& group : groups_) add_binding(group, result);
    if (copies_.empty()) return result;
    add_binding(copies_, result);
    // They lie in the spare buffer, which is writable wherever it is bound.
    result.bindings.back().holds_copies = result.bindings.back().is_writable = true;
    return result;
  }

 private:
  [[nodiscard]] bool is_in_writable_buffer(const core::Tensor& tensor) const {
    if (!tensor.buffer) return is_written(tensor);
    return tensor.buffer->stands_for_scratch() ||
           std::ranges::any_of(operands_, [&](const Operand& other) {
             return other.tensor.buffer == tensor.buffer && is_written(other.tensor);
           });
  }

  [[nodiscard]] bool meet(const core::Tensor& a, const core::Tensor& b) const {
    if (!a.buffer || a.buffer != b.buffer || a.is_empty() || b.is_empty()) return false;
    const core::ByteRange first = bound_range(a, limits_);
    const core::ByteRange second = bound_range(b, limits_);
    return first.begin < second.end && second.begin < first.end;
  }

  void add_to_group(std::size_t index) {
    const core::Tensor& tensor = operands_[index].tensor;
    Group own{index};
    if (is_in_writable_buffer(tensor)) {
      std::erase_if(groups_, [&](const Group& group) {
        const auto meets = [&](std::size_t other) { return meet(tensor, operands_[other].tensor); };
        if (std::ranges::none_of(group, meets)) return false;
        own.insert(own.end(), group.begin(), group.end());
        return true;
      });
    }
    std::ranges::sort(own);
    groups_.insert(std::ranges::upper_bound(groups_, own), std::move(own));
  }

  void set_copies_aside() {
    const auto is_output = [&](std::size_t index) { return is_written(operands_[index].tensor); };
    for (auto group = groups_.end(); group != groups_.begin() && groups_.size() >= limits_.count;) {
      if (std::ranges::any_of(*--group, is_output)) continue;
      copies_.insert(copies_.end(), group->begin(), group->end());
      group = groups_.erase(group);
    }
    if (groups_.size() >= limits_.count) {
      core::fail(FOVEAL_ERROR_UNSUPPORTED,
                 "the call needs {} storage buffers, and the device has {}", groups_.size() + 1,
                 limits_.count);
    }
  }

  void add_binding(const Group& group, BindingLayout& result) const {
    StorageBinding binding{.element = element_for(operands_[group.front()])};
    for (const std::size_t index : group) {
      const Operand& operand = operands_[index];
      const Element element = element_for(operand);
      if (element != binding.element)
        binding.element = std::max({element, binding.element, Element::word});
      binding.is_writable = binding.is_writable || is_in_writable_buffer(operand.tensor);
      binding.is_written = binding.is_written || is_written(operand.tensor);
      binding.holds_chunks = binding.holds_chunks || operand.is_vectorized || operand.has_chunks;
      TensorRef& tensor_ref = result.tensor_refs[index];
      tensor_ref.binding = static_cast<std::uint32_t>(result.bindings.size());
      if (!tensor_ref.name.empty())
        tensor_ref = {tensor_ref.name, tensor_ref.binding, operand.tensor.dtype,
                      operand.is_vectorized};
    }
    result.bindings.push_back(binding);
  }

  const std::vector<Operand>& operands_;
  const plan::BindingLimits& limits_;
  std::vector<Group> groups_;
  Group copies_;
};

}  // namespace

BindingLayout assign_bindings(const std::vector<Operand>& operands,
                              const plan::BindingLimits& limits) {
  return BindingAssignment(operands, limits).layout();
}

core::ByteRange bound_range(const core::Tensor& tensor, const plan::BindingLimits& limits) {
  const auto [begin, end] = tensor.span();
  return {begin - begin % limits.alignment_bytes, core::round_up<std::int64_t>(end, 4)};
}

}  // namespace foveal::wgsl
