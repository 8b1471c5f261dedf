// The one list of cases that every back end and kernel has to pass.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "check/trial.hpp"

namespace foveal::check {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double minus_infinity = -infinity;
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// Kinds of mistake that attention libraries have shipped, each with its known right answer.
std::vector<Case> fault_cases();
// Each option, dtype, layout and edge of a size.
std::vector<Case> option_cases();
// NaN and infinities in each input.
std::vector<Case> non_finite_cases();
// Two-sided windows, key ranges and packed keys.
std::vector<Case> range_cases();
// Dense masks as engines have them, with their summaries and promises.
std::vector<Case> mask_cases();
// Shapes for which the planner shares out keys, or reads V from K.
std::vector<Case> schedule_cases();
std::vector<Case> merge_cases();
std::vector<Case> append_cases();
// int8, rings and pages.
std::vector<Case> cache_cases();
// ggml's blocks and fp8, read and written, alone and in pairs.
std::vector<Case> format_cases();
// `copy_rows`.
std::vector<Case> copy_cases();
// Packed and invariant batches.
std::vector<Case> batch_cases();
std::vector<Case> block_cases();
// `attend` over index lists.
std::vector<Case> index_cases();
// `pool`, `score`, `top_k` and `select`.
std::vector<Case> selection_cases();
// What WebGPU's few and small bindings make hard.
std::vector<Case> binding_cases();
// Random shapes with random combinations of options.
Case random_case(std::uint64_t seed);
// The same at tiny sizes, to be run by the million. Compiling takes far longer than such a case, so
// many seeds in a row share their dtypes, heads and options.
Case sweep_case(std::uint64_t seed);
inline constexpr std::uint64_t seeds_per_signature = 4000;

}  // namespace foveal::check
