// Where a position lies in a cache: in order, in a ring, or in a page of a pool.

const bool IS_PAGED = CACHE_SLOTS == SLOTS_IN_PAGES;

layout(buffer_reference, buffer_reference_align = 4) FETCHED buffer PageNumber { uint bits; };

struct Slot {
  uint page;  // 0 without pages.
  uint token;
};

// The raw number, which nothing waits for until it is checked.
uint look_up_page(uint sequence, uint position) {
  if (!IS_PAGED) return 0;
  NumbersView table = call.slots.page_table;
  // In this order, no address has to stay in registers from one tile to the next.
  Address column = advance(address_from(table.address), position >> call.slots.page_bits,
                           call.slots.page_table_stride);
  return PageNumber(advance(column, sequence, table.sequence_stride)).bits;
}

bool is_in_pool(uint page) { return !IS_PAGED || page < call.slots.pages; }

Slot slot_of(uint position, uint page) {
  if (IS_PAGED) return Slot(page, position & ((1u << call.slots.page_bits) - 1));
  return Slot(0,
              CACHE_SLOTS == SLOTS_IN_RING ? remainder(position, call.slots.ring_slots) : position);
}

// A pool has pages where other caches have sequences.
Address cache_head_address(TensorView cached, uint sequence, uint head) {
  return head_address(cached, IS_PAGED ? 0 : sequence, head);
}

Address slot_address(TensorView cached, Address head, Slot slot) {
  Address page = IS_PAGED ? advance(head, slot.page, cached.sequence_stride) : head;
  return advance(page, slot.token, cached.token_stride);
}
