#include "core/norm_rotary.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

Tensor read_token_positions(const foveal_rotary& given, const Tensor& rows, const Batch& batch) {
  constexpr Form padded{2, {sequence_axis, token_axis}, "[batch, length]"};
  constexpr Form packed{1, {token_axis}, "[tokens]"};
  constexpr Form packed_axes{2, {channel_axis, token_axis}, "[3, tokens]"};
  const Form& plain = batch.is_packed() ? packed : padded;
  const bool has_axes = given.positions.rank > plain.rank;
  require(!has_axes || given.height_pairs != 0 || given.width_pairs != 0,
          "rotary.positions has {} axes, but must be {} unless some pairs go by height or width",
          given.positions.rank, plain.description);
  const Form& with_axes = batch.is_packed() ? packed_axes : padded_axis_positions;
  const Form& whole = has_axes ? with_axes : plain;
  return Argument("rotary.positions", given.positions, trailing_axes(whole, given.positions.rank))
      .of_i32()
      .broadcast_to({rows.shape[sequence_axis], 1, batch.tokens, has_axes ? position_axes : 1},
                    whole);
}

}  // namespace

std::size_t Rotary::axis_of(std::int64_t pair) const {
  if (!interleaved_axes) {
    if (pair >= pairs() - width_pairs) return 2;
    return pair >= pairs() - width_pairs - height_pairs ? 1 : 0;
  }
  const std::int64_t axis = pair % position_axes;
  return pair / position_axes < (axis == 1 ? height_pairs : width_pairs)
             ? static_cast<std::size_t>(axis)
             : 0;
}

Rotary::Position Rotary::position_at(Axes index, std::int64_t otherwise) const {
  Position position{};
  for (index.back() = 0; index.back() < position_axes; ++index.back())
    position.at(static_cast<std::size_t>(index.back())) =
        positions ? positions.host_integer(index) : otherwise;
  return position;
}

void Rotary::check_position(const Axes& index, std::int64_t sequence, std::int64_t token) const {
  for (const std::int64_t position : position_at(index, 0)) {
    require(position >= 0 && position < table_length(),
            "rotary.positions is {} for token {} of sequence {}, and the tables have {} rows",
            position, token, sequence, table_length());
  }
}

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
  require(std::ranges::max(given.reserved) == 0, "rotary sets a reserved member");
  Rotary rotary;
  rotary.cos = read_rotary_table("rotary.cos", given.cos);
  require(static_cast<bool>(rotary.cos) == (given.sin.dtype != FOVEAL_DTYPE_NONE),
          "rotary needs both cos and sin");
  rotary.sin = read_rotary_table("rotary.sin", given.sin).of_shape(rotary.cos.shape);
  rotary.positions = read_token_positions(given, rows, batch);
  // One position for many tokens is more likely a first position, given by mistake.
  require(!rotary.positions || rotary.positions.shape[token_axis] == batch.tokens,
          "rotary.positions has one position, but needs one for each of {} tokens", batch.tokens);
  rotary.interleaved = given.interleaved;
  rotary.height_pairs = given.height_pairs;
  rotary.width_pairs = given.width_pairs;
  rotary.interleaved_axes = given.interleaved_axes;
  require(rotary.cos || (!rotary.positions && !rotary.interleaved && !rotary.has_axes()),
          "rotary has options but no tables");
  // Where the axes take turns, models list more pairs than a small head has.
  const std::int64_t most_pairs = rotary.interleaved_axes ? max_head_dim : rotary.pairs();
  require(rotary.height_pairs + rotary.width_pairs <= most_pairs,
          "rotary has {} pairs for the height and {} for the width, but rotates only {}",
          rotary.height_pairs, rotary.width_pairs, rotary.pairs());
  require(!rotary.cos || (rotary.pairs() >= 1 && 2 * rotary.pairs() <= rows.shape[channel_axis]),
          "rotary.cos rotates {} channels, but {} has a head size of {}", 2 * rotary.pairs(),
          rows.name, rows.shape[channel_axis]);
  return rotary;
}

}  // namespace foveal::core
