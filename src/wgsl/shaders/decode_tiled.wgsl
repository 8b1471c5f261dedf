// decode.wgsl with no optional feature: scores reach the lanes through workgroup memory.
#include "decode.wgsl"

const PRODUCT_PITCH = WORKGROUP_THREADS + 1;

var<workgroup> products: array<f32, 4 * EXCHANGE_VECTORS>;  // [row][thread]
var<workgroup> scores: array<f32, 4 * STATISTICS_VECTORS>;  // [key][row]

fn thread_number(index: u32) -> u32 { return index; }
fn lane_key(fetch: u32) -> u32 { return fetch * KEY_LANES + own_lane(); }

fn share_scores(own_products: RowNumbers, work: Work, tile: KeyTile) {
  UNROLLED(row, TILE_ROWS) { products[row * PRODUCT_PITCH + thread] = own_products[row]; }
  workgroupBarrier();
  // Here a thread has one row, and whole keys.
  let row = thread % TILE_ROWS;
  UNROLLED(i, (TILE_KEYS * TILE_ROWS + WORKGROUP_THREADS - 1) / WORKGROUP_THREADS) {
    let place = tile_chunk(i, TILE_KEYS, TILE_ROWS);
    let key = place.row;
    var product = 0.0;
    UNROLLED(slice, CHANNEL_SLICES) {
      product += products[row * PRODUCT_PITCH + key * CHANNEL_SLICES + slice];
    }
    let score = finish_score(product, work, tile, row, key);
    if place.exists { scores[key * TILE_ROWS + row] = score; }
  }
  workgroupBarrier();
}

fn lane_score(fetch: u32, row: u32) -> f32 {
  let exists = (fetch + 1) * KEY_LANES <= TILE_KEYS || lane_key(fetch) < TILE_KEYS;
  return select(HIDDEN_SCORE, scores[select(0, lane_key(fetch), exists) * TILE_ROWS + row], exists);
}

fn lane_softmax(row: u32, earlier_maximum: f32) -> LaneWeights {
  var weights: LaneWeights;
  weights.maximum = earlier_maximum;
  UNROLLED(i, VALUE_FETCHES) { weights.maximum = max(weights.maximum, lane_score(i, row)); }
  UNROLLED(i, VALUE_FETCHES) {
    weights.of_keys[i] = relative_weight(lane_score(i, row), weights.maximum);
  }
  return weights;
}
