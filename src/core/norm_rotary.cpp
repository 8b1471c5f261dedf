#include "core/norm_rotary.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace foveal::core {

RmsNorm read_norm(const char* name, const foveal_rms_norm& given, const Tensor& rows) {
  constexpr float default_eps = 1e-6F;
  require(std::ranges::max(given.reserved) == 0, "{} sets a reserved member", name);
  require(std::isfinite(given.eps) && given.eps >= 0,
          "{}.eps is {}, but must be finite and not negative", name, given.eps);
  require(given.weight.dtype != FOVEAL_DTYPE_NONE || given.eps == 0, "{} has an eps but no weight",
          name);
  require(given.weight.dtype == FOVEAL_DTYPE_NONE || rows, "{} is given, but {} is not", name,
          rows.name);
  return {Argument(format("{}.weight", name), given.weight, forms::per_channel)
              .of_floats()
              .of_shape(rows.shape),
          given.eps != 0 ? given.eps : default_eps};
}

Argument read_rotary_table(const char* name, const foveal_tensor& given) {
  Argument table(name, given, forms::rotary_table);
  return given.dtype == FOVEAL_DTYPE_F64 && given.host != nullptr ? table : table.of_floats();
}

Rotary read_rotary(const foveal_rotary& given, const Tensor& rows, const Batch& batch) {
  constexpr Form padded{2, {entry_axis, token_axis}, "[batch, length]"};
  constexpr Form packed{1, {token_axis}, "[tokens]"};
  const Form& whole = batch.is_packed() ? packed : padded;
  require(std::ranges::max(given.reserved) == 0, "rotary sets a reserved member");
  Rotary rotary;
  rotary.cos = read_rotary_table("rotary.cos", given.cos);
  require(static_cast<bool>(rotary.cos) == (given.sin.dtype != FOVEAL_DTYPE_NONE),
          "rotary needs both cos and sin");
  rotary.sin = read_rotary_table("rotary.sin", given.sin).of_shape(rotary.cos.shape);
  rotary.positions =
      Argument("rotary.positions", given.positions, trailing_axes(whole, given.positions.rank))
          .of_i32()
          .broadcast_to({rows.shape[entry_axis], 1, batch.tokens, 1}, whole);
  // One position for many tokens is more likely a first position, given by mistake.
  require(!rotary.positions || rotary.positions.shape[token_axis] == batch.tokens,
          "rotary.positions has one position, but needs one for each of {} tokens", batch.tokens);
  rotary.interleaved = given.interleaved;
  require(rotary.cos || (!rotary.positions && !rotary.interleaved),
          "rotary has options but no tables");
  require(!rotary.cos || (rotary.pairs() >= 1 && 2 * rotary.pairs() <= rows.shape[channel_axis]),
          "rotary.cos turns {} channels, but {} has a head size of {}", 2 * rotary.pairs(),
          rows.name, rows.shape[channel_axis]);
  return rotary;
}

}  // namespace foveal::core
