// Multiply-adds and nothing else, to be timed. wgsl/facts.cpp knows how many.
//
// Grid: x is as many workgroups as it takes to keep the device busy for a few milliseconds.

@group(0) @binding(1) var<storage, read_write> sink: vec4f;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
  // From memory, so that no compiler knows them.
  let factor = sink + 0.5;
  let start = vec4f(f32(id.x));
  var sums = array(start, start + 1, start + 2, start + 3);
  for (var round = 0; round < 1024; round++) {
    for (var step = 0; step < 8; step++) {
      sums = array(fma(sums[0], factor, start), fma(sums[1], factor, start),
                   fma(sums[2], factor, start), fma(sums[3], factor, start));
    }
  }
  let total = sums[0] + sums[1] + sums[2] + sums[3];
  if (any(total < vec4f())) { sink = total; }  // Never.
}
