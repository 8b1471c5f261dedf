// The loop of attention: one tile of rows over a split of its keys.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "cpu/cache_reader.hpp"
#include "cpu/mask_reader.hpp"
#include "cpu/products.hpp"
#include "cpu/softmax_state.hpp"

namespace foveal::cpu {

// ALiBi counts from this key, or a query far past the keys would drown their scores. The epilogue
// adds the rest of the distance, which is the same for all.
std::int64_t nearest_key(const Sequence& sequence, std::int64_t position);

// What all of a row's scores lack, where a KVCache has stored its keys less a centre.
float score_offset(const core::Attend& call, const core::Axes& index);

class OnlineSoftmax {
 public:
  // Loads the queries.
  OnlineSoftmax(const core::Attend& call, const RowTile& rows, Executor& executor,
                Workspace& workspace);

  // Starts afresh. An interrupt ends it early.
  void run(const KeyIterator& iterator, KeyRange places);

  [[nodiscard]] Statistics statistics(std::size_t row) const { return {maxima_[row], sums_[row]}; }
  [[nodiscard]] const float* weighted_values(std::size_t row) const { return values_[row]; }

 private:
  void fetch(const KeyIterator& iterator, KeyRange& places, KeyTile& tile);
  void list_shown_keys(const KeyIterator& iterator, KeyRange& places, KeyTile& tile);
  // Over all rows.
  [[nodiscard]] MaskBits classify(const KeyList& list);
  // Nothing, unless the summary says that the list is wholly hidden or wholly left alone.
  [[nodiscard]] std::optional<MaskBits> summary_of(const KeyList& list) const;
  void visit(const KeyTile& tile);
  [[nodiscard]] TokenSpan tokens_that_see(const KeyList& list) const;
  void modify_scores(const KeyTile& tile, std::int64_t token);

  const core::Attend& call_;
  const RowTile& rows_;
  Executor& executor_;
  std::size_t thread_;
  Products products_;
  MaskReader mask_;
  Matrix queries_, scores_, values_;
  std::array<KeyRange, most_tile_rows> visible_;  // To each token.
  KeyRange seen_by_all_;
  std::array<float, most_tile_rows> maxima_, sums_, keeps_, slopes_;
};

}  // namespace foveal::cpu
