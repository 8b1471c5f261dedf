#include "cpu/online_softmax.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

// The highest value of an additive mask that hides a key.
float hiding_value(const core::Attend& call) {
  if (call.adds_lowest_mask_value) return -std::numeric_limits<float>::infinity();
  const foveal_dtype dtype = call.mask.dtype;
  if (dtype == FOVEAL_DTYPE_F16) return -65504;
  return dtype == FOVEAL_DTYPE_BF16 ? -0x1.fep127F : std::numeric_limits<float>::lowest();
}

}  // namespace

std::int64_t nearest_key(const Entry& entry, std::int64_t position) {
  return std::max<std::int64_t>(std::min(position, entry.kv_length - 1), 0);
}

OnlineSoftmax::OnlineSoftmax(const core::Attend& call, const RowTile& rows, Crew& crew,
                             Workspace& workspace)
    : call_(call),
      rows_(rows),
      crew_(crew),
      thread_(workspace.thread),
      products_(crew.simd(), workspace, family_for(rows.rows(), call.tuning)),
      queries_(workspace.queries.with_columns(to_size(call.head_dim()))),
      scores_(workspace.scores.unpadded()),
      values_(workspace.sums.with_columns(to_size(call.value_dim()))) {
  rows.for_each_row([&](std::size_t row, std::int64_t /*token*/, const core::Axes& index) {
    crew.simd().scale(load_row(crew.simd(), call.q, index, queries_[row]), call.scale);
    const float slope = call.alibi_slopes ? float_at(call.alibi_slopes, index) : 0;
    slopes_[row] = nan_unless_finite(slope, slope);
  });
}

void OnlineSoftmax::run(const Walk& walk, KeyRange places) {
  std::fill_n(maxima_.begin(), rows_.rows(), Statistics{}.maximum);
  std::fill_n(sums_.begin(), rows_.rows(), 0.0F);
  std::fill_n(values_.data, rows_.rows() * values_.pitch, 0.0F);

  // The next tile is found first, so that this one's loops can prefetch it.
  std::array<KeyTile, 2> tiles;
  KeyTile* tile = &tiles.front();
  KeyTile* next = &tiles.back();
  for (fetch(walk, places, *tile); tile->list.count != 0; std::swap(tile, next)) {
    if (crew_.poller().is_interrupted(thread_)) return;
    fetch(walk, places, *next);
    const KeyTile& upcoming = next->list.count != 0 ? *next : *tile;
    tile->k.upcoming = &upcoming.k;
    tile->v.upcoming = &upcoming.v;
    visit(*tile);
  }
}

// The tile is empty only at the end of the places.
void OnlineSoftmax::fetch(const Walk& walk, KeyRange& places, KeyTile& tile) const {
  tile.list.count = 0;
  while (tile.list.count == 0 && places.size() > 0) {
    walk.list(places, tile.list);
    if (call_.mask && tile.list.count != 0 && mask_hides_all(tile.list)) tile.list.count = 0;
    locate(call_.cache, rows_.entry->index, rows_.kv_head, crew_, tile);
  }
}

void OnlineSoftmax::visit(const KeyTile& tile) {
  const bool is_interior = sees_all(0, tile.list) && sees_all(rows_.tokens - 1, tile.list);
  const TokenSpan tokens = is_interior ? TokenSpan{0, rows_.tokens} : tokens_that_see(tile.list);
  const std::size_t first = to_size(tokens.first * rows_.heads);
  const std::size_t rows = to_size(tokens.count * rows_.heads);
  if (rows == 0) return;
  const Matrix scores = scores_.from_row(first);

  products_.multiply_keys(queries_.from_row(first), rows, tile.k, scores);
  if (!is_interior || call_.modifies_scores()) {
    for (std::int64_t token = tokens.first; token < tokens.end(); ++token)
      modify_scores(tile.list, token);
  }
  crew_.simd().update_softmax(scores, rows, tile.list.count,
                              {&maxima_[first], &sums_[first], &keeps_[first]});
  products_.combine_values({scores, &keeps_[first], values_.from_row(first), rows}, tile.v);
}

KeyRange OnlineSoftmax::visible_to(std::int64_t token) const {
  return visible_keys(call_, *rows_.entry, rows_.position_of(token));
}

// These two rely on the keys rising where there are several tokens.
bool OnlineSoftmax::sees_all(std::int64_t token, const KeyList& list) const {
  const KeyRange visible = visible_to(token);
  return visible.contains(list.keys.front()) && visible.contains(list.keys.back());
}

TokenSpan OnlineSoftmax::tokens_that_see(const KeyList& list) const {
  std::int64_t first = 0;
  std::int64_t end = rows_.tokens;
  while (first < end && visible_to(first).end <= list.keys.front()) ++first;
  while (first < end && visible_to(end - 1).begin > list.keys.back()) --end;
  return {first, end - first};
}

void OnlineSoftmax::modify_scores(const KeyList& list, std::int64_t token) const {
  if (!call_.modifies_scores() && sees_all(token, list)) return;
  const KeyRange visible = visible_to(token);
  std::array<float, tile_keys> mask;
  ScoreTerms terms{
      .first_key = static_cast<std::int32_t>(visible.begin),
      .end_key = static_cast<std::int32_t>(visible.end),
      .softcap = call_.softcap,
      .nearest_key = static_cast<std::int32_t>(nearest_key(*rows_.entry, rows_.position_of(token))),
      .mask = call_.mask ? mask.data() : nullptr,
      .hiding_value = hiding_value(call_),
      .adds_mask = call_.mask.dtype != FOVEAL_DTYPE_BOOL};
  for (std::int64_t head = 0; head < rows_.heads; ++head) {
    const std::size_t row = to_size(token * rows_.heads + head);
    if (call_.mask && (head == 0 || call_.mask.strides[core::head_axis] != 0))
      load_mask(rows_.index_of(token, head), list, mask.data());
    terms.slope = slopes_[row];
    crew_.simd().modify_scores(scores_[row], std::span(list.keys).first(list.count), terms);
  }
}

bool OnlineSoftmax::mask_hides_all(const KeyList& list) const {
  const core::Tensor& mask = call_.mask;
  const float hiding = hiding_value(call_);
  const auto hides = [&](float value) {
    return mask.dtype == FOVEAL_DTYPE_BOOL ? value == 0 : value <= hiding;
  };
  // Rows that a broadcast makes alike are read only once.
  const std::int64_t tokens = mask.strides[core::token_axis] != 0 ? rows_.tokens : 1;
  const std::int64_t heads = mask.strides[core::head_axis] != 0 ? rows_.heads : 1;
  std::array<float, tile_keys> values;
  for (std::int64_t row = 0; row < tokens * heads; ++row) {
    load_mask(rows_.index_of(row / heads, row % heads), list, values.data());
    if (!std::ranges::all_of(std::span(values).first(list.count), hides)) return false;
  }
  return true;
}

void OnlineSoftmax::load_mask(const core::Axes& row, const KeyList& list, float* values) const {
  const std::byte* start = call_.mask.host_address(row);
  RowFormat format = format_of(call_.mask);
  format.channels = list.count;
  if (!call_.indices && std::cmp_equal(list.keys.back() - list.keys.front() + 1, list.count)) {
    crew_.simd().widen(start + list.keys.front() * format.step_bytes, format, values);
    return;
  }
  const std::size_t size = to_size(core::size_of(format.dtype));
  std::array<std::byte, tile_keys * sizeof(float)> gathered;
  for (std::size_t place = 0; place < list.count; ++place)
    std::memcpy(&gathered[place * size], start + list.keys[place] * format.step_bytes, size);
  crew_.simd().widen(gathered.data(), {format.dtype, list.count, to_signed(size)}, values);
}

}  // namespace foveal::cpu
