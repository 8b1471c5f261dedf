#include "layers/onnx_decoder.hpp"

#include "core/limits.hpp"
#include "layers/onnx_tensors.hpp"

namespace foveal::layers {

using core::head_axis;
using core::Tensor;
namespace forms = core::forms;

std::vector<Tensor*> OnnxDecoder::tensors() {
  return {&query_,         &key_,         &value_,    &output_,
          &key_cache_,     &value_cache_, &past_key_, &past_value_,
          &lengths_,       &cos_,         &sin_,      &position_ids_,
          &bias_,          &head_sink_,   &status_,   &blocks_.row_offsets,
          &blocks_.columns};
}

std::string OnnxDecoder::describe(std::uint32_t faults) const {
  return describe_onnx_faults(faults, lengths_);
}

void OnnxDecoder::trim(runtime::TableRows& rows) {
  if (!position_ids_ && cos_.shape[core::token_axis] > total_) {
    for (Tensor* table : {&cos_, &sin_}) *table = table->sliced(core::token_axis, 0, total_);
  }
  const std::int64_t entries = is_prompt() ? 1 : batch();
  const Tensor& given = position_ids_ ? position_ids_ : lengths_;
  if (query_.is_empty() || !runtime::TableRows::can_trim(cos_, sin_, !given.buffer) ||
      cos_.shape[core::token_axis] <= entries * tokens() + runtime::TableRows::few_rows)
    return;
  const Tensor numbers = rows.on_host(given);
  std::vector<std::int64_t> positions;
  for (std::int64_t entry = 0; entry < entries; ++entry) {
    for (std::int64_t token = 0; token < tokens(); ++token) {
      const std::int64_t number = numbers.host_integer({entry, 0, token, 0});
      const std::int64_t position = position_ids_ ? number + (is_prompt() ? token : 0)
                                                  : number + length_addend_ - tokens() + token;
      if (position < 0 || position >= cos_.shape[core::token_axis]) return;
      positions.push_back(position);
    }
  }
  // A prompt counts up from its first id.
  position_ids_ = rows.gather(cos_, sin_, {entries, 1, is_prompt() ? 1 : tokens(), 1}, positions);
}

void OnnxDecoder::widen() {
  total_ = most_total_;
  for (Tensor* cache : {&key_cache_, &value_cache_, &past_key_, &past_value_}) {
    if (!*cache) continue;
    cache->shape[core::token_axis] = total_;
    cache->buffer = nullptr;
  }
  bias_ = bias_.sliced(core::channel_axis, 0, 1);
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
                  .q_lengths = from_lengths(0, tokens()),
                  .sinks = head_sink_};
  if (past_key_) numbers.past_lengths = from_lengths(-new_keys(), total_);
  if (position_ids_) {
    Tensor ids = position_ids_;
    ids.shape = {batch(), 1, tokens(), 1};
    numbers.positions = list.derive(recount, {.source = ids,
                                              .valid = {0, core::max_length},
                                              .step = is_prompt() ? 1 : 0,
                                              .kept = {0, core::max_length}});
  }
  if (has_zero_sinks_) {
    // An integer zero is a float zero, and any source will do.
    Tensor any = lengths_.sliced(core::entry_axis, 0, std::min<std::int64_t>(batch(), 1));
    numbers.sinks = list.derive(recount, {.source = any, .valid = {INT32_MIN, INT32_MAX}});
    numbers.sinks.dtype = FOVEAL_DTYPE_F32;
    numbers.sinks.shape = {1, q_heads_, 1, 1};
  }
  list.add(std::move(recount));
  return numbers;
}

// Returns the queries to attend with.
Tensor OnnxDecoder::add_append(StepList& list, const Numbers& numbers) const {
  constexpr core::Form per_token{2, {core::entry_axis, core::token_axis}, ""};
  const Tensor heads = split_heads(query_, key_ ? q_heads_ : q_heads_ + 2 * kv_heads_);
  const auto new_rows = [&](const Tensor& separate, std::int64_t first_head) {
    return separate ? split_heads(separate, kv_heads_)
                    : heads.sliced(head_axis, first_head, first_head + kv_heads_);
  };
  Tensor queries = heads.sliced(head_axis, 0, q_heads_);
  Tensor turned = cos_ ? list.temporary(queries.dtype, queries.shape) : Tensor{};
  const foveal_rotary rotary{.cos = list.view(cos_, forms::rotary_table),
                             .sin = list.view(sin_, forms::rotary_table),
                             .positions = list.view(numbers.positions, per_token),
                             .interleaved = interleaved_};
  if (new_keys() != tokens()) {
    if (!turned) return queries;
    const foveal_norm_rotary turn{.operation = FOVEAL_NORM_ROTARY,
                                  .x = list.view(queries),
                                  .out = list.view(turned),
                                  .rotary = rotary,
                                  .kv_lengths = list.per_entry(numbers.kv_lengths),
                                  .q_lengths = list.per_entry(numbers.q_lengths),
                                  .status = list.view(status_, forms::single)};
    list.add(turn.operation);
    return turned;
  }
  const foveal_append append{.operation = FOVEAL_APPEND,
                             .k = list.view(new_rows(key_, q_heads_)),
                             .v = list.view(new_rows(value_, q_heads_ + kv_heads_)),
                             .k_cache = list.view(key_cache_),
                             .v_cache = list.view(value_cache_),
                             .kv_lengths = list.per_entry(numbers.kv_lengths),
                             .q_lengths = list.per_entry(numbers.q_lengths),
                             .rotary = rotary,
                             .q = list.view(turned ? queries : Tensor{}),
                             .q_out = list.view(turned),
                             .status = list.view(status_, forms::single)};
  list.add(append.operation);
  return turned ? turned : queries;
}

runtime::Steps OnnxDecoder::steps() const {
  constexpr core::Form per_layout{2, {head_axis, core::channel_axis}, ""};
  StepList list;
  const Numbers numbers = add_recount(list);
  if (past_key_) {
    const foveal_append copy{.operation = FOVEAL_APPEND,
                             .k = list.view(past_key_),
                             .v = list.view(past_value_),
                             .k_cache = list.view(key_cache_),
                             .v_cache = list.view(value_cache_),
                             .kv_lengths = list.per_entry(numbers.past_lengths),
                             .q_lengths = list.per_entry(numbers.past_lengths),
                             .status = list.view(status_, forms::single)};
    list.add(copy.operation);
  }
  const Tensor queries = add_append(list, numbers);
  const foveal_attend attend{.operation = FOVEAL_ATTEND,
                             .q = list.view(queries),
                             .k = list.view(key_cache_),
                             .v = list.view(value_cache_),
                             .out = list.view(split_heads(output_, q_heads_)),
                             .scale = scale_,
                             .softcap = softcap_,
                             .causal = true,
                             .window = window_,
                             .mask = list.view(bias_),
                             .sinks = list.view(numbers.sinks, forms::per_head),
                             .blocks = {.row_offsets = list.view(blocks_.row_offsets, per_layout),
                                        .columns = list.view(blocks_.columns, per_layout),
                                        .block_size = static_cast<std::uint32_t>(blocks_.size)},
                             .kv_lengths = list.per_entry(numbers.kv_lengths),
                             .q_lengths = list.per_entry(numbers.q_lengths),
                             .status = list.view(status_, forms::single),
                             .adds_lowest_mask_value = true};
  list.add(attend.operation);
  return list.finish();
}

}  // namespace foveal::layers
