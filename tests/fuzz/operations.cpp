#include "operations.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/limits.hpp"

namespace foveal::fuzz {
namespace {

constexpr foveal_dtype f32 = FOVEAL_DTYPE_F32;
constexpr foveal_dtype i32 = FOVEAL_DTYPE_I32;

std::int64_t pieces(std::int64_t whole, std::int64_t piece) {
  return core::divide_up(whole, std::max<std::int64_t>(piece, 1));
}

}  // namespace

AnyOperation::AnyOperation(Choices& choices, Memory memory)
    : choices_(choices), tensors_(choices, memory) {
  choose_kind();
  std::visit([&](auto& typed) { header_ = detail::header(typed); }, operation_);
}

void AnyOperation::choose_kind() {
  switch (kind_) {
    case FOVEAL_OPERATION_ATTEND: operation_ = attend(); break;
    case FOVEAL_OPERATION_SUMMARIZE_MASK: operation_ = summarize_mask(); break;
    case FOVEAL_OPERATION_MERGE: operation_ = merge(); break;
    case FOVEAL_OPERATION_APPEND: operation_ = append(); break;
    case FOVEAL_OPERATION_NORM_ROTARY: operation_ = norm_rotary(); break;
    case FOVEAL_OPERATION_COPY_ROWS: operation_ = copy_rows(); break;
    case FOVEAL_OPERATION_ONNX_SPARSE_ATTENTION: operation_ = onnx_sparse_attention(); break;
    case FOVEAL_OPERATION_ONNX_GROUP_QUERY_ATTENTION:
      operation_ = onnx_group_query_attention();
      break;
    case FOVEAL_OPERATION_ONNX_ATTENTION: operation_ = onnx_attention(); break;
    case FOVEAL_OPERATION_POOL: operation_ = pool(); break;
    case FOVEAL_OPERATION_SCORE: operation_ = score(); break;
    case FOVEAL_OPERATION_TOP_K: operation_ = top_k(); break;
    case FOVEAL_OPERATION_SELECT: operation_ = select(); break;
    default: operation_ = qwen_sparse();
  }
}

Tensor AnyOperation::rows(foveal_dtype dtype, std::int64_t heads, std::int64_t channels) {
  Shape shape = is_packed_ ? Shape{tokens_, heads} : Shape{batch_, heads, tokens_};
  if (channels >= 0) shape.push_back(channels);
  return tensors_.make(dtype, shape);
}

Tensor AnyOperation::kv_lengths() {
  return tensors_.integers({batch_}, choices_.one_in(8) ? 0 : tokens_, keys_);
}

Tensor AnyOperation::q_lengths() {
  return is_packed_ ? Tensor{} : tensors_.maybe(tensors_.integers({batch_}, 0, tokens_));
}

Tensor AnyOperation::q_starts() { return is_packed_ ? starts(tokens_) : Tensor{}; }

Tensor AnyOperation::starts(std::int64_t tokens) {
  std::int64_t start = 0;
  return tensors_.make(i32, {batch_ + 1}, [&](std::int64_t place) {
    return place == 0 ? start : (start = choices_.between(start, tokens));
  });
}

Tensor AnyOperation::status() { return tensors_.maybe(tensors_.integers({1}, 0, 0)); }

AnyOperation::Cache AnyOperation::cache() {
  Cache made{};
  Shape shape{batch_, kv_heads_, keys_, 0};
  if (choices_.one_in(3)) {
    const std::int64_t page_size = choices_.pick({16, 1, 4});
    shape = {tensors_.size(1, 9), kv_heads_, page_size, 0};
    made.page_table = tensors_.integers({batch_, pieces(keys_, page_size)}, 0, shape[0] - 1);
    keys_ = pieces(keys_, page_size) * page_size;
  }
  const auto add = [&](Tensor& stored, Tensor& scales, std::int64_t channels) {
    const auto index =
        static_cast<std::size_t>(choices_.between(0, 3 * std::ssize(core::cache_formats())));
    const Format& format =
        index < core::cache_formats().size() ? core::cache_formats()[index] : format_of(dtype_);
    shape.back() = format.block_channels == 1
                       ? channels
                       : std::clamp<std::int64_t>(channels / 32, -1, 99) * format.block_bytes;
    stored = tensors_.make(format.dtype, shape);
    shape.back() = pieces(channels, FOVEAL_SCALE_GROUP);
    if (format.scales == FOVEAL_SCALES_PER_ROW) scales = tensors_.make(FOVEAL_DTYPE_F16, shape);
    if (format.scales == FOVEAL_SCALES_PER_HEAD)
      scales = tensors_.make(FOVEAL_DTYPE_F32, {kv_heads_});
  };
  add(made.k, made.k_scales, head_dim_);
  add(made.v, made.v_scales, value_dim_);
  return made;
}

// Each row has as many blocks as the next, and starts one column further.
Blocks AnyOperation::blocks() {
  const std::int64_t size = choices_.pick({16, 32, 64, 128});
  const std::int64_t layouts = choices_.one_in(2) ? q_heads_ : 1;
  const std::int64_t count = std::max<std::int64_t>(pieces(keys_, size), 1);
  const std::int64_t listed = choices_.between(0, count);
  return {.row_offsets =
              tensors_.make(i32, {layouts, count + 1},
                            [&](std::int64_t place) { return place % (count + 1) * listed; }),
          .columns = tensors_.make(i32, {layouts, count * listed},
                                   [&](std::int64_t place) { return place % count; }),
          .block_size = static_cast<std::uint32_t>(choices_.mostly(size))};
}

RmsNorm AnyOperation::norm(std::int64_t channels) {
  if (!choices_.one_in(2)) return {};
  return {.weight = tensors_.floats({channels}), .eps = choices_.mostly_real(0)};
}

Rotary AnyOperation::rotary(bool may_have_positions) {
  if (!choices_.one_in(2)) return {};
  const Shape shape{choices_.one_in(8) ? tokens_ : keys_, choices_.between(1, head_dim_ / 2)};
  return {.cos = tensors_.make(dtype_, shape),
          .sin = tensors_.make(dtype_, shape),
          .positions = may_have_positions && !is_packed_
                           ? tensors_.maybe(tensors_.integers({batch_, tokens_}, 0, shape[0] - 1))
                           : Tensor{},
          .interleaved = choices_.one_in(2)};
}

foveal_tuning AnyOperation::tuning() {
  return {.kernel = static_cast<foveal_kernel>(choices_.one_in(8) ? choices_.between(-1, 7) : 0),
          .key_splits = static_cast<std::uint32_t>(choices_.mostly(choices_.pick({0, 0, 1, 3}))),
          .tunables = choices_.one_in(16)
                          ? choices_.pick({"teams=1", "teams=4096,key_blocks=64", "teams", "=,",
                                           "channel_slices=3", "thread_rows=0", "stretch_length=1",
                                           "min_split_keys=4294967295", "workgroup_threads=7",
                                           "workgroups_per_core=4294967295", "staged_steps=-1"})
                          : nullptr};
}

Attend AnyOperation::attend() {
  is_packed_ = choices_.one_in(4);
  const Cache kept = cache();
  Attend call{.q = rows(dtype_, q_heads_, head_dim_),
              .k = kept.k,
              .v = kept.v,
              .out = rows(dtype_, q_heads_, value_dim_),
              .lse = tensors_.maybe(rows(f32, q_heads_)),
              .scale = choices_.mostly_real(0),
              .softcap = choices_.mostly_real(0),
              .causal = choices_.one_in(2),
              .alibi_slopes = tensors_.maybe(tensors_.floats({q_heads_})),
              .sinks = tensors_.maybe(tensors_.floats({q_heads_})),
              .gate = tensors_.maybe(rows(dtype_, q_heads_, value_dim_)),
              .kv_lengths = tensors_.maybe(kv_lengths()),
              .q_lengths = q_lengths(),
              .q_starts = q_starts(),
              .k_scales = kept.k_scales,
              .v_scales = kept.v_scales,
              .page_table = kept.page_table,
              .ring = choices_.one_in(8),
              .status = status(),
              .round_cache_to_f16 = choices_.one_in(4),
              .batch_invariant = choices_.one_in(4),
              .tuning = tuning()};
  if (call.ring || choices_.one_in(4)) {
    call.causal = true;
    call.window = choices_.mostly(choices_.between(1, keys_ - tokens_ + 1));
  }
  if (call.ring) call.kv_lengths = tensors_.integers({batch_}, 0, 3 * keys_);
  if (choices_.one_in(4)) {
    call.alignment = static_cast<foveal_alignment>(choices_.mostly(FOVEAL_ALIGN_TO_OFFSET));
    call.query_offsets = tensors_.maybe(tensors_.integers({batch_}, -9, keys_));
    if (call.query_offsets.rank == 0) call.query_offset = choices_.mostly(keys_ - tokens_);
  }
  if (choices_.one_in(4))
    call.mask = rows(choices_.one_in(2) ? dtype_ : FOVEAL_DTYPE_BOOL, 1, keys_);
  if (choices_.one_in(3)) {
    call.blocks = blocks();
  } else if (choices_.one_in(2)) {
    const Shape lists =
        is_packed_ ? Shape{tokens_, 1, budget_} : Shape{batch_, 1, tokens_, budget_};
    const std::int64_t first = choices_.between(-1, 3);
    call.indices =
        tensors_.make(i32, lists, [&](std::int64_t place) { return first + place % (keys_ + 1); });
  }
  add_visibility(call);
  return call;
}

void AnyOperation::add_visibility(Attend& call) {
  if (call.window == 0 && choices_.one_in(4)) {
    call.two_sided_window = {true, choices_.mostly(choices_.between(-1, keys_)),
                             choices_.mostly(choices_.between(-1, 9))};
  }
  if (choices_.one_in(4)) {
    const Shape ranges = is_packed_ ? Shape{tokens_, 2} : Shape{batch_, tokens_, 2};
    call.key_ranges = tensors_.integers(ranges, -2, keys_ + 2);
  }
  if (call.page_table.rank == 0 && call.k_scales.rank == 0 && choices_.one_in(4)) {
    call.k = tensors_.make(dtype_, {keys_, kv_heads_, head_dim_});
    call.v = tensors_.make(dtype_, {keys_, kv_heads_, value_dim_});
    call.kv_starts = starts(keys_);
  }
  if (call.mask.rank == 0) return;
  call.mask_factors = tensors_.maybe(tensors_.floats({q_heads_}));
  call.mask_summary = tensors_.maybe(summary());
  if (choices_.one_in(3)) call.max_visible_keys = choices_.mostly(budget_);
}

// Any bits have to be safe.
Tensor AnyOperation::summary() {
  return tensors_.integers({is_packed_ ? 1 : batch_, 1, pieces(tokens_, FOVEAL_SUMMARY_QUERIES),
                            pieces(keys_, FOVEAL_SUMMARY_KEYS)},
                           INT32_MIN, INT32_MAX);
}

SummarizeMask AnyOperation::summarize_mask() {
  is_packed_ = choices_.one_in(4);
  return {.mask = rows(choices_.one_in(2) ? dtype_ : FOVEAL_DTYPE_BOOL, 1, keys_),
          .summary = summary(),
          .packed = is_packed_,
          .adds_lowest_mask_value = choices_.one_in(2)};
}

Merge AnyOperation::merge() {
  const std::int64_t parts = choices_.one_in(32) ? choices_.pick({0, 128, 129}) : block_size_ % 6;
  for (std::int64_t part = 0; part < parts; ++part) {
    outputs_.push_back(part < 4 ? rows(dtype_, q_heads_, head_dim_) : outputs_.back());
    lses_.push_back(part < 4 ? rows(f32, q_heads_) : lses_.back());
  }
  return {.part_count = static_cast<std::uint32_t>(parts),
          .outputs = outputs_.data(),
          .lses = lses_.data(),
          .out = rows(dtype_, q_heads_, head_dim_),
          .lse = tensors_.maybe(rows(f32, q_heads_))};
}

Append AnyOperation::append() {
  is_packed_ = choices_.one_in(4);
  const Cache kept = cache();
  Append call{.k = rows(dtype_, kv_heads_, head_dim_),
              .v = rows(dtype_, kv_heads_, value_dim_),
              .k_cache = kept.k,
              .v_cache = kept.v,
              .kv_lengths = choices_.one_in(4) ? Tensor{} : kv_lengths(),
              .q_lengths = q_lengths(),
              .q_starts = q_starts(),
              .k_scales = kept.k_scales,
              .v_scales = kept.v_scales,
              .page_table = kept.page_table,
              .ring = choices_.one_in(4),
              .k_norm = norm(head_dim_),
              .rotary = rotary(true),
              .status = status()};
  if (choices_.one_in(2)) {
    call.q = rows(dtype_, q_heads_, head_dim_);
    call.q_out = choices_.one_in(2) ? call.q : rows(dtype_, q_heads_, head_dim_);
    call.q_norm = norm(head_dim_);
  }
  if (choices_.one_in(8)) call.v = call.v_cache = call.v_scales = {};
  return call;
}

NormRotary AnyOperation::norm_rotary() {
  is_packed_ = choices_.one_in(4);
  const Tensor x = rows(dtype_, q_heads_, head_dim_);
  return {.x = x,
          .out = choices_.one_in(2) ? x : rows(dtype_, q_heads_, head_dim_),
          .norm = norm(head_dim_),
          .rotary = rotary(true),
          .kv_lengths = tensors_.maybe(kv_lengths()),
          .q_lengths = q_lengths(),
          .q_starts = q_starts(),
          .status = status()};
}

CopyRows AnyOperation::copy_rows() {
  const Cache kept = cache();
  const std::int64_t run = choices_.between(1, 3);
  const std::int64_t last_position = std::max<std::int64_t>(keys_ - run, 0);
  const auto sequence_or_position = [&](std::int64_t place) {
    return choices_.between(0,
                            place % 2 == 0 ? std::max<std::int64_t>(batch_ - 1, 0) : last_position);
  };
  CopyRows call{.source = {.k = kept.k,
                           .v = kept.v,
                           .k_scales = kept.k_scales,
                           .v_scales = kept.v_scales,
                           .page_table = kept.page_table,
                           .ring = choices_.one_in(4)},
                .moves = tensors_.make(i32, {block_size_, 4}, sequence_or_position),
                .rows = choices_.mostly(run),
                .status = status()};
  if (choices_.one_in(3)) call.destination = call.source;
  return call;
}

Pool AnyOperation::pool() {
  return {.k = tensors_.floats({batch_, keys_, head_dim_}),
          .out = tensors_.floats({batch_, pieces(keys_, block_size_), head_dim_}),
          .block_size = choices_.mostly(block_size_),
          .kv_lengths = choices_.one_in(4) ? Tensor{} : kv_lengths(),
          .new_tokens = choices_.mostly(tokens_),
          .q_lengths = q_lengths(),
          .ring = choices_.one_in(4),
          .norm = norm(head_dim_),
          .rotary = rotary(false),
          .status = status()};
}

Score AnyOperation::score() {
  const std::int64_t count = pieces(keys_, block_size_);
  return {.index_q = rows(dtype_, q_heads_, head_dim_),
          .index_k = tensors_.floats({batch_, count, head_dim_}),
          .out = tensors_.make(f32, {batch_, tokens_, count}),
          .block_size = choices_.mostly(block_size_),
          .weights = tensors_.maybe(rows(dtype_, q_heads_)),
          .kv_lengths = tensors_.maybe(kv_lengths()),
          .q_lengths = q_lengths(),
          .status = status(),
          .tuning = tuning()};
}

TopK AnyOperation::top_k() {
  keys_ *= choices_.pick({1, 1, 60});
  return {.scores = tensors_.floats({batch_, keys_}),
          .out = tensors_.make(i32, {batch_, budget_}),
          .lengths = tensors_.maybe(kv_lengths()),
          .status = status(),
          .tuning = tuning()};
}

Select AnyOperation::select() {
  const Score scored = score();
  return {.index_q = scored.index_q,
          .index_k = scored.index_k,
          .out = rows(i32, 1, budget_ + block_size_ - 1),
          .budget = choices_.mostly(budget_),
          .block_size = scored.block_size,
          .fill_budget = choices_.one_in(2),
          .weights = scored.weights,
          .kv_lengths = scored.kv_lengths,
          .q_lengths = scored.q_lengths,
          .status = scored.status,
          .tuning = scored.tuning};
}

QwenSparse AnyOperation::qwen_sparse() {
  const Cache kept = cache();
  const bool is_ring = choices_.one_in(2);
  return {.q = rows(dtype_, q_heads_, head_dim_),
          .k = rows(dtype_, kv_heads_, head_dim_),
          .v = rows(dtype_, kv_heads_, value_dim_),
          .index_q = rows(dtype_, 2, head_dim_),
          .index_k = tensors_.floats({batch_, tokens_, head_dim_}),
          .out = rows(dtype_, q_heads_, value_dim_),
          .k_cache = kept.k,
          .v_cache = kept.v,
          .k_scales = kept.k_scales,
          .v_scales = kept.v_scales,
          .page_table = kept.page_table,
          .raw_index_cache =
              tensors_.floats({batch_, is_ring ? tokens_ + block_size_ - 1 : keys_, head_dim_}),
          .pooled_index_cache = tensors_.floats({batch_, pieces(keys_, block_size_), head_dim_}),
          .kv_lengths = kv_lengths(),
          .raw_index_ring = is_ring,
          .gate = tensors_.maybe(rows(dtype_, q_heads_, value_dim_)),
          .q_lengths = q_lengths(),
          .q_norm = norm(head_dim_),
          .k_norm = norm(head_dim_),
          .index_q_norm = norm(head_dim_),
          .index_k_norm = norm(head_dim_),
          .rotary = rotary(false),
          .budget = choices_.mostly(budget_),
          .block_size = choices_.mostly(block_size_),
          .fill_budget = choices_.one_in(2),
          .scale = choices_.mostly_real(0),
          .indices = tensors_.maybe(rows(i32, 1, budget_ + block_size_ - 1)),
          .status = status()};
}

template <class Node>
Node AnyOperation::onnx_decoder() {
  const auto hidden = [&](std::int64_t heads) {
    return tensors_.make(dtype_, {batch_, tokens_, heads * head_dim_});
  };
  Node node{};
  if (choices_.one_in(4)) {
    node.query = hidden(q_heads_ + 2 * kv_heads_);
  } else {
    node.query = hidden(q_heads_);
    node.key = hidden(kv_heads_);
    node.value = hidden(kv_heads_);
  }
  node.output = hidden(q_heads_);
  node.past_key = tensors_.make(dtype_, {batch_, kv_heads_, keys_, head_dim_});
  node.past_value = tensors_.make(dtype_, {batch_, kv_heads_, keys_, head_dim_});
  node.total_sequence_length = choices_.mostly(keys_);
  node.num_heads = choices_.mostly(q_heads_);
  node.kv_num_heads = choices_.mostly(kv_heads_);
  node.scale = choices_.mostly_real(0);
  node.status = status();
  node.do_rotary = choices_.one_in(2);
  node.rotary_interleaved = choices_.one_in(2);
  if (node.do_rotary) {
    node.cos_cache = tensors_.make(dtype_, {keys_, head_dim_ / 2});
    node.sin_cache = tensors_.make(dtype_, {keys_, head_dim_ / 2});
  }
  return node;
}

onnx::SparseAttention AnyOperation::onnx_sparse_attention() {
  auto node = onnx_decoder<onnx::SparseAttention>();
  const Blocks layout = blocks();
  node.block_row_indices = layout.row_offsets;
  node.block_col_indices = layout.columns;
  node.sparse_block_size = choices_.mostly(layout.block_size);
  node.key_total_sequence_lengths = kv_lengths();
  return node;
}

onnx::GroupQueryAttention AnyOperation::onnx_group_query_attention() {
  auto node = onnx_decoder<onnx::GroupQueryAttention>();
  node.seqlens_k = tensors_.integers({batch_}, tokens_ - 1, keys_ - 1);
  node.position_ids =
      tensors_.maybe(tensors_.integers({batch_, tokens_}, 0, keys_ - 1, FOVEAL_DTYPE_I64));
  node.attention_bias = tensors_.maybe(rows(dtype_, 1, keys_));
  node.head_sink = tensors_.maybe(tensors_.make(dtype_, {q_heads_}));
  if (choices_.one_in(2)) {
    const Shape shape{batch_, kv_heads_, keys_ + choices_.between(0, 3), head_dim_};
    node.present_key = tensors_.make(dtype_, shape);
    node.present_value = tensors_.make(dtype_, shape);
  }
  if (choices_.one_in(8)) node.past_key = node.past_value = {};
  node.softcap = choices_.mostly_real(0);
  node.local_window_size = choices_.mostly(choices_.pick({-1, 0, 5}));
  node.smooth_softmax = choices_.one_in(4);
  return node;
}

onnx::Attention AnyOperation::onnx_attention() {
  const bool has_three_axes = choices_.one_in(2);
  const auto input = [&](std::int64_t heads, std::int64_t length, std::int64_t channels) {
    return tensors_.make(dtype_, has_three_axes ? Shape{batch_, length, heads * channels}
                                                : Shape{batch_, heads, length, channels});
  };
  const auto kept = [&](std::int64_t length, std::int64_t channels) {
    return tensors_.make(dtype_, {batch_, kv_heads_, length, channels});
  };
  onnx::Attention node{.q = input(q_heads_, tokens_, head_dim_),
                       .k = input(kv_heads_, keys_, head_dim_),
                       .v = input(kv_heads_, keys_, value_dim_),
                       .y = input(q_heads_, tokens_, value_dim_),
                       .is_causal = choices_.one_in(2),
                       .q_num_heads = choices_.mostly(q_heads_),
                       .kv_num_heads = choices_.mostly(kv_heads_),
                       .scale = choices_.mostly_real(0),
                       .softcap = choices_.mostly_real(0),
                       .status = status()};
  const std::int64_t past = choices_.one_in(2) ? tensors_.size(0, 20) : -1;
  if (past >= 0) {
    node.past_key = kept(past, head_dim_);
    node.past_value = kept(past, value_dim_);
    keys_ += past;
  } else {
    node.nonpad_kv_seqlen = tensors_.maybe(tensors_.integers({batch_}, 0, keys_, FOVEAL_DTYPE_I64));
  }
  if (choices_.one_in(2)) {
    node.present_key = kept(keys_, head_dim_);
    node.present_value = kept(keys_, value_dim_);
  }
  if (choices_.one_in(3)) {
    const std::int64_t covered = choices_.one_in(2) ? keys_ / 2 : keys_;
    node.attn_mask = rows(choices_.one_in(2) ? dtype_ : FOVEAL_DTYPE_BOOL, 1, covered);
  }
  return node;
}

}  // namespace foveal::fuzz
