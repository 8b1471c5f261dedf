// The limits that docs/reference/limits.md states.
#pragma once

#include <cstdint>

namespace foveal::core {

inline constexpr std::int64_t max_head_dim = 1024;
inline constexpr std::int64_t max_heads = 65535;
// Of any axis, and of a query offset either way. Sums of a few of these still fit in 32 bits.
inline constexpr std::int64_t max_length = std::int64_t{1} << 28;
// Batch x query heads x queries.
inline constexpr std::int64_t max_rows = std::int64_t{1} << 30;
inline constexpr std::int64_t max_span_bytes = std::int64_t{1} << 48;
// Of an indexer. One query's scores then take at most 128 MiB.
inline constexpr std::int64_t max_scored_blocks = std::int64_t{1} << 25;
inline constexpr std::int64_t max_pooled_tokens = 1024;
inline constexpr std::uint32_t max_merge_parts = 128;
inline constexpr std::uint32_t max_key_splits = 1024;
inline constexpr std::uint32_t max_cpu_threads = 1024;
// Of one operation on a GPU. Its plan takes memory for each, even if its tensors have none.
inline constexpr std::uint32_t max_dispatches = 65536;

}  // namespace foveal::core
