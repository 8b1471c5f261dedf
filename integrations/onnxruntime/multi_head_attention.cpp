// com.microsoft.MultiHeadAttention
#include <limits>

#include "support.hpp"

namespace foveal::ort {
namespace {

void run_multi_head(onnx::MultiHeadAttention node, const Call& call) {
  node.query = call.input(0);
  node.key = call.input(1);
  node.value = call.input(2);
  node.bias = call.input(3);
  node.key_padding_mask = call.input(4);
  node.attention_bias = call.input(5);
  node.past_key = call.input(6);
  node.past_value = call.input(7);

  require_axes("query", node.query, 3);
  Shape keys = split_heads("key", node.key, "num_heads", node.num_heads);
  Shape values = split_heads("value", node.value, "num_heads", node.num_heads);
  node.output =
      call.output(main_output, {node.query.shape[0], node.query.shape[1], values[1] * values[3]});
  keys[2] += node.past_key.shape[2];
  values[2] += node.past_value.shape[2];
  node.present_key = call.output(present_key_output, keys);
  node.present_value = call.output(present_value_output, values);
  call.device().run(node);
}

NodeRunner make_multi_head(const KernelAttributes& attributes) {
  // To Foveal a filter value of 0 is the default.
  const std::optional<float> filter = attributes.number("mask_filter_value");
  const onnx::MultiHeadAttention node{
      .num_heads = attributes.integer("num_heads"),
      .scale = attributes.number("scale").value_or(0),
      .mask_filter_value = filter == 0.0F ? std::numeric_limits<float>::min() : filter.value_or(0),
      .unidirectional = attributes.flag("unidirectional")};
  return [node](const Call& call) { run_multi_head(node, call); };
}

void check_multi_head(const Node& node, const Device& device) {
  if (!node.has_input(1) || !node.has_input(2)) decline("a packed query or key");
  for (const std::size_t rows : {0U, 1U, 2U, 6U, 7U})
    check_head_size(node.input_shape(rows), node.integer("num_heads"), device);
}

}  // namespace

const Operator& multi_head_attention() {
  static const Operator op{
      .domain = "com.microsoft",
      .name = "MultiHeadAttention",
      .first_version = 1,
      .last_version = 1,
      .inputs = {{"query", Elements::floats, Home::host},
                 {"key", Elements::floats, Home::host},
                 {"value", Elements::floats, Home::host},
                 {"bias", Elements::floats, Home::device},
                 {"key_padding_mask", Elements::integers, Home::host},
                 {"attention_bias", Elements::floats, Home::host},
                 {"past_key", Elements::floats, Home::device},
                 {"past_value", Elements::floats, Home::device}},
      .attributes = {{"num_heads"}, {"scale"}, {"mask_filter_value"}, {"unidirectional"}},
      .check_node = check_multi_head,
      .make_runner = make_multi_head};
  return op;
}

}  // namespace foveal::ort
