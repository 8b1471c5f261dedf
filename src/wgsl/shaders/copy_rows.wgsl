// Gathers the rows of each move from a cache into the scratch, or scatters them from there.
//
// Grid: x is a run of words, through K, V and their scales in turn; z is the move. A thread has one
// word of one row. A row with a bad number on either side goes nowhere.
#include "slots.wgsl"

@group(0) @binding(0) var<uniform> call: CopyParameters;

fn move_number(number: u32, column: u32) -> u32 {
  return load_u32(MOVES, element_address(call.moves, number, 0, 0, column));
}

fn find_slot(number: u32, row: u32, slot: ptr<function, Slot>) -> bool {
  if move_number(number, 0) == 0xffffffffu { return false; }
  let sequence = move_number(number, 2 * SCATTERS);
  let start = move_number(number, 2 * SCATTERS + 1);
  let fits = sequence < call.options.sequences && start <= call.options.last_start;
  if !holds(fits, FAULT_MOVE) { return false; }
  *slot = find_slot_of(sequence, start + row);
  return holds(is_in_pool(*slot), FAULT_PAGE);
}

fn byte_address(part: CopiedPart, row: u32, offset: u32) -> u32 {
  return row + offset / part.element_bytes * part.cached.channel_stride.x +
         offset % part.element_bytes;
}

fn gather_word(part: CopiedPart, row: u32, word: u32) -> u32 {
  let bound = tensor_ref_of(part.cached);
  if bound.is_vectorized { return load_u32(bound, row + 4 * word); }
  var bits = 0u;
  for (var i = 0u; i < min(part.row_bytes - 4 * word, 4); i++) {
    bits |= (load_bits(bound, byte_address(part, row, 4 * word + i)) & 0xff) << (8 * i);
  }
  return bits;
}

fn scatter_word(part: CopiedPart, row: u32, word: u32, bits: u32) {
  let bound = tensor_ref_of(part.cached);
  if bound.is_vectorized {
    store_u32(bound, row + 4 * word, bits);
    return;
  }
  for (var i = 0u; i < min(part.row_bytes - 4 * word, 4); i++) {
    store_bits(bound, byte_address(part, row, 4 * word + i), bits >> (8 * i), 0xffu);
  }
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) workgroup: vec3u) {
  let position = start_thread(index, workgroup);
  var kind = 0u;
  UNROLLED(later, 3) { kind += u32(position.x >= call.parts[later + 1].first_workgroup); }
  let part = call.parts[kind];
  let number = (position.x - part.first_workgroup) * WORKGROUP_THREADS + thread;
  let word = number % part.row_words.value;
  let head = number / part.row_words.value % call.heads.value;
  let row = number / part.row_words.value / call.heads.value;
  if row >= call.options.rows { return; }

  var slot = Slot();
  let exists = find_slot(position.z, row, &slot);
  let found = row_address(call.found, position.z, 0, row);
  if SCATTERS == 0 && kind == 0 && head == 0 && word == 0 {
    store_u32(SCRATCH, found, u32(exists));
  }
  if !exists { return; }
  let cached = slot_address(part.cached, head, slot);
  let staged = row_address(part.staged, position.z, head, row) + 4 * word;
  if SCATTERS == 0 {
    store_u32(SCRATCH, staged, gather_word(part, cached, word));
  } else if load_u32(SCRATCH, found) != 0 {
    scatter_word(part, cached, word, load_u32(SCRATCH, staged));
  }
}
