#include "runtime/run.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/overlap.hpp"
#include "runtime/prepared.hpp"

namespace foveal::runtime {
namespace {

using core::Tensor;

// The layout that a host tensor gets on the device: dense, which is what the kernels like best, but
// with a repeated axis still stored once.
Tensor device_layout(Tensor tensor) {
  core::Axes stored = tensor.shape;
  for (std::size_t axis = 0; axis < stored.size(); ++axis) {
    if (tensor.strides[axis] == 0 && stored[axis] > 1) stored[axis] = 1;
  }
  tensor.strides = core::dense_strides(stored);
  tensor.host = nullptr;
  tensor.offset_bytes = 0;
  return tensor;
}

// Gives a tensor in host memory a twin on the device, and carries the contents between them.
class Staged {
 public:
  Staged(core::Device& device, Tensor& tensor) : original_(tensor), twin_(device_layout(tensor)) {
    twin_.buffer = device.create_buffer(size_bytes());
    tensor = twin_;
    if (original_.access != core::Access::read) result_.resize(size_bytes());
    if (original_.access == core::Access::write) return;
    if (original_.strides == twin_.strides) {
      upload(device, {original_.host_address({}), size_bytes()});
      return;
    }
    std::vector<std::byte> gathered(size_bytes());
    core::copy_elements(original_, stored_part(gathered));
    upload(device, gathered);
  }

  void download() {
    if (original_.access != core::Access::read) twin_.buffer->read(0, result_);
  }

  // Cannot fail, so the caller gets all outputs or none.
  void deliver() {
    if (original_.access != core::Access::read)
      core::copy_elements(stored_part(result_), original_);
  }

 private:
  void upload(const core::Device& device, std::span<const std::byte> bytes) const {
    constexpr std::size_t slice_bytes = std::size_t{32} << 20U;
    for (std::size_t done = 0; done < bytes.size(); done += slice_bytes) {
      const std::size_t size = std::min(slice_bytes, bytes.size() - done);
      twin_.buffer->write(done, bytes.subspan(done, size));
      if (size == slice_bytes) device.interrupt().throw_if_requested();
    }
  }

  [[nodiscard]] std::size_t size_bytes() const {
    return static_cast<std::size_t>(twin_.span().end);
  }

  Tensor stored_part(std::vector<std::byte>& bytes) const {
    Tensor part{
        .host = bytes.data(), .dtype = twin_.dtype, .shape = twin_.shape, .strides = twin_.strides};
    for (std::size_t axis = 0; axis < part.shape.size(); ++axis) {
      if (part.strides[axis] == 0) part.shape[axis] = 1;
    }
    return part;
  }

  Tensor original_;
  Tensor twin_;
  std::vector<std::byte> result_;
};

// An input in host memory may overlap an output, and is then read from a copy.
bool is_overwritten(const Tensor& input, const std::vector<Tensor*>& tensors) {
  return std::ranges::any_of(tensors, [&](const Tensor* output) {
    return output->access != core::Access::read && core::spoils(*output, input);
  });
}

// False if the device cannot work on the host's memory.
bool lend(core::Device& device, Tensor& tensor) {
  const auto [begin, end] = tensor.span();
  tensor.buffer = device.borrow({tensor.host + begin, static_cast<std::size_t>(end - begin)});
  if (!tensor.buffer) return false;
  tensor.host = nullptr;
  tensor.offset_bytes -= begin;
  return true;
}

bool has_unchecked_numbers(Call& call) {
  return std::ranges::any_of(call.tensors(), [](const Tensor* tensor) {
    return (tensor->dtype == FOVEAL_DTYPE_I32 || tensor->dtype == FOVEAL_DTYPE_I64) &&
           tensor->buffer;
  });
}

// If a fault may still show while the call runs, the outputs have to wait for the verdict. A cache
// does not wait for its scores alone: with sound lengths, only its new rows can change.
std::vector<Staged> move_to_device(core::Device& device, Call& call, bool may_fault) {
  const std::vector<Tensor*> tensors = call.tensors();
  const bool protects_caches = may_fault && has_unchecked_numbers(call);
  std::vector<std::pair<Tensor*, bool>> needs_copy;
  for (Tensor* tensor : tensors) {
    if (tensor->host == nullptr || tensor->is_empty()) continue;
    const bool waits = tensor->access == core::Access::update ? protects_caches : may_fault;
    needs_copy.emplace_back(
        tensor, tensor->access == core::Access::read ? is_overwritten(*tensor, tensors) : waits);
  }
  std::vector<Staged> staged;
  for (const auto& [tensor, is_copied] : needs_copy) {
    if (is_copied || !lend(device, *tensor)) staged.emplace_back(device, *tensor);
  }
  return staged;
}

// For a caller who gave no status word: one of Foveal's own, whose faults become errors.
std::shared_ptr<core::Buffer> add_status(core::Device& device, Call& call) {
  Tensor* status = call.status();
  if (status == nullptr || *status || !(has_unchecked_numbers(call) || call.faults_on_values()))
    return nullptr;
  constexpr std::array<std::byte, 4> no_faults{};
  *status = {.name = "status",
             .access = core::Access::update,
             .buffer = device.create_buffer(no_faults.size()),
             .dtype = FOVEAL_DTYPE_I32,
             .shape = {1, 1, 1, 1}};
  status->buffer->write(0, no_faults);
  return status->buffer;
}

void check_status(const Call& call, const core::Buffer& status) {
  std::uint32_t faults = 0;
  status.read(0, std::as_writable_bytes(std::span(&faults, 1)));
  core::require(faults == 0, "{}", call.describe(faults));
}

}  // namespace

void run(core::Device& device, Call& call) {
  for (const Tensor* tensor : call.tensors()) {
    core::require(
        !*tensor || tensor->is_empty() || tensor->host != nullptr || tensor->buffer != nullptr,
        "{} has neither a buffer nor host memory", tensor->name);
  }
  TableRows table_rows;
  call.trim(table_rows);
  for (Tensor* tensor : call.tensors()) {
    if (tensor->dtype == FOVEAL_DTYPE_F64) table_rows.round_to_f32(*tensor);
  }
  const std::shared_ptr<core::Buffer> status = add_status(device, call);
  std::vector<Staged> staged = move_to_device(device, call, status != nullptr);

  const Prepared prepared(device, call, core::Coverage::this_shape);
  const core::Scratch scratch{
      prepared.scratch_bytes() != 0 ? device.create_buffer(prepared.scratch_bytes()) : nullptr};
  const std::unique_ptr<core::Recording> recording = device.create_recording();
  recording->record(prepared.bind(call, scratch));
  recording->run_untimed();

  if (status) check_status(call, *status);
  for (Staged& tensor : staged) tensor.download();
  for (Staged& tensor : staged) tensor.deliver();
}

core::Explanation explain(core::Device& device, Call& call, core::Detail detail) {
  for (Tensor* tensor : call.tensors()) {
    if (tensor->dtype == FOVEAL_DTYPE_F64) tensor->dtype = FOVEAL_DTYPE_F32;
    if (tensor->host != nullptr) *tensor = device_layout(*tensor);
  }
  const Steps steps = call.steps();
  core::Explanation whole;
  for (const core::Operation& step : steps.operations) {
    const core::Explanation part = device.explain(step, detail);
    std::ranges::copy(part.steps, std::back_inserter(whole.steps));
    std::ranges::copy(part.passed_over, std::back_inserter(whole.passed_over));
    whole.scratch_bytes = std::max(whole.scratch_bytes, part.scratch_bytes);
  }
  whole.scratch_bytes += static_cast<std::uint64_t>(steps.temporary_bytes);
  return whole;
}

void run(core::Device& device, core::Operation operation) {
  SingleCall call(std::move(operation));
  run(device, call);
}

}  // namespace foveal::runtime
