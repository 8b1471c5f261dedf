#include "layers/onnx_attention.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "layers/onnx_padding.hpp"
#include "layers/onnx_tensors.hpp"

namespace foveal::layers {
namespace {

using core::Access;
using core::Argument;
using core::channel_axis;
using core::head_axis;
using core::require;
using core::sequence_axis;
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
  if (tensor.shape == expected) return;
  core::fail(FOVEAL_ERROR_INVALID_ARGUMENT,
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
      window_(given.two_sided_window),
      is_causal_(given.is_causal),
      scale_(given.scale),
      softcap_(given.softcap) {
  const bool is_hidden = given.q.rank == 3;
  const Heads q_heads{"q_num_heads", given.q_num_heads};
  const Heads kv_heads{"kv_num_heads", given.kv_num_heads};
  q_ = read_heads("Q", given.q, is_hidden, q_heads);
  keys_.fresh = read_heads("K", given.k, is_hidden, kv_heads);
  values_.fresh = read_heads("V", given.v, is_hidden, kv_heads);
  y_ = read_heads("Y", given.y, is_hidden, q_heads, Access::write);
  check_rows();
  read_caches(given);
  read_mask(given.attn_mask);
  lengths_ = Argument("nonpad_kv_seqlen", given.nonpad_kv_seqlen, forms::per_sequence)
                 .of_dtype({FOVEAL_DTYPE_I64, FOVEAL_DTYPE_I32})
                 .of_shape(q_.shape)
                 .with_values_in(0, total());
  require(!lengths_ || !keys_.past, "nonpad_kv_seqlen and past_key are both given");
}

OnnxAttention::OnnxAttention(const foveal_onnx_multi_head_attention& given) : scale_(given.scale) {
  const bool keys_are_hidden = given.key.rank != 4;
  const Heads heads{"num_heads", given.num_heads};
  q_ = read_heads("query", given.query, true, heads);
  keys_.fresh = read_heads("key", given.key, keys_are_hidden, heads);
  values_.fresh = read_heads("value", given.value, keys_are_hidden, heads);
  y_ = read_heads("output", given.output, true, heads, Access::write);
  check_rows();
  read_caches(given);
  read_bias(given.bias, keys_are_hidden);
  seen_keys_ = total();
  // As in ONNX Runtime, a single query sees all the keys.
  is_causal_ = given.unidirectional && q_.shape[token_axis] > 1;

  constexpr core::Form form{4, forms::rows.axes, "[batch, num_heads, length, total length]"};
  core::Axes scores = q_.shape;
  scores[channel_axis] = total();
  mask_ =
      Argument("attention_bias", given.attention_bias, form).of_floats().broadcast_to(scores, form);
  if (given.key_padding_mask.dtype == FOVEAL_DTYPE_NONE) return;
  constexpr float default_filter_value = -10000;
  mask_ = with_padding(
      mask_, given.key_padding_mask, scores,
      given.mask_filter_value != 0 ? given.mask_filter_value : default_filter_value, padding_mask_);
}

void OnnxAttention::read_bias(const foveal_tensor& given, bool applies_to_keys) {
  constexpr core::Form form{1, {channel_axis}, "[the channels of query, key and value]"};
  const std::int64_t heads = q_.shape[head_axis];
  const std::int64_t channels = heads * q_.shape[channel_axis];
  const std::int64_t all = 2 * channels + heads * y_.shape[channel_axis];
  const Tensor bias = Argument("bias", given, form).of_floats().of_shape({1, 1, 1, all});
  if (!bias) return;
  q_bias_ = split_heads(bias.narrowed(channel_axis, 0, channels), heads);
  if (!applies_to_keys) return;
  keys_.bias = split_heads(bias.narrowed(channel_axis, channels, 2 * channels), heads);
  values_.bias = split_heads(bias.narrowed(channel_axis, 2 * channels, all), heads);
}

void OnnxAttention::check_rows() const {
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

template <class Given>
void OnnxAttention::read_caches(const Given& given) {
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
  mask.broadcast_to(
      {q_.shape[sequence_axis], q_.shape[head_axis], q_.shape[token_axis], seen_keys_}, form);
}

std::vector<Tensor*> OnnxAttention::tensors() {
  return {&q_,           &q_bias_,        &keys_.bias,    &values_.bias,
          &y_,           &mask_,          &lengths_,      &status_,
          &keys_.fresh,  &keys_.past,     &keys_.present, &values_.fresh,
          &values_.past, &values_.present};
}

std::string OnnxAttention::describe(std::uint32_t faults) const {
  return describe_onnx_faults(faults, lengths_);
}

// Returns the rows to attend over.
Tensor OnnxAttention::add_concatenation(StepList& list, const Side& side) const {
  if (!side.past && !side.present && !side.bias) return side.fresh;
  Tensor whole = side.present
                     ? side.present
                     : list.temporary(side.fresh.dtype, with_length(side.fresh.shape, total()));
  if (side.past) list.add_copy(side.past, whole.narrowed(token_axis, 0, past()));
  list.add_copy(side.fresh, whole.narrowed(token_axis, past(), total()), core::ChannelTerms::biases,
                side.bias);
  return whole;
}

runtime::Steps OnnxAttention::steps() const {
  StepList list;
  Tensor keys = add_concatenation(list, keys_).narrowed(token_axis, 0, seen_keys_);
  Tensor values = add_concatenation(list, values_).narrowed(token_axis, 0, seen_keys_);
  // ONNX lets V have a dtype of its own, and the kernels do not.
  const bool dtypes_differ = keys.dtype != values.dtype;
  for (Tensor* rows : {&keys, &values}) {
    if (!dtypes_differ || rows->dtype == FOVEAL_DTYPE_F32) continue;
    const Tensor widened = list.temporary(FOVEAL_DTYPE_F32, rows->shape);
    list.add_copy(std::exchange(*rows, widened), widened);
  }

  const Tensor queries = q_bias_ ? list.temporary(q_.dtype, q_.shape) : q_;
  if (q_bias_) list.add_copy(q_, queries, core::ChannelTerms::biases, q_bias_);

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
                             .q = list.view(queries),
                             .k = list.view(keys),
                             .v = list.view(values),
                             .out = list.view(y_),
                             .scale = scale_,
                             .softcap = softcap_,
                             .causal = is_causal_,
                             .alignment = FOVEAL_ALIGN_TO_OFFSET,
                             .query_offset = past(),
                             .query_offsets = list.per_sequence(offsets),
                             .mask = list.view(mask_),
                             .kv_lengths = list.per_sequence(kv_lengths),
                             .status = list.view(status_, forms::single),
                             .adds_lowest_mask_value = true,
                             .two_sided_window = window_};
  list.add(attend.operation);
  return list.finish();
}

}  // namespace foveal::layers
