#include "layers/qwen_sparse.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::layers {
namespace {

using core::Access;
using core::Argument;
using core::channel_axis;
using core::require;
using core::Tensor;
using core::token_axis;
namespace forms = core::forms;

constexpr std::int64_t default_budget = 2048;
constexpr std::int64_t default_block_size = 4;
constexpr core::Form page_table_form{2, {core::sequence_axis, token_axis}, "[batch, max_pages]"};
constexpr core::Form centers_form{
    3, {core::sequence_axis, core::head_axis, channel_axis}, "[batch, heads, head size]"};

foveal_rms_norm norm_in(StepList& list, const core::RmsNorm& norm) {
  return {.weight = list.view(norm.weight, forms::per_channel), .eps = norm.weight ? norm.eps : 0};
}

foveal_tensor scales_in(StepList& list, const Tensor& scales) {
  return list.view(scales, scales.dtype == FOVEAL_DTYPE_F32 ? forms::per_head : forms::rows);
}

}  // namespace

QwenSparse::QwenSparse(const foveal_qwen_sparse& given)
    : status_(core::read_status(given.status)),
      budget_(given.budget != 0 ? given.budget : default_budget),
      block_size_(given.block_size != 0 ? given.block_size : default_block_size),
      fill_budget_(given.fill_budget),
      raw_is_ring_(given.raw_index_ring),
      scale_(given.scale) {
  read_attention(given);
  read_indexer(given);
  rotary_ = core::read_rotary(given.rotary, index_q_, batch_);
  position_cache_ =
      Argument("position_cache", given.position_cache, core::padded_axis_positions, Access::update)
          .of_i32()
          .of_shape({batch_.size, 1, given.raw_index_cache.shape[1], core::position_axes});
  position_cache_ = position_cache_.narrowed(token_axis, 0, raw_.shape[token_axis]);
  require(static_cast<bool>(position_cache_) == static_cast<bool>(rotary_.positions),
          "rotary.positions and position_cache go together, but only one is given");
}

// The steps check what they take by the same name.
void QwenSparse::read_attention(const foveal_qwen_sparse& given) {
  q_ = Argument("q", given.q, forms::rows).required().of_floats();
  core::check_row_limits(q_);
  v_ = Argument("v", given.v, forms::rows).required();
  gate_ = Argument("gate", given.gate, forms::rows);
  out_ = Argument("out", given.out, forms::rows, Access::write).required();
  batch_ = core::read_batch(q_, given.q_lengths, {});
  cache_ = core::read_cache({"k_cache", "v_cache", given.k_cache, given.v_cache, given.k_scales,
                             given.v_scales, given.page_table, false},
                            q_, batch_.size, Access::update);
  batch_.kv_lengths = core::read_kv_lengths(given.kv_lengths, batch_, cache_.capacity());
  require(static_cast<bool>(batch_.kv_lengths), "kv_lengths is missing");
  key_centers_ = Argument("key_centers", given.key_centers, centers_form, Access::update)
                     .of_shape({batch_.size, cache_.heads(), 1, q_.shape[channel_axis]});
  require(!key_centers_ || key_centers_.dtype == FOVEAL_DTYPE_F32,
          "key_centers is {}, but must be f32", core::name_of(key_centers_.dtype));
  k_ = Argument("k", given.k, forms::rows)
           .required()
           .of_floats()
           .of_shape({batch_.size, cache_.heads(), batch_.tokens, q_.channels()});
  q_norm_ = core::read_norm("q_norm", given.q_norm, q_);
  k_norm_ = core::read_norm("k_norm", given.k_norm, k_);
}

void QwenSparse::read_indexer(const foveal_qwen_sparse& given) {
  const std::int64_t list_length = core::checked_list_length(budget_, block_size_);
  const std::int64_t head_dim = given.index_q.shape[channel_axis];
  index_q_ = Argument("index_q", given.index_q, forms::rows)
                 .required()
                 .of_floats()
                 .of_shape({batch_.size, given.index_q.shape[1], batch_.tokens, head_dim});
  core::check_row_limits(index_q_);
  const auto read_keys = [&](const char* name, const foveal_tensor& keys, std::int64_t length,
                             Access access) -> Tensor {
    return Argument(name, keys, forms::index_keys, access)
        .required()
        .of_floats()
        .of_shape({batch_.size, 1, length, head_dim});
  };
  index_k_ = read_keys("index_k", given.index_k, batch_.tokens, Access::read);
  raw_ = read_keys("raw_index_cache", given.raw_index_cache, given.raw_index_cache.shape[1],
                   Access::update);
  pooled_ = read_keys("pooled_index_cache", given.pooled_index_cache,
                      given.pooled_index_cache.shape[1], Access::update);
  const std::int64_t blocks = cache_.capacity() / block_size_;
  require(pooled_.shape[token_axis] >= blocks,
          "pooled_index_cache has room for {} blocks, but a capacity of {} needs {}",
          pooled_.shape[token_axis], cache_.capacity(), blocks);
  pooled_ = pooled_.narrowed(token_axis, 0, blocks);
  if (!raw_is_ring_) {
    require(raw_.shape[token_axis] >= cache_.capacity(),
            "raw_index_cache has {} slots, but the capacity is {}, and raw_index_ring is not set",
            raw_.shape[token_axis], cache_.capacity());
    raw_ = raw_.narrowed(token_axis, 0, cache_.capacity());
  }
  index_q_norm_ = core::read_norm("index_q_norm", given.index_q_norm, index_q_);
  index_k_norm_ = core::read_norm("index_k_norm", given.index_k_norm, index_k_);
  indices_ = Argument("indices", given.indices, forms::rows, Access::write)
                 .of_i32()
                 .of_shape({batch_.size, 1, batch_.tokens, list_length});
  // A budget past the capacity would only add padding to lists that nobody sees.
  if (!indices_) budget_ = std::min(budget_, (blocks + 1) * block_size_);
}

std::vector<Tensor*> QwenSparse::tensors() {
  return {&q_,
          &k_,
          &v_,
          &gate_,
          &out_,
          &index_q_,
          &index_k_,
          &raw_,
          &pooled_,
          &indices_,
          &status_,
          &cache_.k,
          &cache_.v,
          &cache_.k_scales,
          &cache_.v_scales,
          &cache_.page_table,
          &batch_.kv_lengths,
          &batch_.q_lengths,
          &q_norm_.weight,
          &k_norm_.weight,
          &index_q_norm_.weight,
          &index_k_norm_.weight,
          &rotary_.cos,
          &rotary_.sin,
          &rotary_.positions,
          &position_cache_,
          &key_centers_};
}

foveal_rotary QwenSparse::rotary_in(StepList& list, const Tensor& positions) const {
  constexpr core::Form one_axis{2, {core::sequence_axis, token_axis}, "[batch, length]"};
  return {.cos = list.view(rotary_.cos, forms::rotary_table),
          .sin = list.view(rotary_.sin, forms::rotary_table),
          .positions =
              list.view(positions, rotary_.has_axes() ? core::padded_axis_positions : one_axis),
          .interleaved = rotary_.interleaved,
          .height_pairs = static_cast<std::uint32_t>(rotary_.height_pairs),
          .width_pairs = static_cast<std::uint32_t>(rotary_.width_pairs),
          .interleaved_axes = rotary_.interleaved_axes};
}

// A block is rotated at its first token's position, which may have come in an earlier step.
void QwenSparse::add_keeping_positions(StepList& list) const {
  core::Append step{.k = rotary_.positions,
                    .cache = {.k = position_cache_, .is_ring = raw_is_ring_},
                    .batch = batch_,
                    .status = status_};
  step.k.shape = {batch_.size, 1, batch_.tokens, core::position_axes};
  step.k.dtype = step.cache.k.dtype = FOVEAL_DTYPE_F32;  // Whose bits `append` leaves as they are.
  list.add(std::move(step));
}

// With the lengths and the status word.
template <class Step>
core::Operation& QwenSparse::add_step(StepList& list, Step step) const {
  step.kv_lengths = list.per_sequence(batch_.kv_lengths);
  step.q_lengths = list.per_sequence(batch_.q_lengths);
  step.status = list.view(status_, forms::single);
  return list.add(step.operation);
}

void QwenSparse::add_pooling(StepList& list) const {
  // To `pool`, no new tokens would mean all, so a step without any gives it no sequences.
  const auto view = [&](const Tensor& tensor, const core::Form& form) {
    return list.view(tensor.narrowed(core::sequence_axis, 0, batch_.tokens != 0 ? batch_.size : 0),
                     form);
  };
  // The new positions are not there yet, so the host must not look at them.
  Tensor positions =
      position_cache_.narrowed(core::sequence_axis, 0, batch_.tokens != 0 ? batch_.size : 0);
  positions.host = nullptr;
  const foveal_pool pool{.operation = FOVEAL_POOL,
                         .k = view(raw_, forms::index_keys),
                         .out = view(pooled_, forms::index_keys),
                         .block_size = block_size_,
                         .kv_lengths = view(batch_.kv_lengths, forms::per_sequence),
                         .new_tokens = std::max<std::int64_t>(batch_.tokens, 1),
                         .q_lengths = view(batch_.q_lengths, forms::per_sequence),
                         .ring = raw_is_ring_,
                         .norm = norm_in(list, index_k_norm_),
                         .rotary = rotary_in(list, positions),
                         .status = list.view(status_, forms::single)};
  list.add(pool.operation);
}

// Returns the index lists.
Tensor QwenSparse::add_selection(StepList& list) const {
  const Tensor queries = list.temporary(FOVEAL_DTYPE_F32, index_q_.shape);
  Tensor indices = indices_;
  if (!indices)
    indices = list.temporary(FOVEAL_DTYPE_I32,
                             {batch_.size, 1, batch_.tokens, budget_ + block_size_ - 1});
  add_step(list, foveal_norm_rotary{.operation = FOVEAL_NORM_ROTARY,
                                    .x = list.view(index_q_),
                                    .out = list.view(queries),
                                    .norm = norm_in(list, index_q_norm_),
                                    .rotary = rotary_in(list, rotary_.positions)});
  add_step(list, foveal_append{.operation = FOVEAL_APPEND,
                               .k = list.view(index_k_),
                               .k_cache = list.view(raw_),
                               .ring = raw_is_ring_});
  if (position_cache_) add_keeping_positions(list);
  add_pooling(list);
  add_step(list, foveal_select{.operation = FOVEAL_SELECT,
                               .index_q = list.view(queries),
                               .index_k = list.view(pooled_, forms::index_keys),
                               .out = list.view(indices),
                               .budget = budget_,
                               .block_size = block_size_,
                               .fill_budget = fill_budget_});
  // The lists are not written yet, so the host must not look at them.
  indices.host = nullptr;
  return indices;
}

// The centre shifts all of a query's scores alike, which the softmax does not notice.
core::BasisChange QwenSparse::add_centering(StepList& list) const {
  if (!key_centers_) return {};
  Tensor new_keys = list.temporary(
      FOVEAL_DTYPE_F32, {batch_.size, cache_.heads(), batch_.tokens, q_.shape[channel_axis]});
  add_step(list, foveal_norm_rotary{.operation = FOVEAL_NORM_ROTARY,
                                    .x = list.view(k_),
                                    .out = list.view(new_keys),
                                    .norm = norm_in(list, k_norm_),
                                    .rotary = rotary_in(list, rotary_.positions)});
  new_keys.access = Access::read;
  list.add(core::FindCenters{new_keys, key_centers_, batch_});
  core::BasisChange basis{
      .centers = key_centers_,
      .rotated_channels = core::BasisChange::rotation_for(cache_.key_format(), q_.channels()),
      .rotates_queries = true};
  basis.centers.access = Access::read;
  return basis;
}

runtime::Steps QwenSparse::steps() const {
  StepList list;
  const core::BasisChange basis = add_centering(list);
  // A rotation can take a query out of f16's range.
  const Tensor queries =
      list.temporary(basis.rotated_channels != 0 ? FOVEAL_DTYPE_F32 : q_.dtype, q_.shape);
  core::Operation& append =
      add_step(list, foveal_append{.operation = FOVEAL_APPEND,
                                   .k = list.view(k_),
                                   .v = list.view(v_),
                                   .k_cache = list.view(cache_.k),
                                   .v_cache = list.view(cache_.v),
                                   .k_scales = scales_in(list, cache_.k_scales),
                                   .v_scales = scales_in(list, cache_.v_scales),
                                   .page_table = list.view(cache_.page_table, page_table_form),
                                   .k_norm = norm_in(list, k_norm_),
                                   .rotary = rotary_in(list, rotary_.positions),
                                   .q = list.view(q_),
                                   .q_out = list.view(queries),
                                   .q_norm = norm_in(list, q_norm_)});
  std::get<core::Append>(append).basis = basis;
  const Tensor indices = add_selection(list);
  add_step(list, foveal_attend{.operation = FOVEAL_ATTEND,
                               .q = list.view(queries),
                               .k = list.view(cache_.k),
                               .v = list.view(cache_.v),
                               .out = list.view(out_),
                               .scale = scale_,
                               .causal = true,
                               .gate = list.view(gate_),
                               .indices = list.view(indices),
                               .k_scales = scales_in(list, cache_.k_scales),
                               .v_scales = scales_in(list, cache_.v_scales),
                               .page_table = list.view(cache_.page_table, page_table_form)});
  return list.finish();
}

}  // namespace foveal::layers
