// What becomes of a row's sum of weighted values: the result, with its sink, gate and log-sum-exp,
// or one split's share of it.
#include "softmax_state.glsl"

const uint VALUE_CHUNKS = (VALUE_DIM + 7) / 8;

// A row's splits follow each other. Another workgroup of the same pass may read them.
layout(buffer_reference, buffer_reference_align = 8) coherent buffer PartialStatistics {
  vec2 at[];
};
layout(buffer_reference, buffer_reference_align = 16) coherent buffer PartialValues { vec4 at[]; };

struct RowEpilogue {
  Address destination;
  Address gate;
  float factor;
  bool is_partial;
  bool is_padding;
  bool is_stored;
};

// Of the threads that share a row, exactly one is its leader.
RowEpilogue start_whole_epilogue(Row row, Statistics statistics, bool is_leader) {
  statistics.maximum -= alibi_slope(row) * float(abs(row.position - row.nearest_key));
  // Where the mask is zero, no tile has looked at its factor.
  if (has(HAS_MASK_FACTORS) && statistics.sum != 0)
    statistics.sum = nan_unless_finite(mask_factor(row.head), statistics.sum);
  if (has(HAS_PRODUCT_OFFSETS) && call.options.softcap == 0 && statistics.sum != 0)
    statistics.maximum += score_offset(row);
  float factor = 1;
  if ((K_FORMAT == FORMAT_F8_E4M3 || V_FORMAT == FORMAT_F8_E4M3) && statistics.sum != 0) {
    uint kv_head = divide(row.head, call.kv_group);
    statistics.sum =
        nan_unless_finite(head_scale(K_FORMAT, call.k_scales, kv_head), statistics.sum);
    factor = head_scale(V_FORMAT, call.v_scales, kv_head);
  }
  if (has(HAS_SINKS)) {
    float sink = load_float(row_address(call.sinks, row), call.sinks.format);
    factor *= absorb(statistics, Statistics(sink, 1.0)).x;
  }
  if (row.is_padding) statistics = NO_KEYS;
  if (is_leader && row.exists && has(HAS_LSE)) {
    Word(row_address(call.lse, row)).bits = floatBitsToUint(log_sum_exp(statistics));
  }
  Address gate = Address(0);
  if (has(HAS_GATE)) gate = row_address(call.gate, row);
  return RowEpilogue(row_address(call.destination, row), gate, factor * normalizer(statistics),
                     false, row.is_padding, row.exists);
}

Address partial_row(TensorView partials, Row row) {
  return row_address(partials, row.sequence, row.head, row.partial_token);
}

// The maximum and the sum are kept apart: beside a huge maximum, a log-sum-exp would lose the sum.
RowEpilogue start_partial_epilogue(Row row, uint split, Statistics statistics, bool is_leader) {
  if (is_leader && row.exists) {
    PartialStatistics(partial_row(call.partial_statistics, row)).at[split] =
        vec2(statistics.maximum, statistics.sum);
  }
  Address values =
      advance(partial_row(call.partial_values, row), split, uvec2(VALUE_CHUNKS * 32, 0));
  return RowEpilogue(values, Address(0), 1.0, true, false, row.exists && statistics.sum != 0);
}

RowEpilogue start_epilogue(Work work, Row row, Statistics statistics, bool is_leader) {
  if (call.sizes.key_splits.value > 1)
    return start_partial_epilogue(row, work.split, statistics, is_leader);
  return start_whole_epilogue(row, statistics, is_leader);
}

vec4 sigmoid(vec4 x) {
  vec4 result = 1 / (1 + exp2(min(-LOG2_E * x, 126.0)));
  UNROLLED(i, 4) result[i] = nan_unless_finite(x[i], result[i]);
  return result;
}

void store_values(RowEpilogue epilogue, uint chunk, Chunk weighted_values) {
  if (!epilogue.is_stored || chunk >= VALUE_CHUNKS) return;
  if (epilogue.is_partial) {
    UNROLLED(part, 2)
      PartialValues(epilogue.destination).at[2 * chunk + part] = weighted_values[part];
    return;
  }
  Chunk values = weighted_values * epilogue.factor;
  if (epilogue.is_padding) {
    values = ZERO_CHUNK;  // Its query and gate may hold anything.
  } else if (has(HAS_GATE)) {
    Chunk gate = load_chunk(epilogue.gate, row_format(call.gate, VALUE_DIM), chunk);
    values = Chunk(values[0] * sigmoid(gate[0]), values[1] * sigmoid(gate[1]));
  }
  RowFormat form =
      RowFormat(OUT_FORMAT, OUT_VECTORIZED != 0, VALUE_DIM, call.destination.channel_stride);
  store_chunk(epilogue.destination, form, chunk, values);
}
