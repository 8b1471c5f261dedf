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

// Every thread has to call it. `count` stays inside the row.
float reduce(float own, uint first_chunk, uint count, bool takes_maximum) {
  barrier();
  reduced[gl_LocalInvocationIndex] = own;
  barrier();
  float result = 0;
  for (uint chunk = first_chunk; chunk < first_chunk + count; ++chunk) {
    float other = reduced[min(first_thread + chunk, WORKGROUP_THREADS - 1)];
    result = takes_maximum ? max(result, other) : result + other;
  }
  return result;
}

Chunk normalized(Chunk values, RowStream stream) {
  float squares =
      reduce(dot(values[0], values[0]) + dot(values[1], values[1]), 0, row_chunks, false);
  Chunk weights = load_chunk(address_from(stream.norm_weight.address),
                             row_format(stream.norm_weight, stream.channels), own_chunk);
  return matrixCompMult(values * inversesqrt(squares / float(stream.channels) + stream.eps),
                        weights);
}

float table_value(TensorView table, uint table_row, uint pair) {
  return load_float(advance(row_address(table, 0, 0, table_row), pair, table.channel_stride),
                    table.format);
}

Chunk turned(Chunk values, uint pairs, bool is_real, uint table_row) {
  float own[8] = elements_of(values);
  UNROLLED(i, 8) channels[8 * gl_LocalInvocationIndex + i] = own[i];
  barrier();
  if (!is_real || 4 * own_chunk >= pairs) return values;
  // Choosing, not branching, lets all the loads start.
  UNROLLED(i, 8) {
    uint channel = min(8 * own_chunk + i, 2 * pairs - 1);
    bool is_second = has(IS_INTERLEAVED) ? i % 2 == 1 : channel >= pairs;
    uint pair = has(IS_INTERLEAVED) ? channel / 2 : channel - (is_second ? pairs : 0);
    uint partner = has(IS_INTERLEAVED) ? channel ^ 1u : pair + (is_second ? 0 : pairs);
    float sine = table_value(call.sines, table_row, pair);
    float turned_value = own[i] * table_value(call.cosines, table_row, pair) +
                         channels[8 * first_thread + partner] * (is_second ? sine : -sine);
    own[i] = channel == 8 * own_chunk + i ? turned_value : own[i];
  }
  return chunk_of(own);
}

Chunk transformed(Chunk values, RowStream stream, bool is_real, uint table_row) {
  if (stream.norm_weight.format != FORMAT_NONE) values = normalized(values, stream);
  if (stream.turned_pairs != 0) values = turned(values, stream.turned_pairs, is_real, table_row);
  return values;
}
