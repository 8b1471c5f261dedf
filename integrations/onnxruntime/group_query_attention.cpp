// com.microsoft.GroupQueryAttention
#include <algorithm>
#include <span>

#include "decoder.hpp"

namespace foveal::ort {
namespace {

Shape present_shape(const onnx::GroupQueryAttention& node) {
  if (is_given(node.past_key)) require_axes("past_key", node.past_key, 4);
  if (node.sliding_window_cache) return shape_of(node.past_key);
  const std::int64_t slots = node.past_key.shape[2];
  const std::int64_t tokens = node.query.shape[1];
  if (node.total_sequence_length > slots + tokens) {  // Before memory is taken on its word.
    refuse_argument("total_sequence_length is " + std::to_string(node.total_sequence_length) +
                    ", but past_key has " + std::to_string(slots) + " slots and there are " +
                    std::to_string(tokens) + " new tokens");
  }
  return {node.query.shape[0], node.kv_num_heads, std::max(slots, node.total_sequence_length),
          node.output.shape[2] / node.num_heads / (node.kv_cache_bit_width == 4 ? 2 : 1)};
}

// The last `unused[b]` slots of each sequence.
void clear_slots(const onnx::GroupQueryAttention& node, const std::vector<std::int32_t>& unused,
                 const Device& device) {
  if (std::ranges::all_of(unused, [](std::int32_t count) { return count == 0; })) return;
  const Shape shape = shape_of(node.present_key);
  const std::vector<float> row(static_cast<std::size_t>(shape[3]));
  Tensor zeros = tensor(row.data(), shape);  // One row, repeated.
  zeros.strides[3] = 1;
  const std::vector<std::int32_t> ends(unused.size(), static_cast<std::int32_t>(shape[2]));
  Append append{.k = zeros,
                .v = zeros,
                .k_cache = node.present_key,
                .v_cache = node.present_value,
                .kv_lengths = tensor(ends.data(), {shape[0]}),
                .q_lengths = tensor(unused.data(), {shape[0]})};
  // int8 would need scales, and fp8 has the same zero.
  if (append.k_cache.dtype == FOVEAL_DTYPE_I8)
    append.k_cache.dtype = append.v_cache.dtype = FOVEAL_DTYPE_F8_E4M3;
  device.run(append);
}

// As in ONNX Runtime, a present of its own has zeros after each sequence's keys.
void run_with_own_present(const onnx::GroupQueryAttention& node, const Device& device) {
  log(ORT_LOGGING_LEVEL_INFO, "copies the past to the present");
  std::vector<std::int32_t> unused(static_cast<std::size_t>(node.present_key.shape[0]),
                                   static_cast<std::int32_t>(node.present_key.shape[2]));
  if (node.sliding_window_cache) {
    // Clearing that present would clear the past.
    if (is_same_memory(node.past_key, node.present_key) ||
        is_same_memory(node.past_value, node.present_value))
      throw Error(
          FOVEAL_ERROR_INVALID_ARGUMENT,
          "with sliding_window_cache, both presents have to be bound to their pasts, or neither");
    static_cast<void>(device.explain(node));  // Errors are to be in the operator's words.
    clear_slots(node, unused, device);
    device.run(node);
    return;
  }
  device.run(node);
  const std::span last_keys(static_cast<const std::int32_t*>(node.seqlens_k.host), unused.size());
  std::ranges::transform(unused, last_keys, unused.begin(),
                         [](std::int32_t slots, std::int32_t last) { return slots - 1 - last; });
  clear_slots(node, unused, device);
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
  node.k_scale = call.input(12);
  node.v_scale = call.input(13);
  node.q_norm_weight = call.input(14);
  node.k_norm_weight = call.input(15);
  node.query_seqlens = call.input(16);
  const Shape shape = present_shape(node);
  node.present_key = call.output(present_key_output, shape);
  node.present_value = call.output(present_value_output, shape);

  if (is_same_memory(node.past_key, node.present_key) &&
      is_same_memory(node.past_value, node.present_value)) {
    call.device().run(node);
  } else {
    run_with_own_present(node, call.device());
  }
}

NodeRunner make_grouped(const KernelAttributes& attributes) {
  auto node = read_decoder_attributes<onnx::GroupQueryAttention>(attributes);
  node.softcap = attributes.number("softcap").value_or(0);
  node.local_window_size = attributes.integer("local_window_size");
  node.smooth_softmax = attributes.flag("smooth_softmax");
  node.kv_cache_bit_width = attributes.integer("kv_cache_bit_width");
  const float epsilon = attributes.number("qk_norm_epsilon").value_or(0);
  node.q_norm_epsilon = attributes.number("q_norm_epsilon").value_or(epsilon);
  node.k_norm_epsilon = attributes.number("k_norm_epsilon").value_or(epsilon);
  node.sliding_window_cache = attributes.flag("sliding_window_cache");
  node.bidirectional = attributes.integer("causal", 1) == 0;
  return [node](const Call& call) { run_grouped(node, call); };
}

void check_grouped(const Node& node, const Device& device) {
  check_decoder(node, device);
  const std::int64_t window = node.integer("local_window_size");
  if (window < 1 && window != -1) decline("that value of local_window_size");
  if (node.integer("sliding_window_cache") == 1 && node.has_input(10))
    decline("attention_bias with sliding_window_cache");
  const auto is_quantized = [&](const char* attribute) {
    const auto found = node.attributes.find(attribute);
    return found != node.attributes.end() && found->second != Attribute("NONE");
  };
  if (is_quantized("k_quant_type") != node.has_input(12) ||
      is_quantized("v_quant_type") != node.has_input(13) ||
      node.has_input(12) != node.has_input(13))
    decline("a cache whose K and V are not both quantised, with their scales,");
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
                                {"head_sink", Elements::floats, Home::device},
                                {"k_scale", Elements::floats, Home::device},
                                {"v_scale", Elements::floats, Home::device},
                                {"q_norm_weight", Elements::floats, Home::device},
                                {"k_norm_weight", Elements::floats, Home::device},
                                {"query_seqlens", Elements::integers, Home::host}}),
      .attributes = decoder_attributes({{"softcap"},
                                        {"local_window_size"},
                                        {"smooth_softmax"},
                                        {"qk_norm_epsilon"},
                                        {"q_norm_epsilon"},
                                        {"k_norm_epsilon"},
                                        {"qk_output", {0}},
                                        {"k_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"}},
                                        {"v_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"}},
                                        {"kv_cache_bit_width", {0, 4, 8}},
                                        {"causal", {0, 1}},
                                        {"sliding_window_cache", {0, 1}}}),
      .check_node = check_grouped,
      .make_runner = make_grouped};
  return op;
}

}  // namespace foveal::ort
