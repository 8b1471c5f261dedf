// Copies the first slot to the second, for inputs that a kernel has no slot left for.

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(global_invocation_id) position: vec3u, @builtin(num_workgroups) grid: vec3u) {
  for (var word = position.x; word < arrayLength(&slot_0); word += grid.x * WORKGROUP_THREADS) {
    slot_1[word] = slot_0[word];
  }
}
