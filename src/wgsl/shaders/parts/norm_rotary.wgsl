// RMS norm and rotary. A thread has one chunk of a row, and meets the others in workgroup memory.
#include "untrusted.wgsl"

var<workgroup> channels: array<f32, 4 * EXCHANGE_VECTORS>;   // Eight for each thread.
var<workgroup> reduced: array<f32, 4 * STATISTICS_VECTORS>;  // One for each thread.

// The thread's place in its row.
var<private> row_chunks: u32;
var<private> own_chunk: u32;
var<private> first_thread: u32;

struct RowInRun {
  number: u32,  // Among the rows of all runs.
  is_whole: bool,  // The last threads of a workgroup may be too few for a row.
}

fn take_place_in_row(row_channels: u32, run: u32) -> RowInRun {
  row_chunks = divide_up(row_channels, 8);
  own_chunk = thread % row_chunks;
  first_thread = thread - own_chunk;
  let rows = WORKGROUP_THREADS / row_chunks;
  return RowInRun(run * rows + thread / row_chunks, thread / row_chunks < rows);
}

fn stream_row(stream: RowStream, tensor: TensorView, address: u32) -> StoredRow {
  return stored_row(seat_of(tensor), tensor, address, stream.channels);
}

// Every thread has to call it. `count` stays inside the row.
fn reduce(own: f32, first_chunk: u32, count: u32, takes_maximum: bool) -> f32 {
  workgroupBarrier();
  reduced[thread] = own;
  workgroupBarrier();
  var result = 0.0;
  for (var chunk = first_chunk; chunk < first_chunk + count; chunk++) {
    let other = reduced[min(first_thread + chunk, WORKGROUP_THREADS - 1)];
    result = select(result + other, max(result, other), takes_maximum);
  }
  return result;
}

fn normalized(values: Chunk, stream: RowStream) -> Chunk {
  let squares = reduce(dot(values[0], values[0]) + dot(values[1], values[1]), 0, row_chunks, false);
  let weights =
      load_chunk(stream_row(stream, stream.norm_weight, stream.norm_weight.address.x), own_chunk);
  let scaled = values * inverseSqrt(squares / f32(stream.channels) + stream.eps);
  return Chunk(scaled[0] * weights[0], scaled[1] * weights[1]);
}

fn turned(values: Chunk, pairs: u32, is_real: bool, table_row: u32) -> Chunk {
  UNROLLED(i, 8) { channels[8 * thread + i] = values[i / 4][i % 4]; }
  workgroupBarrier();
  var result = values;
  if is_real && 4 * own_chunk < pairs {
    // Choosing, not branching, lets all the loads start.
    UNROLLED(i, 8) {
      let channel = min(8 * own_chunk + i, 2 * pairs - 1);
      let is_second = select(channel >= pairs, i % 2 == 1, has(IS_INTERLEAVED));
      let pair = select(channel - select(0, pairs, is_second), channel / 2, has(IS_INTERLEAVED));
      let partner = select(pair + select(pairs, 0, is_second), channel ^ 1, has(IS_INTERLEAVED));
      let cosine = load_float(COSINES, element_address(call.cosines, 0, 0, table_row, pair));
      let sine = load_float(SINES, element_address(call.sines, 0, 0, table_row, pair));
      let own = values[i / 4][i % 4];
      let value =
          own * cosine + channels[8 * first_thread + partner] * select(-sine, sine, is_second);
      result[i / 4][i % 4] = select(own, value, channel == 8 * own_chunk + i);
    }
  }
  return result;
}

fn transformed(given: Chunk, stream: RowStream, is_real: bool, table_row: u32) -> Chunk {
  var values = given;
  if stream.norm_weight.format != FORMAT_NONE { values = normalized(values, stream); }
  if is_given(COSINES) && stream.turned_pairs != 0 {
    values = turned(values, stream.turned_pairs, is_real, table_row);
  }
  return values;
}
