// ggml's FLASH_ATTN_EXT in Foveal's terms.
#pragma once

#include <foveal/foveal.h>
#include <ggml.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace foveal_ggml {

// Where a tensor's first element lies.
struct Place {
  foveal_buffer* buffer = nullptr;
  std::uint64_t offset_bytes = 0;
};

using Locate = std::function<Place(const ggml_tensor&)>;

// The name of the first of the node's types that Foveal lacks, or null.
const char* unknown_type(const ggml_tensor& node);

// If the call has mask_factors or a status, the caller gives them their buffers.
foveal_attend attend_of(const ggml_tensor& node, const Locate& locate);

const ggml_tensor* mask_of(const ggml_tensor& node);
float max_bias_of(const ggml_tensor& node);
// ggml's ALiBi: the mask holds the distances, and each head multiplies them by its slope.
std::vector<float> alibi_slopes(std::int64_t heads, float max_bias);

}  // namespace foveal_ggml
