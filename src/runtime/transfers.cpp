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
  const std::unique_ptr<core::RoundTrip> trip = start(calls, outputs);
  trip->wait();
  const auto faults = status_ ? core::read_at<std::uint32_t>(results_.back().host) : 0;
  if (faults == 0 && outputs == Outputs::written) write_outputs();
  return faults;
}

std::unique_ptr<core::RoundTrip> Transfers::start(core::Bindings calls, Outputs outputs) {
  results_.clear();
  std::uint64_t uploaded_bytes = 0;
  std::uint64_t downloaded_bytes = 0;
  for (const auto& [original, twin, memory] : staged_) {
    if (original.access != core::Access::write) uploaded_bytes += core::staged_bytes(twin);
    if (original.access != core::Access::read && outputs == Outputs::written)
      results_.push_back(twin);
  }
  if (status_) results_.push_back(status_);
  for (const core::Tensor& result : results_) downloaded_bytes += core::staged_bytes(result);

  const std::uint64_t bytes = std::max(uploaded_bytes, downloaded_bytes);
  std::unique_ptr<core::RoundTrip> trip = bytes <= core::most_staged_bytes
                                              ? device_->start_round_trip(bytes)
                                              : core::round_trip_in_steps(*device_);
  for (const auto& [original, twin, memory] : staged_) {
    if (original.access != core::Access::write) trip->upload(original, twin);
  }
  trip->start(calls, results_);
  return trip;
}

void Transfers::write_outputs() const {
  auto result = results_.begin();
  for (const auto& [original, twin, memory] : staged_) {
    if (original.access != core::Access::read) device_->copier().copy(*result++, original);
  }
}

}  // namespace foveal::runtime
