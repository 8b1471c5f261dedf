// Reduces the partial results of a row's key splits, in a fixed order, and finishes the row.
//
// Grid: x is a run of heads, y the token, z the sequence, unless packed. A thread has one chunk
// of one row, and shares its splits with a few others: a decode step is short, so latency counts.
// Precision: f32 throughout.
#include "epilogue.wgsl"

// [0]: statistics, [1] and [2]: weighted values, each for every thread.
var<workgroup> exchange: array<vec4f, EXCHANGE_VECTORS>;

struct Partial {
  statistics: Statistics,
  values: Chunk,
}

// A split without keys has left its values unwritten. Choosing, not branching, lets all loads
// start.
fn combined(own: Partial, other: Partial) -> Partial {
  var statistics = own.statistics;
  let factors = absorb(&statistics, other.statistics);
  let has_keys = other.statistics.sum != 0;
  let values =
      Chunk(select(vec4f(), other.values[0], has_keys), select(vec4f(), other.values[1], has_keys));
  return Partial(statistics, add_weighted(own.values * factors.x, values, factors.y));
}

// Past the last split even a maximum would change the rounding, which an invariant batch cannot
// have.
fn fetch_partial(row: Row, chunk: u32, wanted: u32) -> Partial {
  let split = min(wanted, key_splits() - 1);
  let stored =
      load_vector(SCRATCH.binding, partial_address(call.partial_statistics, row, split) / 16);
  let pair = select(vec2f(LEAST_MAXIMUM, 0), bitcast<vec2f>(stored.xy), wanted == split);
  let values =
      load_chunk(partial_values_at(partial_address(call.partial_values, row, split)), chunk);
  return Partial(Statistics(pair.x, pair.y), values);
}

fn sum_own_splits(row: Row, chunk: u32, lane: u32) -> Partial {
  let lanes = 1u << call.options.reduction_lane_bits;
  var whole = Partial(NO_KEYS, Chunk());
  for (var first = lane; first < key_splits(); first += REDUCTION_PASS_FETCHES * lanes) {
    var fetched: array<Partial, REDUCTION_PASS_FETCHES>;
    UNROLLED(i, REDUCTION_PASS_FETCHES) {
      fetched[i] = fetch_partial(row, chunk, first + i * lanes);
    }
    UNROLLED(i, REDUCTION_PASS_FETCHES) { whole = combined(whole, fetched[i]); }
  }
  return whole;
}

// A tree over the lanes, whose number is a power of two; lane 0 ends with the whole.
fn reduction_lanes(own: Partial, lane: u32) -> Partial {
  var whole = own;
  for (var distance = (1u << call.options.reduction_lane_bits) / 2; distance > 0; distance /= 2) {
    if lane >= distance && lane < 2 * distance {
      exchange[thread] = vec4f(whole.statistics.maximum, whole.statistics.sum, 0, 0);
      UNROLLED(half, 2) { exchange[(half + 1) * WORKGROUP_THREADS + thread] = whole.values[half]; }
    }
    workgroupBarrier();
    let other = thread + distance * VALUE_CHUNKS;
    if lane < distance && other < WORKGROUP_THREADS {
      let values =
          Chunk(exchange[WORKGROUP_THREADS + other], exchange[2 * WORKGROUP_THREADS + other]);
      whole = combined(whole, Partial(Statistics(exchange[other].x, exchange[other].y), values));
    }
  }
  return whole;
}

fn find_reduced_row(position: vec3u, head: u32) -> Row {
  var sequence = find_queries_at(position);
  if is_given(ALIBI_SLOPES) { sequence = with_keys(sequence); }
  return row_at(position, sequence, head);
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  let lane_bits = call.options.reduction_lane_bits;
  let rows = (WORKGROUP_THREADS / VALUE_CHUNKS) >> lane_bits;
  let chunk = thread % VALUE_CHUNKS;
  let lane = (thread / VALUE_CHUNKS) & ((1u << lane_bits) - 1);
  let row_in_run = (thread / VALUE_CHUNKS) >> lane_bits;
  let row = find_reduced_row(position, position.x * rows + row_in_run);
  let has_row = row_in_run < rows && row.head < call.sizes.q_heads && row.exists;

  var whole = Partial(NO_KEYS, Chunk());
  if has_row { whole = sum_own_splits(row, chunk, lane); }
  whole = reduction_lanes(whole, lane);
  if has_row && lane == 0 {
    store_result(start_whole_epilogue(row, whole.statistics, chunk == 0), chunk, whole.values);
  }
}
