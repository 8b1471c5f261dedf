#include "cpu/lengths.hpp"

#include <algorithm>

#include "cpu/rows.hpp"

namespace foveal::cpu {

std::int64_t clamped_number(Executor& executor, const core::Tensor& numbers, std::int64_t sequence,
                            Bounds bounds, foveal_fault fault) {
  if (!numbers) return bounds.absent;
  const std::int64_t given = number_at(numbers, {sequence, 0, 0, 0});
  const std::int64_t clamped = std::clamp(given, bounds.least, bounds.most);
  executor.holds(clamped == given, fault);
  return clamped;
}

void read_packed_spans(Executor& executor, const core::Batch& batch,
                       std::int64_t most_sequence_tokens, std::span<TokenSpan> spans) {
  std::int64_t taken = 0;
  for (std::int64_t sequence = 0; sequence < batch.size; ++sequence) {
    const std::int64_t start = number_at(batch.q_starts, {sequence, 0, 0, 0});
    const std::int64_t end = number_at(batch.q_starts, {sequence + 1, 0, 0, 0});
    const bool is_sound = taken <= start && start <= end && end <= batch.tokens &&
                          end - start <= most_sequence_tokens;
    spans[to_size(sequence)] = executor.holds(is_sound, FOVEAL_FAULT_Q_START)
                                   ? TokenSpan{start, end - start}
                                   : TokenSpan{taken, 0};
    taken = spans[to_size(sequence)].end();
  }
}

}  // namespace foveal::cpu
