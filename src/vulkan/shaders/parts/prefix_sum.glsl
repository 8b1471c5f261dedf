// A prefix sum over the threads of a workgroup, without subgroups.

const uint SUM_GROUP = 16;

shared uint partial_sums[4 * EXCHANGE_VECTORS];  // Of each thread, then of each group.

// The sum over the threads before this one. Every thread has to call it.
uint prefix_sum(uint own, out uint total) {
  uint thread = gl_LocalInvocationIndex, group = thread / SUM_GROUP, before = 0;
  partial_sums[thread] = own;
  barrier();
  UNROLLED(i, SUM_GROUP - 1) {
    uint other = partial_sums[group * SUM_GROUP + i];
    before += i < thread % SUM_GROUP ? other : 0;
  }
  if (thread % SUM_GROUP == SUM_GROUP - 1) partial_sums[WORKGROUP_THREADS + group] = before + own;
  barrier();
  total = 0;
  UNROLLED(i, WORKGROUP_THREADS / SUM_GROUP) {
    uint other = partial_sums[WORKGROUP_THREADS + i];
    total += other;
    before += i < group ? other : 0;
  }
  return before;
}
