// Copies the first binding to the second, for inputs that a kernel has no binding left for.

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(global_invocation_id) position: vec3u, @builtin(num_workgroups) grid: vec3u) {
  for (var word = position.x; word < arrayLength(&binding_0); word += grid.x * WORKGROUP_THREADS) {
    binding_1[word] = binding_0[word];
  }
}
