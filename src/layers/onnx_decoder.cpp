#include "layers/onnx_decoder.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "layers/onnx_tensors.hpp"

namespace foveal::layers {

using core::head_axis;
using core::Tensor;
namespace forms = core::forms;

std::vector<Tensor*> OnnxDecoder::tensors() {
  std::vector all{&query_,         &key_,    &value_,         &output_,        &lengths_,
                  &query_lengths_, &cos_,    &sin_,           &position_ids_,  &bias_,
                  &head_sink_,     &status_, &q_norm_.weight, &k_norm_.weight, &blocks_.row_offsets,
                  &blocks_.columns};
  for (KeysAndValues* pair : {&cache_, &past_, &scales_})
    all.insert(all.end(), {&pair->keys, &pair->values});
  if (window_cache_) all.push_back(&window_cache_->moves());
  return all;
}

std::string OnnxDecoder::describe(std::uint32_t faults) const {
  return describe_onnx_faults(faults, lengths_);
}

void OnnxDecoder::trim(runtime::TableRows& rows) {
  if (!position_ids_ && cos_.shape[core::token_axis] > total_) {
    for (Tensor* table : {&cos_, &sin_}) *table = table->narrowed(core::token_axis, 0, total_);
  }
  const std::int64_t sequences = is_prompt_ ? 1 : batch();
  const Tensor& given = position_ids_ ? position_ids_ : lengths_;
  if (query_.is_empty() || (query_lengths_ && !position_ids_) ||
      !runtime::TableRows::can_trim(cos_, sin_, !given.buffer) ||
      cos_.shape[core::token_axis] <= sequences * tokens() + runtime::TableRows::few_rows)
    return;
  const Tensor numbers = rows.on_host(given);
  std::vector<std::int64_t> positions;
  for (std::int64_t sequence = 0; sequence < sequences; ++sequence) {
    for (std::int64_t token = 0; token < tokens(); ++token) {
      const std::int64_t number = numbers.host_integer({sequence, 0, token, 0});
      const std::int64_t position = position_ids_ ? number + (is_prompt_ ? token : 0)
                                                  : number + length_addend_ - tokens() + token;
      if (position < 0 || position >= cos_.shape[core::token_axis]) return;
      positions.push_back(position);
    }
  }
  // A prompt counts up from its first id.
  position_ids_ = rows.gather(cos_, sin_, {sequences, 1, is_prompt_ ? 1 : tokens(), 1}, positions);
}

void OnnxDecoder::widen() {
  core::require(!slides_, "sliding_window_cache is only for foveal_run");
  total_ = most_total_;
  for (Tensor* cache : {&cache_.keys, &cache_.values, &past_.keys, &past_.values}) {
    if (!*cache) continue;
    cache->shape[core::token_axis] = total_;
    cache->buffer = nullptr;
  }
  bias_ = bias_.narrowed(core::channel_axis, 0, 1);
  bias_.buffer = nullptr;
}

// A prompt and a later step get the same tensors, so that one prepared operation covers both.
OnnxDecoder::Numbers OnnxDecoder::add_recount(StepList& list) const {
  core::Recount recount;
  const auto from_lengths = [&](std::int64_t addend, std::int64_t most) {
    return list.derive(recount, {.source = lengths_,
                                 .valid = valid_lengths(),
                                 .addend = length_addend_ + addend,
                                 .kept = {0, most}});
  };
  Numbers numbers{.kv_lengths = from_lengths(0, total_),
                  .q_lengths = query_lengths_ ? query_lengths_ : from_lengths(0, tokens()),
                  .sinks = head_sink_};
  if (past_.keys && !slides_) {
    // Of a padded chunk, the rows that the new ones will replace are copied too.
    numbers.past_lengths =
        from_lengths(query_lengths_ ? 0 : -new_keys(), past_.keys.shape[core::token_axis]);
  }
  if (position_ids_) {
    Tensor ids = position_ids_;
    ids.shape = {batch(), 1, tokens(), 1};
    numbers.positions = list.derive(recount, {.source = ids,
                                              .valid = {0, core::max_length},
                                              .step = is_prompt_ ? 1 : 0,
                                              .kept = {0, core::max_length}});
  }
  // A tensor whose every element has those bits. Any source will do.
  const auto constant = [&](std::int64_t bits, foveal_dtype dtype, const core::Axes& shape) {
    const Tensor any =
        lengths_.narrowed(core::sequence_axis, 0, std::min<std::int64_t>(batch(), 1));
    Tensor made = list.derive(
        recount, {.source = any, .valid = {INT32_MIN, INT32_MAX}, .kept = {bits, bits}});
    made.dtype = dtype;
    made.shape = shape;
    return made;
  };
  if (has_zero_sinks_) numbers.sinks = constant(0, FOVEAL_DTYPE_F32, {1, q_heads_, 1, 1});
  if (has_integer_cache()) {
    constexpr std::int64_t f16_one = 0x3c00;
    const std::int64_t groups = core::cache_format(FOVEAL_DTYPE_I8).row_scales(head_dim_);
    numbers.unit_scales = constant(f16_one, FOVEAL_DTYPE_F16, {batch(), kv_heads_, total_, groups});
  }
  list.add(std::move(recount));
  return numbers;
}

// No caller can ask for plain integers, so floats of their shape stand in while the step is
// checked.
core::Append& OnnxDecoder::add_cache_step(StepList& list, foveal_append step,
                                          const KeysAndValues& rows,
                                          const KeysAndValues& cache) const {
  const auto checked = [&](const Tensor& tensor) {
    if (!scales_.keys || core::size_of(tensor.dtype) != 1) return list.view(tensor);
    const auto [sequences, heads, slots, bytes] = tensor.shape;
    return foveal_tensor{
        .dtype = FOVEAL_DTYPE_F32, .rank = 4, .shape = {sequences, heads, slots, head_dim_}};
  };
  step.operation = FOVEAL_APPEND;
  step.k = checked(rows.keys);
  step.v = checked(rows.values);
  step.k_cache = checked(cache.keys);
  step.v_cache = checked(cache.values);
  step.status = list.view(status_, forms::single);
  auto& append = std::get<core::Append>(list.add(step.operation));
  if (!scales_.keys) return append;
  append.k = rows.keys;
  append.v = rows.values;
  append.cache.k = cache.keys;
  append.cache.v = cache.values;
  append.k.access = append.v.access = core::Access::read;
  append.cache.k.access = append.cache.v.access = core::Access::update;
  return append;
}

void OnnxDecoder::add_cache_copy(StepList& list, const KeysAndValues& source,
                                 const KeysAndValues& destination, const Tensor& lengths,
                                 bool unpacks) const {
  const foveal_tensor counts = list.per_sequence(lengths);
  core::Append& copy =
      add_cache_step(list, {.kv_lengths = counts, .q_lengths = counts}, source, destination);
  copy.has_nibbles = unpacks;
  if (!scales_.keys) return;
  for (Tensor* bytes : {&copy.k, &copy.v, &copy.cache.k, &copy.cache.v})
    bytes->dtype = FOVEAL_DTYPE_I8;
}

// Returns the queries to attend with. They take the scales of K, so that its quants need none.
Tensor OnnxDecoder::add_append(StepList& list, const Numbers& numbers,
                               const KeysAndValues& cache) const {
  constexpr core::Form per_token{2, {core::sequence_axis, core::token_axis}, ""};
  const Tensor heads = split_heads(query_, key_ ? q_heads_ : q_heads_ + 2 * kv_heads_);
  const auto new_rows = [&](const Tensor& separate, std::int64_t first_head) {
    return separate ? split_heads(separate, kv_heads_)
                    : heads.narrowed(head_axis, first_head, first_head + kv_heads_);
  };
  const auto norm_of = [&](const core::RmsNorm& norm) {
    return foveal_rms_norm{.weight = list.view(norm.weight, forms::per_channel), .eps = norm.eps};
  };
  Tensor queries = heads.narrowed(head_axis, 0, q_heads_);
  Tensor rotated;
  if (cos_ || q_norm_.weight || scales_.keys)
    rotated = list.temporary(scales_.keys ? FOVEAL_DTYPE_F32 : queries.dtype, queries.shape);
  const foveal_rotary rotary{.cos = list.view(cos_, forms::rotary_table),
                             .sin = list.view(sin_, forms::rotary_table),
                             .positions = list.view(numbers.positions, per_token),
                             .interleaved = interleaved_};
  const auto use = scales_.keys ? core::ChannelTerms::scales : core::ChannelTerms::none;
  if (new_keys() != tokens()) {
    if (!rotated) return queries;
    const foveal_norm_rotary rotation{.operation = FOVEAL_NORM_ROTARY,
                                      .x = list.view(queries),
                                      .out = list.view(rotated),
                                      .norm = norm_of(q_norm_),
                                      .rotary = rotary,
                                      .kv_lengths = list.per_sequence(numbers.kv_lengths),
                                      .q_lengths = list.per_sequence(numbers.q_lengths),
                                      .status = list.view(status_, forms::single)};
    std::get<core::Append>(list.add(rotation.operation)).terms = {.use = use, .q = scales_.keys};
    return rotated;
  }
  core::Append& append =
      add_cache_step(list,
                     {.kv_lengths = list.per_sequence(numbers.kv_lengths),
                      .q_lengths = list.per_sequence(numbers.q_lengths),
                      .k_norm = norm_of(k_norm_),
                      .rotary = rotary,
                      .q = list.view(rotated ? queries : Tensor{}),
                      .q_out = list.view(rotated),
                      .q_norm = norm_of(q_norm_)},
                     {new_rows(key_, q_heads_), new_rows(value_, q_heads_ + kv_heads_)}, cache);
  append.terms = {use, scales_.keys, scales_.keys, scales_.values};
  append.has_nibbles = has_nibbles_;
  return rotated ? rotated : queries;
}

// The scales of V multiply the result.
void OnnxDecoder::add_attend(StepList& list, const Numbers& numbers, const Tensor& queries,
                             KeysAndValues cache) const {
  constexpr core::Form per_layout{2, {head_axis, core::channel_axis}, ""};
  if (has_nibbles_) {
    const core::Axes shape{batch(), kv_heads_, total_, head_dim_};
    const KeysAndValues bytes{list.temporary(FOVEAL_DTYPE_I8, shape),
                              list.temporary(FOVEAL_DTYPE_I8, shape)};
    add_cache_copy(list, cache, bytes, numbers.kv_lengths, true);
    cache = bytes;
  }
  const Tensor output = split_heads(output_, q_heads_);
  const Tensor result = scales_.values ? list.temporary(FOVEAL_DTYPE_F32, output.shape) : output;
  const foveal_attend attend{.operation = FOVEAL_ATTEND,
                             .q = list.view(queries),
                             .k = list.view(cache.keys),
                             .v = list.view(cache.values),
                             .out = list.view(result),
                             .scale = scale_,
                             .softcap = softcap_,
                             .causal = is_causal_,
                             .window = window_,
                             .mask = list.view(bias_),
                             .sinks = list.view(numbers.sinks, forms::per_head),
                             .blocks = {.row_offsets = list.view(blocks_.row_offsets, per_layout),
                                        .columns = list.view(blocks_.columns, per_layout),
                                        .block_size = static_cast<std::uint32_t>(blocks_.size)},
                             .kv_lengths = list.per_sequence(numbers.kv_lengths),
                             .q_lengths = list.per_sequence(numbers.q_lengths),
                             .k_scales = list.view(numbers.unit_scales),
                             .v_scales = list.view(numbers.unit_scales),
                             .status = list.view(status_, forms::single),
                             .adds_lowest_mask_value = true};
  list.add(attend.operation);
  if (scales_.values) list.add_copy(result, output, core::ChannelTerms::scales, scales_.values);
}

runtime::Steps OnnxDecoder::steps() const {
  StepList list;
  const Numbers numbers = add_recount(list);
  KeysAndValues cache = cache_;
  if (window_cache_) {
    cache = window_cache_->add_moves_before(list, past_, cache_);
  } else if (past_.keys) {
    add_cache_copy(list, past_, cache_, numbers.past_lengths, false);
  }
  add_attend(list, numbers, add_append(list, numbers, cache), cache);
  if (window_cache_) window_cache_->add_moves_after(list, cache, cache_);
  return list.finish();
}

// Only new rows and their positions can fault, so those are appended to an empty cache. Outside a
// prompt, a sliding cache's positions are explicit.
std::optional<runtime::Steps> OnnxDecoder::dry_run() const {
  if (!window_cache_ || past_.keys || !window_cache_->evicts()) return std::nullopt;
  StepList list;
  Numbers numbers = add_recount(list);
  numbers.kv_lengths = numbers.q_lengths;
  core::Axes shape = cache_.keys.shape;
  shape[core::token_axis] = tokens();
  add_append(list, numbers,
             {list.temporary(cache_.keys.dtype, shape), list.temporary(cache_.keys.dtype, shape)});
  return list.finish();
}

}  // namespace foveal::layers
