// The contracts of the two operators, checked in their own words.
#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/overlap.hpp"
#include "layers/onnx_decoder.hpp"
#include "layers/onnx_tensors.hpp"

namespace foveal::layers {
namespace {

using core::Access;
using core::Argument;
using core::channel_axis;
using core::is_same_view;
using core::require;
using core::Tensor;
using core::token_axis;

Argument read_lengths(const char* name, const foveal_tensor& given, std::int64_t batch) {
  // Exporters often leave a last axis of 1.
  constexpr core::Form column{2, {core::sequence_axis, token_axis}, "[batch, 1]"};
  return Argument(name, given, given.rank == 2 ? column : core::forms::per_sequence)
      .required()
      .of_i32()
      .of_shape({batch, 1, 1, 1});
}

// One for all, or one for each channel of each head.
Tensor read_fixed_scales(const char* name, const foveal_tensor& given, std::int64_t heads,
                         std::int64_t channels) {
  constexpr core::Form form{4, core::forms::rows.axes, "[1, kv_num_heads, 1, head_dim]"};
  constexpr core::Form table{2, {core::head_axis, channel_axis}, form.description};
  Argument read(name, given, given.rank == 2 ? table : core::trailing_axes(form, given.rank));
  Tensor scales = read.of_dtype({FOVEAL_DTYPE_F32});
  if (!scales) return scales;
  if (given.rank == 1 && scales.shape[channel_axis] == heads * channels)
    return split_heads(scales, heads);
  read.broadcast_to({1, heads, 1, channels}, form);
  scales.shape = {1, heads, 1, channels};
  return scales;
}

}  // namespace

template <class Given>
void OnnxDecoder::read_common(const Given& given, bool may_lack_new_keys) {
  q_heads_ = given.num_heads;
  kv_heads_ = given.kv_num_heads;
  core::check_range("num_heads", q_heads_, 1, core::max_heads);
  require(kv_heads_ >= 1 && q_heads_ % kv_heads_ == 0,
          "kv_num_heads is {}, which does not divide the {} of num_heads", kv_heads_, q_heads_);
  query_ = Argument("query", given.query, hidden_form).required().of_floats();
  Argument key("key", given.key, hidden_form);
  Argument value("value", given.value, hidden_form);
  check_pair(key, value);
  head_dim_ = given.key.dtype != FOVEAL_DTYPE_NONE
                  ? head_dim_of(query_, q_heads_, "num_heads")
                  : head_dim_of(query_, q_heads_ + 2 * kv_heads_, "num_heads + 2 * kv_num_heads");
  const std::int64_t keys = may_lack_new_keys && given.key.shape[1] == 0 ? 0 : tokens();
  key_ = key.of_floats().of_shape({batch(), 1, keys, kv_heads_ * head_dim_});
  value_ = value.of_floats().of_shape(key_.shape);
  output_ = Argument("output", given.output, hidden_form, Access::write)
                .required()
                .of_floats()
                .of_shape({batch(), 1, tokens(), q_heads_ * head_dim_});
  total_ = given.total_sequence_length;
  core::check_range("total_sequence_length", total_, tokens(), core::max_length);
  is_prompt_ = total_ == tokens();
  scale_ = given.scale;
  status_ = core::read_status(given.status);
  if (given.do_rotary) read_tables(given);
}

template <class Given>
void OnnxDecoder::read_tables(const Given& given) {
  cos_ = core::read_rotary_table("cos_cache", given.cos_cache);
  require(static_cast<bool>(cos_), "do_rotary is set, but cos_cache is missing");
  sin_ = core::read_rotary_table("sin_cache", given.sin_cache).required().of_shape(cos_.shape);
  core::check_range("the last axis of cos_cache", cos_.shape[channel_axis], 1, head_dim_ / 2);
  interleaved_ = given.rotary_interleaved;
}

Tensor OnnxDecoder::read_cache(const char* name, const foveal_tensor& given, Access access) const {
  Argument cache(name, given, core::forms::rows, access);
  if (!scales_.keys) {
    require(given.dtype != FOVEAL_DTYPE_I8 && given.dtype != FOVEAL_DTYPE_F8_E4M3,
            "{} is {}, which needs k_scale and v_scale", name, core::name_of(given.dtype));
    cache.of_floats();
  } else if (has_nibbles_) {
    cache.of_dtype({FOVEAL_DTYPE_I8});
  } else {
    cache.of_dtype({FOVEAL_DTYPE_I8, FOVEAL_DTYPE_F8_E4M3});
  }
  return cache.of_shape(
      {batch(), kv_heads_, given.shape[token_axis], has_nibbles_ ? head_dim_ / 2 : head_dim_});
}

void OnnxDecoder::set_cache(const Tensor& keys, const Tensor& values) {
  for (const Tensor* cache : {&keys, &values}) {
    require(static_cast<bool>(*cache), "{} is missing", cache->name);
    require(cache->shape[token_axis] >= (slides_ ? window_ : total_),
            "{} has {} slots, but {} is {}", cache->name, cache->shape[token_axis],
            slides_ ? "local_window_size" : "total_sequence_length", slides_ ? window_ : total_);
  }
  check_same_dtype(keys, values);
  most_total_ = std::min(keys.shape[token_axis], values.shape[token_axis]);
  const std::int64_t slots = slides_ ? most_total_ : total_;
  cache_ = {keys.narrowed(token_axis, 0, slots), values.narrowed(token_axis, 0, slots)};
}

void OnnxDecoder::read_quantization(const foveal_onnx_group_query_attention& given) {
  scales_ = {read_fixed_scales("k_scale", given.k_scale, kv_heads_, head_dim_),
             read_fixed_scales("v_scale", given.v_scale, kv_heads_, head_dim_)};
  check_pair(scales_.keys, scales_.values);
  const std::int64_t bits = given.kv_cache_bit_width;
  require(bits == 0 || (scales_.keys && (bits == 8 || bits == 4)),
          "kv_cache_bit_width is {}, but must be 8 or 4 with k_scale, and 0 without", bits);
  has_nibbles_ = bits == 4;
  require(!has_nibbles_ || head_dim_ % 8 == 0,
          "the head size is {}, but must be a multiple of 8 for a cache of 4 bits", head_dim_);
}

void OnnxDecoder::read_norms(const foveal_onnx_group_query_attention& given) {
  const auto read = [&](const char* name, const foveal_tensor& weight, float epsilon) {
    return core::RmsNorm{
        Argument(name, weight, core::forms::per_channel).of_floats().of_shape({1, 1, 1, head_dim_}),
        weight.dtype != FOVEAL_DTYPE_NONE ? epsilon : 0};
  };
  q_norm_ = read("q_norm_weight", given.q_norm_weight, given.q_norm_epsilon);
  k_norm_ = read("k_norm_weight", given.k_norm_weight, given.k_norm_epsilon);
  check_pair(q_norm_.weight, k_norm_.weight);
}

void OnnxDecoder::read_past_and_present(const foveal_onnx_group_query_attention& given) {
  const Tensor past_key = read_cache("past_key", given.past_key, Access::read);
  const Tensor past_value = read_cache("past_value", given.past_value, Access::read);
  const Tensor present_key = read_cache("present_key", given.present_key, Access::update);
  const Tensor present_value = read_cache("present_value", given.present_value, Access::update);
  check_pair(past_key, past_value);
  check_pair(present_key, present_value);
  if (past_key && !present_key) {
    set_cache(read_cache("past_key", given.past_key, Access::update),
              read_cache("past_value", given.past_value, Access::update));
    return;
  }
  set_cache(present_key, present_value);
  if (is_same_view(past_key, present_key) && is_same_view(past_value, present_value)) return;

  check_same_dtype(past_key, present_key);
  check_same_dtype(past_value, present_value);
  const std::int64_t slots = past_key.shape[token_axis];
  require(past_value.shape[token_axis] == slots, "past_key has {} slots, and past_value {}", slots,
          past_value.shape[token_axis]);
  require(!slides_ || slots == most_total_, "past_key has {} slots, and present_key {}", slots,
          most_total_);
  require(slides_ || slots + new_keys() >= total_,
          "total_sequence_length is {}, but past_key has {} slots and there are {} new tokens",
          total_, slots, new_keys());
  const std::int64_t kept =
      slides_ ? slots : std::min(slots, query_lengths_ ? total_ : total_ - new_keys());
  past_ = {past_key.narrowed(token_axis, 0, kept), past_value.narrowed(token_axis, 0, kept)};
}

void OnnxDecoder::read_position_ids(const foveal_tensor& given) {
  constexpr core::Form form{2, {core::sequence_axis, token_axis}, "[batch, length]"};
  Argument ids("position_ids", given, core::trailing_axes(form, given.rank));
  position_ids_ = ids.of_dtype({FOVEAL_DTYPE_I64, FOVEAL_DTYPE_I32});
  if (!position_ids_) return;
  if (!is_prompt_ || position_ids_.is_empty()) {
    ids.broadcast_to({batch(), 1, tokens(), 1}, form);
    require(position_ids_.shape[token_axis] == tokens(),
            "position_ids has one position, but needs one for each of {} tokens", tokens());
    return;
  }
  // As in ONNX Runtime, a prompt counts up from the very first id.
  position_ids_ = position_ids_.narrowed(core::sequence_axis, 0, 1).narrowed(token_axis, 0, 1);
}

void OnnxDecoder::read_bias(const foveal_tensor& given) {
  constexpr core::Form form{4, core::forms::rows.axes, "[batch, num_heads, length, total length]"};
  const std::int64_t keys = std::max(given.shape[channel_axis], total_);
  bias_ = Argument("attention_bias", given, form)
              .of_floats()
              .broadcast_to({batch(), q_heads_, tokens(), keys}, form);
  if (bias_.shape[channel_axis] > total_) bias_ = bias_.narrowed(channel_axis, 0, total_);
}

void OnnxDecoder::check_lengths() const {
  const auto [least, most] = valid_lengths();
  for (std::int64_t sequence = 0; lengths_.host != nullptr && sequence < batch(); ++sequence) {
    const std::int64_t stored = lengths_.host_integer({sequence, 0, 0, 0});
    require(stored >= least && stored <= most,
            "{}[{}] is {}, outside the range {} to {} that {} new tokens and a "
            "total_sequence_length of {} allow",
            lengths_.name, sequence, stored, least, most, tokens(), total_);
    if (query_lengths_.host == nullptr) continue;
    const std::int64_t length = stored + length_addend_;
    const std::int64_t past = length - real_tokens(sequence, length);
    require(past >= 0 && (slides_ || !past_.keys || past <= past_.keys.shape[token_axis]),
            "query_seqlens[{}] leaves {} keys from before the step, which the past does not have",
            sequence, past);
  }
}

std::int64_t OnnxDecoder::real_tokens(std::int64_t sequence, std::int64_t length) const {
  return query_lengths_ ? query_lengths_.host_integer({sequence, 0, 0, 0})
                        : std::min(length, tokens());
}

// From here on the lengths are those of an ordinary cache.
void OnnxDecoder::count_from_first_slot() {
  require(window_ > 0, "sliding_window_cache needs a local_window_size");
  require(!bias_, "attention_bias is not supported with sliding_window_cache");
  require(batch() == 0 ||
              (lengths_.host != nullptr && (!query_lengths_ || query_lengths_.host != nullptr)),
          "sliding_window_cache needs seqlens_k and query_seqlens in host memory");
  require(new_keys() == tokens(), "key has no tokens, but sliding_window_cache needs them");
  std::vector<WindowCache::Sequence> cached;
  for (std::int64_t sequence = 0; sequence < batch(); ++sequence) {
    const std::int64_t length = lengths_.host_integer({sequence, 0, 0, 0}) + length_addend_;
    cached.push_back({length, real_tokens(sequence, length)});
  }
  WindowCache& cache = window_cache_.emplace(most_total_, window_, cached, tokens());
  if (cos_ && !position_ids_ && !is_prompt_) position_ids_ = cache.positions();
  lengths_ = cache.lengths();
  length_addend_ = 0;
  total_ = cache.slots();
}

void OnnxDecoder::check_positions() const {
  if (!cos_ || (position_ids_ ? position_ids_ : lengths_).host == nullptr) return;
  if (query_lengths_ && (query_lengths_.host == nullptr || lengths_.host == nullptr)) return;
  for (std::int64_t sequence = 0; sequence < batch(); ++sequence) {
    // Of a length that the host cannot see, the least that is valid.
    const std::int64_t length =
        length_addend_ + (lengths_.host != nullptr ? lengths_.host_integer({sequence, 0, 0, 0})
                                                   : valid_lengths().least);
    const std::int64_t rows = real_tokens(sequence, length);
    for (std::int64_t token = 0; token < rows; ++token) {
      std::int64_t position = length - rows + token;
      if (position_ids_)
        position = position_ids_.host_integer({sequence, 0, token, 0}) + (is_prompt_ ? token : 0);
      require(position >= 0 && position < cos_.shape[token_axis],
              "token {} of sequence {} is at position {}, and cos_cache has {} rows", token,
              sequence, position, cos_.shape[token_axis]);
    }
  }
}

OnnxDecoder::OnnxDecoder(const foveal_onnx_sparse_attention& given) {
  read_common(given, false);
  const std::int64_t multiple = cos_ ? 16 : 8;
  require(head_dim_ % multiple == 0, "the head size is {}, but must be a multiple of {}{}",
          head_dim_, multiple, cos_ ? " with do_rotary" : "");
  require(cos_.shape[channel_axis] % 8 == 0,
          "cos_cache has {} columns, but must have a multiple of 8", cos_.shape[channel_axis]);
  set_cache(read_cache("past_key", given.past_key, Access::update),
            read_cache("past_value", given.past_value, Access::update));
  lengths_ = read_lengths("key_total_sequence_lengths", given.key_total_sequence_lengths, batch());

  core::check_block_size("sparse_block_size", given.sparse_block_size);
  blocks_ = core::read_blocks({given.block_row_indices, given.block_col_indices,
                               static_cast<std::uint32_t>(given.sparse_block_size)},
                              {"block_row_indices", "block_col_indices", "sparse_block_size"});
  require(q_heads_ % blocks_.layouts() == 0,
          "block_row_indices has {} layouts, which does not divide the {} of num_heads",
          blocks_.layouts(), q_heads_);
  require(blocks_.most_listed() <= blocks_.rows() * blocks_.rows(),
          "block_col_indices has {} places in a layout, more than its {} x {} blocks",
          blocks_.most_listed(), blocks_.rows(), blocks_.rows());
  require(total_ <= blocks_.rows() * blocks_.size,
          "total_sequence_length is {}, past the {} rows of {} tokens that block_row_indices has",
          total_, blocks_.rows(), blocks_.size);
  most_total_ = std::min(most_total_, blocks_.rows() * blocks_.size);
  check_lengths();
  std::optional<std::vector<core::Positions>> queries;
  if (lengths_.host != nullptr) queries.emplace();
  for (std::int64_t sequence = 0; queries && sequence < batch(); ++sequence) {
    const std::int64_t length = lengths_.host_integer({sequence, 0, 0, 0});
    queries->push_back({length - tokens(), length});
  }
  // No keys are named, so that a column has to be inside the square.
  core::check_layout(blocks_, 0, queries);
  check_positions();
}

OnnxDecoder::OnnxDecoder(const foveal_onnx_group_query_attention& given)
    : length_addend_(1),
      window_(std::max<std::int64_t>(given.local_window_size, 0)),
      softcap_(given.softcap),
      is_causal_(!given.bidirectional),
      slides_(given.sliding_window_cache) {
  read_common(given, true);
  query_lengths_ = Argument("query_seqlens", given.query_seqlens, core::forms::per_sequence)
                       .of_i32()
                       .of_shape({batch(), 1, 1, 1})
                       .with_values_in(0, tokens());
  is_prompt_ = is_prompt_ && !query_lengths_;
  read_quantization(given);
  read_norms(given);
  read_past_and_present(given);
  lengths_ = read_lengths("seqlens_k", given.seqlens_k, batch());
  if (cos_) read_position_ids(given.position_ids);
  read_bias(given.attention_bias);
  head_sink_ = Argument("head_sink", given.head_sink, core::forms::per_head)
                   .of_floats()
                   .of_shape({1, q_heads_, 1, 1});
  has_zero_sinks_ = given.smooth_softmax && !head_sink_;
  require(given.local_window_size >= -1, "local_window_size is {}, but must be positive or -1",
          given.local_window_size);
  require(is_causal_ || window_ == 0, "local_window_size needs causal");
  check_lengths();
  check_positions();
  if (slides_) count_from_first_slot();
}

}  // namespace foveal::layers
