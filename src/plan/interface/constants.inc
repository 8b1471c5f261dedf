// The specialization constants of every kernel, as CONSTANT(id, shader name, C++ name). The planner
// derives all of them, so a size is worked out in one place; a kernel ignores those it has no use for.
CONSTANT(0, WORKGROUP_THREADS, workgroup_threads)

// The operation.
CONSTANT(1, HEAD_DIM, head_dim)
CONSTANT(2, VALUE_DIM, value_dim)
CONSTANT(3, Q_FORMAT, q_format)
CONSTANT(4, K_FORMAT, k_format)
CONSTANT(5, Q_VECTORIZED, q_vectorized)
CONSTANT(6, K_VECTORIZED, k_vectorized)
CONSTANT(7, V_VECTORIZED, v_vectorized)
CONSTANT(8, MODIFIES_SCORES, modifies_scores)  // softcap or ALiBi

// What a workgroup takes on in one step.
CONSTANT(9, TILE_ROWS, tile_rows)
CONSTANT(10, TILE_KEYS, tile_keys)

// Shared memory, in 16-byte vectors: the sizes of its arrays, and the distance between their rows.
CONSTANT(11, ROW_TILE_VECTORS, row_tile_vectors)
CONSTANT(12, KEY_TILE_VECTORS, key_tile_vectors)
CONSTANT(13, VALUE_TILE_VECTORS, value_tile_vectors)
CONSTANT(14, EXCHANGE_VECTORS, exchange_vectors)
CONSTANT(15, STATISTICS_VECTORS, statistics_vectors)
CONSTANT(16, ROW_PITCH, row_pitch)
CONSTANT(17, KEY_PITCH, key_pitch)
CONSTANT(18, VALUE_PITCH, value_pitch)

// Matrix kernels. A block is one matrix; the counts are for one subgroup.
CONSTANT(19, MATRIX_ROWS, matrix_rows)
CONSTANT(20, MATRIX_COLUMNS, matrix_columns)
CONSTANT(21, MATRIX_DEPTH, matrix_depth)  // The terms of one product.
CONSTANT(22, CHANNEL_SLICES, channel_slices)  // subgroups that share the channels of a wide head
CONSTANT(23, HEAD_BLOCKS, head_blocks)
CONSTANT(24, VALUE_BLOCKS, value_blocks)
CONSTANT(25, KEY_BLOCKS, key_blocks)

// Lane layouts; see plan/device/lane_layout.hpp.
CONSTANT(26, LANES_KNOWN, lanes_known)
CONSTANT(27, LANE_ROWS, lane_rows)
CONSTANT(28, SUM_LAYOUT, sum_layout)
CONSTANT(29, SUM_ORDER, sum_order)
CONSTANT(30, HOLDS_WHOLE_ROWS, holds_whole_rows)
CONSTANT(31, LEFT_LAYOUT, left_layout)
CONSTANT(32, LEFT_ORDER, left_order)
CONSTANT(33, RIGHT_LANE_ROWS, right_lane_rows)
CONSTANT(34, RIGHT_LAYOUT, right_layout)
CONSTANT(35, RIGHT_ORDER, right_order)

// The cache and the batch.
CONSTANT(36, CACHE_SLOTS, cache_slots)
CONSTANT(37, IS_RAGGED, is_ragged)  // Sequences differ in their rows, or in their passes.
CONSTANT(38, SCALE_BLOCKS, scale_blocks)  // Matrix kernels: blocks of K that are sure to share a scale.
CONSTANT(39, SCALE_TILE_VECTORS, scale_tile_vectors)
CONSTANT(40, PAGE_TILE_VECTORS, page_tile_vectors)

// decode_matrix: the chunks that a lane loads at once, which is two where 16 quants can be.
CONSTANT(41, KEY_LOAD_CHUNKS, key_load_chunks)
CONSTANT(42, VALUE_LOAD_CHUNKS, value_load_chunks)

// The key iterator; see shaders/parts/key_iterator.glsl.
CONSTANT(43, KEY_PATTERN, key_pattern)
CONSTANT(44, KEY_LIST_VECTORS, key_list_vectors)
CONSTANT(45, SEGMENT_LENGTH, segment_length)  // The blocks or indices that are looked at in one go.
CONSTANT(46, SPAN_KEYS, span_keys)            // So many keys of a tile are sure to be in one block.
CONSTANT(47, HAS_LIST_PER_ROW, has_list_per_row)  // Or else for each block row, whatever the head.

// Matrix kernels: a subgroup's matrices of rows, and how many blocks of queries of each it holds.
CONSTANT(48, ROW_BLOCKS, row_blocks)
CONSTANT(49, HELD_QUERY_BLOCKS, held_query_blocks)

// A short kernel waits for each piece of code that it jumps to, so what a signature rules out is
// compiled away.
CONSTANT(50, ABSENT_FLAGS, absent_flags)
CONSTANT(51, OUT_FORMAT, out_format)
CONSTANT(52, OUT_VECTORIZED, out_vectorized)

CONSTANT(53, MASK_FORMAT, mask_format)
CONSTANT(54, VALUES_IN_KEYS, values_in_keys)  // prefill_matrix: V is a run of K's channels.
CONSTANT(55, V_FORMAT, v_format)
CONSTANT(56, SCATTERS, scatters)  // copy_rows: from the scratch, and not into it.
CONSTANT(57, SCALES_PRODUCTS, scales_products)  // Matrix kernels: K's scales are not in its operands.

// decode_matrix: a subgroup's part of a row of blocks.
CONSTANT(58, KEY_SLICE_BYTES, key_slice_bytes)
CONSTANT(59, VALUE_SLICE_BYTES, value_slice_bytes)

CONSTANT(60, HAS_TILES_PER_HEAD, has_tiles_per_head)  // Under a mask that differs between heads.

// append
CONSTANT(61, TERM_USE, term_use)
CONSTANT(62, SOURCE_QUANTS, source_quants)  // The format of k and v, if they are plain integers.

CONSTANT(63, FLUSHES_F16, flushes_f16)  // The device may take subnormals for zero. The back end sets it.

// The kernels without matrices.
CONSTANT(64, UNROLLED_VECTORS, unrolled_vectors)  // prefill_tiled: of its inner loops.
CONSTANT(65, KEY_LANES, key_lanes)    // Decode: groups of threads that each have their own keys,
CONSTANT(66, LANE_WIDTH, lane_width)  // and the threads of one.

// Of a format that has levels: all 16, as signed bytes.
CONSTANT(67, K_LEVELS_0, k_levels_0)
CONSTANT(68, K_LEVELS_1, k_levels_1)
CONSTANT(69, K_LEVELS_2, k_levels_2)
CONSTANT(70, K_LEVELS_3, k_levels_3)
CONSTANT(71, V_LEVELS_0, v_levels_0)
CONSTANT(72, V_LEVELS_1, v_levels_1)
CONSTANT(73, V_LEVELS_2, v_levels_2)
CONSTANT(74, V_LEVELS_3, v_levels_3)
