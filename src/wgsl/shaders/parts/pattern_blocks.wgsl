// Lists the blocks that a tile visits under a block layout.
//
// A list is one row of one layout, and the rows of a tile draw on up to 16. The tile visits each
// block that any of them has, once and in order, and hides it from the rows whose list lacks it.
#include "pattern_range.wgsl"

// key_list has a word for each column of the segment. Its low half says which lists have that
// column. The high half of the n-th word is the n-th column to visit.
const LISTS_MASK = 0xffffu;
const IS_PARTLY_HIDDEN = 0x80000000u;
// Then come a bit for each column that is visited, and the first column of the next segment.
const VISITED_AT = SEGMENT_LENGTH;

fn next_segment_at() -> u32 { return VISITED_AT + divide_up(SEGMENT_LENGTH, 32); }

fn block_row_of(work: Work, row_in_tile: u32) -> i32 {
  return position_of(work.sequence, token_of(work, row_in_tile)) >> call.blocks.size_bits;
}

// With a list for each block row, `row_in_tile` does not matter.
fn list_of(work: Work, row_in_tile: u32, position: i32) -> u32 {
  if HAS_LIST_PER_ROW != 0 { return row_in_tile; }
  return u32((position >> call.blocks.size_bits) - block_row_of(work, 0));
}

struct BlockList {
  layout_index: u32,
  begin: u32,
  end: u32,
}

// A bad list is empty. Two offsets may look sound by themselves, so their neighbours count too.
fn find_list(work: Work, list: u32) -> BlockList {
  let row_in_tile = select(0, list, HAS_LIST_PER_ROW != 0);
  let row = block_row_of(work, row_in_tile) + i32(list - row_in_tile);
  let layout_index = find_row(work, row_in_tile).head % call.blocks.layouts.value;
  let rows = i32(call.blocks.rows);
  var offsets: vec4u;
  UNROLLED(i, 4) {
    let place = u32(clamp(row - 1 + i32(i), 0, rows));
    offsets[i] =
        load_u32(ROW_OFFSETS, element_address(call.row_offsets, 0, layout_index, 0, place));
  }
  // Before the first row both offsets are the same one, so the list is empty too.
  if holds(row < rows && all(offsets <= vec4u(offsets.yzw, call.blocks.most_listed)),
           FAULT_BLOCK_ROW) {
    return BlockList(layout_index, offsets.y, offsets.z);
  }
  return BlockList();
}

// The threads of a list take turns along it. Columns from `segment.end` up to `end` are for later.
fn mark_columns(own: BlockList, list: u32, lists: u32, segment: KeyRange, end: u32) {
  let sharers = divide_up(WORKGROUP_THREADS - list, lists);
  var next_segment = NO_SEGMENT;
  for (var place = own.begin + thread / lists; place < own.end; place += sharers) {
    let column = load_u32(COLUMNS, element_address(call.columns, 0, own.layout_index, 0, place));
    let in_segment = column - segment.begin;
    if column >= call.blocks.columns {
      report(FAULT_BLOCK_COLUMN);
    } else if contains(segment, column) {
      atomicOr(&key_list[in_segment], 1u << list);
      atomicOr(&key_list[VISITED_AT + in_segment / 32], 1u << (in_segment % 32));
    } else if column >= segment.end && column < end {
      next_segment = min(next_segment, column);
    }
  }
  if next_segment != NO_SEGMENT { atomicMin(&key_list[next_segment_at()], next_segment); }
}

fn visited_before(word: u32) -> u32 {
  var count = 0u;
  for (var earlier = 0u; earlier < word; earlier++) {
    count += countOneBits(listed(VISITED_AT + earlier));
  }
  return count;
}

fn order_visits(segment: KeyRange, lists: u32, seen_by_all_rows: KeyRange) {
  let size = 1u << call.blocks.size_bits;
  for (var column = thread; column < segment.end - segment.begin; column += WORKGROUP_THREADS) {
    let listers = listed(column) & LISTS_MASK;
    if listers == 0 { continue; }
    let bits_below = listed(VISITED_AT + column / 32) & ((1u << (column % 32)) - 1);
    let is_whole = countOneBits(listers) == lists &&
                   contains_all(seen_by_all_rows, (segment.begin + column) * size, size);
    atomicOr(&key_list[visited_before(column / 32) + countOneBits(bits_below)],
             (column << 16) | select(IS_PARTLY_HIDDEN, 0, is_whole));
  }
}

struct BlockListing {
  places: u32,        // Keys, in whole blocks.
  next_segment: u32,  // The first column that is left, or NO_SEGMENT.
}

// Lists the columns from `first` on.
fn list_blocks(work: Work, ranges: TileRanges, first: u32) -> BlockListing {
  let end = divide_up(ranges.seen_by_any_row.end, 1u << call.blocks.size_bits);
  let segment = KeyRange(first, min(first + SEGMENT_LENGTH, end));
  let last_row = real_rows(work) - 1;
  let lists = list_of(work, last_row, position_of(work.sequence, token_of(work, last_row))) + 1;
  let own = find_list(work, thread % lists);
  workgroupBarrier();
  for (var i = thread; i < segment.end - first; i += WORKGROUP_THREADS) {
    atomicStore(&key_list[i], 0);
    if i % 32 == 0 { atomicStore(&key_list[VISITED_AT + i / 32], 0); }
  }
  if thread == 0 { atomicStore(&key_list[next_segment_at()], NO_SEGMENT); }
  workgroupBarrier();
  mark_columns(own, thread % lists, lists, segment, end);
  workgroupBarrier();
  order_visits(segment, lists, ranges.seen_by_all_rows);
  let visits = visited_before(divide_up(segment.end - first, 32));
  let found = in_common(vec4u(visits, listed(next_segment_at()), 0, 0));
  return BlockListing(found.x << call.blocks.size_bits, found.y);
}

// These take a place of the listed segment.
fn visit_at(place: u32) -> u32 { return listed(place >> call.blocks.size_bits); }
fn column_at(place: u32) -> u32 { return (visit_at(place) & ~IS_PARTLY_HIDDEN) >> 16; }
fn is_partly_hidden(place: u32) -> bool { return (visit_at(place) & IS_PARTLY_HIDDEN) != 0; }
fn is_listed(place: u32, list: u32) -> bool {
  return ((listed(column_at(place)) >> list) & 1) != 0;
}

fn block_key_at(place: u32, first_column: u32) -> u32 {
  let bits = call.blocks.size_bits;
  return ((first_column + column_at(place)) << bits) + (place & ((1u << bits) - 1));
}
