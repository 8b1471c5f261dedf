#pragma once

#include <foveal/foveal.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/call.hpp"
#include "runtime/deferred_append.hpp"
#include "runtime/key_basis.hpp"
#include "runtime/kv_store.hpp"

namespace foveal::runtime {

// foveal_kv_cache. The keys stay on the device and the lengths on the host, so every mistake is
// found before anything is written.
class KVCache {
 public:
  KVCache(std::shared_ptr<core::Device> device, const foveal_kv_cache_options& options);

  void append(foveal_append step);
  void attend(foveal_attend call, const foveal_rms_norm& norm, const foveal_rotary& rotary,
              std::int64_t first_key = 0);
  void truncate(std::span<const std::int32_t> lengths);
  void reorder(std::span<const std::int32_t> entries);
  void read(const foveal_tensor& k, const foveal_tensor& v);
  void grow(std::int64_t capacity);
  // No sequences stand for all.
  [[nodiscard]] KVCache copied(std::span<const std::int32_t> entries, std::int64_t first_key,
                               std::int64_t capacity);

  [[nodiscard]] const foveal_kv_cache_options& options() const { return options_; }
  [[nodiscard]] const std::vector<std::int32_t>& lengths() const { return sequences_.lengths; }
  void check_count(std::size_t count, const char* name) const;

 private:
  friend class KVFile;

  // What the host knows of the sequences.
  struct Sequences {
    std::vector<std::int32_t> lengths;
    std::vector<std::int32_t> oldest;  // The first position that a ring still holds.
    // The last append's real rows, and its tokens. Empty if it had no padding, or was rolled back.
    std::vector<std::int32_t> last_counts;
    std::int64_t last_tokens = 0;
    KeyBasis basis;

    [[nodiscard]] core::KeyRange held(std::size_t sequence) const {
      return {oldest[sequence], lengths[sequence]};
    }
    [[nodiscard]] Sequences picked(std::span<const std::int32_t> entries) const;
  };

  [[nodiscard]] bool is_ring() const { return options_.window != 0; }
  [[nodiscard]] core::Cache tensors() const;
  [[nodiscard]] core::Batch read_host_batch(const char* name, const foveal_tensor& rows,
                                            const foveal_tensor& q_lengths,
                                            const foveal_tensor& q_starts) const;
  [[nodiscard]] std::vector<std::int32_t> counts_of(const core::Batch& batch) const;
  void describe_to(foveal_attend& call, std::int64_t first_key);
  void run_attend(const foveal_attend& given, core::Attend attend, const foveal_rms_norm& norm,
                  const foveal_rotary& rotary);
  void run_after_deferred(Call& attention);
  void run_deferred();
  // Before anything but attention reads the stores.
  void bring_up_to_date();
  void check_window_is_intact(std::size_t sequence, std::int64_t first_query,
                              core::Window window) const;
  void check_first_key(std::int64_t first_key) const;
  void check_sequences(std::span<const std::int32_t> entries) const;

  // In kv_sampling.cpp.
  [[nodiscard]] KeyBasis basis_after(const core::Append& step) const;
  void refresh_first_keys();

  std::shared_ptr<core::Device> device_;
  foveal_kv_cache_options options_;
  std::array<Store, 4> stores_;  // Like core::CopyRows::parts.
  Sequences sequences_;
  // So many of a sequence's first keys were stored before its centre last moved. They are written
  // again before anything reads them.
  std::vector<std::int32_t> stale_keys_;
  std::optional<DeferredAppend> deferred_;
};

}  // namespace foveal::runtime
