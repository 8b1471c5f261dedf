#include "core/batch.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::core {
namespace {

constexpr Form starts_form{1, {sequence_axis}, "[batch + 1]"};

Tensor read_starts(const char* name, const foveal_tensor& given, std::int64_t tokens) {
  Tensor starts = Argument(name, given, starts_form).of_i32().with_values_in(0, tokens);
  require(!starts || !starts.is_empty(), "{} is empty, but must be {}", name,
          starts_form.description);
  for (std::int64_t sequence = 1; starts.host != nullptr && sequence < starts.shape[sequence_axis];
       ++sequence) {
    const std::int64_t before = starts.host_integer({sequence - 1, 0, 0, 0});
    const std::int64_t start = starts.host_integer({sequence, 0, 0, 0});
    require(start >= before, "{}[{}] is {}, less than the {} before it", name, sequence, start,
            before);
  }
  return starts;
}

}  // namespace

bool Batch::is_on_host() const {
  return std::ranges::all_of(
      std::array{&q_lengths, &q_starts, &kv_lengths, &kv_starts},
      [](const Tensor* tensor) { return !*tensor || tensor->host != nullptr; });
}

std::int64_t Batch::distinct_sequences() const {
  return q_lengths || q_starts || kv_lengths || kv_starts ? size : std::min<std::int64_t>(size, 1);
}

SequenceLengths Batch::lengths_of(std::int64_t sequence) const {
  const Axes index{sequence, 0, 0, 0};
  SequenceLengths lengths{.q_length = q_lengths ? q_lengths.host_integer(index) : tokens};
  if (is_packed()) {
    lengths.first_token = q_starts.host_integer(index);
    lengths.q_length = q_starts.host_integer({sequence + 1, 0, 0, 0}) - lengths.first_token;
  }
  if (kv_starts) {
    lengths.first_key = kv_starts.host_integer(index);
    lengths.kv_length = kv_starts.host_integer({sequence + 1, 0, 0, 0}) - lengths.first_key;
  }
  if (kv_lengths) lengths.kv_length = kv_lengths.host_integer(index);
  return lengths;
}

Axes Batch::row_index(std::int64_t sequence, std::int64_t head, std::int64_t token) const {
  return {is_packed() ? 0 : sequence, head, lengths_of(sequence).first_token + token, 0};
}

const Form& row_form(const foveal_tensor& q_starts) {
  return q_starts.dtype != FOVEAL_DTYPE_NONE ? forms::packed_rows : forms::rows;
}

Access output_access(const Batch& batch) {
  return batch.is_packed() ? Access::update : Access::write;
}

Batch read_batch(const Tensor& rows, const foveal_tensor& q_lengths,
                 const foveal_tensor& q_starts) {
  Batch batch{.size = rows.shape[sequence_axis], .tokens = rows.shape[token_axis]};
  batch.q_starts = read_starts("q_starts", q_starts, batch.tokens);
  if (batch.is_packed()) batch.size = batch.q_starts.shape[sequence_axis] - 1;
  require(!batch.is_packed() || q_lengths.dtype == FOVEAL_DTYPE_NONE,
          "q_lengths and q_starts are both given");
  batch.q_lengths = Argument("q_lengths", q_lengths, forms::per_sequence)
                        .of_i32()
                        .of_shape({batch.size, 1, 1, 1})
                        .with_values_in(0, batch.tokens);
  return batch;
}

Tensor read_kv_lengths(const foveal_tensor& given, const Batch& batch, std::int64_t most_keys) {
  return Argument("kv_lengths", given, forms::per_sequence)
      .of_i32()
      .of_shape({batch.size, 1, 1, 1})
      .with_values_in(0, most_keys);
}

Tensor read_kv_starts(const foveal_tensor& given, const Batch& batch, std::int64_t tokens,
                      std::int64_t most_keys) {
  Argument("kv_starts", given, starts_form).of_shape({batch.size + 1, 1, 1, 1});
  Tensor starts = read_starts("kv_starts", given, tokens);
  for (std::int64_t sequence = 0; starts.host != nullptr && sequence < batch.size; ++sequence) {
    const Axes index{sequence, 0, 0, 0};
    const std::int64_t keys =
        starts.host_integer({sequence + 1, 0, 0, 0}) - starts.host_integer(index);
    require(keys <= most_keys, "kv_starts gives sequence {} {} keys, but the mask has {}", sequence,
            keys, most_keys);
    if (batch.kv_lengths.host == nullptr) continue;
    require(batch.kv_lengths.host_integer(index) <= keys,
            "kv_lengths[{}] is {}, but kv_starts gives that sequence {} keys", sequence,
            batch.kv_lengths.host_integer(index), keys);
  }
  return starts;
}

}  // namespace foveal::core
