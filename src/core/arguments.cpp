#include "core/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

bool has_flag(const foveal_tensor& tensor, foveal_tensor_flag flag) {
  return (tensor.flags & static_cast<std::uint32_t>(flag)) != 0;
}

bool sets_unknown_bits(const foveal_tensor& tensor) {
  constexpr std::uint32_t known_flags = FOVEAL_TENSOR_EXACT_STRIDES | FOVEAL_TENSOR_READ_ONLY;
  return (tensor.flags & ~known_flags) != 0 || std::ranges::max(tensor.reserved) != 0;
}

// True if each stride steps over all that the smaller ones reach, as in any slice or transpose.
bool has_distinct_elements(const Tensor& tensor) {
  std::array<std::pair<std::int64_t, std::int64_t>, 4> axes;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {std::abs(tensor.strides[axis]), tensor.shape[axis]};
  }
  std::ranges::sort(axes);
  std::int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (size > 1 && stride <= reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

std::string shape_text(const Axes& shape, const Form& form) {
  std::vector<std::int64_t> sizes;
  for (const Axis axis : std::span(form.axes).first(form.rank)) sizes.push_back(shape[axis]);
  return "[" + join(sizes, ", ") + "]";
}

}  // namespace

Argument::Argument(const TensorName& name, const foveal_tensor& given, const Form& form,
                   Access access)
    : form_(form), tensor_{.name = name, .access = access} {
  require(is_known(given.dtype), "{} has the unknown dtype {}", tensor_.name, int{given.dtype});
  if (given.dtype == FOVEAL_DTYPE_NONE) {
    require(given.buffer == nullptr && given.host == nullptr, "{} has memory but no dtype",
            tensor_.name);
    return;
  }
  require(given.rank == form.rank, "{} has {} axes, but must be {}", tensor_.name, given.rank,
          form.description);
  require(given.buffer == nullptr || given.host == nullptr, "{} has both a buffer and host memory",
          tensor_.name);
  require(!sets_unknown_bits(given), "{} sets an unknown flag or a reserved member", tensor_.name);
  require(access == Access::read || !has_flag(given, FOVEAL_TENSOR_READ_ONLY),
          "{} is an output, but is read-only", tensor_.name);
  tensor_.dtype = given.dtype;
  tensor_.buffer = given.buffer != nullptr ? given.buffer->object : nullptr;
  // NOLINTNEXTLINE(*-const-cast): one struct describes inputs and outputs.
  tensor_.host = static_cast<std::byte*>(const_cast<void*>(given.host));
  read_layout(given);
  check_memory();
}

void Argument::read_layout(const foveal_tensor& given) {
  const std::span shape(given.shape, given.rank);
  const std::span strides(given.strides, given.rank);
  const bool is_dense =
      !has_flag(given, FOVEAL_TENSOR_EXACT_STRIDES) &&
      std::ranges::all_of(strides, [](std::int64_t stride) { return stride == 0; });
  tensor_.shape = {1, 1, 1, 1};
  double span_elements = 1;  // A double, so that nonsense cannot overflow.
  for (std::uint32_t axis = 0; axis < given.rank; ++axis) {
    require(shape[axis] >= 0 && shape[axis] <= max_length,
            "{} has {} elements on axis {}, outside the limits of 0 to {}", tensor_.name,
            shape[axis], axis, max_length);
    const std::int64_t stride = shape[axis] > 1 ? strides[axis] : 0;
    tensor_.shape[form_.axes[axis]] = shape[axis];
    tensor_.strides[form_.axes[axis]] = stride;
    const auto size = static_cast<double>(std::max<std::int64_t>(shape[axis], 1));
    span_elements +=
        (size - 1) * (is_dense ? span_elements : std::abs(static_cast<double>(stride)));
  }
  const double span_bytes = static_cast<double>(given.offset_bytes) +
                            span_elements * static_cast<double>(size_of(given.dtype));
  require(span_bytes <= static_cast<double>(max_span_bytes),
          "{} spans {:.3g} bytes, and the limit is 2^48", tensor_.name, span_bytes);
  tensor_.offset_bytes = static_cast<std::int64_t>(given.offset_bytes);
  std::int64_t dense_stride = 1;
  for (std::uint32_t axis = given.rank; is_dense && axis-- > 0;) {
    tensor_.strides[form_.axes[axis]] = shape[axis] > 1 ? dense_stride : 0;
    dense_stride *= shape[axis];
  }
}

void Argument::check_memory() const {
  if (tensor_.is_empty()) return;
  require(tensor_.access == Access::read || has_distinct_elements(tensor_),
          "{} is an output, but its strides make its elements overlap", tensor_.name);
  if (tensor_.host != nullptr) return;
  require(tensor_.offset_bytes % size_of(tensor_.dtype) == 0,
          "{} starts at byte {}, which is no multiple of the size of {}", tensor_.name,
          tensor_.offset_bytes, name_of(tensor_.dtype));
  if (!tensor_.buffer) return;
  const ByteRange span = tensor_.span();
  require(span.begin >= 0 && std::cmp_less_equal(span.end, tensor_.buffer->size_bytes()),
          "{} covers bytes {} to {} of a buffer of {} bytes", tensor_.name, span.begin, span.end,
          tensor_.buffer->size_bytes());
}

Argument& Argument::required() {
  require(static_cast<bool>(tensor_), "{} is missing", tensor_.name);
  return *this;
}

Argument& Argument::of_dtype(std::initializer_list<foveal_dtype> allowed) {
  if (!tensor_ || std::ranges::find(allowed, tensor_.dtype) != allowed.end()) return *this;
  std::vector<const char*> names;
  for (const foveal_dtype dtype : allowed) names.push_back(name_of(dtype));
  fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} is {}, but must be {}", tensor_.name,
       name_of(tensor_.dtype), join(names, " or "));
}

Argument& Argument::of_shape(const Axes& expected) {
  const auto matches = [&](Axis axis) { return tensor_.shape[axis] == expected[axis]; };
  if (!tensor_ || std::ranges::all_of(std::span(form_.axes).first(form_.rank), matches))
    return *this;
  fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} has the shape {}, but must be {} = {}", tensor_.name,
       shape_text(tensor_.shape, form_), form_.description, shape_text(expected, form_));
}

Argument& Argument::broadcast_to(const Axes& expected, const Form& whole,
                                 std::initializer_list<Axis> repeating) {
  const auto fits = [&](Axis axis) {
    const std::int64_t size = tensor_.shape[axis];
    return size == 1 || size == expected[axis] ||
           (size != 0 && expected[axis] % size == 0 && std::ranges::count(repeating, axis) != 0);
  };
  if (!tensor_ || std::ranges::all_of(forms::rows.axes, fits)) return *this;
  fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} has the shape {}, which does not broadcast to {} = {}",
       tensor_.name, shape_text(tensor_.shape, form_), whole.description,
       shape_text(expected, whole));
}

Argument& Argument::with_values_in(std::int64_t lowest, std::int64_t highest) {
  if (tensor_.host == nullptr) return *this;
  for (std::int64_t sequence = 0; sequence < tensor_.shape[sequence_axis]; ++sequence) {
    const std::int64_t value = tensor_.host_integer({sequence, 0, 0, 0});
    require(value >= lowest && value <= highest, "{}[{}] is {}, outside the range {} to {}",
            tensor_.name, sequence, value, lowest, highest);
  }
  return *this;
}

Form trailing_axes(Form whole, std::uint32_t rank) {
  const std::uint32_t dropped = whole.rank - std::min(rank, whole.rank);
  std::ranges::rotate(whole.axes, whole.axes.begin() + dropped);
  whole.rank -= dropped;
  return whole;
}

Tensor read_status(const foveal_tensor& given) {
  return Argument("status", given, forms::single, Access::update).of_i32().of_shape({1, 1, 1, 1});
}

void check_range(const char* name, std::int64_t value, std::int64_t least, std::int64_t most) {
  require(value >= least && value <= most, "{} is {}, outside the limits of {} to {}", name, value,
          least, most);
}

void check_row_limits(const Tensor& tensor) {
  const auto [batch, heads, length, channels] = tensor.shape;
  require(heads >= 1 && heads <= max_heads, "{} has {} heads, outside the limits of 1 to {}",
          tensor.name, heads, max_heads);
  require(channels >= 1 && channels <= max_head_dim,
          "{} has a head size of {}, outside the limits of 1 to {}", tensor.name, channels,
          max_head_dim);
  require(batch * length <= max_rows / heads, "{} has {} x {} x {} rows, and the limit is {}",
          tensor.name, batch, heads, length, max_rows);
}

}  // namespace foveal::core
