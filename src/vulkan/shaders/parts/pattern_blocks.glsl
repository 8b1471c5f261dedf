// Lists the blocks that a tile visits under a block layout.
//
// A list is one row of one layout, and the rows of a tile draw on up to 16. The tile visits each
// block that any of them has, once and in order, and hides it from the rows whose list lacks it. So
// heads and neighbouring block rows share their reads, and a tile may start anywhere in a block.

// key_list has a word for each column of the segment. Its low half says which lists have that
// column. The high half of the n-th word is the n-th column to visit.
const uint LISTS_MASK = 0xffffu;
const uint IS_PARTLY_HIDDEN = 0x80000000u;
// Then come a bit for each column that is visited, and the first column of the next segment.
const uint VISITED_AT = SEGMENT_LENGTH;
const uint NEXT_SEGMENT_AT = VISITED_AT + (SEGMENT_LENGTH + 31) / 32;

int block_row_of(Work work, uint row_in_tile) {
  return position_of(work.sequence, token_of(work, row_in_tile)) >> call.blocks.size_bits;
}

// With a list for each block row, `row_in_tile` does not matter.
uint list_of(Work work, uint row_in_tile, int position) {
  if (HAS_LIST_PER_ROW != 0) return row_in_tile;
  return uint((position >> call.blocks.size_bits) - block_row_of(work, 0));
}

int load_listed(TensorView numbers, uint layout_index, uint place) {
  Address start = head_address(numbers, 0, layout_index);
  return int(InputWord(advance(start, place, numbers.channel_stride)).bits);
}

struct BlockList {
  uint layout_index;
  uint begin;
  uint end;
};

// A bad list is empty. Two offsets may look sound by themselves, so their neighbours count too.
BlockList find_list(Work work, uint list) {
  int row = HAS_LIST_PER_ROW != 0 ? block_row_of(work, list) : block_row_of(work, 0) + int(list);
  uint head = find_row(work, HAS_LIST_PER_ROW != 0 ? list : 0).head;
  uint layout_index = remainder(head, call.blocks.layouts);
  int rows = int(call.blocks.rows);
  uint offsets[4];
  UNROLLED(i, 4)
    offsets[i] =
        uint(load_listed(call.row_offsets, layout_index, clamp(row - 1 + int(i), 0, rows)));
  bool is_sound = row < rows && offsets[3] <= call.blocks.most_listed;
  UNROLLED(i, 3) is_sound = is_sound && offsets[i] <= offsets[i + 1];
  if (!is_sound) report(FAULT_BLOCK_ROW);
  // Before the first row both offsets are the same one, so the list is empty too.
  return BlockList(layout_index, is_sound ? offsets[1] : 0, is_sound ? offsets[2] : 0);
}

// The threads of a list take turns along it. Columns from `segment.end` up to `end` are for later.
void mark_columns(BlockList own, uint list, uint lists, KeyRange segment, uint end) {
  const uint FETCHES_IN_FLIGHT = 4;
  uint sharers = divide_up(WORKGROUP_THREADS - list, lists), next_segment = NO_SEGMENT;
  [[dont_unroll]] for (uint first = own.begin + gl_LocalInvocationIndex / lists; first < own.end;
                       first += FETCHES_IN_FLIGHT * sharers) {
    uint columns[FETCHES_IN_FLIGHT];
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint place = min(first + i * sharers, own.end - 1);
      columns[i] = uint(load_listed(call.columns, own.layout_index, place));
    }
    UNROLLED(i, FETCHES_IN_FLIGHT) {
      uint column = columns[i], in_segment = column - segment.begin;
      if (column >= call.blocks.columns) {
        report(FAULT_BLOCK_COLUMN);
      } else if (contains(segment, column)) {
        atomicOr(key_list[in_segment], 1u << list);
        atomicOr(key_list[VISITED_AT + in_segment / 32], 1u << in_segment % 32);
      } else if (column >= segment.end && column < end) {
        next_segment = min(next_segment, column);
      }
    }
  }
  if (next_segment != NO_SEGMENT) atomicMin(key_list[NEXT_SEGMENT_AT], next_segment);
}

uint visited_before(uint word) {
  uint count = 0;
  for (uint earlier = 0; earlier < word; ++earlier)
    count += bitCount(key_list[VISITED_AT + earlier]);
  return count;
}

// Returns the number of visits.
uint order_visits(KeyRange segment, uint lists, KeyRange seen_by_all_rows) {
  uint columns = segment.end - segment.begin, size = 1u << call.blocks.size_bits;
  for (uint column = gl_LocalInvocationIndex; column < columns; column += WORKGROUP_THREADS) {
    uint listers = atomicOr(key_list[column], 0u) & LISTS_MASK;
    if (listers == 0) continue;
    uint bits_below = key_list[VISITED_AT + column / 32] & ((1u << column % 32) - 1);
    bool is_whole = bitCount(listers) == lists &&
                    contains(seen_by_all_rows, (segment.begin + column) * size, size);
    atomicOr(key_list[visited_before(column / 32) + bitCount(bits_below)],
             column << 16 | (is_whole ? 0 : IS_PARTLY_HIDDEN));
  }
  return visited_before(divide_up(columns, 32));
}

// Lists the columns from `first` on, and returns the number of places, which is keys in whole
// blocks. `next` becomes the first column that is left, or NO_SEGMENT.
uint list_blocks(Work work, TileRanges ranges, uint first, out uint next) {
  uint end = divide_up(ranges.seen_by_any_row.end, 1u << call.blocks.size_bits);
  KeyRange segment = KeyRange(first, min(first + SEGMENT_LENGTH, end));
  uint last_row = real_rows(work) - 1;
  uint lists = list_of(work, last_row, position_of(work.sequence, token_of(work, last_row))) + 1,
       list = gl_LocalInvocationIndex % lists;
  BlockList own = find_list(work, list);
  barrier();
  for (uint i = gl_LocalInvocationIndex; i < segment.end - first; i += WORKGROUP_THREADS) {
    key_list[i] = 0;
    if (i % 32 == 0) key_list[VISITED_AT + i / 32] = 0;
  }
  if (gl_LocalInvocationIndex == 0) key_list[NEXT_SEGMENT_AT] = NO_SEGMENT;
  barrier();
  mark_columns(own, list, lists, segment, end);
  barrier();
  uint visits = order_visits(segment, lists, ranges.seen_by_all_rows);
  barrier();
  next = in_common(key_list[NEXT_SEGMENT_AT]);
  return in_common(visits) << call.blocks.size_bits;
}

// These take a place of the listed segment.
uint visit_at(uint place) { return key_list[place >> call.blocks.size_bits]; }
uint column_at(uint place) { return (visit_at(place) & ~IS_PARTLY_HIDDEN) >> 16; }
bool is_partly_hidden(uint place) { return (visit_at(place) & IS_PARTLY_HIDDEN) != 0; }
bool is_listed(uint place, uint list) { return (key_list[column_at(place)] >> list & 1u) != 0; }

uint block_key_at(uint place, uint first_column) {
  uint bits = call.blocks.size_bits;
  return ((first_column + column_at(place)) << bits) + (place & ((1u << bits) - 1));
}
