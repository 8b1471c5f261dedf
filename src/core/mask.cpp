#include "core/mask.hpp"

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

constexpr Form padded_mask{4, forms::rows.axes, "[batch, q_heads, q_length, kv_length]"};
constexpr Form packed_mask{3, forms::packed_rows.axes, "[tokens, q_heads, kv_length]"};

}  // namespace

Axes Mask::index_for(Axes query) const {
  for (const Axis axis : {sequence_axis, head_axis}) query[axis] %= values.shape[axis];
  return query;
}

Axes Mask::summary_shape() const {
  const auto [sequences, heads, queries, keys] = values.shape;
  return {sequences, heads, divide_up(queries, summary_queries), divide_up(keys, summary_keys)};
}

Mask Mask::without_repeats() const {
  Mask distinct = *this;
  for (std::size_t axis = 0; axis < values.shape.size(); ++axis) {
    if (values.strides[axis] == 0 && !values.is_empty()) distinct.values.shape[axis] = 1;
  }
  return distinct;
}

Argument mask_argument(const foveal_tensor& given, bool is_packed) {
  return Argument("mask", given, trailing_axes(mask_form(is_packed), given.rank))
      .of_dtype({FOVEAL_DTYPE_BOOL, FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16});
}

const Form& mask_form(bool is_packed) { return is_packed ? packed_mask : padded_mask; }

Tensor read_mask_summary(const char* name, const foveal_tensor& given, const Mask& mask,
                         Access access) {
  constexpr Form form{4, forms::rows.axes,
                      "the mask's [batch, heads, ceil(queries / 4), ceil(keys / 1024)]"};
  require(mask || given.dtype == FOVEAL_DTYPE_NONE, "{} is given, but mask is missing", name);
  return Argument(name, given, form, access).of_i32().of_shape(mask.summary_shape());
}

SummarizeMask validate(const foveal_summarize_mask& given) {
  SummarizeMask call{
      .mask = {mask_argument(given.mask, given.packed).required(), given.adds_lowest_mask_value}};
  call.summary = read_mask_summary("summary", given.summary, call.mask, Access::write);
  require(static_cast<bool>(call.summary), "summary is missing");
  const Axes& shape = call.summary.shape;
  const double words = static_cast<double>(shape[sequence_axis] * shape[head_axis]) *
                       static_cast<double>(shape[token_axis] * shape[channel_axis]);
  require(words <= max_rows, "summary has {:.3g} elements, and the limit is {}", words, max_rows);
  return call;
}

}  // namespace foveal::core
