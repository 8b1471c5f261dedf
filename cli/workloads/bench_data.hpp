#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "check/random.hpp"
#include "workloads/demand.hpp"

namespace foveal::cli {

// A workload's random tensors, on the device and on the host.
class BenchData {
 public:
  static constexpr double wide_deviation = 8;
  static constexpr std::int64_t affordable_products = 20'000'000;

  // The cache is repeated until the keys of the copies take `rotation_bytes`.
  BenchData(Device device, const Workload& workload, std::uint64_t rotation_bytes);

  [[nodiscard]] std::size_t cache_copies() const { return calls_.size(); }
  // The call on one copy of the cache.
  [[nodiscard]] Attend call(std::size_t copy) const { return calls_[copy]; }
  // What one call has to read and write.
  [[nodiscard]] double traffic_bytes() const;
  [[nodiscard]] double visible_pairs() const { return demand_.visible_pairs; }
  [[nodiscard]] double tolerance() const;

  // The scores get this standard deviation. It also spoils the output.
  void draw_queries(double deviation);
  void spoil_output();
  // Of the device's output against the reference, over a sample of rows that costs about so many
  // products.
  double worst_error(std::int64_t products = affordable_products);

 private:
  using Member = Tensor Attend::*;

  void keep(Member member, std::vector<std::byte> bytes);
  void draw(Member member, const std::function<double()>& number);
  void draw_caches(const Workload& workload, std::uint64_t rotation_bytes);
  void draw_lists(const Workload& workload, std::uint64_t rotation_bytes);
  void share_numbers(Member member, const std::vector<std::int32_t>& numbers);
  void deal_pages(const Workload& workload);
  Tensor uploaded(Tensor tensor);
  void share_layout(const Blocks& blocks);
  const Buffer& share(Member member);
  void copy_to_each_call(Member member);
  void interleave_copies(Member member);

  Device device_;
  check::Random random_{0};
  std::optional<BlockLayout> layout_;
  Demand demand_;
  Attend on_host_;  // With no room past its keys.
  std::size_t cache_bytes_ = 0;
  std::vector<std::vector<std::byte>> host_memory_;
  std::vector<Attend> calls_;
  std::vector<Buffer> buffers_;
  Buffer q_buffer_, out_buffer_;
};

}  // namespace foveal::cli
