// ai.onnx Attention
#include <limits>

#include "support.hpp"

namespace foveal::ort {
namespace {

void run_attention(onnx::Attention node, const Call& call) {
  node.q = call.input(0);
  node.k = call.input(1);
  node.v = call.input(2);
  node.attn_mask = call.input(3);
  node.past_key = call.input(4);
  node.past_value = call.input(5);
  node.nonpad_kv_seqlen = call.input(6);

  const Shape q = split_heads("Q", node.q, "q_num_heads", node.q_num_heads);
  Shape keys = split_heads("K", node.k, "kv_num_heads", node.kv_num_heads);
  Shape values = split_heads("V", node.v, "kv_num_heads", node.kv_num_heads);
  node.y = call.output(main_output, node.q.rank == 3 ? Shape{q[0], q[2], q[1] * values[3]}
                                                     : Shape{q[0], q[1], q[2], values[3]});
  keys[2] += node.past_key.shape[2];
  values[2] += node.past_value.shape[2];
  node.present_key = call.output(present_key_output, keys);
  node.present_value = call.output(present_value_output, values);
  call.device().run(node);
}

NodeRunner make_attention(const KernelAttributes& attributes) {
  // Here a scale of 0 means equal weights, and to Foveal the default.
  const std::optional<float> scale = attributes.number("scale");
  onnx::Attention node{
      .is_causal = attributes.flag("is_causal"),
      .q_num_heads = attributes.integer("q_num_heads"),
      .kv_num_heads = attributes.integer("kv_num_heads"),
      .scale = scale == 0.0F ? std::numeric_limits<float>::min() : scale.value_or(0),
      .softcap = attributes.number("softcap").value_or(0)};
  const std::int64_t left = attributes.integer("left_window_size", -1);
  const std::int64_t right = attributes.integer("right_window_size", -1);
  if (left != -1 || right != -1) node.two_sided_window = {true, left, right};
  return [node](const Call& call) { run_attention(node, call); };
}

void check_attention(const Node& node, const Device& device) {
  check_head_size(node.input_shape(0), node.integer("q_num_heads"), device);
  for (const std::size_t keys_or_values : {1U, 2U, 4U, 5U})
    check_head_size(node.input_shape(keys_or_values), node.integer("kv_num_heads"), device);
}

}  // namespace

const Operator& attention() {
  static const Operator op{
      .domain = "",
      .name = "Attention",
      .first_version = 23,
      .last_version = 26,
      .inputs = {{"Q", Elements::floats, Home::host},
                 {"K", Elements::floats, Home::host},
                 {"V", Elements::floats, Home::host},
                 {"attn_mask", Elements::mask, Home::device},
                 {"past_key", Elements::floats, Home::device},
                 {"past_value", Elements::floats, Home::device},
                 {"nonpad_kv_seqlen", Elements::integers, Home::host}},
      .attributes = {{"is_causal"},
                     {"q_num_heads"},
                     {"kv_num_heads"},
                     {"scale"},
                     {"softcap"},
                     {"left_window_size"},
                     {"right_window_size"},
                     {"qk_matmul_output_mode"},  // Idle without that output.
                     {"softmax_precision",
                      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
                       ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16}}},
      .check_node = check_attention,
      .make_runner = make_attention};
  return op;
}

}  // namespace foveal::ort
