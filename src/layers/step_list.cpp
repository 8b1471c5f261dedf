#include "layers/step_list.hpp"

#include "core/arithmetic.hpp"
#include "core/scratch_stand_in.hpp"

namespace foveal::layers {

StepList::StepList() : steps_{.temporaries = std::make_shared<core::ScratchStandIn>()} {}

foveal_tensor StepList::view(const core::Tensor& tensor, const core::Form& form) {
  if (!tensor) return {};
  foveal_tensor given{.buffer = tensor.buffer ? &handles_.emplace_back(tensor.buffer) : nullptr,
                      .host = tensor.host != nullptr ? tensor.host + tensor.offset_bytes : nullptr,
                      .dtype = tensor.dtype,
                      .rank = form.rank,
                      .flags = FOVEAL_TENSOR_EXACT_STRIDES};
  if (tensor.buffer) given.offset_bytes = static_cast<std::uint64_t>(tensor.offset_bytes);
  // Without memory only the alignment matters, and a reversed view's offset may be negative.
  if (!tensor.buffer && tensor.host == nullptr)
    given.offset_bytes = static_cast<std::uint64_t>(tensor.offset_bytes) % 16;
  for (std::uint32_t axis = 0; axis < form.rank; ++axis) {
    given.shape[axis] = tensor.shape[form.axes[axis]];
    given.strides[axis] = tensor.strides[form.axes[axis]];
  }
  return given;
}

core::Tensor StepList::temporary(foveal_dtype dtype, const core::Axes& shape) {
  core::Tensor tensor{.name = "a temporary",
                      .access = core::Access::write,
                      .buffer = steps_.temporaries,
                      .offset_bytes = steps_.temporary_bytes,
                      .dtype = dtype,
                      .shape = shape,
                      .strides = core::dense_strides(shape)};
  // Far enough apart for WebGPU to bind each by itself.
  if (!tensor.is_empty())
    steps_.temporary_bytes = core::round_up<std::int64_t>(tensor.span().end, 256);
  return tensor;
}

void StepList::add_copy(const core::Tensor& source, const core::Tensor& destination,
                        core::ChannelTerms::Use use, const core::Tensor& terms) {
  const foveal_norm_rotary copy{
      .operation = FOVEAL_NORM_ROTARY, .x = view(source), .out = view(destination)};
  auto& step = std::get<core::Append>(add(copy.operation));
  if (terms) step.terms = {.use = use, .q = terms};
}

core::Tensor StepList::derive(core::Recount& recount, core::Recount::Count count) {
  count.out = temporary(FOVEAL_DTYPE_I32, count.source.shape);
  return recount.counts.emplace_back(std::move(count)).out;
}

}  // namespace foveal::layers
