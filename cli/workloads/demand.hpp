// How much work a workload is, for turning its time into rates.
#pragma once

#include "workloads/signature.hpp"

namespace foveal::cli {

struct Demand {
  double visible_pairs = 0;  // Of a query and a key that it sees, over all heads and sequences.
  double cache_share = 1;    // What a sparse call has to read of K and V.
};

Demand demand_of(const Workload& workload);

}  // namespace foveal::cli
