#include "core/indices.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::core {
namespace {

void check_list(const Tensor& indices, const Axes& index, std::int64_t sequence,
                std::int64_t token) {
  std::vector<double> keys(static_cast<std::size_t>(indices.shape.back()));
  if (keys.empty()) return;
  load_elements(indices.host_address(index), indices.stride_bytes(channel_axis), indices.dtype,
                keys);
  std::erase(keys, -1);
  if (!std::ranges::is_sorted(keys)) std::ranges::sort(keys);
  if (!keys.empty() && keys.front() < 0) {
    fail(FOVEAL_ERROR_INVALID_ARGUMENT,
         "indices holds {} for token {} of sequence {}, and only -1 is padding", keys.front(),
         token, sequence);
  }
  if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) {
    fail(FOVEAL_ERROR_INVALID_ARGUMENT, "indices lists key {} twice for token {} of sequence {}",
         *twice, token, sequence);
  }
}

}  // namespace

Tensor read_indices(const foveal_attend& given, const Attend& attend) {
  constexpr Form padded{4, forms::rows.axes, "[batch, 1 or kv_heads, q_length, keys]"};
  constexpr Form packed{3, forms::packed_rows.axes, "[tokens, 1 or kv_heads, keys]"};
  Argument argument("indices", given.indices, attend.batch.is_packed() ? packed : padded);
  const Tensor indices = argument.of_i32();
  if (!indices) return indices;
  require(!attend.blocks, "blocks and indices are both given");
  const std::int64_t lists = indices.shape[head_axis] == 1 ? 1 : attend.cache.heads();
  argument.of_shape(
      {attend.q.shape[sequence_axis], lists, attend.batch.tokens, indices.shape.back()});

  // The lists of padded queries may hold anything.
  Batch batch = attend.batch;
  batch.kv_lengths = batch.kv_starts = {};
  if (indices.host == nullptr || !batch.is_on_host()) return indices;
  for (std::int64_t sequence = 0; sequence < batch.size; ++sequence) {
    for_each_row({1, lists, batch.lengths_of(sequence).q_length, 1}, [&](const Axes& row) {
      check_list(indices, batch.row_index(sequence, row[head_axis], row[token_axis]), sequence,
                 row[token_axis]);
    });
  }
  return indices;
}

}  // namespace foveal::core
