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
  return stored_row(tensor_ref_of(tensor), tensor, address, stream.channels);
}

// Every thread has to call these two.
fn row_sum(own: f32) -> f32 {
  workgroupBarrier();
  reduced[thread] = own;
  workgroupBarrier();
  var sum = 0.0;
  for (var chunk = 0u; chunk < row_chunks; chunk++) {
    sum += reduced[min(first_thread + chunk, WORKGROUP_THREADS - 1)];
  }
  return sum;
}

fn share_channels(values: Chunk) {
  workgroupBarrier();
  UNROLLED(i, 8) { channels[8 * thread + i] = values[i / 4][i % 4]; }
  workgroupBarrier();
}

fn shared_channel(channel: u32) -> f32 {
  return channels[min(8 * first_thread + channel, 8 * WORKGROUP_THREADS - 1)];
}

fn normalized(values: Chunk, stream: RowStream) -> Chunk {
  let squares = row_sum(dot(values[0], values[0]) + dot(values[1], values[1]));
  let weights =
      load_chunk(stream_row(stream, stream.norm_weight, stream.norm_weight.address.x), own_chunk);
  let scaled = values * inverseSqrt(squares / f32(stream.channels) + stream.eps);
  return Chunk(scaled[0] * weights[0], scaled[1] * weights[1]);
}

// A token's rows of the tables, by its time, height and width.
fn load_table_rows(sequence: u32, token: u32) -> vec3u {
  var positions: vec3u;
  UNROLLED(axis, 3) {
    positions[axis] =
        load_u32(POSITIONS, element_address(call.positions, sequence, 0, token, axis));
  }
  return positions - call.options.first_table_position;
}

fn table_row_of(table_rows: vec3u, pair: u32, pairs: u32) -> u32 {
  if !is_given(POSITIONS) { return table_rows.x; }
  let height = call.axes.height_pairs;
  let width = call.axes.width_pairs;
  let take_turns = has(INTERLEAVES_AXES);
  let by_height =
      select((pair + height + width >= pairs), (pair % 3 == 1 && pair / 3 < height), take_turns);
  let by_width = select((pair + width >= pairs), (pair % 3 == 2 && pair / 3 < width), take_turns);
  return select(select(table_rows.x, table_rows.y, by_height), table_rows.z, by_width);
}

fn rotated(values: Chunk, pairs: u32, is_real: bool, table_rows: vec3u) -> Chunk {
  share_channels(values);
  var result = values;
  if is_real && 4 * own_chunk < pairs {
    // Choosing, not branching, lets all the loads start.
    UNROLLED(i, 8) {
      let channel = min(8 * own_chunk + i, 2 * pairs - 1);
      let is_second = select(channel >= pairs, i % 2 == 1, has(IS_INTERLEAVED));
      let pair = select(channel - select(0, pairs, is_second), channel / 2, has(IS_INTERLEAVED));
      let partner = select(pair + select(pairs, 0, is_second), channel ^ 1, has(IS_INTERLEAVED));
      let table_row = table_row_of(table_rows, pair, pairs);
      let cosine = load_float(COSINES, element_address(call.cosines, 0, 0, table_row, pair));
      let sine = load_float(SINES, element_address(call.sines, 0, 0, table_row, pair));
      let own = values[i / 4][i % 4];
      let value = own * cosine + shared_channel(partner) * select(-sine, sine, is_second);
      result[i / 4][i % 4] = select(own, value, channel == 8 * own_chunk + i);
    }
  }
  return result;
}

fn transformed(given: Chunk, stream: RowStream, is_real: bool, table_rows: vec3u) -> Chunk {
  var values = given;
  if stream.norm_weight.format != FORMAT_NONE { values = normalized(values, stream); }
  if is_given(COSINES) && stream.rotated_pairs != 0 {
    values = rotated(values, stream.rotated_pairs, is_real, table_rows);
  }
  return values;
}
