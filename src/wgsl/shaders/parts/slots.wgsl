// Where a position lies in a cache: in order, in a ring, or in a page of a pool.
#include "untrusted.wgsl"

const IS_PAGED = CACHE_SLOTS == SLOTS_IN_PAGES;

// A pool has pages where other caches have sequences.
struct Slot {
  sequence_or_page: u32,
  token: u32,
}

// The page is not checked.
fn find_slot_of(sequence: u32, position: u32) -> Slot {
  if CACHE_SLOTS == SLOTS_IN_RING {
    return Slot(sequence, position % call.slots.ring_slots.value);
  }
  if !IS_PAGED { return Slot(sequence, position); }
  let table = call.slots.page_table;
  let place = (position >> call.slots.page_bits) * call.slots.page_table_stride.x;
  let page = load_u32(PAGE_TABLE, table.address.x + sequence * table.sequence_stride.x + place);
  return Slot(page, position & ((1u << call.slots.page_bits) - 1));
}

fn is_in_pool(slot: Slot) -> bool {
  return !IS_PAGED || slot.sequence_or_page < call.slots.pages;
}

fn slot_address(cached: TensorView, head: u32, slot: Slot) -> u32 {
  return row_address(cached, slot.sequence_or_page, head, slot.token);
}
