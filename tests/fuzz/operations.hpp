// An operation of any kind, whose tensors mostly suit each other.
#pragma once

#include <variant>

#include "tensors.hpp"

namespace foveal::fuzz {

class AnyOperation {
 public:
  AnyOperation(Choices& choices, Memory memory);

  [[nodiscard]] const foveal_operation* header() const { return header_; }
  [[nodiscard]] const Tensors& tensors() const { return tensors_; }

 private:
  struct Cache {
    Tensor k, v, k_scales, v_scales, page_table;
  };

  void choose_kind();
  // [batch, heads, tokens, channels], or its packed form. Without channels it has an axis less.
  Tensor rows(foveal_dtype dtype, std::int64_t heads, std::int64_t channels = -1);
  Tensor kv_lengths();
  Tensor q_lengths();
  Tensor q_starts();
  Tensor starts(std::int64_t tokens);
  Tensor summary();
  Tensor status();
  Cache cache();
  Blocks blocks();
  RmsNorm norm(std::int64_t channels);
  Rotary rotary(bool may_have_positions);
  foveal_tuning tuning();

  Attend attend();
  void add_visibility(Attend& call);
  SummarizeMask summarize_mask();
  Merge merge();
  Append append();
  NormRotary norm_rotary();
  CopyRows copy_rows();
  Pool pool();
  Score score();
  TopK top_k();
  Select select();
  QwenSparse qwen_sparse();
  template <class Node>
  Node onnx_decoder();
  onnx::SparseAttention onnx_sparse_attention();
  onnx::GroupQueryAttention onnx_group_query_attention();
  onnx::Attention onnx_attention();

  Choices& choices_;
  Tensors tensors_;
  std::int64_t kind_ = choices_.between(FOVEAL_OPERATION_ATTEND, FOVEAL_OPERATION_COPY_ROWS);
  std::int64_t batch_ = choices_.one_in(32) ? 0 : tensors_.size(1, 3);
  std::int64_t kv_heads_ = tensors_.size(1, 2);
  std::int64_t q_heads_ = kv_heads_ * choices_.pick({1, 2, 7});
  std::int64_t tokens_ = choices_.one_in(32) ? 0 : tensors_.size(1, choices_.pick({3, 20}));
  std::int64_t keys_ = tokens_ + tensors_.size(0, choices_.pick({20, 150}));
  std::int64_t head_dim_ = choices_.one_in(3) ? tensors_.size(1, 80) : choices_.pick({16, 8, 32});
  std::int64_t value_dim_ = choices_.one_in(4) ? tensors_.size(1, 80) : head_dim_;
  std::int64_t block_size_ = tensors_.size(1, 5);
  std::int64_t budget_ = block_size_ * tensors_.size(1, 6);
  foveal_dtype dtype_ = tensors_.float_dtype();
  bool is_packed_ = false;
  std::vector<Tensor> outputs_, lses_;
  std::variant<Attend, SummarizeMask, Merge, Append, NormRotary, CopyRows, Pool, Score, TopK,
               Select, QwenSparse, onnx::SparseAttention, onnx::GroupQueryAttention,
               onnx::Attention>
      operation_;
  const foveal_operation* header_ = nullptr;
};

}  // namespace foveal::fuzz
