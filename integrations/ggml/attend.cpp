#include "attend.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace foveal_ggml {
namespace {

enum Source : std::uint8_t { q_at, k_at, v_at, mask_at, sinks_at, kv_rows_at };
enum Parameter : std::uint8_t { scale_at, max_bias_at, softcap_at, precision_at, most_keys_at };

// By name, as not every ggml has them all.
foveal_dtype dtype_of(ggml_type type) {
  constexpr std::array<std::pair<std::string_view, foveal_dtype>, 5> elements{
      {{"f32", FOVEAL_DTYPE_F32},
       {"f16", FOVEAL_DTYPE_F16},
       {"bf16", FOVEAL_DTYPE_BF16},
       {"i32", FOVEAL_DTYPE_I32},
       {"f8_e4m3", FOVEAL_DTYPE_F8_E4M3}}};
  const std::string_view name = ggml_type_name(type);
  for (const auto& [known, dtype] : elements) {
    if (name == known) return dtype;
  }
  for (std::uint32_t index = 0; foveal_format_at(index) != nullptr; ++index) {
    if (name == foveal_format_at(index)->name) return foveal_format_at(index)->dtype;
  }
  return FOVEAL_DTYPE_NONE;
}

template <class Value>
Value parameter_of(const ggml_tensor& node, Parameter parameter) {
  Value value{};
  std::memcpy(&value, &node.op_params[parameter], sizeof value);
  return value;
}

// `axes` are ggml's numbers for Foveal's axes, from the outermost. Blocks are viewed as bytes.
foveal_tensor view(const ggml_tensor* tensor, std::initializer_list<int> axes,
                   const Locate& locate) {
  foveal_tensor result{};
  if (tensor == nullptr) return result;
  const Place place = locate(*tensor);
  result.buffer = place.buffer;
  result.offset_bytes = place.offset_bytes;
  result.dtype = dtype_of(tensor->type);
  result.flags = FOVEAL_TENSOR_EXACT_STRIDES;
  const bool has_blocks = ggml_blck_size(tensor->type) > 1;
  const std::size_t type_bytes = ggml_type_size(tensor->type);
  for (const int axis : axes) {
    const bool counts_bytes = has_blocks && axis == 0;
    result.shape[result.rank] =
        counts_bytes ? static_cast<std::int64_t>(ggml_row_size(tensor->type, tensor->ne[0]))
                     : tensor->ne[axis];
    const std::size_t unit_bytes = has_blocks && !counts_bytes ? 1 : type_bytes;
    result.strides[result.rank++] = static_cast<std::int64_t>(tensor->nb[axis] / unit_bytes);
  }
  return result;
}

foveal_tensor vector_of(foveal_dtype dtype, std::int64_t length) {
  foveal_tensor result{};
  result.dtype = dtype;
  result.rank = 1;
  result.shape[0] = length;
  return result;
}

// Lists of rows are a page table, and the rows are pages of one token.
foveal_tensor cache_view(const ggml_tensor& node, Source source, const Locate& locate) {
  if (node.src[kv_rows_at] != nullptr) return view(node.src[source], {1, 2, 3, 0}, locate);
  foveal_tensor cache = view(node.src[source], {3, 2, 1, 0}, locate);
  if (cache.shape[0] == 1) {
    cache.shape[0] = node.src[q_at]->ne[3];
    cache.strides[0] = 0;
  }
  return cache;
}

}  // namespace

const char* unknown_type(const ggml_tensor& node) {
  for (const ggml_tensor* source : node.src) {
    if (source != nullptr && dtype_of(source->type) == FOVEAL_DTYPE_NONE)
      return ggml_type_name(source->type);
  }
  return nullptr;
}

foveal_attend attend_of(const ggml_tensor& node, const Locate& locate) {
  foveal_attend attend{};
  attend.operation = FOVEAL_ATTEND;
  attend.q = view(node.src[q_at], {3, 2, 1, 0}, locate);
  attend.k = cache_view(node, k_at, locate);
  attend.v = cache_view(node, v_at, locate);
  attend.out = view(&node, {3, 1, 2, 0}, locate);
  attend.sinks = view(node.src[sinks_at], {0}, locate);
  attend.page_table = view(node.src[kv_rows_at], {1, 0}, locate);
  attend.masks_missing_pages = node.src[kv_rows_at] != nullptr;
  const auto scale = parameter_of<float>(node, scale_at);
  attend.scale = scale != 0 ? scale : FLT_MIN;
  attend.softcap = std::abs(parameter_of<float>(node, softcap_at));
  attend.round_cache_to_f16 = true;  // As ggml's own kernels do.
  if (node.src[mask_at] == nullptr) return attend;

  attend.mask = view(node.src[mask_at], {3, 2, 1, 0}, locate);
  attend.mask.shape[2] = std::min(attend.mask.shape[2], attend.q.shape[2]);  // It may be padded.
  attend.adds_lowest_mask_value = true;
  if (max_bias_of(node) > 0) attend.mask_factors = vector_of(FOVEAL_DTYPE_F32, attend.q.shape[1]);
  // Foveal checks a promise in a pass of its own, which only a sparse mask repays.
  const std::int64_t most_keys = parameter_of<std::int32_t>(node, most_keys_at);
  if (most_keys > 0 && 2 * most_keys <= attend.mask.shape[3]) {
    attend.max_visible_keys = most_keys;
    attend.status = vector_of(FOVEAL_DTYPE_I32, 1);
  }
  return attend;
}

const ggml_tensor* mask_of(const ggml_tensor& node) { return node.src[mask_at]; }

float max_bias_of(const ggml_tensor& node) { return parameter_of<float>(node, max_bias_at); }

std::vector<float> alibi_slopes(std::int64_t heads, float max_bias) {
  // The heads past a power of two take the slopes that lie between those of the others.
  const double first_heads = std::exp2(std::floor(std::log2(heads)));
  std::vector<float> slopes(static_cast<std::size_t>(heads));
  for (std::size_t head = 0; head < slopes.size(); ++head) {
    const auto place = static_cast<double>(head);
    const double steps = place < first_heads ? place + 1 : place - first_heads + 0.5;
    slopes[head] = static_cast<float>(std::exp2(-max_bias * steps / first_heads));
  }
  return slopes;
}

}  // namespace foveal_ggml
