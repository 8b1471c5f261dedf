// Flash attention on subgroup matrices, for many rows or for one block of them.
//
// Grid: see work.wgsl. A team of subgroups owns MATRIX_ROWS rows, and keeps their queries and
// outputs in matrices. K, V, the scores and the weights pass through workgroup memory. Each tile of
// the cache is fetched into registers while the one before is multiplied.
// Precision: f16 or f32 operands; scores, softmax and sums in f32.
#include "matrix_softmax.wgsl"

const OUTPUT_ROUNDS = (VALUE_BLOCKS + KEY_BLOCKS - 1) / KEY_BLOCKS;

alias Outputs = array<SumMatrix, VALUE_BLOCKS>;

fn multiply_keys(queries: ptr<function, Queries>) {
  var products: array<SumMatrix, KEY_BLOCKS>;
  UNROLLED(channel_block, HEAD_BLOCKS) {
    UNROLLED(block, KEY_BLOCKS) {
      products[block] =
          subgroupMatrixMultiplyAccumulate((*queries)[channel_block], key_matrix(channel_block, block), products[block]);
    }
  }
  UNROLLED(block, KEY_BLOCKS) { store_sum_matrix(block, products[block]); }
}

fn accumulate_values(outputs: ptr<function, Outputs>) {
  UNROLLED(key_block, KEY_BLOCKS) {
    let weights = weight_matrix(key_block);
    UNROLLED(block, VALUE_BLOCKS) {
      (*outputs)[block] = subgroupMatrixMultiplyAccumulate(weights, value_matrix(key_block, block), (*outputs)[block]);
    }
  }
}

fn output_block(round: u32, i: u32) -> u32 { return min(round * KEY_BLOCKS + i, VALUE_BLOCKS - 1); }

// A last round that is not full repeats its last block.
fn show_outputs(outputs: ptr<function, Outputs>, round: u32) {
  workgroupBarrier();
  UNROLLED(i, KEY_BLOCKS) { store_sum_matrix(i, (*outputs)[output_block(round, i)]); }
  workgroupBarrier();
}

fn rescale_outputs(outputs: ptr<function, Outputs>, factor: f32) {
  UNROLLED(round, OUTPUT_ROUNDS) {
    show_outputs(outputs, round);
    if owns_part() && factor != 1 {
      UNROLLED(slice, CHANNEL_SLICES) {
        UNROLLED(i, OWN_CHUNKS) { write_sums(slice, owned_chunk(i), read_sums(slice, owned_chunk(i)) * factor); }
      }
    }
    workgroupBarrier();
    UNROLLED(i, KEY_BLOCKS) { (*outputs)[output_block(round, i)] = load_sum_matrix(i); }
  }
}

fn store_rows(outputs: ptr<function, Outputs>, work: Work, softmax: Softmax) {
  const SLICE_CHUNKS = VALUE_BLOCKS * BLOCK_CHUNKS;
  let ending = end_row(work, find_row(work, owned_row()), row_statistics(softmax), owned_part() == 0);
  UNROLLED(round, OUTPUT_ROUNDS) {
    show_outputs(outputs, round);
    for (var i = 0u; i < CHANNEL_SLICES * OWN_CHUNKS; i++) {
      let slice = i / OWN_CHUNKS;
      let chunk = owned_chunk(i % OWN_CHUNKS);
      let in_slice = round * TILE_CHUNKS + chunk;
      if owns_part() && in_slice < SLICE_CHUNKS {
        store_values(ending, slice * SLICE_CHUNKS + in_slice, read_sums(slice, chunk) * exp2(-WEIGHT_HEADROOM));
      }
    }
  }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u,
        @builtin(subgroup_id) subgroup_id: u32) {
  let work = find_work(start_thread(index, workgroup));
  start_subgroup(subgroup_id);
  var walk = plan_walk(work);
  if finish_if_idle(work, walk) { return; }
  let row = find_row(work, owned_row());
  let terms = score_terms(row);
  var queries: Queries;
  var softmax = Softmax(load_queries(&queries, row), LEAST_MAXIMUM, 0);
  var outputs: Outputs;
  var tile_number = 0u;

  for (; has_places(walk); walk = continued(work, walk)) {
    var keys = fetch_keys(work, first_tile(walk));
    stage_keys(&keys);
    workgroupBarrier();
    for (var tile = first_tile(walk); is_valid(tile); tile = next_tile(tile)) {
      var scales = fetch_key_scales(work, tile);
      var values = fetch_values(work, tile);
      keys = fetch_keys(work, next_tile(tile));
      multiply_keys(&queries);
      stage_key_scales(&scales);
      workgroupBarrier();

      tile_number++;
      var scores = Scores();
      var sum = 0.0;
      if owns_part() {
        scores = collect_scores(work, tile, terms, softmax.product_unit);
        report_maximum(&scores, softmax, tile_number);
        sum = stage_weights(&scores, softmax);
      }
      stage_values(&values);
      stage_keys(&keys);
      if workgroupUniformLoad(&last_lagging_tile) == tile_number {
        let factor = catch_up(&softmax);
        if owns_part() { sum = stage_weights(&scores, softmax); }
        if tile_number > 1 { rescale_outputs(&outputs, factor); }
        workgroupBarrier();
      }
      softmax.sum += sum;
      accumulate_values(&outputs);
    }
  }
  if !finish_if_misled(work) { store_rows(&outputs, work, softmax); }
}
