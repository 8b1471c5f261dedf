// The online softmax of a matrix kernel, on the part of a row that a thread owns.
//
// WGSL cannot scale the rows of a matrix, so the outputs are rescaled through workgroup memory. To
// make that rare, a row's reference may lag behind its maximum, by up to MOST_LAG powers of two.
// Until some row's lags further, threads need not even learn each other's maxima.
#include "matrix_cache.wgsl"

var<workgroup> weight_tile: array<vec4u, ROW_TILE_VECTORS>;
var<workgroup> part_numbers: array<f32, 4 * STATISTICS_VECTORS>;  // One for each thread.
var<workgroup> last_lagging_tile: atomic<u32>;

alias Scores = array<Chunk, OWN_CHUNKS>;

struct Softmax {
  product_unit: f32,  // score = product * unit
  reference: f32,
  sum: f32,  // This thread's share.
}

// A barrier has to follow.
fn start_softmax(product_unit: f32) -> Softmax {
  if thread == 0 { atomicStore(&last_lagging_tile, 0); }
  return Softmax(product_unit, LEAST_MAXIMUM, 0);
}

// Plain products are never scaled: the unit goes into the exponent's multiply-add.
const SCALES_SCORES = MODIFIES_SCORES != 0 || IS_MASKED;

fn score_unit(softmax: Softmax) -> f32 { return select(softmax.product_unit, 1, SCALES_SCORES); }

fn collect_scores(work: Work, tile: KeyTile, row: Row, product_unit: f32) -> Scores {
  var scores: Scores;
  UNROLLED(i, OWN_CHUNKS) {
    scores[i] = slice_products(0, owned_chunk(i));
    UNROLLED(slice, CHANNEL_SLICES - 1) { scores[i] += slice_products(slice + 1, owned_chunk(i)); }
    UNROLLED(half, 2) { scores[i][half] = nans_unless_finite(scores[i][half], scores[i][half]); }
    if SCALES_SCORES { scores[i] *= product_unit; }
  }
  if MODIFIES_SCORES != 0 {
    let terms = score_terms(row);
    UNROLLED(i, 8 * OWN_CHUNKS) {
      let key = readable_key(tile, 8 * owned_chunk(0) + i);
      scores[i / 8][i / 4 % 2][i % 4] = modify_score(scores[i / 8][i / 4 % 2][i % 4], terms, key);
    }
  }
  if is_on_boundary(tile) {
    let row_mask = row_mask_of(work, owned_row(), tile);
    let mask = dense_mask_row_of(row);
    UNROLLED(i, 8 * OWN_CHUNKS) {
      let key = 8 * owned_chunk(0) + i;
      let score = masked(scores[i / 8][i / 4 % 2][i % 4], mask, readable_key(tile, key));
      scores[i / 8][i / 4 % 2][i % 4] = select(HIDDEN_SCORE, score, sees(row_mask, tile, key));
    }
  }
  return scores;
}

fn lags(softmax: Softmax, maximum: f32) -> bool {
  return (maximum - softmax.reference) * (score_unit(softmax) * LOG2_E) > MOST_LAG;
}

fn report_maximum(scores: ptr<function, Scores>, softmax: Softmax, tile_number: u32) {
  var maxima = vec4f(softmax.reference);
  UNROLLED(i, OWN_CHUNKS) { maxima = max(maxima, max((*scores)[i][0], (*scores)[i][1])); }
  part_numbers[thread] = largest_of(maxima);
  if lags(softmax, largest_of(maxima)) { atomicStore(&last_lagging_tile, tile_number); }
}

// Returns their sum.
fn stage_weights(scores: ptr<function, Scores>, softmax: Softmax) -> f32 {
  let unit = vec4f(score_unit(softmax) * LOG2_E);
  var sums = vec4f();
  UNROLLED(i, OWN_CHUNKS) {
    var weights: Chunk;
    UNROLLED(half, 2) {
      weights[half] =
          exp2(fma((*scores)[i][half] - softmax.reference, unit, vec4f(WEIGHT_HEADROOM)));
      sums += weights[half];
    }
    let operands = as_operands(weights);
    let start = owned_row() * ROW_PITCH + owned_chunk(i) * CHUNK_VECTORS;
    weight_tile[start] = operands.first;
    if CHUNK_VECTORS == 2 { weight_tile[start + 1] = operands.second; }
  }
  return sums.x + sums.y + sums.z + sums.w;
}

// Moves the reference up to the row's maximum, and returns the factor for what has been summed.
fn catch_up(softmax: ptr<function, Softmax>) -> f32 {
  var maximum = (*softmax).reference;
  UNROLLED(part, ROW_PARTS) {
    maximum = max(maximum, part_numbers[part * TILE_ROWS + owned_row()]);
  }
  // Catching up early saves a later rescale, but in an invariant batch no row may sway another.
  if IS_RAGGED != 0 && !lags(*softmax, maximum) { return 1; }
  let factor = exp2(((*softmax).reference - maximum) * (score_unit(*softmax) * LOG2_E));
  (*softmax).reference = maximum;
  (*softmax).sum *= factor;
  return factor;
}

fn weight_matrix(key_block: u32) -> LeftMatrix {
  let start = own_team() * MATRIX_ROWS * ROW_PITCH + key_block * BLOCK_VECTORS;
  return subgroupMatrixLoad<LeftMatrix, row_major>(&weight_tile, start, ROW_PITCH);
}

// Every thread has to call it.
fn row_statistics(softmax: Softmax) -> Statistics {
  workgroupBarrier();
  part_numbers[thread] = softmax.sum;
  workgroupBarrier();
  var sum = 0.0;
  UNROLLED(part, ROW_PARTS) { sum += part_numbers[part * TILE_ROWS + owned_row()]; }
  let maximum = select(softmax.reference * score_unit(softmax), LEAST_MAXIMUM, sum == 0);
  return Statistics(maximum, sum * exp2(-WEIGHT_HEADROOM));
}
