#include "summaries.hpp"

#include <cstdint>

#include "attend.hpp"
#include "device.hpp"

namespace foveal_ggml {
namespace {

// With fewer, the kernels read the mask itself as quickly.
constexpr std::int64_t least_mask_elements = 2048;

const ggml_tensor* memory_of(const ggml_tensor* tensor) {
  return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

// The last node before this one that read the same values from its mask, or null.
const ggml_tensor* earlier_reader(const ggml_cgraph& graph, int index) {
  const ggml_tensor& node = *graph.nodes[index];
  while (index-- > 0) {
    const ggml_tensor& earlier = *graph.nodes[index];
    if ((earlier.flags & GGML_TENSOR_FLAG_COMPUTE) == 0 || ggml_op_is_empty(earlier.op)) continue;
    if (memory_of(&earlier) == memory_of(mask_of(node))) return nullptr;
    if (earlier.op == GGML_OP_FLASH_ATTN_EXT && mask_of(earlier) == mask_of(node))
      return earlier.ne[2] == node.ne[2] ? &earlier : nullptr;  // A mask may be padded.
  }
  return nullptr;
}

std::int64_t divide_up(std::int64_t count, std::int64_t step) { return (count + step - 1) / step; }

}  // namespace

std::optional<foveal_summarize_mask> MaskSummaries::provide(const ggml_cgraph& graph, int index,
                                                            foveal_attend& call) {
  const ggml_tensor* node = graph.nodes[index];
  forget(*node);
  const auto [sequences, heads, queries, keys] = call.mask.shape;
  if (queries * keys < least_mask_elements || call.max_visible_keys != 0) return std::nullopt;
  if (const auto found = by_node_.find(earlier_reader(graph, index)); found != by_node_.end()) {
    call.mask_summary = by_node_[node] = found->second;
    return std::nullopt;
  }
  foveal_tensor summary{};
  summary.dtype = FOVEAL_DTYPE_I32;
  summary.rank = 4;
  std::size_t size_bytes = sizeof(std::int32_t);
  std::int64_t* size = std::data(summary.shape);
  for (const std::int64_t next : {sequences, heads, divide_up(queries, FOVEAL_SUMMARY_QUERIES),
                                  divide_up(keys, FOVEAL_SUMMARY_KEYS)})
    size_bytes *= static_cast<std::size_t>(*size++ = next);
  summary.buffer = take_room(size_bytes);
  call.mask_summary = by_node_[node] = summary;
  return foveal_summarize_mask{FOVEAL_SUMMARIZE_MASK, call.mask, summary, false,
                               call.adds_lowest_mask_value};
}

void MaskSummaries::reset() {
  by_node_.clear();
  taken_rooms_ = 0;
}

// Each summary has its own, so that none is written while an earlier one is still being read.
foveal_buffer* MaskSummaries::take_room(std::size_t size_bytes) {
  if (taken_rooms_ == rooms_.size()) rooms_.emplace_back();
  Room& room = rooms_[taken_rooms_];
  if (room.size_bytes < size_bytes) room = {create_buffer(device_, 2 * size_bytes), 2 * size_bytes};
  ++taken_rooms_;
  return room.buffer.get();
}

}  // namespace foveal_ggml
