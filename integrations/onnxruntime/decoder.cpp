#include "decoder.hpp"

#include <algorithm>
#include <utility>

namespace foveal::ort {

std::vector<Input> decoder_inputs(std::initializer_list<Input> own_inputs) {
  std::vector<Input> inputs{{"query", Elements::floats, Home::host},
                            {"key", Elements::floats, Home::host},
                            {"value", Elements::floats, Home::host},
                            {"past_key", Elements::cache, Home::device},
                            {"past_value", Elements::cache, Home::device}};
  inputs.insert(inputs.end(), own_inputs);
  return inputs;
}

std::vector<AttributeRule> decoder_attributes(std::initializer_list<AttributeRule> own_attributes) {
  std::vector<AttributeRule> rules{
      {"num_heads"}, {"kv_num_heads"}, {"scale"}, {"do_rotary"}, {"rotary_interleaved"}};
  rules.insert(rules.end(), own_attributes);
  return rules;
}

void check_decoder(const Node& node, const Device& device) {
  // Without them the new rows would go into the past, which is not the kernel's to change.
  if (!node.has_output(present_key_output) || !node.has_output(present_value_output))
    decline("a node without present_key and present_value");
  const std::int64_t q_heads = node.integer("num_heads");
  const std::int64_t kv_heads = node.integer("kv_num_heads");
  if (kv_heads < 1 || q_heads < kv_heads || !std::in_range<std::uint16_t>(q_heads))
    decline("that number of heads");

  const bool is_packed = !node.inputs.at(key_input);
  check_head_size(node.input_shape(query_input), q_heads + (is_packed ? 2 * kv_heads : 0), device);
  check_head_size(node.input_shape(past_key_input), kv_heads, device);
}

std::int64_t read_total_length(const Tensor& total_sequence_length) {
  const auto is_one = [](std::int64_t size) { return size == 1; };
  if (total_sequence_length.host == nullptr ||
      !std::ranges::all_of(shape_of(total_sequence_length), is_one))
    refuse_argument("total_sequence_length must be one number");
  return *static_cast<const std::int32_t*>(total_sequence_length.host);
}

bool is_same_memory(const Tensor& first, const Tensor& second) {
  return first.buffer == second.buffer && first.host == second.host &&
         first.offset_bytes == second.offset_bytes;
}

}  // namespace foveal::ort
