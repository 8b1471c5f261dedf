// Histograms narrow down the rank of the last score to take, until few enough scores are left to
// sort. One more pass then lists those above it, and the first of those that tie with it.
#include "cpu/top_k.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <limits>

#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

constexpr std::uint32_t highest_rank = std::numeric_limits<std::uint32_t>::max();
constexpr std::size_t most_sorted = 256;

class RankedRow {
 public:
  RankedRow(const Simd& simd, const std::byte* start, RowFormat format)
      : simd_(simd), start_(start), format_(format) {}

  [[nodiscard]] std::size_t size() const { return format_.channels; }

  // Calls `visit(rank, place)` for the scores in the range, in order of place.
  template <class Visit>
  void for_each(RankRange range, const Visit& visit) const {
    constexpr std::size_t piece = 512;
    std::array<float, piece> scores;
    std::array<std::uint32_t, piece + widest_vector> ranks;
    std::array<std::uint32_t, piece + widest_vector> places;
    for (std::size_t first = 0; first < size(); first += piece) {
      const std::size_t count = std::min(piece, size() - first);
      simd_.widen(start_ + to_signed(first) * format_.step_bytes,
                  {format_.dtype, count, format_.step_bytes}, scores.data());
      const std::size_t found =
          simd_.find_ranked({scores.data(), count}, range, ranks.data(), places.data());
      for (std::size_t at = 0; at < found; ++at) visit(ranks[at], to_signed(first + places[at]));
    }
  }

 private:
  const Simd& simd_;
  const std::byte* start_;
  RowFormat format_;
};

// All scores above the range are taken, and `wanted` of the `candidates` in it.
struct Cut {
  RankRange range;
  std::size_t candidates, wanted;
};

Cut narrowed_by_histogram(const RankedRow& row, Cut cut) {
  constexpr int digit_bits = 11;
  const int range_bits = 32 - std::countl_zero(cut.range.most - cut.range.least);
  const int shift = std::max(range_bits - digit_bits, 0);
  std::array<std::uint32_t, 1U << digit_bits> counts{};
  row.for_each(cut.range, [&](std::uint32_t rank, std::int64_t) {
    ++counts[(rank - cut.range.least) >> shift];
  });
  auto digit = static_cast<std::uint32_t>(counts.size() - 1);
  for (; digit > 0 && counts[digit] < cut.wanted; --digit) cut.wanted -= counts[digit];
  const std::uint32_t least = cut.range.least + (digit << shift);
  return {{least, least + ((1U << shift) - 1)}, counts[digit], cut.wanted};
}

Cut narrowed_by_sorting(const RankedRow& row, const Cut& cut) {
  std::array<std::uint32_t, most_sorted> room{};
  std::size_t count = 0;
  row.for_each(cut.range, [&](std::uint32_t rank, std::int64_t) {
    room[std::min(count++, most_sorted - 1)] = rank;
  });
  const std::span ranks = std::span(room).first(cut.candidates);
  const auto last = ranks.begin() + to_signed(cut.wanted - 1);
  std::ranges::nth_element(ranks, last, std::greater{});
  const auto above = std::ranges::count_if(ranks, [&](std::uint32_t rank) { return rank > *last; });
  return {{*last, *last}, 0, cut.wanted - to_size(above)};
}

// Its range is a single rank.
Cut exact_cut(const RankedRow& row, std::size_t wanted) {
  Cut cut{{0, highest_rank}, row.size(), wanted};
  while (cut.range.least != cut.range.most)
    cut = cut.candidates > most_sorted ? narrowed_by_histogram(row, cut)
                                       : narrowed_by_sorting(row, cut);
  return cut;
}

class ListWriter {
 public:
  ListWriter(const core::Tensor& lists, const core::Axes& row)
      : start_(lists.host_address(row)),
        step_bytes_(lists.stride_bytes(core::channel_axis)),
        size_(lists.shape[core::channel_axis]) {}

  void add(std::int64_t first, std::int64_t count) {
    for (std::int64_t token = first; token < first + count && length_ < size_; ++token) push(token);
  }
  void pad() {
    while (length_ < size_) push(-1);
  }

 private:
  void push(std::int64_t number) {
    write_at(start_ + length_++ * step_bytes_, static_cast<std::int32_t>(number));
  }

  std::byte* start_;
  std::ptrdiff_t step_bytes_;
  std::int64_t size_;
  std::int64_t length_ = 0;
};

}  // namespace

void list_best(const Simd& simd, const core::Select& call, const core::Tensor& scores,
               const core::Axes& scores_row, std::int64_t seen_tokens, const core::Axes& list_row) {
  if (call.indices.is_empty()) return;
  ListWriter list(call.indices, list_row);
  const std::int64_t size = call.block_size;
  const std::int64_t blocks = seen_tokens / size;
  if (blocks <= call.chosen_blocks) {
    list.add(0, seen_tokens);
    list.pad();
    return;
  }

  RowFormat format = format_of(scores);
  format.channels = to_size(blocks);
  const RankedRow row(simd, scores.host_address(scores_row), format);
  const Cut cut = exact_cut(row, to_size(call.chosen_blocks + (call.fill_budget ? 1 : 0)));
  const std::int64_t tail = seen_tokens % size;
  // The block that fills the padding is the worst, and gives what the unfinished one lacks.
  const std::int64_t worst_tokens = call.fill_budget ? size - 1 - tail : size;
  std::size_t ties = 0;
  row.for_each({cut.range.least, highest_rank}, [&](std::uint32_t rank, std::int64_t block) {
    if (rank > cut.range.least || ++ties < cut.wanted) {
      list.add(block * size, size);
    } else if (ties == cut.wanted) {
      list.add(block * size, worst_tokens);
    }
  });
  list.add(blocks * size, tail);
  list.pad();
}

}  // namespace foveal::cpu
