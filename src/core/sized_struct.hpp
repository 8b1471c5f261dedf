// The structs of the C ABI that carry their size, which lets later releases add members.
#pragma once

#include <foveal/foveal.h>
#include <foveal/onnx.h>
#include <foveal/top_k.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace foveal::core {

// The size of a struct in the release that brought it, which is the least that a caller can have.
template <class Struct>
struct FirstRelease;

// It counts the padding at the end. A later member has to lie past that, as old programs leave
// junk there.
#define FOVEAL_FIRST_RELEASE_ENDS_WITH(Struct, member)                                         \
  template <>                                                                                  \
  struct foveal::core::FirstRelease<Struct> {                                                  \
    static constexpr std::size_t end = offsetof(Struct, member) + sizeof(Struct::member);      \
    static constexpr std::size_t bytes = (end + alignof(Struct) - 1) & ~(alignof(Struct) - 1); \
  }

void check_struct_size(std::size_t given_bytes, std::size_t least_bytes, std::size_t own_bytes);
void copy_sized_struct(const void* source, std::size_t source_bytes, void* destination,
                       std::size_t destination_bytes);

template <class Struct>
void check_struct_size(std::size_t given_bytes) {
  check_struct_size(given_bytes, FirstRelease<Struct>::bytes, sizeof(Struct));
}

// A struct from any release: members that the caller's lacks are zero, and members that this one
// lacks must be.
template <class Struct>
Struct read_sized_struct(const void* source, std::size_t source_bytes) {
  check_struct_size<Struct>(source_bytes);
  Struct copy;
  copy_sized_struct(source, source_bytes, &copy, sizeof copy);
  return copy;
}

// Into a struct from any release, which has its size set.
template <class Struct>
void write_sized_struct(Struct source, Struct& destination) {
  const std::uint32_t size = source.struct_size = destination.struct_size;
  check_struct_size<Struct>(size);
  std::memset(&destination, 0, size);
  std::memcpy(&destination, &source, std::min<std::size_t>(size, sizeof source));
}

}  // namespace foveal::core

// Those of vulkan.h and webgpu.h are in src/api, which may include them.
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_device_info, memory_bytes);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_device_options, warn_user_data);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_local_strided, layouts);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_kv_cache_options, window);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_attend, tuning);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_summarize_mask, adds_lowest_mask_value);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_merge, lse);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_append, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_norm_rotary, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_copy_rows, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_pool, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_score, tuning);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_top_k, tuning);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_select, tuning);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_qwen_sparse, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_onnx_sparse_attention, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_onnx_group_query_attention, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_onnx_attention, status);
FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_onnx_multi_head_attention, unidirectional);
