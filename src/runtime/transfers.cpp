#include "runtime/transfers.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace foveal::runtime {

void Transfers::stage(core::Tensor& tensor) {
  core::Tensor twin = core::twin_of(tensor);
  core::LeasedBuffer memory = device_->lease_buffer(core::staged_bytes(twin));
  twin.buffer = *memory;
  staged_.push_back({std::exchange(tensor, twin), std::move(twin), std::move(memory)});
}

core::Tensor Transfers::status() {
  if (status_) return status_;
  static std::uint32_t no_faults = 0;  // It is only ever read.
  core::Tensor word{.name = "status",
                    .access = core::Access::update,
                    .host = reinterpret_cast<std::byte*>(&no_faults),
                    .dtype = FOVEAL_DTYPE_I32,
                    .shape = {1, 1, 1, 1}};
  stage(word);
  staged_.back().original.access = core::Access::read;
  return status_ = word;
}

std::uint32_t Transfers::run(core::Bindings calls, Outputs outputs) {
  const auto is_downloaded = [&](const core::Tensor& original) {
    return outputs == Outputs::written && original.access != core::Access::read;
  };
  std::vector<core::Tensor> results;
  std::uint64_t uploaded_bytes = 0;
  std::uint64_t downloaded_bytes = 0;
  for (const auto& [original, twin, memory] : staged_) {
    if (original.access != core::Access::write) uploaded_bytes += core::staged_bytes(twin);
    if (is_downloaded(original)) results.push_back(twin);
  }
  if (status_) results.push_back(status_);
  for (const core::Tensor& result : results) downloaded_bytes += core::staged_bytes(result);

  // Staging memory is locked in place, so the largest calls do without.
  const std::uint64_t bytes = std::max(uploaded_bytes, downloaded_bytes);
  const std::unique_ptr<core::RoundTrip> trip = bytes <= 2 * core::most_recycled_bytes
                                                    ? device_->start_round_trip(bytes)
                                                    : core::round_trip_in_steps(*device_);
  for (const auto& [original, twin, memory] : staged_) {
    if (original.access != core::Access::write) trip->upload(original, twin);
  }
  trip->run(calls, results);

  const auto faults = status_ ? core::read_at<std::uint32_t>(results.back().host) : 0;
  auto result = results.begin();
  for (const auto& [original, twin, memory] : staged_) {
    if (faults == 0 && is_downloaded(original)) core::copy_staged(*result++, original);
  }
  return faults;
}

}  // namespace foveal::runtime
