// Numbers that only the device can see are never trusted.
#include "memory.wgsl"

fn has(flag: u32) -> bool { return (call.options.flags & flag) != 0; }

fn report(fault: u32) {
  if is_given(STATUS) { change_word(STATUS.binding, call.status.address.x / 4, 0, fault); }
}

fn holds(condition: bool, fault: u32) -> bool {
  if !condition { report(fault); }
  return condition;
}

fn load_number(bound: TensorRef, numbers: NumbersView, sequence: u32) -> u32 {
  return load_u32(bound, numbers.address.x + sequence * numbers.sequence_stride.x);
}

fn load_number_or(bound: TensorRef, numbers: NumbersView, sequence: u32, otherwise: u32) -> u32 {
  if is_given(bound) { return load_number(bound, numbers, sequence); }
  return otherwise;
}

fn clamped(number: u32, lowest: i32, highest: i32, fault: u32) -> i32 {
  let kept = clamp(i32(number), lowest, highest);
  if kept != i32(number) { report(fault); }
  return kept;
}

fn load_length(bound: TensorRef, lengths: NumbersView, sequence: u32, limit: u32,
               fault: u32) -> u32 {
  if !is_given(bound) { return limit; }
  return u32(clamped(load_number(bound, lengths, sequence), 0, i32(limit), fault));
}
