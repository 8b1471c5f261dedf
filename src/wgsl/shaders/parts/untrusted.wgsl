// Numbers that only the device can see are never trusted.
#include "memory.wgsl"

fn has(flag: u32) -> bool { return (call.options.flags & flag) != 0; }

fn report(fault: u32) {
  if is_given(STATUS) { change_word(STATUS.slot, call.status.address.x / 4, 0, fault); }
}

fn holds(condition: bool, fault: u32) -> bool {
  if !condition { report(fault); }
  return condition;
}

fn load_number(seat: Seat, numbers: NumbersView, entry: u32) -> u32 {
  return load_u32(seat, numbers.address.x + entry * numbers.entry_stride.x);
}

fn load_number_or(seat: Seat, numbers: NumbersView, entry: u32, otherwise: u32) -> u32 {
  if is_given(seat) { return load_number(seat, numbers, entry); }
  return otherwise;
}

fn clamped(number: u32, lowest: i32, highest: i32, fault: u32) -> i32 {
  let kept = clamp(i32(number), lowest, highest);
  if kept != i32(number) { report(fault); }
  return kept;
}

fn load_length(seat: Seat, lengths: NumbersView, entry: u32, limit: u32, fault: u32) -> u32 {
  if !is_given(seat) { return limit; }
  return u32(clamped(load_number(seat, lengths, entry), 0, i32(limit), fault));
}
