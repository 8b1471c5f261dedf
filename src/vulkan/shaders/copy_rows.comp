// Gathers the rows of each move from a cache into the scratch, or scatters them from there.
//
// Grid: x is a run of words, through K, V and their scales in turn; z is the move. A thread has one
// word of one row. A row with a bad number on either side goes nowhere.
#version 460
#extension GL_GOOGLE_include_directive : require
#include "parts/prelude.glsl"

#include "parts/memory.glsl"

layout(set = 0, binding = 0, std140) uniform Parameters { CopyParameters call; };

#include "parts/untrusted.glsl"

#include "parts/slots.glsl"

uint move_number(uint move, uint column) {
  return InputWord(advance(row_address(call.moves, move, 0, 0), column, call.moves.channel_stride))
      .bits;
}

bool find_slot(uint move, uint row, out uint sequence, out Slot slot) {
  sequence = move_number(move, 2 * SCATTERS);
  uint start = move_number(move, 2 * SCATTERS + 1);
  if (move_number(move, 0) == ~0u ||
      !holds(sequence < call.options.sequences && start <= call.options.last_start, FAULT_MOVE))
    return false;
  slot = slot_of(start + row, look_up_page(sequence, start + row));
  return holds(is_in_pool(slot.page), FAULT_PAGE);
}

Address byte_address(CopiedPart part, Address row, uint offset) {
  return advance(advance(row, offset / part.element_bytes, part.cached.channel_stride),
                 offset % part.element_bytes, uvec2(1, 0));
}

void copy_word(CopiedPart part, Address row, Word staged, uint word) {
  if (part.cached.vectorized != 0) {
    Word cached = Word(advance(row, word, uvec2(4, 0)));
    if (SCATTERS != 0) cached.bits = staged.bits;
    if (SCATTERS == 0) staged.bits = cached.bits;
    return;
  }
  uint bits = SCATTERS != 0 ? staged.bits : 0;
  for (uint i = 0; i < min(part.row_bytes - 4 * word, 4); ++i) {
    Address cached = byte_address(part, row, 4 * word + i);
    if (SCATTERS != 0) store_bits(cached, bits >> 8 * i, 0xffu);
    if (SCATTERS == 0) bits |= (load_bits(cached) & 0xffu) << 8 * i;
  }
  if (SCATTERS == 0) staged.bits = bits;
}

void main() {
  uvec3 position = grid_position();
  uint kind = 0, move = position.z;
  UNROLLED(later, COPIED_PARTS - 1)
    kind += uint(position.x >= call.parts[later + 1].first_workgroup);
  CopiedPart part = call.parts[kind];
  uint number = (position.x - part.first_workgroup) * WORKGROUP_THREADS + gl_LocalInvocationIndex;
  uint word = remainder(number, part.row_words), line = divide(number, part.row_words);
  uint head = remainder(line, call.heads), row = divide(line, call.heads);
  if (row >= call.options.rows) return;

  uint sequence;
  Slot slot;
  bool exists = find_slot(move, row, sequence, slot);
  Word found = Word(row_address(call.found, move, 0, row));
  if (SCATTERS == 0 && kind == 0 && head == 0 && word == 0) found.bits = uint(exists);
  if (!exists || (SCATTERS != 0 && found.bits == 0)) return;
  copy_word(part, slot_address(part.cached, cache_head_address(part.cached, sequence, head), slot),
            Word(advance(row_address(part.staged, move, head, row), word, uvec2(4, 0))), word);
}
