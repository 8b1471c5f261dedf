// How much work a workload is, for turning its time into rates.
#pragma once

#include "workloads.hpp"

namespace foveal::cli {

struct KeyRange {
  std::int64_t begin, end;
};

// Those that causality and the window leave to a query, which sits no later than the last key.
KeyRange visible_keys(const Workload& workload, std::int64_t position);

struct Demand {
  double visible_pairs = 0;  // Of a query and a key that it sees, over all heads and entries.
  double cache_share = 1;    // What a sparse call has to read of K and V.
};

// Any layout of the call is in host memory, and its entries are all alike.
Demand demand_of(const Workload& workload, const core::Attend& call);

}  // namespace foveal::cli
