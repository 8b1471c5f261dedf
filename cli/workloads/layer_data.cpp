#include "workloads/layer_data.hpp"

#include <algorithm>
#include <cmath>

#include "check/compare.hpp"
#include "check/trial.hpp"
#include "core/arithmetic.hpp"
#include "reference/reference.hpp"

namespace foveal::cli {
namespace {

using check::f16;
using check::f32;

constexpr std::int64_t q_heads = 24;
constexpr std::int64_t kv_heads = 2;
constexpr std::int64_t head_dim = 256;
constexpr std::int64_t index_heads = 4;
constexpr std::int64_t index_head_dim = 128;
constexpr std::int64_t rotary_pairs = 32;
constexpr std::int64_t budget = 2048;
constexpr std::int64_t block_size = 4;

// A call with copies of its buffers in host memory.
template <class Validated>
struct Downloaded {
  template <class Given>
  explicit Downloaded(Given given)
      : call(std::get<Validated>(core::validate(detail::header(given)))) {
    for (core::Tensor* tensor : Validated::tensors(call)) {
      if (!tensor->buffer) continue;
      std::vector<std::byte>& bytes = memory.emplace_back(tensor->buffer->size_bytes());
      tensor->buffer->read(0, bytes);
      tensor->host = bytes.data();
    }
  }

  Validated call;
  std::deque<std::vector<std::byte>> memory;
};

std::vector<std::byte> contents_of(const Tensor& tensor) {
  std::vector<std::byte> bytes(bytes_of(tensor));
  detail::check(foveal_read_buffer(tensor.buffer, 0, bytes.data(), bytes.size()));
  return bytes;
}

Tensor with_one_head(Tensor keys) {
  std::ranges::copy(Shape{keys.shape[0], 1, keys.shape[1], keys.shape[2]}, std::begin(keys.shape));
  keys.rank = 4;
  return keys;
}

}  // namespace

LayerData::LayerData(Device device, std::int64_t q_length, std::int64_t kv_length,
                     std::uint64_t rotation_bytes)
    : device_(std::move(device)),
      queries_(room(f16, {1, q_heads, q_length, head_dim})),
      index_queries_(room(f32, {1, index_heads, q_length, index_head_dim})),
      indices_(room(FOVEAL_DTYPE_I32, {1, 1, q_length, budget + block_size - 1})),
      out_(room(f16, {1, q_heads, q_length, head_dim})),
      dense_out_(room(f16, {1, q_heads, q_length, head_dim})) {
  const auto norm = [&](std::int64_t channels) {
    const Tensor weight = tensor(f32, {channels});
    return RmsNorm{.weight = upload(weight, drawn(weight, random_, [] { return 1; }))};
  };
  const Tensor table = tensor(f32, {kv_length, rotary_pairs});
  const auto waves = [&] {
    return upload(table, drawn(table, random_, [&] { return std::cos(100 * random_.normal()); }));
  };
  const Tensor quants = tensor(FOVEAL_DTYPE_I8, {1, kv_heads, kv_length, head_dim});
  const Tensor scales = tensor(f16, {1, kv_heads, kv_length, head_dim / FOVEAL_SCALE_GROUP});
  const QwenSparse layer{
      .q = normal(f16, {1, q_heads, q_length, head_dim}),
      .k = normal(f16, {1, kv_heads, q_length, head_dim}),
      .v = normal(f16, {1, kv_heads, q_length, head_dim}),
      .index_q = normal(f16, {1, index_heads, q_length, index_head_dim}),
      .index_k = normal(f16, {1, q_length, index_head_dim}),
      .out = room(f16, {1, q_heads, q_length, head_dim}),
      .k_cache = quants,
      .v_cache = quants,
      .k_scales = scales,
      .v_scales = scales,
      .raw_index_cache = normal(f16, {1, kv_length, index_head_dim}),
      .pooled_index_cache = tensor(f32, {1, kv_length / block_size, index_head_dim}),
      .kv_lengths =
          upload(tensor(FOVEAL_DTYPE_I32, {1}), bytes_from({static_cast<std::int32_t>(kv_length)})),
      .gate = normal(f16, {1, q_heads, q_length, head_dim}),
      .q_norm = norm(head_dim),
      .k_norm = norm(head_dim),
      .index_q_norm = norm(index_head_dim),
      .index_k_norm = norm(index_head_dim),
      .rotary = {.cos = waves(), .sin = waves()}};

  const auto copies_for = [&](std::uint64_t bytes) {
    return std::max<std::size_t>(core::divide_up(rotation_bytes, bytes), 1);
  };
  layers_.assign(copies_for(bytes_of(layer.pooled_index_cache)), layer);
  repeat(&QwenSparse::pooled_index_cache, layers_.size(), [&] { return random_.normal(); });
  const std::size_t cache_copies = copies_for(2 * bytes_of(quants));
  for (const auto member : {&QwenSparse::k_cache, &QwenSparse::v_cache})
    repeat(member, cache_copies, [&] { return random_.int8_quant(); });
  for (const auto member : {&QwenSparse::k_scales, &QwenSparse::v_scales})
    repeat(member, cache_copies, [&] { return random_.int8_scale(); });
}

Tensor LayerData::room(foveal_dtype dtype, const Shape& shape) {
  return buffers_.emplace_back(device_.create_buffer(bytes_of(tensor(dtype, shape))))
      .tensor(dtype, shape);
}

Tensor LayerData::upload(Tensor tensor, const std::vector<std::byte>& bytes) {
  const Buffer& buffer = buffers_.emplace_back(device_.create_buffer(bytes.size()));
  buffer.write(bytes.data(), bytes.size());
  tensor.buffer = buffer.handle();
  return tensor;
}

Tensor LayerData::normal(foveal_dtype dtype, const Shape& shape) {
  const Tensor rows = tensor(dtype, shape);
  return upload(rows, drawn(rows, random_, [&] { return random_.normal(); }));
}

void LayerData::repeat(Tensor QwenSparse::* member, std::size_t copies,
                       const std::function<double()>& number) {
  const std::vector<std::byte> bytes = drawn(layers_.front().*member, random_, number);
  for (std::size_t copy = 0; copy < layers_.size(); ++copy) {
    Tensor& cached = layers_[copy].*member;
    cached = copy < copies ? upload(cached, bytes) : layers_[copy % copies].*member;
  }
}

Append LayerData::append(std::size_t copy) const {
  const QwenSparse& whole = layers_[copy];
  return {.k = whole.k,
          .v = whole.v,
          .k_cache = whole.k_cache,
          .v_cache = whole.v_cache,
          .kv_lengths = whole.kv_lengths,
          .k_scales = whole.k_scales,
          .v_scales = whole.v_scales,
          .k_norm = whole.k_norm,
          .rotary = whole.rotary,
          .q = whole.q,
          .q_out = queries_,
          .q_norm = whole.q_norm};
}

NormRotary LayerData::index_queries(std::size_t copy) const {
  const QwenSparse& whole = layers_[copy];
  return {.x = whole.index_q,
          .out = index_queries_,
          .norm = whole.index_q_norm,
          .rotary = whole.rotary,
          .kv_lengths = whole.kv_lengths};
}

Append LayerData::index_append(std::size_t copy) const {
  const QwenSparse& whole = layers_[copy];
  return {.k = with_one_head(whole.index_k),
          .k_cache = with_one_head(whole.raw_index_cache),
          .kv_lengths = whole.kv_lengths};
}

Pool LayerData::pool(std::size_t copy) const {
  const QwenSparse& whole = layers_[copy];
  return {.k = whole.raw_index_cache,
          .out = whole.pooled_index_cache,
          .block_size = block_size,
          .kv_lengths = whole.kv_lengths,
          .new_tokens = whole.index_k.shape[1],
          .norm = whole.index_k_norm,
          .rotary = whole.rotary};
}

Select LayerData::select(std::size_t copy) const {
  return {.index_q = index_queries_,
          .index_k = layers_[copy].pooled_index_cache,
          .out = indices_,
          .budget = budget,
          .block_size = block_size,
          .kv_lengths = layers_[copy].kv_lengths};
}

Attend LayerData::dense(std::size_t copy) const {
  const QwenSparse& whole = layers_[copy];
  return {.q = queries_,
          .k = whole.k_cache,
          .v = whole.v_cache,
          .out = dense_out_,
          .causal = true,
          .gate = whole.gate,
          .kv_lengths = whole.kv_lengths,
          .k_scales = whole.k_scales,
          .v_scales = whole.v_scales};
}

Attend LayerData::attend(std::size_t copy) const {
  Attend call = dense(copy);
  call.out = out_;
  call.indices = indices_;
  return call;
}

void LayerData::check_results() const {
  const std::int64_t last = queries_.shape[2] - 1;
  check::compare_query(Downloaded<core::Select>(select(0)).call, 0, last,
                       check::Ties::within_error);
  for (const Attend& given : {attend(0), dense(0)}) {
    const Downloaded<core::Attend> ran(given);
    reference::Attention expected(ran.call);
    const double error = check::row_error(expected, {0, q_heads - 1, last, 0}).values;
    check::Trial::expect(error <= reference::tolerance(ran.call),
                         core::format("attention is off by {:.3g}", error));
  }
  check::Trial::expect(contents_of(out_) == contents_of(layers_.front().out),
                       "the layer differs from its steps");
}

}  // namespace foveal::cli
