#include "check/caches.hpp"
#include "check/cases.hpp"

namespace foveal::check {
namespace {

using Moves = std::vector<std::array<std::int64_t, 4>>;

Tensor moves_tensor(Trial& trial, const Moves& moves) {
  return trial.tensor(FOVEAL_DTYPE_I32, {std::ssize(moves), 4}, [&](const Index& at) {
    return moves[static_cast<std::size_t>(at[0])].at(static_cast<std::size_t>(at[1]));
  });
}

void copy_every_format(Trial& trial) {
  const std::span formats = core::cache_formats();
  const std::array kinds{CacheKind{.layout = token_major},
                         CacheKind{.page_size = 4, .layout = {.row_gap = 1, .misalignment = 1}},
                         CacheKind{.is_ring = true, .layout = transposed}};
  for (std::size_t number = 0; number < formats.size(); ++number) {
    const core::CacheFormat& keys = formats[number];
    const Sizes sizes{.batch = 3,
                      .kv_heads = 2,
                      .kv_length = 24,
                      .head_dim = keys.has_blocks() ? 96 : 67,
                      .value_dim = 64,
                      .dtype = keys.dtype,
                      .value_dtype = formats[(number + 3) % formats.size()].dtype};
    const CacheKind& from = kinds.at(number % 3);
    const CacheKind& to = kinds.at(number / 3 % 3);
    trial.run(CopyRows{.source = random_cache(trial, sizes, from).view(),
                       .moves = moves_tensor(trial, {{2, from.is_ring ? 1005 : 17, 0, 1},
                                                     {-1, 0, 0, 0},
                                                     {2, 3, 1, to.is_ring ? 44 : 0}}),
                       .destination = random_cache(trial, sizes, to).view(),
                       .rows = 7});
  }
}

// The accepted tokens of a draft move onto one another, and two sequences swap rows.
void overlapping_moves(Trial& trial) {
  const CacheTensors cache = random_cache(trial,
                                          {.batch = 2,
                                           .kv_heads = 3,
                                           .kv_length = 300,
                                           .head_dim = 96,
                                           .dtype = FOVEAL_DTYPE_Q4_0,
                                           .value_dtype = i8},
                                          {.page_size = 16});
  trial.run(CopyRows{
      .source = cache.view(),
      .moves = moves_tensor(
          trial, {{0, 31, 0, 30}, {0, 32, 0, 31}, {0, 35, 0, 32}, {0, 7, 1, 7}, {1, 7, 0, 7}})});
  trial.run(CopyRows{.source = cache.view(),
                     .moves = moves_tensor(trial, {{0, 0, 0, 1}, {1, 5, 1, 0}}),
                     .rows = 290});
  // Without their table, pages are sequences.
  CacheView pool = cache.view();
  pool.page_table = pool.v = pool.v_scales = {};
  trial.run(CopyRows{.source = pool, .moves = moves_tensor(trial, {{4, 0, 37, 0}}), .rows = 16});
}

void trusted_moves(Trial& trial) {
  const CacheTensors cache = random_cache(trial, {.batch = 2, .kv_length = 32}, {.page_size = 8});
  CopyRows copy{.source = cache.view(), .rows = 3, .status = trial.integers({0})};
  for (const Moves::value_type& bad : Moves{{2, 0, 0, 0},
                                            {-2, 0, 0, 0},
                                            {0, 30, 0, 0},
                                            {0, -1, 0, 0},
                                            {0, 0, -1, 0},
                                            {0, 0, 0, 0x7fffffff}}) {
    copy.moves = moves_tensor(trial, {bad, {1, 0, 1, 29}});
    trial.run(copy, FOVEAL_FAULT_MOVE);
  }
  trial.arena().fill(narrow(cache.page_table, 1, 1, 2), listed(0, {-1, 8}));
  copy.moves = moves_tensor(trial, {{0, 6, 0, 20}, {1, 24, 1, 15}});
  trial.run(copy, FOVEAL_FAULT_PAGE);
}

}  // namespace

std::vector<Case> copy_cases() {
  return {{"copy/every-format", copy_every_format, false},
          {"copy/overlapping-moves", overlapping_moves, false},
          {"fault/trusted-moves", trusted_moves, false}};
}

}  // namespace foveal::check
