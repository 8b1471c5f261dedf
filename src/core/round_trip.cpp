#include "core/round_trip.hpp"

#include <algorithm>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/backend.hpp"

namespace foveal::core {
namespace {

std::size_t bytes_of(const Tensor& twin) { return static_cast<std::size_t>(twin.span().end); }

class SteppedRoundTrip final : public RoundTrip {
 public:
  explicit SteppedRoundTrip(Device& device) : device_(device) {}

  void upload(const Tensor& source, const Tensor& twin) override {
    if (source.strides == twin.strides) {
      write({source.host_address({}), bytes_of(twin)}, *twin.buffer);
      return;
    }
    std::vector<std::byte> gathered(bytes_of(twin));
    copy_elements(source, stored_at(gathered.data(), twin));
    write(gathered, *twin.buffer);
  }

  void start(Bindings calls, std::span<Tensor> results) override {
    const std::unique_ptr<Recording> recording = device_.create_recording();
    for (const auto& call : calls) recording->record(call);
    recording->run_untimed();
    for (Tensor& result : results) {
      std::vector<std::byte>& bytes = downloads_.emplace_back(bytes_of(result));
      result.buffer->read(0, bytes);
      result = stored_at(bytes.data(), result);
    }
  }

  void wait() override {}

 private:
  void write(std::span<const std::byte> bytes, Buffer& destination) const {
    constexpr std::size_t piece_bytes = std::size_t{32} << 20U;
    for (std::size_t done = 0; done < bytes.size(); done += piece_bytes) {
      const std::size_t size = std::min(piece_bytes, bytes.size() - done);
      destination.write(done, bytes.subspan(done, size));
      if (size == piece_bytes) device_.interrupt().throw_if_requested();
    }
  }

  Device& device_;
  std::vector<std::vector<std::byte>> downloads_;
};

Axes stored_shape(const Tensor& tensor) {
  Axes shape = tensor.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor.strides[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return shape;
}

}  // namespace

std::unique_ptr<RoundTrip> round_trip_in_steps(Device& device) {
  return std::make_unique<SteppedRoundTrip>(device);
}

Tensor twin_of(Tensor tensor) {
  tensor.strides = dense_strides(stored_shape(tensor));
  tensor.host = nullptr;
  tensor.offset_bytes = 0;
  return tensor;
}

std::uint64_t staged_bytes(const Tensor& twin) {
  return round_up<std::uint64_t>(bytes_of(twin), 16);
}

Tensor stored_at(std::byte* memory, const Tensor& twin) {
  return {
      .host = memory, .dtype = twin.dtype, .shape = stored_shape(twin), .strides = twin.strides};
}

}  // namespace foveal::core
