// One step of Qwen's sparse attention: both caches are brought up to date, then select, then
// attend.
#pragma once

#include <foveal/top_k.h>

#include "layers/step_list.hpp"

namespace foveal::layers {

class QwenSparse final : public runtime::Call {
 public:
  explicit QwenSparse(const foveal_qwen_sparse& given);

  [[nodiscard]] std::vector<core::Tensor*> tensors() override;
  [[nodiscard]] core::Tensor* status() override { return &status_; }
  [[nodiscard]] bool faults_on_values() const override { return true; }
  [[nodiscard]] runtime::Steps steps() const override;

 private:
  void read_attention(const foveal_qwen_sparse& given);
  void read_indexer(const foveal_qwen_sparse& given);
  [[nodiscard]] foveal_rotary rotary_in(StepList& list, const core::Tensor& positions) const;
  template <class Step>
  core::Operation& add_step(StepList& list, Step step) const;
  core::BasisChange add_centering(StepList& list) const;
  void add_keeping_positions(StepList& list) const;
  void add_pooling(StepList& list) const;
  core::Tensor add_selection(StepList& list) const;

  core::Tensor q_, k_, v_, gate_, out_, index_q_, index_k_, raw_, pooled_, indices_, status_;
  core::Tensor position_cache_, key_centers_;
  core::Cache cache_;
  core::Batch batch_;
  core::RmsNorm q_norm_, k_norm_, index_q_norm_, index_k_norm_;
  core::Rotary rotary_;
  std::int64_t budget_;
  std::int64_t block_size_;
  bool fill_budget_;
  bool raw_is_ring_;
  float scale_;
};

}  // namespace foveal::layers
