// Random tensors that cost less to make than to benchmark.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "check/random.hpp"
#include "workloads/workloads.hpp"

namespace foveal::cli {

// Of a dense tensor.
std::size_t bytes_of(const Tensor& tensor);

std::vector<std::byte> bytes_from(const std::vector<std::int32_t>& numbers);

// Elements for the tensor, distributed as `number` is.
std::vector<std::byte> drawn(const Tensor& tensor, check::Random& random,
                             const std::function<double()>& number);

// The workload's index lists: ascending, and padded if it has too few keys.
std::vector<std::int32_t> drawn_lists(const Workload& workload, check::Random& random);

}  // namespace foveal::cli
