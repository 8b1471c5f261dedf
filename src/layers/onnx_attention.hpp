// ai.onnx Attention and MultiHeadAttention: the past and the new keys side by side, then attend.
#pragma once

#include <foveal/onnx.h>

#include <vector>

#include "layers/step_list.hpp"

namespace foveal::layers {

class OnnxAttention final : public runtime::Call {
 public:
  explicit OnnxAttention(const foveal_onnx_attention& given);
  explicit OnnxAttention(const foveal_onnx_multi_head_attention& given);

  [[nodiscard]] std::vector<core::Tensor*> tensors() override;
  [[nodiscard]] core::Tensor* status() override { return &status_; }
  [[nodiscard]] runtime::Steps steps() const override;
  [[nodiscard]] std::string describe(std::uint32_t faults) const override;

 private:
  // K or V.
  struct Side {
    core::Tensor fresh, bias, past, present;
  };

  void check_rows() const;
  template <class Given>
  void read_caches(const Given& given);
  void read_mask(const foveal_tensor& given);
  void read_bias(const foveal_tensor& given, bool applies_to_keys);
  [[nodiscard]] std::int64_t past() const { return keys_.past.shape[core::token_axis]; }
  [[nodiscard]] std::int64_t total() const { return past() + keys_.fresh.shape[core::token_axis]; }
  core::Tensor add_concatenation(StepList& list, const Side& side) const;

  core::Tensor q_, q_bias_, y_, mask_, lengths_, status_;  // Rows have their heads split.
  Side keys_, values_;
  std::int64_t seen_keys_ = 0;       // A short mask hides the rest.
  std::vector<float> padding_mask_;  // What `mask_` views, if it was made from key_padding_mask.
  foveal_two_sided_window window_{};
  bool is_causal_ = false;
  float scale_;
  float softcap_ = 0;
};

}  // namespace foveal::layers
