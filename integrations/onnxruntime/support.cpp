#include "support.hpp"

#include <algorithm>

namespace foveal::ort {
namespace {

bool accepts(Elements elements, foveal_dtype dtype) {
  switch (dtype) {
    case FOVEAL_DTYPE_F32:
    case FOVEAL_DTYPE_F16:
    case FOVEAL_DTYPE_BF16: return elements != Elements::integers;
    case FOVEAL_DTYPE_I32:
    case FOVEAL_DTYPE_I64: return elements == Elements::integers;
    case FOVEAL_DTYPE_BOOL: return elements == Elements::mask;
    case FOVEAL_DTYPE_I8:
    case FOVEAL_DTYPE_F8_E4M3: return elements == Elements::cache;
    default: return false;
  }
}

void check_tensors(const Operator& op, const Node& node) {
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    const std::optional<TensorType>& type = node.inputs[index];
    if (!type) continue;
    if (index >= op.inputs.size()) decline("input " + std::to_string(index));
    if (!accepts(op.inputs[index].elements, type->dtype))
      decline(std::string("the dtype of ") + op.inputs[index].name);
  }
  for (std::size_t index = output_count; index < node.outputs.size(); ++index) {
    if (node.has_output(index)) decline("output " + std::to_string(index));
  }
}

// An attribute of a later release may change the result, so one that is not listed is declined.
void check_attributes(const Operator& op, const Node& node) {
  for (const auto& [name, value] : node.attributes) {
    const auto rule = std::ranges::find(op.attributes, name, &AttributeRule::name);
    if (rule == op.attributes.end()) decline("the attribute " + name);
    if (!rule->values.empty() && std::ranges::count(rule->values, value) == 0)
      decline("that value of " + name);
  }
  const auto softcap = node.attributes.find("softcap");
  if (softcap != node.attributes.end() && std::get<float>(softcap->second) < 0)
    decline("a negative softcap");
}

}  // namespace

void check_support(const Operator& op, const Node& node, const Device& device) {
  check_tensors(op, node);
  check_attributes(op, node);
  op.check_node(node, device);
}

void decline(const std::string& what) {
  throw Error(FOVEAL_ERROR_UNSUPPORTED, what + " is not supported");
}

void check_head_size(const Shape& shape, std::int64_t heads, const Device& device) {
  const bool has_heads = shape.size() == 4;
  if (!has_heads && (shape.size() != 3 || heads < 1)) return;
  const std::int64_t head_dim = has_heads ? shape.back() : shape.back() / heads;
  if (head_dim < 1) return;
  // The library knows the limits, and planning a call compiles nothing.
  const Tensor row = tensor(FOVEAL_DTYPE_F32, {1, 1, 1, head_dim});
  static_cast<void>(device.explain(Attend{.q = row, .k = row, .v = row, .out = row}));
}

}  // namespace foveal::ort
