// What SparseAttention and GroupQueryAttention have in common.
#pragma once

#include "support.hpp"

namespace foveal::ort {

// Both begin with these five, and go on with their own.
enum DecoderInput : std::uint8_t {
  query_input,
  key_input,
  value_input,
  past_key_input,
  past_value_input,
};
std::vector<Input> decoder_inputs(std::initializer_list<Input> own_inputs);
std::vector<AttributeRule> decoder_attributes(std::initializer_list<AttributeRule> own_attributes);

void check_decoder(const Node& node, const Device& device);

std::int64_t read_total_length(const Tensor& total_sequence_length);
bool is_same_memory(const Tensor& first, const Tensor& second);

template <class Decoder>
Decoder read_decoder_attributes(const KernelAttributes& attributes) {
  return {.num_heads = attributes.integer("num_heads"),
          .kv_num_heads = attributes.integer("kv_num_heads"),
          .scale = attributes.number("scale").value_or(0),
          .do_rotary = attributes.flag("do_rotary"),
          .rotary_interleaved = attributes.flag("rotary_interleaved")};
}

// The five inputs, and the output.
template <class Decoder>
void read_decoder_tensors(const Call& call, Decoder& node) {
  node.query = call.input(query_input);
  node.key = call.input(key_input);
  node.value = call.input(value_input);
  node.past_key = call.input(past_key_input);
  node.past_value = call.input(past_value_input);
  require_axes("query", node.query, 3);
  Shape shape = shape_of(node.query);
  if (!is_given(node.key))
    shape[2] = shape[2] / (node.num_heads + 2 * node.kv_num_heads) * node.num_heads;
  node.output = call.output(main_output, shape);
}

}  // namespace foveal::ort
