// The ONNX operators' caches, whose scales are fixed; see core::Append.

Chunk with_terms(Chunk values, uint kind, NewRow row) {
  ChannelTerms terms = call.terms[kind];
  Chunk own = load_chunk(head_address(terms.values, 0, divide(row.head, terms.group_heads)),
                         row_format(terms.values, call.streams[kind].channels), own_chunk);
  if (TERM_USE == TERMS_ARE_BIASES) return values + own;
  if (kind == Q_STREAM) return matrixCompMult(values, own);
  float quotients[8] = elements_of(values), scales[8] = elements_of(own);
  UNROLLED(i, 8) quotients[i] = nan_unless_finite(quotients[i], divided(quotients[i], scales[i]));
  return chunk_of(quotients);
}

Chunk load_plain_quants(Address source, RowFormat form) {
  float quants[8];
  if (SOURCE_QUANTS == FORMAT_PLAIN_I8) {
    ivec2 bytes = ivec2(fetch_chunk(source, form, own_chunk, 0).first.xy);
    UNROLLED(i, 8) quants[i] = float(bitfieldExtract(bytes[i / 4], int(i % 4 * 8), 8));
    return chunk_of(quants);
  }
  UNROLLED(pair, 4) {
    uint nibbles = load_bits(advance(source, 4 * own_chunk + pair, form.channel_stride));
    UNROLLED(i, 2) quants[2 * pair + i] = float(nibbles >> 4 * i & 15u) - 8;
  }
  return chunk_of(quants);
}

void store_plain_quants(Chunk values, uint format, RowStream stream, NewRow row) {
  if (!row.is_real) return;
  float limit = format == FORMAT_PLAIN_I8 ? 128 : 8, own[8] = elements_of(values);
  int quants[8];
  UNROLLED(i, 8) {
    bool fits = holds(is_finite(own[i]), FAULT_NOT_FINITE);
    quants[i] = fits ? nearest(clamp(own[i], -limit, limit - 1), true) : 0;
  }
  Address destination = cached_row(stream.destination, row);
  RowFormat form = row_format(stream.destination, stream.channels);
  if (format == FORMAT_PLAIN_I8) {
    store_quants(destination, form, packed_quants(quants));
    return;
  }
  UNROLLED(pair, 4)
    store_bits(advance(destination, 4 * own_chunk + pair, form.channel_stride),
               uint(quants[2 * pair] + 8 | quants[2 * pair + 1] + 8 << 4), 0xffu);
}
