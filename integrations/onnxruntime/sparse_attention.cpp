// com.microsoft.SparseAttention
#include "decoder.hpp"

namespace foveal::ort {
namespace {

// Foveal, like ONNX Runtime, only updates this cache in place. So a present of its own starts as a
// copy of the past.
void run_sparse(onnx::SparseAttention node, const Call& call) {
  read_decoder_tensors(call, node);
  node.block_row_indices = call.input(5);
  node.block_col_indices = call.input(6);
  node.total_sequence_length = read_total_length(call.input(7));
  node.key_total_sequence_lengths = call.input(8);
  node.cos_cache = call.input(9);
  node.sin_cache = call.input(10);
  const Append copy{.k = node.past_key,
                    .v = node.past_value,
                    .k_cache = call.output(present_key_output, shape_of(node.past_key)),
                    .v_cache = call.output(present_value_output, shape_of(node.past_value))};
  node.past_key = copy.k_cache;
  node.past_value = copy.v_cache;

  if (!is_same_memory(copy.k, copy.k_cache) || !is_same_memory(copy.v, copy.v_cache)) {
    // A bad argument is to be reported in the operator's words, and not in those of the copy.
    static_cast<void>(call.device().explain(node));
    log(ORT_LOGGING_LEVEL_INFO, "copies the past to the present");
    call.device().run(copy);
  }
  call.device().run(node);
}

NodeRunner make_sparse(const KernelAttributes& attributes) {
  auto node = read_decoder_attributes<onnx::SparseAttention>(attributes);
  node.sparse_block_size = attributes.integer("sparse_block_size");
  return [node](const Call& call) { run_sparse(node, call); };
}

}  // namespace

const Operator& sparse_attention() {
  static const Operator op{
      .domain = "com.microsoft",
      .name = "SparseAttention",
      .first_version = 1,
      .last_version = 1,
      .inputs = decoder_inputs({{"block_row_indices", Elements::integers, Home::device},
                                {"block_col_indices", Elements::integers, Home::device},
                                {"total_sequence_length", Elements::integers, Home::host},
                                {"key_total_sequence_lengths", Elements::integers, Home::host},
                                {"cos_cache", Elements::floats, Home::device},
                                {"sin_cache", Elements::floats, Home::device}}),
      .attributes = decoder_attributes({{"sparse_block_size", {16, 32, 64, 128}}}),
      .check_node = check_decoder,
      .make_runner = make_sparse};
  return op;
}

}  // namespace foveal::ort
