// A prefix sum over the threads of a workgroup, without subgroups.
#include "common.wgsl"

const SUM_GROUP = 16u;

// Of each thread, then of each group.
var<workgroup> partial_sums: array<u32, 4 * EXCHANGE_VECTORS>;

// The sum over the threads before this one. Every thread has to call it.
fn prefix_sum(own: u32) -> u32 {
  let group = thread / SUM_GROUP;
  var before = 0u;
  partial_sums[thread] = own;
  workgroupBarrier();
  UNROLLED(i, SUM_GROUP - 1) {
    before += select(0, partial_sums[group * SUM_GROUP + i], i < thread % SUM_GROUP);
  }
  if thread % SUM_GROUP == SUM_GROUP - 1 { partial_sums[WORKGROUP_THREADS + group] = before + own; }
  workgroupBarrier();
  UNROLLED(i, WORKGROUP_THREADS / SUM_GROUP) {
    before += select(0, partial_sums[WORKGROUP_THREADS + i], i < group);
  }
  return before;
}

// Of the last prefix sum. Every thread has to call it.
fn total_sum() -> u32 {
  var total = 0u;
  UNROLLED(i, WORKGROUP_THREADS / SUM_GROUP) { total += partial_sums[WORKGROUP_THREADS + i]; }
  return in_common(vec4u(total)).x;
}
