// Where a position lies in a cache: in order, in a ring, or in a page of a pool.
#include "untrusted.wgsl"

const IS_PAGED = CACHE_SLOTS == SLOTS_IN_PAGES;

// A pool has pages where other caches have entries.
struct Location {
  entry_or_page: u32,
  token: u32,
}

// The page is not checked.
fn look_up(entry: u32, position: u32) -> Location {
  if CACHE_SLOTS == SLOTS_IN_RING {
    return Location(entry, position % call.slots.ring_slots.value);
  }
  if !IS_PAGED { return Location(entry, position); }
  let table = call.slots.page_table;
  let place = (position >> call.slots.page_bits) * call.slots.page_table_stride.x;
  let page = load_u32(PAGE_TABLE, table.address.x + entry * table.entry_stride.x + place);
  return Location(page, position & ((1u << call.slots.page_bits) - 1));
}

fn is_in_pool(location: Location) -> bool {
  return !IS_PAGED || location.entry_or_page < call.slots.pages;
}

fn cached_address(cached: TensorView, head: u32, location: Location) -> u32 {
  return row_address(cached, location.entry_or_page, head, location.token);
}
