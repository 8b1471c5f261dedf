// What every kernel starts with, after the header that wgsl/header.cpp writes.
//
// Two things here are not WGSL, and are replaced in the text: #include, and
// UNROLLED(index, count), a loop whose body is repeated. Register arrays stay in registers only if
// every loop that indexes them is unrolled.
//
// wgpu-native evaluates both sides of && and ||, so the right one must have no effect.
#include "parameters.wgsl"

alias uint = u32;
alias int = i32;
alias float = f32;
alias uvec2 = vec2u;

const LOG2_E = 1.44269504f;
const LOWEST_FLOAT = -0x1.fffffep127f;
// WGSL lets a driver assume finite floats, so -inf exists only as bits in memory.
const MINUS_INFINITY_BITS = 0xff800000u;

var<private> thread: u32;

// Returns the workgroup's place in the whole grid.
fn start_thread(index: u32, workgroup: vec3u) -> vec3u {
  // Knowing its range, the driver can drop the bounds checks that WebGPU adds.
  thread = index % WORKGROUP_THREADS;
  return workgroup + vec3u(call.origin.x, call.origin.y, call.origin.z);
}

// The count of an UNROLLED loop that is left a loop, for a software driver. Its compiler would
// unroll one with a constant count, and take minutes over the matrices in it.
fn kept_rolled(count: u32) -> u32 {
  return count + select(0, call.origin.zero, OPERAND_FORMAT != FORMAT_NONE);
}

fn is_finite(value: f32) -> bool { return (bitcast<u32>(value) & 0x7f800000u) != 0x7f800000u; }

// `values`, with NaN where `inputs` is not finite. exp, tanh and max would make an infinity finite.
fn nans_unless_finite(inputs: vec4f, values: vec4f) -> vec4f {
  return fma(inputs, vec4f(bitcast<f32>(call.origin.zero)), values);
}

fn nan_unless_finite(input: f32, value: f32) -> f32 {
  return fma(input, bitcast<f32>(call.origin.zero), value);
}

fn divide_up(dividend: u32, divisor: u32) -> u32 { return (dividend + divisor - 1) / divisor; }

fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}
