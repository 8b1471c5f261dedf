#include "node.hpp"

namespace foveal::ort {
namespace {

template <class Item, class Count, class Fill, class Owner>
std::vector<const Item*> list(Count count, Fill fill, const Owner* owner) {
  std::vector<const Item*> items(get<std::size_t>(count, owner));
  if (!items.empty()) check(fill(owner, items.data(), items.size()));
  return items;
}

std::optional<TensorType> type_of(const OrtValueInfo* value) {
  if (value == nullptr) return std::nullopt;
  const auto* type = get<const OrtTypeInfo*>(api().GetValueInfoTypeInfo, value);
  const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
  return tensor != nullptr ? read_type(tensor) : TensorType{};
}

template <class Number>
Number read_number(const OrtOpAttr* attribute, OrtOpAttrType type) {
  Number number{};
  get<std::size_t>(api().ReadOpAttr, attribute, type, &number, sizeof number);
  return number;
}

std::string read_text(const OrtOpAttr* attribute) {
  std::size_t size = 0;
  // Asking for the size counts as a failure to fit.
  api().ReleaseStatus(api().ReadOpAttr(attribute, ORT_OP_ATTR_STRING, nullptr, 0, &size));
  std::string text(size, '\0');
  check(api().ReadOpAttr(attribute, ORT_OP_ATTR_STRING, text.data(), text.size(), &size));
  return text;
}

Attribute value_of(const OrtOpAttr* attribute) {
  switch (const auto type = get<OrtOpAttrType>(api().OpAttr_GetType, attribute)) {
    case ORT_OP_ATTR_INT: return read_number<std::int64_t>(attribute, type);
    case ORT_OP_ATTR_FLOAT: return read_number<float>(attribute, type);
    case ORT_OP_ATTR_STRING: return read_text(attribute);
    default: return {};
  }
}

}  // namespace

Node::Node(const OrtNode* node) {
  const OrtApi& ort = api();
  for (const auto* value : list<OrtValueInfo>(ort.Node_GetNumInputs, ort.Node_GetInputs, node))
    inputs.push_back(type_of(value));
  for (const auto* value : list<OrtValueInfo>(ort.Node_GetNumOutputs, ort.Node_GetOutputs, node))
    outputs.push_back(type_of(value));
  for (const auto* given : list<OrtOpAttr>(ort.Node_GetNumAttributes, ort.Node_GetAttributes, node))
    attributes[get<const char*>(ort.OpAttr_GetName, given)] = value_of(given);
}

std::int64_t Node::integer(const std::string& attribute) const {
  const auto found = attributes.find(attribute);
  return found != attributes.end() ? std::get<std::int64_t>(found->second) : 0;
}

bool Node::has_input(std::size_t index) const {
  return index < inputs.size() && inputs[index].has_value();
}

bool Node::has_output(std::size_t index) const {
  return index < outputs.size() && outputs[index].has_value();
}

Shape Node::input_shape(std::size_t index) const {
  return index < inputs.size() ? inputs[index].value_or(TensorType{}).shape : Shape{};
}

std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list<OrtNode>(api().Graph_GetNumNodes, api().Graph_GetNodes, graph);
}

}  // namespace foveal::ort
