// Numbers that only the device can see are never trusted. `call` is the kernel's parameter block.

bool has(uint flag) { return (call.options.flags & flag & ~ABSENT_FLAGS) != 0; }

uvec3 grid_position() {
  return gl_WorkGroupID + uvec3(call.origin.x, call.origin.y, call.origin.z);
}

// `value`, or NaN if `input_value` is not finite. exp, tanh and max would make an infinity finite.
float nan_unless_finite(float input_value, float value) {
  return fma(input_value, uintBitsToFloat(call.origin.zero), value);
}

float nan_unless_finite(float value) { return nan_unless_finite(value, value); }

void report(uint fault) {
  if (has(HAS_STATUS)) atomicOr(Word(address_from(call.status.address)).bits, fault);
}

bool holds(bool condition, uint fault) {
  if (!condition) report(fault);
  return condition;
}

int load_number(NumbersView numbers, uint sequence) {
  return int(
      InputWord(advance(address_from(numbers.address), sequence, numbers.sequence_stride)).bits);
}

// For a number that all threads of the workgroup have loaded alike.
uint in_common(uint number) {
#ifdef HAS_SUBGROUPS
  // Unless the compiler knows that all lanes loop alike, it guards every shuffle in the loop.
  return subgroupBroadcastFirst(number);
#else
  return number;
#endif
}

int load_common_number(NumbersView numbers, uint sequence) {
  return int(in_common(uint(load_number(numbers, sequence))));
}

int load_clamped(NumbersView numbers, uint sequence, int lowest, int highest, uint fault) {
  int value = load_common_number(numbers, sequence), clamped = clamp(value, lowest, highest);
  if (clamped != value) report(fault);
  return clamped;
}

uint load_length(NumbersView lengths, uint sequence, uint limit, uint fault) {
  return uint(load_clamped(lengths, sequence, 0, int(limit), fault));
}
