#include "core/attend.hpp"

#include <algorithm>
#include <cmath>

#include "core/arguments.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

void read_main_tensors(const foveal_attend& given, Attend& attend) {
  attend.q = Argument("q", given.q, forms::rows).required().of_floats();
  attend.k = Argument("k", given.k, forms::rows).required().of_floats();
  attend.v = Argument("v", given.v, forms::rows).required().of_floats();
  const Axes& k = attend.k.shape;
  const Axes& v = attend.v.shape;
  check_row_limits(attend.q);
  require(k[entry_axis] == attend.batch(), "k has a batch of {}, and q of {}", k[entry_axis],
          attend.batch());
  require(k[head_axis] > 0 && attend.q_heads() % k[head_axis] == 0,
          "k has {} heads, which does not divide the {} heads of q", k[head_axis],
          attend.q_heads());
  require(k[channel_axis] == attend.head_dim(), "k has a head size of {}, and q of {}",
          k[channel_axis], attend.head_dim());
  require(std::equal(k.begin(), k.end() - 1, v.begin()),
          "v has the shape [{}], which must match k's [{}] in all but the head size", join(v, ", "),
          join(k, ", "));
  require(attend.value_dim() >= 1 && attend.value_dim() <= max_head_dim,
          "v has a head size of {}, outside the limits of 1 to {}", attend.value_dim(),
          max_head_dim);
  require(attend.v.dtype == attend.k.dtype, "v is {} and k is {}, but a cache has one dtype",
          name_of(attend.v.dtype), name_of(attend.k.dtype));
}

void read_other_tensors(const foveal_attend& given, Attend& attend) {
  const Axes rows{attend.batch(), attend.q_heads(), attend.q_length(), attend.value_dim()};
  const auto per_entry = [&](const char* name, const foveal_tensor& tensor, std::int64_t lowest,
                             std::int64_t highest) -> Tensor {
    return Argument(name, tensor, forms::per_entry)
        .of_dtype({FOVEAL_DTYPE_I32})
        .of_shape(rows)
        .with_values_in(lowest, highest);
  };
  attend.out =
      Argument("out", given.out, forms::rows, Access::write).required().of_floats().of_shape(rows);
  attend.lse = Argument("lse", given.lse, forms::per_row, Access::write)
                   .of_dtype({FOVEAL_DTYPE_F32})
                   .of_shape(rows);
  attend.gate = Argument("gate", given.gate, forms::rows).of_floats().of_shape(rows);
  attend.sinks = Argument("sinks", given.sinks, forms::per_head).of_floats().of_shape(rows);
  attend.alibi_slopes =
      Argument("alibi_slopes", given.alibi_slopes, forms::per_head).of_floats().of_shape(rows);
  attend.mask =
      Argument("mask", given.mask,
               trailing_axes(given.mask.rank, "[batch, q_heads, q_length, kv_length]"))
          .of_dtype({FOVEAL_DTYPE_BOOL, FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16})
          .broadcast_to({attend.batch(), attend.q_heads(), attend.q_length(), attend.kv_length()});
  attend.kv_lengths = per_entry("kv_lengths", given.kv_lengths, 0, attend.kv_length());
  attend.q_lengths = per_entry("q_lengths", given.q_lengths, 0, attend.q_length());
  attend.query_offsets = per_entry("query_offsets", given.query_offsets, -max_length, max_length);
  attend.status = Argument("status", given.status, forms::single, Access::update)
                      .of_dtype({FOVEAL_DTYPE_I32})
                      .of_shape({1, 1, 1, 1});
}

void read_score_options(const foveal_attend& given, Attend& attend) {
  require(std::isfinite(given.scale), "scale is {}, but must be finite", given.scale);
  require(given.softcap == 0 || (std::isnormal(given.softcap) && given.softcap > 0),
          "softcap is {}, but must be positive and finite", given.softcap);
  const auto default_scale =
      static_cast<float>(1 / std::sqrt(static_cast<double>(attend.head_dim())));
  attend.scale = given.scale != 0 ? given.scale : default_scale;
  attend.softcap = given.softcap;
  attend.round_cache_to_f16 = given.round_cache_to_f16;
}

void read_positions(const foveal_attend& given, Attend& attend) {
  require(given.window >= 0, "window is {}, but must be at least 1", given.window);
  require(given.window == 0 || given.causal, "a window needs causal");
  attend.causal = given.causal;
  // No query is further than this from a key.
  attend.window = std::min(given.window, 2 * max_length);

  if (given.alignment == FOVEAL_ALIGN_TO_LAST_KEY) {
    require(given.query_offset == 0 && !attend.query_offsets,
            "a query offset needs alignment to be FOVEAL_ALIGN_TO_OFFSET");
    return;
  }
  require(given.alignment == FOVEAL_ALIGN_TO_OFFSET, "alignment has the unknown value {}",
          int{given.alignment});
  require(given.query_offset == 0 || !attend.query_offsets,
          "query_offset and query_offsets are both given");
  require(given.query_offset >= -max_length && given.query_offset <= max_length,
          "query_offset is {}, and the limit is {} either way", given.query_offset, max_length);
  attend.query_offset = given.query_offset;
}

Tuning read_tuning(const foveal_tuning& given) {
  require(given.kernel >= FOVEAL_KERNEL_AUTO && given.kernel <= FOVEAL_KERNEL_DECODE_TILED,
          "tuning.kernel has the unknown value {}", int{given.kernel});
  require(given.key_splits <= max_key_splits, "tuning.key_splits is {}, and the limit is {}",
          given.key_splits, max_key_splits);
  return {given.kernel, given.key_splits, given.tunables != nullptr ? given.tunables : ""};
}

}  // namespace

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

Attend validate(const foveal_attend& given) {
  Attend attend;
  read_main_tensors(given, attend);
  read_other_tensors(given, attend);
  read_score_options(given, attend);
  read_positions(given, attend);
  attend.tuning = read_tuning(given.tuning);
  return attend;
}

Traits Attend::traits() const {
  return {
      {"the batch", Trait::at_most, batch()},
      {"the number of queries", Trait::at_most, q_length()},
      {"the number of keys", Trait::at_most, kv_length()},
      {"the number of query heads", Trait::same, q_heads()},
      {"the number of KV heads", Trait::same, kv_heads()},
      {"the head size of q", Trait::same, head_dim()},
      {"the head size of v", Trait::same, value_dim()},
      {"causal", Trait::same_flag, std::int64_t{causal}},
      {"having a window", Trait::stays_false, std::int64_t{window != 0}},
      {"having a softcap", Trait::stays_false, std::int64_t{softcap != 0}},
      {"round_cache_to_f16", Trait::same_flag, std::int64_t{round_cache_to_f16}},
      {"tuning.kernel", Trait::same, tuning.kernel},
      {"tuning.key_splits", Trait::same, tuning.key_splits},
      {"q having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{q.is_vectorized()}},
      {"k having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{k.is_vectorized()}},
      {"v having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{v.is_vectorized()}},
  };
}

}  // namespace foveal::core
