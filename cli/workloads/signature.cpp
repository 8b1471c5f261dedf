#include "workloads/signature.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/operation.hpp"

namespace foveal::cli {
namespace {

// So that nonsense reaches the library's checks without overflowing here.
std::int64_t bounded(std::int64_t size) {
  return std::clamp<std::int64_t>(size, -1, core::max_length + 1);
}

std::int64_t stored_keys(const Workload& workload) {
  constexpr std::int64_t ggml_padding = 256;
  return workload.visibility == Visibility::ggml_mask
             ? core::round_up(bounded(workload.kv_length), ggml_padding)
             : std::max(workload.capacity, workload.kv_length);
}

// Its strides are spelt out, so that V can be a view of K.
Tensor rows_of(const Workload& workload, foveal_dtype dtype, const core::Axes& shape) {
  const auto [sequences, heads, tokens, channels] = shape;
  const std::int64_t row = std::min(channels, 2 * core::max_head_dim);
  const std::int64_t sequence = heads * bounded(tokens) * row;
  Tensor rows = tensor(dtype, {sequences, heads, tokens, channels});
  core::Axes strides{sequence, bounded(tokens) * row, row, 1};
  if (workload.has_ggml_tensors) strides = {sequence, row, heads * row, 1};
  if (workload.is_packed) {
    rows = tensor(dtype, {bounded(sequences) * bounded(tokens), heads, channels});
    strides = {heads * row, row, 1, 0};
  }
  std::ranges::copy(strides, std::begin(rows.strides));
  return rows;
}

void describe_cache(const Workload& workload, Attend& attend) {
  core::Axes shape{workload.batch, workload.kv_heads, stored_keys(workload), 0};
  if (workload.page_size != 0) {
    const auto pages_for = [&](std::int64_t keys) {
      return core::divide_up(bounded(keys), workload.page_size);
    };
    shape = {bounded(workload.batch) * pages_for(workload.kv_length), workload.kv_heads,
             workload.page_size, 0};
    attend.page_table =
        tensor(FOVEAL_DTYPE_I32, {workload.batch, pages_for(stored_keys(workload))});
  }
  if (workload.page_size != 0 || workload.capacity != 0)
    attend.kv_lengths = tensor(FOVEAL_DTYPE_I32, {workload.batch});
  const auto describe = [&](Tensor& values, Tensor& scales, const core::CacheFormat& format,
                            std::int64_t channels) {
    shape.back() = format.has_blocks() ? format.row_elements(bounded(channels)) : channels;
    values = rows_of(workload, format.dtype, shape);
    shape.back() = format.row_scales(bounded(channels));
    if (format.scales == FOVEAL_SCALES_PER_ROW) scales = rows_of(workload, FOVEAL_DTYPE_F16, shape);
  };
  describe(attend.k, attend.k_scales, workload.key_format(), workload.head_dim);
  describe(attend.v, attend.v_scales, workload.value_format(), workload.value_channels());
  if (!workload.has_values_in_keys) return;
  attend.v = attend.k;
  attend.v.shape[attend.v.rank - 1] = workload.value_channels();
}

void describe_visibility(const Workload& workload, Attend& attend) {
  const std::int64_t listed_keys = workload.picked_blocks * picked_block_tokens;
  if (workload.has_mask()) {
    const bool is_ggml = workload.visibility == Visibility::ggml_mask;
    attend.mask = tensor(is_ggml ? FOVEAL_DTYPE_F16 : FOVEAL_DTYPE_BOOL,
                         {is_ggml || listed_keys != 0 ? workload.batch : 1,
                          std::max<std::int64_t>(workload.blocks.layouts, 1), workload.q_length,
                          stored_keys(workload)});
    attend.max_visible_keys = listed_keys;
    if (listed_keys != 0) attend.status = tensor(FOVEAL_DTYPE_I32, {1});
    return;
  }
  if (listed_keys != 0)
    attend.indices = tensor(FOVEAL_DTYPE_I32, {workload.batch, 1, workload.q_length, listed_keys});
  if (workload.visibility == Visibility::key_ranges) {
    attend.key_ranges = tensor(FOVEAL_DTYPE_I32, {1, workload.q_length, 2});
    return;
  }
  attend.causal = workload.causal;
  attend.window = workload.window;
  attend.two_sided_window = workload.two_sided_window;
}

}  // namespace

Attend signature_of(const Workload& workload) {
  if (workload.visibility != Visibility::options) static_cast<void>(window_of(workload));
  const foveal_dtype dtype = workload.has_ggml_tensors ? FOVEAL_DTYPE_F32 : workload.query_dtype();
  const auto rows = [&](std::int64_t channels) {
    return rows_of(workload, dtype,
                   {workload.batch, workload.q_heads, workload.q_length, channels});
  };
  Attend attend{.q = rows(workload.head_dim), .out = rows(workload.value_channels())};
  attend.round_cache_to_f16 = workload.rounds_cache;
  if (workload.is_packed)
    attend.q_starts = attend.kv_starts = tensor(FOVEAL_DTYPE_I32, {workload.batch + 1});
  describe_cache(workload, attend);
  describe_visibility(workload, attend);
  return attend;
}

void require_runnable(const Workload& workload, const Device& device) {
  static_cast<void>(device.explain(signature_of(workload)));
  core::require(workload.batch > 0 && workload.q_length > 0 && workload.kv_length > 0,
                "the workload has nothing to compute");
}

core::Window window_of(const Workload& workload) {
  return core::read_window({.causal = workload.causal,
                            .window = workload.window,
                            .two_sided_window = workload.two_sided_window});
}

core::Attend validated(Attend attend) {
  return std::get<core::Attend>(core::validate(detail::header(attend)));
}

}  // namespace foveal::cli
