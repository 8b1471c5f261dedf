#include "cpu/lengths.hpp"

#include <algorithm>

#include "cpu/rows.hpp"

namespace foveal::cpu {

std::int64_t clamped_number(Crew& crew, const core::Tensor& numbers, std::int64_t entry,
                            Bounds bounds, foveal_fault fault) {
  if (!numbers) return bounds.absent;
  const std::int64_t given = number_at(numbers, {entry, 0, 0, 0});
  const std::int64_t clamped = std::clamp(given, bounds.least, bounds.most);
  crew.holds(clamped == given, fault);
  return clamped;
}

void read_packed_spans(Crew& crew, const core::Batch& batch, std::int64_t most_entry_tokens,
                       std::span<TokenSpan> spans) {
  std::int64_t taken = 0;
  for (std::int64_t entry = 0; entry < batch.size; ++entry) {
    const std::int64_t start = number_at(batch.q_starts, {entry, 0, 0, 0});
    const std::int64_t end = number_at(batch.q_starts, {entry + 1, 0, 0, 0});
    const bool is_sound =
        taken <= start && start <= end && end <= batch.tokens && end - start <= most_entry_tokens;
    spans[to_size(entry)] = crew.holds(is_sound, FOVEAL_FAULT_Q_START)
                                ? TokenSpan{start, end - start}
                                : TokenSpan{taken, 0};
    taken = spans[to_size(entry)].end();
  }
}

}  // namespace foveal::cpu
