#include "core/merge.hpp"

#include "core/arguments.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {

Merge validate(const foveal_merge& given) {
  require(given.part_count >= 1 && given.part_count <= max_merge_parts,
          "there are {} parts, outside the limits of 1 to {}", given.part_count, max_merge_parts);
  require(given.outputs != nullptr && given.lses != nullptr, "outputs or lses is missing");
  const bool is_packed = given.outputs[0].rank == forms::packed_rows.rank;
  const Form& rows = is_packed ? forms::packed_rows : forms::rows;
  const Form& per_row = is_packed ? forms::packed_per_row : forms::per_row;
  const Tensor first = Argument("outputs[0]", given.outputs[0], rows).required();
  check_row_limits(first);

  Merge merge;
  for (std::uint32_t part = 0; part < given.part_count; ++part) {
    merge.parts.push_back({Argument(format("outputs[{}]", part), given.outputs[part], rows)
                               .required()
                               .of_floats()
                               .of_shape(first.shape),
                           Argument(format("lses[{}]", part), given.lses[part], per_row)
                               .required()
                               .of_dtype({FOVEAL_DTYPE_F32})
                               .of_shape(first.shape)});
  }
  merge.out =
      Argument("out", given.out, rows, Access::write).required().of_floats().of_shape(first.shape);
  merge.lse = Argument("lse", given.lse, per_row, Access::write)
                  .of_dtype({FOVEAL_DTYPE_F32})
                  .of_shape(first.shape);
  return merge;
}

Traits Merge::traits() const {
  return {
      {"the number of parts", Trait::same, static_cast<std::int64_t>(parts.size())},
      {"the batch", Trait::at_most, out.shape[sequence_axis]},
      {"the number of queries", Trait::at_most, out.shape[token_axis]},
      {"the number of heads", Trait::same, out.shape[head_axis]},
      {"the head size", Trait::same, out.shape[channel_axis]},
  };
}

}  // namespace foveal::core
