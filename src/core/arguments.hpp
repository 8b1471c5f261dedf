// Turns a caller's tensors into validated ones. Every operation's checks are made of these.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <initializer_list>
#include <string>

#include "core/tensor.hpp"

namespace foveal::core {

// The axes that a caller's tensor has, in order, and their description for errors.
struct Form {
  std::uint32_t rank;
  std::array<Axis, 4> axes;
  const char* description;
};

namespace forms {
inline constexpr Form rows{
    4, {sequence_axis, head_axis, token_axis, channel_axis}, "[batch, heads, length, head_dim]"};
inline constexpr Form per_row{
    3, {sequence_axis, head_axis, token_axis}, "[batch, q_heads, q_length]"};
inline constexpr Form packed_rows{
    3, {token_axis, head_axis, channel_axis}, "[tokens, heads, head_dim]"};
inline constexpr Form packed_per_row{2, {token_axis, head_axis}, "[tokens, q_heads]"};
inline constexpr Form index_keys{
    3, {sequence_axis, token_axis, channel_axis}, "[batch, length, head_dim]"};
inline constexpr Form rotary_table{2, {token_axis, channel_axis}, "[positions, rotary_dim / 2]"};
inline constexpr Form per_channel{1, {channel_axis}, "[head_dim]"};
inline constexpr Form per_head{1, {head_axis}, "[q_heads]"};
inline constexpr Form per_sequence{1, {sequence_axis}, "[batch]"};
inline constexpr Form single{1, {channel_axis}, "[1]"};
}  // namespace forms

class Argument {
 public:
  Argument(const TensorName& name, const foveal_tensor& given, const Form& form,
           Access access = Access::read);

  // The checks below pass for a tensor that is not given, except this one.
  Argument& required();
  Argument& of_dtype(std::initializer_list<foveal_dtype> allowed);
  Argument& of_floats() {
    return of_dtype({FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16});
  }
  // Only the axes of the form are compared.
  Argument& of_shape(const Axes& expected);
  // Along a repeating axis, any divisor of the expected size will do.
  Argument& broadcast_to(const Axes& expected, const Form& whole,
                         std::initializer_list<Axis> repeating = {});
  Argument& of_i32() { return of_dtype({FOVEAL_DTYPE_I32}); }
  // Checks what the host can see; kernels check the rest.
  Argument& with_values_in(std::int64_t lowest, std::int64_t highest);

  operator Tensor() const { return tensor_; }  // NOLINT(*-explicit-*): ends a chain of checks.

 private:
  void read_layout(const foveal_tensor& given);
  void check_memory() const;

  Form form_;
  Tensor tensor_;
};

// The form of a tensor that lines up with the last axes of `whole`, as in NumPy's broadcasting.
Form trailing_axes(Form whole, std::uint32_t rank);

Tensor read_status(const foveal_tensor& given);

void check_range(const char* name, std::int64_t value, std::int64_t least, std::int64_t most);

// For the shape of a query or an output.
void check_row_limits(const Tensor& tensor);

}  // namespace foveal::core
