#include "layers/kinds.hpp"

#include <algorithm>
#include <array>

#include "core/sized_struct.hpp"
#include "layers/onnx_attention.hpp"
#include "layers/onnx_decoder.hpp"
#include "layers/qwen_sparse.hpp"

namespace foveal::layers {
namespace {

std::unique_ptr<runtime::Call> read_single(const foveal_operation* given) {
  return std::make_unique<runtime::SingleCall>(core::validate(given));
}

template <class Layer, class Struct>
std::unique_ptr<runtime::Call> read_layer(const foveal_operation* given) {
  auto layer = std::make_unique<Layer>(core::read_sized_struct<Struct>(given, given->struct_size));
  const std::vector<core::Tensor*> tensors = layer->tensors();
  core::check_outputs_stand_alone({tensors.begin(), tensors.end()});
  // The steps' own checks, before anything is copied to the device.
  static_cast<void>(layer->steps());
  return layer;
}

struct Kind {
  foveal_operation_kind kind;
  const char* name;
  std::unique_ptr<runtime::Call> (*read)(const foveal_operation*);
};

constexpr auto kinds = std::to_array<Kind>({
    {FOVEAL_OPERATION_NONE, "operation", read_single},
    {FOVEAL_OPERATION_ATTEND, "attention", read_single},
    {FOVEAL_OPERATION_SUMMARIZE_MASK, "summarize_mask", read_single},
    {FOVEAL_OPERATION_MERGE, "merge", read_single},
    {FOVEAL_OPERATION_APPEND, "append", read_single},
    {FOVEAL_OPERATION_NORM_ROTARY, "norm_rotary", read_single},
    {FOVEAL_OPERATION_COPY_ROWS, "copy_rows", read_single},
    {FOVEAL_OPERATION_POOL, "pool", read_single},
    {FOVEAL_OPERATION_SCORE, "score", read_single},
    {FOVEAL_OPERATION_TOP_K, "top_k", read_single},
    {FOVEAL_OPERATION_SELECT, "select", read_single},
    {FOVEAL_OPERATION_QWEN_SPARSE, "Qwen sparse attention",
     read_layer<QwenSparse, foveal_qwen_sparse>},
    {FOVEAL_OPERATION_ONNX_SPARSE_ATTENTION, "SparseAttention",
     read_layer<OnnxDecoder, foveal_onnx_sparse_attention>},
    {FOVEAL_OPERATION_ONNX_GROUP_QUERY_ATTENTION, "GroupQueryAttention",
     read_layer<OnnxDecoder, foveal_onnx_group_query_attention>},
    {FOVEAL_OPERATION_ONNX_ATTENTION, "Attention",
     read_layer<OnnxAttention, foveal_onnx_attention>},
    {FOVEAL_OPERATION_ONNX_MULTI_HEAD_ATTENTION, "MultiHeadAttention",
     read_layer<OnnxAttention, foveal_onnx_multi_head_attention>},
});

// The first, for a kind that is not known, refuses it.
const Kind& kind_of(const foveal_operation* given) {
  const auto found =
      given != nullptr ? std::ranges::find(kinds, given->kind, &Kind::kind) : kinds.end();
  return found != kinds.end() ? *found : kinds.front();
}

}  // namespace

const char* name_of(const foveal_operation* given) { return kind_of(given).name; }

std::unique_ptr<runtime::Call> validate(const foveal_operation* given) {
  return kind_of(given).read(given);
}

}  // namespace foveal::layers
