// Flash attention on subgroup matrices, for many query rows or for one block of them.
//
// Grid: x is the KV head, y the tile of TILE_ROWS rows and its key split, z the sequence. The rows
// are tokens times the query heads of the group.
//
// A team of CHANNEL_SLICES subgroups owns MATRIX_ROWS rows, and keeps their queries and outputs in
// matrices. WGSL cannot reach a matrix's elements, so scores and weights pass through workgroup
// memory, as K and V do. Each tile is fetched into registers while the one before is multiplied.
//
// For each tile of TILE_KEYS keys, with what each step reads and writes:
//
//   add_product     S = Q K'      queries, staged keys      -> products, then the exchange
//   collect_scores                the exchange, the mask    -> scores
//   stage_weights   P = exp(S-m)  scores, softmax           -> staged weights, sum (l)
//   catch_up        m = max S     only if a maximum has grown much; rescales l and outputs
//   add_product     O += P V      staged weights and values -> outputs (O)
//
// At the end, store_round writes O / l, or one split's O, m and l.
// Precision: f16 or f32 operands; scores, softmax and sums in f32.
#include "matrix_softmax.wgsl"

// Outputs pass through the exchange in rounds. A last one that is not full repeats its last block.
const OUTPUT_ROUNDS = (VALUE_BLOCKS + KEY_BLOCKS - 1) / KEY_BLOCKS;
const LAST_BLOCK = VALUE_BLOCKS - 1;

fn rescale_round(factor: f32) {
  workgroupBarrier();
  if owns_part() && factor != 1 {
    UNROLLED(slice, CHANNEL_SLICES) {
      UNROLLED(i, OWN_CHUNKS) {
        write_sums(slice, owned_chunk(i), read_sums(slice, owned_chunk(i)) * factor);
      }
    }
  }
  workgroupBarrier();
}

fn store_round(epilogue: RowEpilogue, round: u32) {
  const SLICE_CHUNKS = VALUE_BLOCKS * BLOCK_CHUNKS;
  workgroupBarrier();
  for (var i = 0u; i < CHANNEL_SLICES * OWN_CHUNKS; i++) {
    let slice = i / OWN_CHUNKS;
    let chunk = owned_chunk(i % OWN_CHUNKS);
    let in_slice = round * TILE_CHUNKS + chunk;
    if owns_part() && in_slice < SLICE_CHUNKS {
      let values = read_sums(slice, chunk) * exp2(-WEIGHT_HEADROOM);
      store_values(epilogue, slice * SLICE_CHUNKS + in_slice, values);
    }
  }
  workgroupBarrier();
}

// The arrays of matrices stay in this function, where each index into them is a constant
// expression. With any other index the kernel takes 2.5 times as long on NVIDIA's driver.
@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u,
        @builtin(subgroup_id) subgroup_id: u32) {
  let work = find_work(start_thread(index, workgroup));
  start_subgroup(subgroup_id);
  var iterator = make_key_iterator(work);
  if exit_if_no_keys(work, iterator) { return; }
  let row = find_row(work, owned_row());
  let query = query_at(address_of(call.q, row));
  let scale = scale_for(query, score_scale(work));
  var softmax = start_softmax(scale.unit);
  var queries: array<LeftMatrix, HEAD_BLOCKS>;
  var outputs: array<SumMatrix, VALUE_BLOCKS>;
  UNROLLED(block, HEAD_BLOCKS) { queries[block] = next_query_matrix(query, scale.factor, block); }

  for (var tile_number = 1u; has_places(iterator); iterator = advance_segment(work, iterator)) {
    var keys = fetch_keys(work, first_tile(iterator));
    stage_keys(&keys);
    workgroupBarrier();
    for (var tile = first_tile(iterator); is_valid(tile); tile = next_tile(tile)) {
      var scales = fetch_key_scales(work, tile);
      var values = fetch_values(work, tile);
      keys = fetch_keys(work, next_tile(tile));
      var products = array<SumMatrix, KEY_BLOCKS>();
      UNROLLED(channels, HEAD_BLOCKS) {
        UNROLLED(block, KEY_BLOCKS) {
          products[block] =
              add_product(products[block], queries[channels], key_matrix(channels, block));
        }
      }
      UNROLLED(block, KEY_BLOCKS) { store_sum_matrix(block, products[block]); }
      stage_key_scales(&scales);
      workgroupBarrier();

      var scores = Scores();
      var sum = 0.0;
      if owns_part() {
        scores = collect_scores(work, tile, row, softmax.product_unit);
        report_maximum(&scores, softmax, tile_number);
        sum = stage_weights(&scores, softmax);
      }
      stage_values(&values);
      stage_keys(&keys);
      if workgroupUniformLoad(&last_lagging_tile) == tile_number {
        let factor = catch_up(&softmax);
        if owns_part() { sum = stage_weights(&scores, softmax); }
        if tile_number > 1 {
          UNROLLED(round, OUTPUT_ROUNDS) {
            UNROLLED(i, KEY_BLOCKS) {
              store_sum_matrix(i, outputs[min(round * KEY_BLOCKS + i, LAST_BLOCK)]);
            }
            rescale_round(factor);
            UNROLLED(i, KEY_BLOCKS) {
              outputs[min(round * KEY_BLOCKS + i, LAST_BLOCK)] = load_sum_matrix(i);
            }
            workgroupBarrier();
          }
        }
        workgroupBarrier();
      }
      softmax.sum += sum;
      tile_number++;

      UNROLLED(key_block, KEY_BLOCKS) {
        let weights = weight_matrix(key_block);
        UNROLLED(block, VALUE_BLOCKS) {
          outputs[block] = add_product(outputs[block], weights, value_matrix(key_block, block));
        }
      }
    }
  }
  if exit_on_bad_page(work) { return; }

  let epilogue = start_epilogue(work, row, row_statistics(softmax), owned_part() == 0);
  UNROLLED(round, OUTPUT_ROUNDS) {
    UNROLLED(i, KEY_BLOCKS) {
      store_sum_matrix(i, outputs[min(round * KEY_BLOCKS + i, LAST_BLOCK)]);
    }
    store_round(epilogue, round);
  }
}
