// RMS norm and rotary. A thread has one chunk of a row, and meets the others in shared memory.

shared float channels[4 * EXCHANGE_VECTORS];   // Eight for each thread.
shared float reduced[4 * STATISTICS_VECTORS];  // One for each thread.

// The thread's place in its row.
uint row_chunks;
uint own_chunk;
uint first_thread;

// Returns the number of the thread's row in the workgroup, where `rows` fit whole.
uint take_place_in_row(uint row_channels, out uint rows) {
  row_chunks = divide_up(row_channels, 8);
  own_chunk = gl_LocalInvocationIndex % row_chunks;
  first_thread = gl_LocalInvocationIndex - own_chunk;
  rows = WORKGROUP_THREADS / row_chunks;
  return gl_LocalInvocationIndex / row_chunks;
}

// Every thread has to call these two.
float row_sum(float own) {
  barrier();
  reduced[gl_LocalInvocationIndex] = own;
  barrier();
  float sum = 0;
  for (uint chunk = 0; chunk < row_chunks; ++chunk)
    sum += reduced[min(first_thread + chunk, WORKGROUP_THREADS - 1)];
  return sum;
}

void share_channels(Chunk values) {
  float own[8] = elements_of(values);
  barrier();
  UNROLLED(i, 8) channels[8 * gl_LocalInvocationIndex + i] = own[i];
  barrier();
}

float shared_channel(uint channel) {
  return channels[min(8 * first_thread + channel, 8 * WORKGROUP_THREADS - 1)];
}

Chunk normalized(Chunk values, RowStream stream) {
  float squares = row_sum(dot(values[0], values[0]) + dot(values[1], values[1]));
  Chunk weights = load_chunk(address_from(stream.norm_weight.address),
                             row_format(stream.norm_weight, stream.channels), own_chunk);
  return matrixCompMult(values * inversesqrt(squares / float(stream.channels) + stream.eps),
                        weights);
}

float table_value(TensorView table, uint table_row, uint pair) {
  return load_float(advance(row_address(table, 0, 0, table_row), pair, table.channel_stride),
                    table.format);
}

// A token's rows of the tables, by its time, height and width.
uvec3 load_table_rows(uint sequence, uint token) {
  Address first = row_address(call.positions, sequence, 0, token);
  uvec3 positions;
  UNROLLED(axis, 3)
    positions[axis] = InputWord(advance(first, axis, call.positions.channel_stride)).bits;
  return positions - call.options.first_table_position;
}

uint table_row_of(uvec3 table_rows, uint pair, uint pairs) {
  if (!has(HAS_ROTARY_POSITIONS)) return table_rows.x;
  uint height = call.axes.height_pairs, width = call.axes.width_pairs;
  bool by_height =
      has(INTERLEAVES_AXES) ? pair % 3 == 1 && pair / 3 < height : pair + height + width >= pairs;
  bool by_width = has(INTERLEAVES_AXES) ? pair % 3 == 2 && pair / 3 < width : pair + width >= pairs;
  return by_width ? table_rows.z : by_height ? table_rows.y : table_rows.x;
}

Chunk rotated(Chunk values, uint pairs, bool is_real, uvec3 table_rows) {
  float own[8] = elements_of(values);
  share_channels(values);
  if (!is_real || 4 * own_chunk >= pairs) return values;
  // Choosing, not branching, lets all the loads start.
  UNROLLED(i, 8) {
    uint channel = min(8 * own_chunk + i, 2 * pairs - 1);
    bool is_second = has(IS_INTERLEAVED) ? i % 2 == 1 : channel >= pairs;
    uint pair = has(IS_INTERLEAVED) ? channel / 2 : channel - (is_second ? pairs : 0);
    uint partner = has(IS_INTERLEAVED) ? channel ^ 1u : pair + (is_second ? 0 : pairs);
    uint table_row = table_row_of(table_rows, pair, pairs);
    float sine = table_value(call.sines, table_row, pair);
    float rotated_value = own[i] * table_value(call.cosines, table_row, pair) +
                          shared_channel(partner) * (is_second ? sine : -sine);
    own[i] = channel == 8 * own_chunk + i ? rotated_value : own[i];
  }
  return chunk_of(own);
}

Chunk transformed(Chunk values, RowStream stream, bool is_real, uvec3 table_rows) {
  if (stream.norm_weight.format != FORMAT_NONE) values = normalized(values, stream);
  if (stream.rotated_pairs != 0)
    values = rotated(values, stream.rotated_pairs, is_real, table_rows);
  return values;
}
