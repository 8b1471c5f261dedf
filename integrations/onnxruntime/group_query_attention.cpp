// com.microsoft.GroupQueryAttention
#include <algorithm>
#include <span>

#include "decoder.hpp"

namespace foveal::ort {
namespace {

Shape present_shape(const onnx::GroupQueryAttention& node) {
  if (is_given(node.past_key)) require_axes("past_key", node.past_key, 4);
  const std::int64_t slots = node.past_key.shape[2];
  const std::int64_t tokens = node.query.shape[1];
  if (node.total_sequence_length > slots + tokens) {  // Before memory is taken on its word.
    refuse_argument("total_sequence_length is " + std::to_string(node.total_sequence_length) +
                    ", but past_key has " + std::to_string(slots) + " slots and there are " +
                    std::to_string(tokens) + " new tokens");
  }
  return {node.query.shape[0], node.kv_num_heads, std::max(slots, node.total_sequence_length),
          node.output.shape[2] / node.num_heads};
}

// As in ONNX Runtime, a present of its own has zeros after each entry's keys.
void clear_unused_slots(const onnx::GroupQueryAttention& node, const Device& device) {
  const Shape shape = shape_of(node.present_key);
  const auto slots = static_cast<std::int32_t>(shape[2]);
  std::vector<std::int32_t> unused;
  for (const std::int32_t last : std::span(static_cast<const std::int32_t*>(node.seqlens_k.host),
                                           static_cast<std::size_t>(shape[0])))
    unused.push_back(slots - 1 - last);
  if (std::ranges::all_of(unused, [](std::int32_t count) { return count == 0; })) return;

  // One row, repeated. Floats are wide enough for any dtype.
  const std::vector<float> row(static_cast<std::size_t>(shape[3]));
  Tensor zeros = tensor(row.data(), node.present_key.dtype, shape);
  zeros.strides[3] = 1;
  const std::vector<std::int32_t> ends(unused.size(), slots);
  device.run(Append{.k = zeros,
                    .v = zeros,
                    .k_cache = node.present_key,
                    .v_cache = node.present_value,
                    .kv_lengths = tensor(ends.data(), {shape[0]}),
                    .q_lengths = tensor(unused.data(), {shape[0]})});
}

void run_grouped(onnx::GroupQueryAttention node, const Call& call) {
  read_decoder_tensors(call, node);
  node.seqlens_k = call.input(5);
  node.total_sequence_length = read_total_length(call.input(6));
  node.cos_cache = call.input(7);
  node.sin_cache = call.input(8);
  node.position_ids = call.input(9);
  node.attention_bias = call.input(10);
  node.head_sink = call.input(11);
  const Shape shape = present_shape(node);
  node.present_key = call.output(present_key_output, shape);
  node.present_value = call.output(present_value_output, shape);

  call.device().run(node);
  if (is_same_memory(node.past_key, node.present_key) &&
      is_same_memory(node.past_value, node.present_value))
    return;
  log(ORT_LOGGING_LEVEL_INFO, "copies the past to the present");
  clear_unused_slots(node, call.device());
}

NodeRunner make_grouped(const KernelAttributes& attributes) {
  auto node = read_decoder_attributes<onnx::GroupQueryAttention>(attributes);
  node.softcap = attributes.number("softcap").value_or(0);
  node.local_window_size = attributes.integer("local_window_size");
  node.smooth_softmax = attributes.flag("smooth_softmax");
  return [node](const Call& call) { run_grouped(node, call); };
}

void check_grouped(const Node& node, const Device& device) {
  check_decoder(node, device);
  const std::int64_t window = node.integer("local_window_size");
  if (window < 1 && window != -1) decline("that value of local_window_size");
}

}  // namespace

const Operator& group_query_attention() {
  static const Operator op{
      .domain = "com.microsoft",
      .name = "GroupQueryAttention",
      .first_version = 1,
      .last_version = 1,
      .inputs = decoder_inputs({{"seqlens_k", Elements::integers, Home::host},
                                {"total_sequence_length", Elements::integers, Home::host},
                                {"cos_cache", Elements::floats, Home::device},
                                {"sin_cache", Elements::floats, Home::device},
                                {"position_ids", Elements::integers, Home::host},
                                {"attention_bias", Elements::floats, Home::device},
                                {"head_sink", Elements::floats, Home::device}}),
      .attributes = decoder_attributes({{"softcap"},
                                        {"local_window_size"},
                                        {"smooth_softmax"},
                                        {"qk_norm_epsilon"},  // Idle without the norm's weights.
                                        {"qk_output", {0}},
                                        {"k_quant_type", {"NONE"}},
                                        {"v_quant_type", {"NONE"}},
                                        {"kv_cache_bit_width", {0}},
                                        {"causal", {1}},
                                        {"sliding_window_cache", {0}}}),
      .check_node = check_grouped,
      .make_runner = make_grouped};
  return op;
}

}  // namespace foveal::ort
