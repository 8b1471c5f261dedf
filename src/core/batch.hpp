// How a call's tokens are divided among the sequences of its batch, and how many keys each has.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>

#include "core/arguments.hpp"

namespace foveal::core {

struct SequenceLengths {
  std::int64_t first_token = 0;  // On the token axis of the call's rows.
  std::int64_t q_length = 0;
  std::int64_t first_key = 0;             // On the token axis of packed keys.
  std::optional<std::int64_t> kv_length;  // If the call gives kv_lengths or kv_starts.

  // The keys before the rows of an append.
  [[nodiscard]] std::int64_t past() const { return kv_length.value_or(q_length) - q_length; }
};

// Packed rows are one sequence of a tensor, which holds the tokens of all.
struct Batch {
  std::int64_t size = 0;
  std::int64_t tokens = 0;  // The rows' token axis.
  Tensor q_lengths, q_starts, kv_lengths, kv_starts;

  [[nodiscard]] bool is_packed() const { return static_cast<bool>(q_starts); }
  // Whether the host can see all the lengths.
  [[nodiscard]] bool is_on_host() const;
  // Without lengths all sequences are alike, and checking the first is enough.
  [[nodiscard]] std::int64_t distinct_sequences() const;

  // These three are only for a batch that is on the host.
  [[nodiscard]] SequenceLengths lengths_of(std::int64_t sequence) const;
  // Its padding included.
  [[nodiscard]] std::int64_t rows_of(std::int64_t sequence) const {
    return is_packed() ? lengths_of(sequence).q_length : tokens;
  }
  // The index, in the call's rows, of one of a sequence's tokens.
  [[nodiscard]] Axes row_index(std::int64_t sequence, std::int64_t head, std::int64_t token) const;
};

// Of the rows of a call with these q_starts.
const Form& row_form(const foveal_tensor& q_starts);

// An output's access. Packed tokens that belong to no sequence keep what they held.
Access output_access(const Batch& batch);

// All but kv_lengths, whose limit comes from a cache that has to be read with the batch's size.
Batch read_batch(const Tensor& rows, const foveal_tensor& q_lengths, const foveal_tensor& q_starts);
Tensor read_kv_lengths(const foveal_tensor& given, const Batch& batch, std::int64_t most_keys);
// For keys that are packed along `tokens` tokens, of which no sequence may have over `most_keys`.
Tensor read_kv_starts(const foveal_tensor& given, const Batch& batch, std::int64_t tokens,
                      std::int64_t most_keys);

}  // namespace foveal::core
