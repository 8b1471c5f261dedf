#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/kv_store.hpp"

namespace foveal::runtime {

// foveal_kv_cache. The keys stay on the device and the lengths on the host, so every mistake is
// found before anything is written.
class KVCache {
 public:
  KVCache(std::shared_ptr<core::Device> device, const foveal_kv_cache_options& options);

  void append(foveal_append step);
  void attend(foveal_attend call, const foveal_rms_norm& norm, const foveal_rotary& rotary);
  void truncate(std::span<const std::int32_t> lengths);
  void reorder(std::span<const std::int32_t> entries);
  void read(const foveal_tensor& k, const foveal_tensor& v) const;
  [[nodiscard]] const std::vector<std::int32_t>& lengths() const { return lengths_; }
  void check_count(std::size_t count, const char* name) const;

 private:
  [[nodiscard]] bool is_ring() const { return options_.window != 0; }
  [[nodiscard]] std::int64_t filled_slots(std::size_t entry) const;
  [[nodiscard]] core::Batch read_host_batch(const char* name, const foveal_tensor& rows,
                                            const foveal_tensor& q_lengths,
                                            const foveal_tensor& q_starts) const;
  [[nodiscard]] std::int64_t slots_to_view(const foveal_attend& call) const;
  void describe_to(foveal_attend& call);
  void check_window_is_intact(std::size_t entry, std::int64_t first_query,
                              core::Window window) const;

  std::shared_ptr<core::Device> device_;
  foveal_kv_cache_options options_;
  Store k_, v_, k_scales_, v_scales_;
  std::vector<std::int32_t> lengths_;
  std::vector<std::int32_t> oldest_;  // The first position that a ring still holds.
  // The last append's real rows, and its tokens. Empty if it had no padding, or was rolled back.
  std::vector<std::int32_t> last_counts_;
  std::int64_t last_tokens_ = 0;
};

}  // namespace foveal::runtime
