// What a back end implements. Everything that reaches it has been validated.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "core/explanation.hpp"
#include "core/host_copier.hpp"
#include "core/interrupt.hpp"
#include "core/operation.hpp"
#include "core/recycler.hpp"
#include "core/round_trip.hpp"

namespace foveal::core {

struct DeviceInfo {
  std::string name;
  std::string description;
  std::string driver;
  bool is_software = false;
  std::uint64_t memory_bytes = 0;
};

struct Scratch {
  std::shared_ptr<Buffer> buffer;
  std::int64_t offset_bytes = 0;
};

// Between two buffers, or within one if no byte is both read and written. Offsets and sizes are
// multiples of 4, as WebGPU copies nothing smaller.
struct Copy {
  struct Region {
    std::uint64_t source_offset_bytes, destination_offset_bytes, size_bytes;
  };
  const Buffer* source;
  Buffer* destination;
  std::vector<Region> regions;
};

class Binding {
 public:
  virtual ~Binding() = default;
  [[nodiscard]] virtual std::uint32_t slice_count() const = 0;
  // One binding for this call and then `next`, which sees its results.
  [[nodiscard]] virtual std::shared_ptr<const Binding> followed_by(const Binding& next) const = 0;
};

class Prepared {
 public:
  virtual ~Prepared() = default;
  [[nodiscard]] virtual std::uint64_t scratch_bytes() const = 0;
  [[nodiscard]] virtual std::shared_ptr<const Binding> bind(const Operation& call,
                                                            const Scratch& scratch) const = 0;
};

class Recording {
 public:
  virtual ~Recording() = default;
  virtual void record(std::shared_ptr<const Binding> binding) = 0;
  virtual void reset() = 0;
  // Returns the seconds spent on the device.
  virtual double run() = 0;
  // For a back end on which timing costs time.
  virtual void run_untimed() { run(); }
};

// What `prepare` compiles. A one-off call need not wait for kernels that only other shapes would
// use. On Vulkan, `bind` compiles what its call still lacks.
enum class Coverage : std::uint8_t { this_shape, all_smaller_shapes };

// Whether an explanation compiles the kernels, to add what the driver says of them.
enum class Detail : std::uint8_t { plan, compiled };

using LeasedBuffer = Recycler<std::shared_ptr<Buffer>>::Lease;

class Device {
 public:
  explicit Device(const foveal_device_options& options = {})
      : interrupt_(options), copier_(options.cpu_threads) {}
  virtual ~Device() = default;
  [[nodiscard]] const Interrupt& interrupt() const { return interrupt_; }
  [[nodiscard]] HostCopier& copier() const { return copier_; }
  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  [[nodiscard]] virtual std::shared_ptr<Buffer> create_buffer(std::uint64_t size_bytes) = 0;
  // A buffer that is the host's own memory, or null if the device cannot work there.
  [[nodiscard]] virtual std::shared_ptr<Buffer> borrow(std::span<std::byte> /*memory*/) {
    return nullptr;
  }
  // One after another, and all or none unless the device is lost.
  virtual void copy(std::span<const Copy> copies) = 0;
  [[nodiscard]] virtual std::unique_ptr<Recording> create_recording() = 0;
  [[nodiscard]] virtual std::unique_ptr<Prepared> prepare(const Operation& signature,
                                                          Coverage coverage) = 0;
  [[nodiscard]] virtual Explanation explain(const Operation& call, Detail detail) = 0;
  // Neither its uploads nor its results have more than so many staged_bytes.
  [[nodiscard]] virtual std::unique_ptr<RoundTrip> start_round_trip(std::uint64_t /*bytes*/) {
    return round_trip_in_steps(*this);
  }

  // These two are for calls that come one by one, and reuse what earlier ones have made.
  [[nodiscard]] LeasedBuffer lease_buffer(std::uint64_t least_bytes);
  [[nodiscard]] std::shared_ptr<const Prepared> prepared_for(const Operation& call);

 private:
  Interrupt interrupt_;
  mutable HostCopier copier_;
  Recycler<std::shared_ptr<Buffer>> idle_buffers_;
  std::mutex plans_mutex_;
  std::map<std::vector<std::int64_t>, std::shared_ptr<const Prepared>> plans_;
};

}  // namespace foveal::core
