#include "runtime/table_rows.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"

namespace foveal::runtime {
namespace {

void keep_range(core::Rotary& rotary, std::int64_t first, std::int64_t last) {
  rotary.first_position = first;
  for (core::Tensor* table : {&rotary.cos, &rotary.sin})
    *table = table->narrowed(core::token_axis, first, last + 1);
}

}  // namespace

bool TableRows::can_trim(const core::Tensor& cos, const core::Tensor& sin,
                         bool numbers_are_on_host) {
  if (cos.host == nullptr || sin.host == nullptr || cos.is_empty()) return false;
  const bool is_f64 = cos.dtype == FOVEAL_DTYPE_F64 || sin.dtype == FOVEAL_DTYPE_F64;
  return numbers_are_on_host || (is_f64 && cos.shape[core::token_axis] > few_rows);
}

core::Tensor TableRows::allocate(const core::TensorName& name, foveal_dtype dtype,
                                 const core::Axes& shape) {
  core::Tensor tensor{
      .name = name, .dtype = dtype, .shape = shape, .strides = core::dense_strides(shape)};
  const auto size_bytes = static_cast<std::size_t>(tensor.span().end);
  // NOLINTNEXTLINE(*-c-arrays)
  tensor.host = memory_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size_bytes)).get();
  return tensor;
}

core::Tensor TableRows::on_host(core::Tensor numbers) {
  if (!numbers.buffer || numbers.is_empty()) return numbers;
  const auto [begin, end] = numbers.span();
  numbers.host = allocate({}, FOVEAL_DTYPE_I8, {1, 1, 1, end - begin}).host;
  numbers.buffer->read(static_cast<std::uint64_t>(begin),
                       {numbers.host, static_cast<std::size_t>(end - begin)});
  numbers.buffer = nullptr;
  numbers.offset_bytes -= begin;
  return numbers;
}

core::Batch TableRows::on_host(core::Batch batch) {
  for (core::Tensor* numbers : {&batch.q_lengths, &batch.q_starts, &batch.kv_lengths})
    *numbers = on_host(std::move(*numbers));
  return batch;
}

void TableRows::move_rows(core::Tensor& table, std::int64_t rows, std::span<const Move> moves) {
  const std::int64_t pairs = table.shape[core::channel_axis];
  core::Tensor moved = allocate(table.name, FOVEAL_DTYPE_F32, {1, 1, rows, pairs});
  std::vector<double> row(static_cast<std::size_t>(pairs));
  for (const auto [from, to] : moves) {
    core::load_elements(table.host_address({0, 0, from, 0}), table.stride_bytes(core::channel_axis),
                        table.dtype, row);
    std::byte* next = moved.host_address({0, 0, to, 0});
    for (const double value : row) {
      const auto rounded = static_cast<float>(value);
      if (std::isinf(rounded) && !std::isinf(value))
        core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{} holds a number that float32 cannot",
                   table.name);
      core::write_at(std::exchange(next, next + sizeof rounded), rounded);
    }
  }
  table = std::move(moved);
}

void TableRows::round_to_f32(const std::vector<core::Tensor*>& tensors) {
  for (core::Tensor* table : tensors) {
    if (table->dtype != FOVEAL_DTYPE_F64) continue;
    std::vector<Move> moves;
    moves.reserve(static_cast<std::size_t>(table->shape[core::token_axis]));
    for (std::int64_t row = 0; row < table->shape[core::token_axis]; ++row)
      moves.push_back({row, row});
    move_rows(*table, std::ssize(moves), moves);
  }
}

core::Tensor TableRows::gather(core::Tensor& cos, core::Tensor& sin, const core::Axes& shape,
                               std::span<const std::int64_t> positions) {
  std::vector<Move> moves;
  moves.reserve(positions.size());
  for (const std::int64_t position : positions) moves.push_back({position, std::ssize(moves)});
  for (core::Tensor* table : {&cos, &sin}) move_rows(*table, std::ssize(moves), moves);
  core::Tensor rows = allocate("rotary.positions", FOVEAL_DTYPE_I32, shape);
  const std::int64_t size = core::size_of(rows.dtype);
  for (std::int64_t row = 0; row < rows.span().end / size; ++row)
    core::write_at(rows.host + row * size, static_cast<std::int32_t>(row));
  return rows;
}

void TableRows::trim(core::Append& call) {
  core::Rotary& rotary = call.rotary;
  if (rotary.first_position != 0) return;  // It has been trimmed before.
  if (!can_trim(rotary.cos, rotary.sin, call.batch.is_on_host() && !rotary.positions.buffer))
    return;
  const core::Batch batch = on_host(call.batch);
  const core::Tensor given = on_host(rotary.positions);
  const std::int64_t axes = given ? given.shape[core::channel_axis] : 1;

  const std::int64_t sequences = batch.is_packed() ? 1 : batch.size;
  std::vector<std::int64_t> positions(static_cast<std::size_t>(sequences * batch.tokens * axes));
  std::int64_t first = rotary.table_length();
  std::int64_t last = -1;
  for (std::int64_t sequence = 0; sequence < batch.size; ++sequence) {
    const core::SequenceLengths lengths = batch.lengths_of(sequence);
    if (lengths.first_token < 0 || lengths.first_token + lengths.q_length > batch.tokens) return;
    for (std::int64_t token = 0; token < lengths.q_length; ++token) {
      core::Axes index = batch.row_index(sequence, 0, token);
      const std::int64_t row = index[core::sequence_axis] * batch.tokens + index[core::token_axis];
      for (; index.back() < axes; ++index.back()) {
        const std::int64_t position = given ? given.host_integer(index) : lengths.past() + token;
        positions[static_cast<std::size_t>(row * axes + index.back())] = position;
        first = std::min(first, position);
        last = std::max(last, position);
      }
    }
  }
  if (first == rotary.table_length() && last == -1) first = last = 0;  // All is padding.
  if (first < 0 || last >= rotary.table_length()) return;
  if (last - first < std::ssize(positions) + few_rows) {
    keep_range(rotary, first, last);
  } else {
    rotary.positions =
        gather(rotary.cos, rotary.sin, {sequences, 1, batch.tokens, axes}, positions);
  }
}

// The rows keep their distances.
void TableRows::trim(core::Pool& call) {
  core::Rotary& rotary = call.rotary;
  if (rotary.positions || !can_trim(rotary.cos, rotary.sin, call.batch.is_on_host())) return;
  core::Pool seen = call;
  seen.batch = on_host(call.batch);
  std::vector<Move> moves;
  for (std::int64_t sequence = 0; sequence < seen.batch.distinct_sequences(); ++sequence) {
    const auto [begin, end] = seen.completed_blocks(sequence);
    if (begin < end && (end - 1) * call.block_size >= rotary.table_length()) return;
    for (std::int64_t block = begin; block < end; ++block)
      moves.push_back({block * call.block_size, 0});
  }
  if (moves.empty()) moves.push_back({0, 0});
  const auto [first, last] = std::ranges::minmax(moves, {}, &Move::from);
  keep_range(rotary, first.from, last.from);
  for (Move& move : moves) move.to = move.from -= first.from;
  for (core::Tensor* table : {&rotary.cos, &rotary.sin}) {
    if (table->dtype == FOVEAL_DTYPE_F64) move_rows(*table, table->shape[core::token_axis], moves);
  }
}

}  // namespace foveal::runtime
