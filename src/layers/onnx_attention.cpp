#include "layers/onnx_attention.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "layers/onnx_tensors.hpp"

namespace foveal::layers {
namespace {

using core::Access;
using core::Argument;
using core::channel_axis;
using core::entry_axis;
using core::head_axis;
using core::require;
using core::Tensor;
using core::token_axis;
namespace forms = core::forms;

struct Heads {
  const char* attribute;
  std::int64_t count;
};

Tensor read_heads(const char* name, const foveal_tensor& given, bool is_hidden, const Heads& heads,
                  Access access = Access::read) {
  Tensor tensor =
      Argument(name, given, is_hidden ? hidden_form : forms::rows, access).required().of_floats();
  if (!is_hidden) {
    require(heads.count == 0 || heads.count == tensor.shape[head_axis],
            "{} is {}, but {} has {} heads", heads.attribute, heads.count, name,
            tensor.shape[head_axis]);
    return tensor;
  }
  require(heads.count != 0, "{} has three axes, which needs {}", name, heads.attribute);
  core::check_range(heads.attribute, heads.count, 1, core::max_heads);
  head_dim_of(tensor, heads.count, heads.attribute);
  return split_heads(tensor, heads.count);
}

void check_shape(const Tensor& tensor, const core::Axes& expected) {
  require(tensor.shape == expected,
          "{} has [batch, heads, length, head_dim] = [{}], but needs [{}]", tensor.name,
          core::join(tensor.shape, ", "), core::join(expected, ", "));
}

core::Axes with_length(core::Axes shape, std::int64_t length) {
  shape[token_axis] = length;
  return shape;
}

}  // namespace

OnnxAttention::OnnxAttention(const foveal_onnx_attention& given)
    : status_(core::read_status(given.status)),
      is_causal_(given.is_causal),
      scale_(given.scale),
      softcap_(given.softcap) {
  read_rows(given);
  read_caches(given);
  read_mask(given.attn_mask);
  lengths_ = Argument("nonpad_kv_seqlen", given.nonpad_kv_seqlen, forms::per_entry)
                 .of_dtype({FOVEAL_DTYPE_I64, FOVEAL_DTYPE_I32})
                 .of_shape(q_.shape)
                 .with_values_in(0, total());
  require(!lengths_ || !keys_.past, "nonpad_kv_seqlen and past_key are both given");
}

void OnnxAttention::read_rows(const foveal_onnx_attention& given) {
  const bool is_hidden = given.q.rank == 3;
  const Heads q_heads{"q_num_heads", given.q_num_heads};
  const Heads kv_heads{"kv_num_heads", given.kv_num_heads};
  q_ = read_heads("Q", given.q, is_hidden, q_heads);
  keys_.fresh = read_heads("K", given.k, is_hidden, kv_heads);
  values_.fresh = read_heads("V", given.v, is_hidden, kv_heads);
  y_ = read_heads("Y", given.y, is_hidden, q_heads, Access::write);
  for (const Tensor* rows : {&q_, &keys_.fresh, &values_.fresh}) core::check_row_limits(*rows);

  const auto [batch, heads, queries, head_dim] = q_.shape;
  const std::int64_t key_heads = keys_.fresh.shape[head_axis];
  const std::int64_t keys = keys_.fresh.shape[token_axis];
  const std::int64_t value_dim = values_.fresh.shape[channel_axis];
  require(heads % key_heads == 0, "K has {} heads, which does not divide the {} heads of Q",
          key_heads, heads);
  check_shape(keys_.fresh, {batch, key_heads, keys, head_dim});
  check_shape(values_.fresh, {batch, key_heads, keys, value_dim});
  check_shape(y_, {batch, heads, queries, value_dim});
}

void OnnxAttention::read_caches(const foveal_onnx_attention& given) {
  const auto read = [](const char* name, const foveal_tensor& tensor, const Side& side,
                       std::int64_t length, Access access) -> Tensor {
    return Argument(name, tensor, forms::rows, access)
        .of_floats()
        .of_shape(with_length(side.fresh.shape, length));
  };
  keys_.past =
      read("past_key", given.past_key, keys_, given.past_key.shape[token_axis], Access::read);
  check_pair(keys_.past, Argument("past_value", given.past_value, forms::rows));
  values_.past = read("past_value", given.past_value, values_, past(), Access::read);
  core::check_range("the total length", total(), 0, core::max_length);
  keys_.present = read("present_key", given.present_key, keys_, total(), Access::write);
  values_.present = read("present_value", given.present_value, values_, total(), Access::write);
  for (const Side* side : {&keys_, &values_}) {
    check_same_dtype(side->past, side->fresh);
    check_same_dtype(side->present, side->fresh);
  }
}

void OnnxAttention::read_mask(const foveal_tensor& given) {
  constexpr core::Form form{4, forms::rows.axes, "[batch, q_num_heads, length, total length]"};
  Argument mask("attn_mask", given, core::trailing_axes(form, given.rank));
  mask_ = mask.of_dtype({FOVEAL_DTYPE_BOOL, FOVEAL_DTYPE_F32, FOVEAL_DTYPE_F16, FOVEAL_DTYPE_BF16});
  seen_keys_ = mask_ && given.rank > 0 ? std::min(mask_.shape[channel_axis], total()) : total();
  mask.broadcast_to({q_.shape[entry_axis], q_.shape[head_axis], q_.shape[token_axis], seen_keys_},
                    form);
}

std::vector<Tensor*> OnnxAttention::tensors() {
  return {&q_,
          &y_,
          &mask_,
          &lengths_,
          &status_,
          &keys_.fresh,
          &keys_.past,
          &keys_.present,
          &values_.fresh,
          &values_.past,
          &values_.present};
}

std::string OnnxAttention::describe(std::uint32_t faults) const {
  return describe_onnx_faults(faults, lengths_);
}

// Returns the rows to attend over.
Tensor OnnxAttention::add_joining(StepList& list, const Side& side) const {
  if (!side.past && !side.present) return side.fresh;
  Tensor whole = side.present
                     ? side.present
                     : list.temporary(side.fresh.dtype, with_length(side.fresh.shape, total()));
  if (side.past) list.add_copy(side.past, whole.sliced(token_axis, 0, past()));
  list.add_copy(side.fresh, whole.sliced(token_axis, past(), total()));
  return whole;
}

runtime::Steps OnnxAttention::steps() const {
  StepList list;
  Tensor keys = add_joining(list, keys_).sliced(token_axis, 0, seen_keys_);
  Tensor values = add_joining(list, values_).sliced(token_axis, 0, seen_keys_);
  // ONNX lets V have a dtype of its own, and the kernels do not.
  const bool dtypes_differ = keys.dtype != values.dtype;
  for (Tensor* rows : {&keys, &values}) {
    if (!dtypes_differ || rows->dtype == FOVEAL_DTYPE_F32) continue;
    const Tensor widened = list.temporary(FOVEAL_DTYPE_F32, rows->shape);
    list.add_copy(std::exchange(*rows, widened), widened);
  }

  Tensor kv_lengths;
  Tensor offsets;
  if (lengths_) {
    core::Recount recount;
    kv_lengths =
        list.derive(recount, {.source = lengths_, .valid = {0, total()}, .kept = {0, seen_keys_}});
    offsets = list.derive(recount, {.source = lengths_,
                                    .valid = {0, total()},
                                    .addend = -q_.shape[token_axis],
                                    .kept = {-core::max_length, core::max_length}});
    list.add(std::move(recount));
  }
  const foveal_attend attend{.operation = FOVEAL_ATTEND,
                             .q = list.view(q_),
                             .k = list.view(keys),
                             .v = list.view(values),
                             .out = list.view(y_),
                             .scale = scale_,
                             .softcap = softcap_,
                             .causal = is_causal_,
                             .alignment = FOVEAL_ALIGN_TO_OFFSET,
                             .query_offset = past(),
                             .query_offsets = list.per_entry(offsets),
                             .mask = list.view(mask_),
                             .kv_lengths = list.per_entry(kv_lengths),
                             .status = list.view(status_, forms::single),
                             .adds_lowest_mask_value = true};
  list.add(attend.operation);
  return list.finish();
}

}  // namespace foveal::layers
