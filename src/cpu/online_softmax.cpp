#include "cpu/online_softmax.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

// This relies on the keys rising, or on there being one token, whose range they are all in.
bool holds_all(KeyRange range, const KeyList& list) {
  return range.contains(list.keys.front()) && range.contains(list.keys.back());
}

// Of the tile's tokens and heads. Rows that a broadcast makes alike are read only once.
std::pair<std::int64_t, std::int64_t> distinct_rows(const core::Tensor& mask, const RowTile& rows) {
  return {mask.strides[core::token_axis] != 0 ? rows.tokens : 1,
          mask.strides[core::head_axis] != 0 ? rows.heads : 1};
}

}  // namespace

std::int64_t nearest_key(const Sequence& sequence, std::int64_t position) {
  return std::max<std::int64_t>(std::min(position, sequence.kv_length - 1), 0);
}

float score_offset(const core::Attend& call, const core::Axes& index) {
  return call.product_offsets ? call.scale * float_at(call.product_offsets, index) : 0;
}

OnlineSoftmax::OnlineSoftmax(const core::Attend& call, const RowTile& rows, Executor& executor,
                             Workspace& workspace)
    : call_(call),
      rows_(rows),
      executor_(executor),
      thread_(workspace.thread),
      products_(executor.simd(), workspace, family_for(rows.rows(), call.tuning)),
      mask_(executor.simd(), call.mask),
      queries_(workspace.queries.with_columns(to_size(call.head_dim()))),
      scores_(workspace.scores.unpadded()),
      values_(workspace.sums.with_columns(to_size(call.value_dim()))) {
  rows.for_each_row([&](std::size_t row, std::int64_t /*token*/, const core::Axes& index) {
    executor.simd().scale(load_row(executor.simd(), call.q, index, queries_[row]), call.scale);
    const float slope = call.alibi_slopes ? float_at(call.alibi_slopes, index) : 0;
    slopes_[row] = nan_unless_finite(slope, slope);
  });
  seen_by_all_ = {0, rows.sequence->kv_length};
  for (std::int64_t token = 0; token < rows.tokens; ++token) {
    visible_[to_size(token)] = rows.visible_keys(call, token);
    seen_by_all_ = visible_[to_size(token)].within(seen_by_all_);
  }
}

void OnlineSoftmax::run(const KeyIterator& iterator, KeyRange places) {
  std::fill_n(maxima_.begin(), rows_.rows(), Statistics{}.maximum);
  std::fill_n(sums_.begin(), rows_.rows(), 0.0F);
  std::fill_n(values_.data, rows_.rows() * values_.pitch, 0.0F);

  // The next tile is found first, so that this one's loops can prefetch it.
  std::array<KeyTile, 2> tiles;
  KeyTile* tile = &tiles.front();
  KeyTile* next = &tiles.back();
  for (fetch(iterator, places, *tile); tile->list.count != 0; std::swap(tile, next)) {
    if (executor_.poller().is_interrupted(thread_)) return;
    fetch(iterator, places, *next);
    const KeyTile& upcoming = next->list.count != 0 ? *next : *tile;
    tile->k.upcoming = &upcoming.k;
    tile->v.upcoming = &upcoming.v;
    visit(*tile);
  }
}

// The tile is empty only at the end of the places.
void OnlineSoftmax::fetch(const KeyIterator& iterator, KeyRange& places, KeyTile& tile) {
  tile.list.count = 0;
  tile.needs_mask = false;
  while (tile.list.count == 0 && places.size() > 0) {
    if (call_.mask) {
      list_shown_keys(iterator, places, tile);
    } else {
      iterator.list(places, tile.list);
    }
    locate(call_, *rows_.sequence, rows_.kv_head, executor_, tile);
  }
}

// Fills the tile with the keys that the mask shows to any row, however scattered they are.
void OnlineSoftmax::list_shown_keys(const KeyIterator& iterator, KeyRange& places, KeyTile& tile) {
  KeyList& list = tile.list;
  for (KeyList next; list.count < tile_keys && places.size() > 0;) {
    KeyRange rest = places;
    iterator.list(rest, next);
    auto [shown, changed] = next.count != 0 ? classify(next) : MaskBits{};
    // Closing the gaps would let one query's mask change the order of another's sums.
    if (shown != 0 && call_.batch_invariant && !call_.has_sparse_mask())
      shown = bits_of_first(next.count);
    if (list.count + to_size(std::popcount(shown)) > tile_keys) return;
    for (std::uint64_t left = shown; left != 0; left &= left - 1)
      list.keys[list.count++] = next.keys[to_size(std::countr_zero(left))];
    tile.needs_mask = tile.needs_mask || (shown & changed) != 0;
    places = rest;
  }
}

MaskBits OnlineSoftmax::classify(const KeyList& list) {
  if (const std::optional<MaskBits> known = summary_of(list)) return *known;
  const auto [tokens, heads] = distinct_rows(call_.mask.values, rows_);
  const std::uint64_t all = bits_of_first(list.count);
  MaskBits found;
  for (std::int64_t row = 0; row < tokens * heads && (found.shown & found.changed) != all; ++row) {
    mask_.load(rows_.index_of(row / heads, row % heads), std::span(list.keys).first(list.count),
               !call_.indices);
    const auto [shown, changed] = mask_.bits();
    found = {found.shown | shown, found.changed | changed};
  }
  return found;
}

std::optional<MaskBits> OnlineSoftmax::summary_of(const KeyList& list) const {
  const std::int64_t first_block = list.keys.front() / core::summary_block_keys;
  const std::int64_t last_block = list.keys[list.count - 1] / core::summary_block_keys;
  if (!call_.mask_summary || call_.indices || last_block > first_block + 1) return {};
  const auto [tokens, heads] = distinct_rows(call_.mask.values, rows_);
  std::uint32_t bits = 0;
  for (std::int64_t head = 0; head < heads; ++head) {
    core::Axes word = call_.mask.index_for(rows_.index_of(0, head));
    const std::int64_t end = word[core::token_axis] + tokens;
    for (word[core::token_axis] /= core::summary_queries;
         word[core::token_axis] * core::summary_queries < end; ++word[core::token_axis]) {
      for (std::int64_t block = first_block; block <= last_block; ++block) {
        word.back() = block / core::summary_blocks;
        bits |= read_at<std::uint32_t>(call_.mask_summary.host_address(word)) >>
                block % core::summary_blocks;
      }
    }
  }
  if ((bits & 1U) == 0) return MaskBits{};
  if ((bits >> core::summary_blocks & 1U) == 0) return MaskBits{.shown = bits_of_first(list.count)};
  return {};
}

void OnlineSoftmax::visit(const KeyTile& tile) {
  const bool is_interior = holds_all(seen_by_all_, tile.list);
  const TokenSpan tokens = is_interior ? TokenSpan{0, rows_.tokens} : tokens_that_see(tile.list);
  const std::size_t first = to_size(tokens.first * rows_.heads);
  const std::size_t rows = to_size(tokens.count * rows_.heads);
  if (rows == 0) return;
  const Matrix scores = scores_.from_row(first);

  products_.multiply_keys(queries_.from_row(first), rows, tile.k, scores);
  const bool modifies_all = tile.needs_mask || call_.modifies_scores();
  for (std::int64_t token = tokens.first; (modifies_all || !is_interior) && token < tokens.end();
       ++token) {
    if (modifies_all || !holds_all(visible_[to_size(token)], tile.list)) modify_scores(tile, token);
  }
  executor_.simd().update_softmax(scores, rows, tile.list.count,
                                  {&maxima_[first], &sums_[first], &keeps_[first]});
  products_.combine_values({scores, &keeps_[first], values_.from_row(first), rows}, tile.v);
}

// From the first that sees one of the keys to the last. The keys rise here.
TokenSpan OnlineSoftmax::tokens_that_see(const KeyList& list) const {
  const auto sees_none = [&](std::int64_t token) {
    return visible_[to_size(token)].within({list.keys.front(), list.keys.back() + 1}).size() == 0;
  };
  std::int64_t first = 0;
  std::int64_t end = rows_.tokens;
  while (first < end && sees_none(first)) ++first;
  while (first < end && sees_none(end - 1)) --end;
  return {first, end - first};
}

void OnlineSoftmax::modify_scores(const KeyTile& tile, std::int64_t token) {
  const std::span keys = std::span(tile.list.keys).first(tile.list.count);
  ScoreTerms terms = tile.needs_mask ? mask_.terms() : ScoreTerms{};
  terms.first_key = static_cast<std::int32_t>(visible_[to_size(token)].begin);
  terms.end_key = static_cast<std::int32_t>(visible_[to_size(token)].end);
  terms.softcap = call_.softcap;
  terms.nearest_key =
      static_cast<std::int32_t>(nearest_key(*rows_.sequence, rows_.position_of(token)));
  for (std::int64_t head = 0; head < rows_.heads; ++head) {
    const std::size_t row = to_size(token * rows_.heads + head);
    const core::Axes index = rows_.index_of(token, head);
    if (tile.needs_mask && (head == 0 || call_.mask.values.strides[core::head_axis] != 0))
      mask_.load(index, keys, !call_.indices);
    terms.slope = slopes_[row];
    terms.offset = score_offset(call_, index);
    terms.mask_factor = call_.mask_factors ? float_at(call_.mask_factors, index) : 1;
    executor_.simd().modify_scores(scores_[row], keys, terms);
  }
}

}  // namespace foveal::cpu
