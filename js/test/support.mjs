import assert from "node:assert/strict";
import { after, afterEach } from "node:test";
import { Foveal, requirements } from "../dist/index.js";
import { openDawn } from "../tools/dawn.mjs";

export async function requestDevice(descriptorFor = requirements) {
  const adapter = await openDawn(["matrices"]).requestAdapter();
  return adapter.requestDevice(descriptorFor(adapter));
}

/** For a file of tests, each of which fails if WebGPU reports an error to the device's owner. */
export async function sharedFoveal(descriptorFor) {
  const device = await requestDevice(descriptorFor);
  device.pushErrorScope("validation");
  afterEach(async () => {
    const error = device.popErrorScope();
    device.pushErrorScope("validation");
    assert.equal((await error)?.message, undefined);
  });
  after(() => device.destroy());
  return Foveal.fromDevice(device);
}

const countOf = (shape) => shape.reduce((product, length) => product * length, 1);

export const zeros = (shape, Type = Float32Array) => ({ data: new Type(countOf(shape)), shape });
export const integers = (values, shape = [values.length]) => ({
  data: Int32Array.from(values),
  shape,
});

let drawn = 0;
/** Between -1 and 1, and the same in every run. */
export function random(shape, Type = Float32Array) {
  const next = () => (Math.sin(++drawn * 12.9898) * 43758.5453) % 1;
  return { data: Type.from({ length: countOf(shape) }, next), shape };
}

export function storage(device, size) {
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  return device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
}

/** Of a dense tensor in a Float32Array or an Int32Array. */
export function upload(device, { data, shape }) {
  const buffer = storage(device, data.byteLength);
  device.queue.writeBuffer(buffer, 0, data);
  return { buffer, dtype: data instanceof Int32Array ? "i32" : "f32", shape };
}

export function submit(device, encode) {
  const encoder = device.createCommandEncoder();
  encode(encoder);
  device.queue.submit([encoder.finish()]);
}

export async function download(device, { buffer, dtype }) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const copy = device.createBuffer({ size: buffer.size, usage });
  submit(device, (encoder) => encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size));
  await copy.mapAsync(GPUMapMode.READ);
  return new (dtype === "i32" ? Int32Array : Float32Array)(copy.getMappedRange().slice());
}

export const causally = (query, key, queries, keys) => key <= query + keys - queries;

/** Attention over dense tensors with one sequence, as it is defined. */
export function expected({ q, k, v, scale }, sees = () => true) {
  const [, heads, queries, headDim] = q.shape;
  const [, kvHeads, keys, valueDim] = v.shape;
  const rowOf = ({ data }, row, length) => [...data.subarray(row * length, (row + 1) * length)];
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const rows = Array.from({ length: heads * queries }, (_, row) => {
    const first = Math.floor(row / queries / (heads / kvHeads)) * keys;
    const weights = Array.from({ length: keys }, (_, key) => {
      const products = rowOf(k, first + key, headDim).map(
        (x, at) => x * q.data[row * headDim + at],
      );
      const score = sum(products) * (scale ?? headDim ** -0.5);
      return sees(row % queries, key, queries, keys) ? Math.exp(score) : 0;
    });
    const total = sum(weights);
    const mean = (channel) =>
      sum(weights.map((weight, key) => weight * v.data[(first + key) * valueDim + channel])) /
      total;
    return { out: Array.from({ length: valueDim }, (_, at) => mean(at)), lse: Math.log(total) };
  });
  return { out: rows.flatMap(({ out }) => out), lse: rows.map(({ lse }) => lse) };
}

export function assertClose(found, wanted, tolerance = 1e-5) {
  assert.equal(found.length, wanted.length);
  const at = [...found].findIndex(
    (value, index) => !(Math.abs(value - wanted[index]) <= tolerance),
  );
  assert.equal(at, -1, `element ${at} is ${found[at]}, but must be ${wanted[at]}`);
}

export function randomInputs(queries, keys, { heads = 2, Type = Float32Array } = {}) {
  const [k, v] = [random([1, 1, keys, 16], Type), random([1, 1, keys, 16], Type)];
  return { q: random([1, heads, queries, 16], Type), k, v };
}
