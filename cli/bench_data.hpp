#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "check/random.hpp"
#include "workloads.hpp"

namespace foveal::cli {

// A workload's random tensors, on the device and on the host.
class BenchData {
 public:
  // The cache is repeated until the copies take `rotation_bytes`.
  BenchData(const Device& device, const Workload& workload, std::uint64_t rotation_bytes);

  [[nodiscard]] std::size_t cache_copies() const { return caches_.size(); }
  // The call on one copy of the cache.
  [[nodiscard]] Attend call(std::size_t copy) const;
  // What one call has to read and write.
  [[nodiscard]] std::uint64_t traffic_bytes() const;
  [[nodiscard]] double tolerance() const;

  // The scores get this standard deviation. It also spoils the output.
  void draw_queries(double deviation);
  // Of the device's output against the reference, over a sample of rows.
  double worst_error();

 private:
  struct CacheCopy {
    Buffer keys, values;
  };

  std::vector<std::byte> draw(const Tensor& tensor, double deviation);

  Attend signature_;
  check::Random random_{0};
  std::vector<std::byte> q_, k_, v_, out_;
  Buffer q_buffer_, out_buffer_;
  std::vector<CacheCopy> caches_;
};

}  // namespace foveal::cli
