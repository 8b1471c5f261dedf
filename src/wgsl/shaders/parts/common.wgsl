// WGSL allows a barrier only where it can prove that all threads arrive, and proves nothing of
// numbers from writable memory. This passes on the first thread's, with that proof.

var<workgroup> common_numbers: vec4u;

fn in_common(numbers: vec4u) -> vec4u {
  if thread == 0 { common_numbers = numbers; }
  return workgroupUniformLoad(&common_numbers);
}
