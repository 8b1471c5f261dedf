#include "core/copy_rows.hpp"

#include <algorithm>
#include <utility>

#include "core/arguments.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

Cache read_view(const std::string& name, const foveal_cache_view& given, Access access) {
  require(std::ranges::max(given.reserved) == 0, "{} sets a reserved member", name);
  const std::string k_name = name + ".k";
  const std::string v_name = name + ".v";
  Cache cache = read_cache({k_name.c_str(), v_name.c_str(), given.k, given.v, given.k_scales,
                            given.v_scales, given.page_table, given.ring},
                           access);
  for (Tensor* tensor : {&cache.k_scales, &cache.v_scales, &cache.page_table}) {
    tensor->name = format("{}.{}", name, tensor->name);
    require(tensor->dtype != FOVEAL_DTYPE_F32,
            "{} is for whole heads, and is not copied; leave it out", tensor->name);
  }
  check_range("the number of heads", cache.heads(), 1, max_heads);
  return cache;
}

bool is_given(const foveal_cache_view& view) {
  const auto has_dtype = [](const foveal_tensor* tensor) {
    return tensor->dtype != FOVEAL_DTYPE_NONE;
  };
  return view.ring || std::ranges::any_of(std::array{&view.k, &view.v, &view.k_scales,
                                                     &view.v_scales, &view.page_table},
                                          has_dtype);
}

void check_alike(const Tensor& from, const Tensor& to) {
  const auto described = [](const Tensor& rows) {
    return rows ? format("{} heads of {} channels in {}", rows.shape[head_axis], rows.channels(),
                         name_of(rows.dtype))
                : "nothing";
  };
  require(described(from) == described(to), "{} has {}, but {} has {}", from.name, described(from),
          to.name, described(to));
}

void check_moves(const CopyRows& copy) {
  if (copy.moves.host == nullptr) return;
  std::vector<std::pair<std::int64_t, std::int64_t>> written;  // Sequence or page, and slot.
  for (std::int64_t move = 0; move < copy.move_count(); ++move) {
    if (copy.moves.host_integer({move, 0, 0, 0}) == -1) continue;
    for (const std::int64_t column : {0, 2}) {
      const Cache& cache = column == 0 ? copy.source : copy.destination();
      const std::int64_t sequence = copy.moves.host_integer({move, 0, 0, column});
      const std::int64_t position = copy.moves.host_integer({move, 0, 0, column + 1});
      require(copy.fits(cache, sequence, position),
              "move {} has {} rows at position {} of sequence {}, but {} has {} sequences of {}",
              move, copy.rows, position, sequence, cache.k.name, cache.sequences(),
              cache.most_keys());
      check_pages(cache, sequence, {position, position + copy.rows});
      if (column == 0 || (cache.page_table && cache.page_table.host == nullptr)) continue;
      for (std::int64_t row = 0; row < copy.rows; ++row) {
        const Axes slot = cache.index_of(sequence, 0, position + row);
        written.emplace_back(slot[sequence_axis], slot[token_axis]);
      }
    }
  }
  std::ranges::sort(written);
  if (const auto twice = std::ranges::adjacent_find(written); twice != written.end()) {
    fail(FOVEAL_ERROR_INVALID_ARGUMENT, "moves sends two rows to slot {} of sequence or page {}",
         twice->second, twice->first);
  }
}

}  // namespace

Axes CopyRows::staged_shape(const Tensor& part) const {
  const std::int64_t row_bytes = part.shape[channel_axis] * size_of(part.dtype);
  return {move_count(), source.heads(), rows, divide_up<std::int64_t>(row_bytes, 4)};
}

std::uint64_t CopyRows::scratch_bytes() const {
  auto bytes = round_up<std::int64_t>(move_count() * rows * 4, 16);
  for (const auto part : parts) {
    const auto [count, heads, run, words] = staged_shape(source.*part);
    bytes += round_up<std::int64_t>(count * heads * run * words * 4, 16);
  }
  return static_cast<std::uint64_t>(bytes);
}

CopyRows validate(const foveal_copy_rows& given) {
  constexpr Form moves_form{2, {sequence_axis, channel_axis}, "[moves, 4]"};
  CopyRows copy{.status = read_status(given.status), .rows = given.rows != 0 ? given.rows : 1};
  const bool has_destination = is_given(given.destination);
  copy.source = read_view("source", given.source, has_destination ? Access::read : Access::update);
  if (has_destination) {
    copy.other = read_view("destination", given.destination, Access::update);
    check_alike(copy.source.k, copy.other.k);
    check_alike(copy.source.v, copy.other.v);
  }
  copy.moves = Argument("moves", given.moves, moves_form)
                   .required()
                   .of_i32()
                   .of_shape({given.moves.shape[0], 1, 1, 4});
  check_range("rows", copy.rows, 1,
              std::min(copy.source.capacity(), copy.destination().capacity()));
  double row_bytes = 0;
  for (const auto part : CopyRows::parts)
    row_bytes += 4 * static_cast<double>(copy.staged_shape(copy.source.*part).back());
  const double bytes = row_bytes * static_cast<double>(copy.move_count()) *
                       static_cast<double>(copy.rows * copy.source.heads());
  require(bytes <= 0x1p31, "the moves have {:.3g} bytes, and the limit is 2^31", bytes);
  check_moves(copy);
  return copy;
}

Traits CopyRows::traits() const {
  return {{"the number of moves", Trait::at_most, move_count()},
          {"rows", Trait::at_most, rows},
          {"the number of KV heads", Trait::same, source.heads()},
          {"the head size of k", Trait::same, source.k.channels()},
          {"the head size of v", Trait::same, source.v.channels()},
          {"source.ring", Trait::same_flag, std::int64_t{source.is_ring}},
          {"destination.ring", Trait::same_flag, std::int64_t{other.is_ring}}};
}

}  // namespace foveal::core
