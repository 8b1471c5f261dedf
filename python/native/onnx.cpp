// The operations of onnx.h.
#include "bindings.hpp"

namespace foveal::python {
namespace {

template <class Node>
nb::class_<Node> bind_onnx_decoder(nb::module_& module, const char* name) {
  return nb::class_<Node>(module, name)
      .def(nb::init<>())
      .def_rw("query", &Node::query)
      .def_rw("key", &Node::key)
      .def_rw("value", &Node::value)
      .def_rw("past_key", &Node::past_key)
      .def_rw("past_value", &Node::past_value)
      .def_rw("total_sequence_length", &Node::total_sequence_length)
      .def_rw("cos_cache", &Node::cos_cache)
      .def_rw("sin_cache", &Node::sin_cache)
      .def_rw("output", &Node::output)
      .def_rw("num_heads", &Node::num_heads)
      .def_rw("kv_num_heads", &Node::kv_num_heads)
      .def_rw("scale", &Node::scale)
      .def_rw("do_rotary", &Node::do_rotary)
      .def_rw("rotary_interleaved", &Node::rotary_interleaved);
}

}  // namespace

void bind_onnx(nb::module_& module) {
  using Sparse = onnx::SparseAttention;
  using Grouped = onnx::GroupQueryAttention;
  using Plain = onnx::Attention;
  bind_onnx_decoder<Sparse>(module, "SparseAttention")
      .def_rw("block_row_indices", &Sparse::block_row_indices)
      .def_rw("block_col_indices", &Sparse::block_col_indices)
      .def_rw("key_total_sequence_lengths", &Sparse::key_total_sequence_lengths)
      .def_rw("sparse_block_size", &Sparse::sparse_block_size);
  bind_onnx_decoder<Grouped>(module, "GroupQueryAttention")
      .def_rw("seqlens_k", &Grouped::seqlens_k)
      .def_rw("position_ids", &Grouped::position_ids)
      .def_rw("attention_bias", &Grouped::attention_bias)
      .def_rw("head_sink", &Grouped::head_sink)
      .def_rw("present_key", &Grouped::present_key)
      .def_rw("present_value", &Grouped::present_value)
      .def_rw("softcap", &Grouped::softcap)
      .def_rw("local_window_size", &Grouped::local_window_size)
      .def_rw("smooth_softmax", &Grouped::smooth_softmax)
      .def_rw("k_scale", &Grouped::k_scale)
      .def_rw("v_scale", &Grouped::v_scale)
      .def_rw("kv_cache_bit_width", &Grouped::kv_cache_bit_width)
      .def_rw("q_norm_weight", &Grouped::q_norm_weight)
      .def_rw("k_norm_weight", &Grouped::k_norm_weight)
      .def_rw("q_norm_epsilon", &Grouped::q_norm_epsilon)
      .def_rw("k_norm_epsilon", &Grouped::k_norm_epsilon)
      .def_rw("query_seqlens", &Grouped::query_seqlens)
      .def_rw("sliding_window_cache", &Grouped::sliding_window_cache)
      .def_rw("bidirectional", &Grouped::bidirectional);
  nb::class_<Plain>(module, "OnnxAttention")
      .def(nb::init<>())
      .def_rw("q", &Plain::q)
      .def_rw("k", &Plain::k)
      .def_rw("v", &Plain::v)
      .def_rw("attn_mask", &Plain::attn_mask)
      .def_rw("past_key", &Plain::past_key)
      .def_rw("past_value", &Plain::past_value)
      .def_rw("nonpad_kv_seqlen", &Plain::nonpad_kv_seqlen)
      .def_rw("y", &Plain::y)
      .def_rw("present_key", &Plain::present_key)
      .def_rw("present_value", &Plain::present_value)
      .def_rw("is_causal", &Plain::is_causal)
      .def_rw("q_num_heads", &Plain::q_num_heads)
      .def_rw("kv_num_heads", &Plain::kv_num_heads)
      .def_rw("scale", &Plain::scale)
      .def_rw("softcap", &Plain::softcap)
      .def("set_two_sided_window", [](Plain& node, std::int64_t left, std::int64_t right) {
        node.two_sided_window = {true, left, right};
      });
  using MultiHead = onnx::MultiHeadAttention;
  nb::class_<MultiHead>(module, "MultiHeadAttention")
      .def(nb::init<>())
      .def_rw("query", &MultiHead::query)
      .def_rw("key", &MultiHead::key)
      .def_rw("value", &MultiHead::value)
      .def_rw("bias", &MultiHead::bias)
      .def_rw("key_padding_mask", &MultiHead::key_padding_mask)
      .def_rw("attention_bias", &MultiHead::attention_bias)
      .def_rw("past_key", &MultiHead::past_key)
      .def_rw("past_value", &MultiHead::past_value)
      .def_rw("output", &MultiHead::output)
      .def_rw("present_key", &MultiHead::present_key)
      .def_rw("present_value", &MultiHead::present_value)
      .def_rw("num_heads", &MultiHead::num_heads)
      .def_rw("scale", &MultiHead::scale)
      .def_rw("mask_filter_value", &MultiHead::mask_filter_value)
      .def_rw("unidirectional", &MultiHead::unidirectional);
}

}  // namespace foveal::python
