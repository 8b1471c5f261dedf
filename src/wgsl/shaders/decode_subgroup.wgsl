// decode.wgsl for a device whose subgroups each hold whole lanes. A lane weighs the very keys that
// its threads have scored, so scores pass by shuffles, and the loop has no barrier.
#include "decode.wgsl"

// No subgroup has over 128 threads. Left as loops, the shuffles cost more than they save.
const SUBGROUP_BITS = 7;

var<workgroup> numbered_threads: atomic<u32>;

var<private> place_in_subgroup: u32;
var<private> own_scores: RowNumbers;  // Of this thread's key.

// WGSL does not say which threads make up a subgroup, so each subgroup takes a run of numbers.
// No result depends on which run it gets.
fn thread_number(index: u32) -> u32 {
  place_in_subgroup = subgroupExclusiveAdd(1u);
  let size = subgroupAdd(1u);
  var first = 0u;
  if place_in_subgroup == 0 { first = atomicAdd(&numbered_threads, size); }
  return subgroupBroadcastFirst(first) + place_in_subgroup;
}

fn lane_key(fetch: u32) -> u32 { return own_lane() * VALUE_FETCHES + fetch; }

fn share_scores(own_products: RowNumbers, work: Work, tile: KeyTile) {
  UNROLLED(row, TILE_ROWS) {
    var product = own_products[row];
    UNROLLED(bit, SUBGROUP_BITS) {
      let distance = 1u << bit;
      if distance < CHANNEL_SLICES { product += subgroupShuffleXor(product, distance); }
    }
    own_scores[row] = finish_score(product, work, tile, row, thread / CHANNEL_SLICES);
  }
}

fn lane_softmax(row: u32, earlier_maximum: f32) -> LaneWeights {
  var weights: LaneWeights;
  weights.maximum = max(earlier_maximum, own_scores[row]);
  UNROLLED(bit, SUBGROUP_BITS) {
    let distance = 1u << bit;
    if distance >= CHANNEL_SLICES && distance < LANE_WIDTH {
      weights.maximum = max(weights.maximum, subgroupShuffleXor(weights.maximum, distance));
    }
  }
  let own_weight = relative_weight(own_scores[row], weights.maximum);
  let lane_start = place_in_subgroup / LANE_WIDTH * LANE_WIDTH;
  UNROLLED(i, VALUE_FETCHES) {
    weights.of_keys[i] = subgroupShuffle(own_weight, lane_start + i * CHANNEL_SLICES);
  }
  return weights;
}
