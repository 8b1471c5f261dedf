// SparseAttention and GroupQueryAttention, which are one step of a decoder: append, then attend.
#pragma once

#include <foveal/onnx.h>

#include <optional>

#include "layers/onnx_window_cache.hpp"

namespace foveal::layers {

// Reading is in onnx_decoder_inputs.cpp.
class OnnxDecoder final : public runtime::Call {
 public:
  explicit OnnxDecoder(const foveal_onnx_sparse_attention& given);
  explicit OnnxDecoder(const foveal_onnx_group_query_attention& given);

  [[nodiscard]] std::vector<core::Tensor*> tensors() override;
  [[nodiscard]] core::Tensor* status() override { return &status_; }
  [[nodiscard]] bool faults_on_values() const override { return has_integer_cache(); }
  [[nodiscard]] bool moves_old_rows() const override { return slides_; }
  [[nodiscard]] runtime::Steps steps() const override;
  [[nodiscard]] std::optional<runtime::Steps> dry_run() const override;
  [[nodiscard]] std::string describe(std::uint32_t faults) const override;
  void trim(runtime::TableRows& rows) override;
  void widen() override;

 private:
  struct Numbers {
    core::Tensor kv_lengths, q_lengths, past_lengths, positions, sinks, unit_scales;
  };

  template <class Given>
  void read_common(const Given& given, bool may_lack_new_keys);
  template <class Given>
  void read_tables(const Given& given);
  [[nodiscard]] core::Tensor read_cache(const char* name, const foveal_tensor& given,
                                        core::Access access) const;
  void set_cache(const core::Tensor& keys, const core::Tensor& values);
  void read_quantization(const foveal_onnx_group_query_attention& given);
  void read_norms(const foveal_onnx_group_query_attention& given);
  void read_past_and_present(const foveal_onnx_group_query_attention& given);
  void read_position_ids(const foveal_tensor& given);
  void read_bias(const foveal_tensor& given);
  // As far as the host can see them.
  void check_lengths() const;
  void check_positions() const;
  void count_from_first_slot();
  // Of a sequence whose length the host can see.
  [[nodiscard]] std::int64_t real_tokens(std::int64_t sequence, std::int64_t length) const;

  [[nodiscard]] std::int64_t batch() const { return query_.shape[core::sequence_axis]; }
  [[nodiscard]] std::int64_t tokens() const { return query_.shape[core::token_axis]; }
  // 0 for a layer that reads another layer's cache.
  [[nodiscard]] std::int64_t new_keys() const {
    return key_ ? key_.shape[core::token_axis] : tokens();
  }
  [[nodiscard]] bool has_integer_cache() const { return cache_.keys.dtype == FOVEAL_DTYPE_I8; }
  // As the caller's tensor holds them.
  [[nodiscard]] core::Recount::Range valid_lengths() const {
    return {(is_prompt_ || query_lengths_ ? 0 : tokens()) - length_addend_,
            total_ - length_addend_};
  }

  Numbers add_recount(StepList& list) const;
  core::Append& add_cache_step(StepList& list, foveal_append step, const KeysAndValues& rows,
                               const KeysAndValues& cache) const;
  void add_cache_copy(StepList& list, const KeysAndValues& source, const KeysAndValues& destination,
                      const core::Tensor& lengths, bool unpacks) const;
  core::Tensor add_append(StepList& list, const Numbers& numbers, const KeysAndValues& cache) const;
  void add_attend(StepList& list, const Numbers& numbers, const core::Tensor& queries,
                  KeysAndValues cache) const;

  core::Tensor query_, key_, value_, output_;
  KeysAndValues cache_;   // Its first total_ slots, or all of a window cache.
  KeysAndValues past_;    // If it has to be copied there.
  KeysAndValues scales_;  // Of a quantised cache: [1, Hkv, 1, D].
  core::Tensor lengths_, query_lengths_, cos_, sin_, position_ids_, bias_, head_sink_, status_;
  core::RmsNorm q_norm_, k_norm_;
  std::optional<WindowCache> window_cache_;
  core::Blocks blocks_;
  std::int64_t q_heads_ = 0;
  std::int64_t kv_heads_ = 0;
  std::int64_t head_dim_ = 0;
  std::int64_t total_ = 0;
  std::int64_t most_total_ = 0;  // That the cache and the layout have room for.
  std::int64_t length_addend_ = 0;
  std::int64_t window_ = 0;
  float scale_ = 0;
  float softcap_ = 0;
  bool is_prompt_ = false;
  bool is_causal_ = true;
  bool slides_ = false;
  bool has_nibbles_ = false;
  bool interleaved_ = false;
  bool has_zero_sinks_ = false;
};

}  // namespace foveal::layers
