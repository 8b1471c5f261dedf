// Which query rows a workgroup owns. The rows of a KV head are its tokens times the query heads of
// its group, heads fastest, so that the group reads each key once.
//
// Grid: x is the KV head, y the row tile and key split, z the batch entry.
#include "memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { AttendParameters call; };

uvec3 grid_position() {
  return gl_WorkGroupID + uvec3(call.origin.x, call.origin.y, call.origin.z);
}

bool has(uint flag) { return (call.options.flags & flag) != 0; }

// A number that only the device can see is never trusted.
int load_clamped(TensorView tensor, uint entry, int lowest, int highest, uint fault) {
  int value =
      int(InputWord(advance(address_from(tensor.address), entry, tensor.entry_stride)).bits);
#ifdef HAS_MATRICES
  // Unless the compiler knows that all lanes walk alike, it guards every shuffle in the loop.
  value = subgroupBroadcastFirst(value);
#endif
  int clamped = clamp(value, lowest, highest);
  if (clamped != value && has(HAS_STATUS))
    atomicOr(Word(address_from(call.status.address)).bits, fault);
  return clamped;
}

uint load_length(TensorView lengths, uint entry, uint limit, uint fault) {
  return uint(load_clamped(lengths, entry, 0, int(limit), fault));
}

struct Entry {
  uint index;
  uint q_length;
  uint kv_length;
  int query_offset;
};

Entry find_entry(uint index) {
  Entry entry = Entry(index, call.sizes.q_length, call.sizes.kv_length, 0);
  if (has(HAS_Q_LENGTHS)) {
    entry.q_length = load_length(call.q_lengths, index, entry.q_length, FAULT_Q_LENGTH);
  }
  if (has(HAS_KV_LENGTHS)) {
    entry.kv_length = load_length(call.kv_lengths, index, entry.kv_length, FAULT_KV_LENGTH);
  }
  if (has(HAS_QUERY_OFFSETS)) {
    entry.query_offset =
        load_clamped(call.query_offsets, index, -MAX_POSITION, MAX_POSITION, FAULT_QUERY_OFFSET);
  } else if (has(HAS_QUERY_OFFSET)) {
    entry.query_offset = call.options.query_offset;
  } else {
    entry.query_offset = int(entry.kv_length) - int(entry.q_length);
  }
  return entry;
}

struct Work {
  Entry entry;
  uint kv_head;
  uint first_row;
  uint split;
};

Work find_work() {
  uvec3 position = grid_position();
  // Late rows see the most keys, so they start first.
  uint row_tile = call.sizes.row_tiles - 1 - divide(position.y, call.sizes.key_splits);
  return Work(find_entry(position.z), position.x, row_tile * TILE_ROWS,
              remainder(position.y, call.sizes.key_splits));
}

struct Row {
  uint entry;
  uint head;
  uint token;       // Always inside the tensors, so that loads need no test.
  int position;     // Among the keys.
  int nearest_key;  // To that position.
  bool exists;      // False where the last tile overhangs.
  bool is_padding;
};

Row row_of(Entry entry, uint head, uint token) {
  int position = entry.query_offset + int(token);
  return Row(entry.index, head, min(token, call.sizes.q_length - 1), position,
             max(min(position, int(entry.kv_length) - 1), 0), token < call.sizes.q_length,
             token >= entry.q_length);
}

Row find_row(Work work, uint row_in_tile) {
  uint row = work.first_row + row_in_tile;
  Divisor group_size = call.sizes.group_size;
  return row_of(work.entry, work.kv_head * group_size.value + remainder(row, group_size),
                divide(row, group_size));
}

Address row_address(TensorView tensor, Row row) {
  return row_address(tensor, row.entry, row.head, row.token);
}

float alibi_slope(Row row) {
  return has(HAS_ALIBI) ? load_float(row_address(call.alibi_slopes, row), call.alibi_slopes.format)
                        : 0;
}

RowFormat query_format() {
  return RowFormat(Q_FORMAT, Q_VECTORIZED != 0, HEAD_DIM, call.q.channel_stride);
}
