import assert from "node:assert/strict";
import { test } from "node:test";
import * as exported from "../dist/index.js";
import {
  integers,
  randomInputs,
  requestDevice,
  sharedFoveal,
  storage,
  upload,
  zeros,
} from "./support.mjs";

const { ArgumentError, DeviceLostError, Foveal, FovealError, NoDeviceError } = exported;
const { OutOfMemoryError, UnsupportedError, requirements } = exported;

const foveal = await sharedFoveal(() => ({}));
const { device } = foveal;

const good = () => ({ kind: "attend", ...randomInputs(1, 8), out: zeros([1, 2, 1, 16]) });
const { q, k } = good();
const inBuffer = (size, usage = GPUBufferUsage.STORAGE) => ({
  buffer: device.createBuffer({ size, usage }),
  dtype: "f32",
  shape: q.shape,
});

function onDevice({ kind, ...tensors }) {
  const uploaded = Object.entries(tensors).map(([key, tensor]) => [key, upload(device, tensor)]);
  return { kind, ...Object.fromEntries(uploaded) };
}

/** Whether `body` throws or rejects. */
function refuses(body, start, Type = ArgumentError) {
  return assert.rejects(
    async () => body(),
    (error) => {
      assert.equal(error.message.slice(0, start.length), start);
      assert.deepEqual([error.constructor, error.name], [Type, Type.name]);
      return error instanceof FovealError;
    },
  );
}

const mistakes = [
  [{ casual: true }, "casual is unknown; the keys are q, k, v, out, lse, scale,"],
  [{ kv_lengths: integers([1]) }, "kv_lengths is unknown"],
  [{ alignment: 1 }, "alignment is unknown"],
  [{ tuning: { splits: 2 } }, "tuning.splits is unknown; the keys are kernel, keySplits, tunables"],
  [{ tuning: { kernel: "fast" } }, 'tuning.kernel is "fast", but must be one of "auto", "prefill_'],
  [{ causal: 1 }, "causal is 1, but must be true or false"],
  [{ scale: "1" }, 'scale is "1", but must be a finite float32 number'],
  [{ scale: NaN }, "scale is NaN, but must be a finite float32 number"],
  [{ causal: true, window: 1.5 }, "window is 1.5, but must be an integer"],
  [{ causal: true, window: 0 }, "window is 0, but must be at least 1"],
  [{ blocks: [] }, "blocks is an Array, but must be an object"],
  [{ mask: null }, "mask is null, but must be { buffer, dtype, shape } or { data, shape }"],
  [{ q: undefined }, "q is missing"],
  [{ q: q.data }, "q is a Float32Array, but must be { buffer, dtype, shape } or { data, shape }"],
  [{ q: { ...q, offset: 4 } }, "q.offset is unknown"],
  [{ q: { data: q.data } }, "q.shape is missing, but must be an array"],
  [{ q: { ...q, shape: [1, -2, 1, 16] } }, "q.shape[1] is -2, but must be at least 0"],
  [{ q: { ...q, shape: [1, 1, 2, 1, 16] } }, "q has 5 axes, and the limit is 4"],
  [{ q: { ...q, strides: [16, 1] } }, "q has 2 strides for 4 axes"],
  [{ q: { ...q, offsetBytes: 4 } }, "q covers bytes 4 to 132 of data that has 128"],
  [{ q: { ...q, strides: [0, -16, 0, 1] } }, "q covers bytes -64 to 64 of data that has 128"],
  [
    { q: zeros(q.shape, Uint32Array) },
    "q.data is a Uint32Array, but must be one of Float64Array, Float32Array",
  ],
  [{ q: zeros(q.shape, Uint16Array) }, "q.dtype, for its Uint16Array, is missing, but must be one"],
  [
    { q: { ...q, dtype: "f16" } },
    'q.dtype, for its Float32Array, is "f16", but must be one of "f32"',
  ],
  [{ q: { ...inBuffer(128), data: q.data } }, "q has both a buffer and data"],
  [{ q: { dtype: "f32", shape: q.shape } }, "q has neither a buffer nor data"],
  [
    { q: { ...inBuffer(128), buffer: q.data.buffer } },
    "q.buffer is an ArrayBuffer, but must be a GPU",
  ],
  [
    { q: inBuffer(128, GPUBufferUsage.UNIFORM) },
    "q.buffer was created without GPUBufferUsage.STORAGE",
  ],
  [{ q: inBuffer(64) }, "q covers bytes 0 to 128 of a buffer of 64 bytes"],
  [
    { mask: { ...inBuffer(10), dtype: "bool", shape: [8], offsetBytes: 2 } },
    "mask ends in the last",
  ],
  [
    { k: zeros([1, 3, 8, 16]), v: zeros([1, 3, 8, 16]) },
    "k has 3 heads, which does not divide the 2",
  ],
  [{ kvLengths: integers([9]) }, "kvLengths[0] is 9, outside the range 0 to 8"],
  [{ k, out: { data: k.data, shape: q.shape } }, "out overlaps k"],
];

for (const [change, message] of mistakes)
  test(message, () => refuses(() => foveal.run({ ...good(), ...change }), `attention: ${message}`));

test("what is no operation is refused", async () => {
  await refuses(() => foveal.run(), "the operation is missing, but must be an object");
  await refuses(
    () => foveal.explain({ q }),
    'kind is missing, but must be one of "attend", "merge"',
  );
  const merge = { kind: "merge", outputs: [q, q], lses: [q], out: q };
  await refuses(() => foveal.run(merge), "merge: there are 2 outputs and 1 lses");
  await refuses(() => foveal.attention({ q, k, v: k, out: q }), "attention: out is for run");
  await refuses(() => foveal.attention({ q: inBuffer(128), k, v: k }), "attention: q has no data");
  const recipe = { length: 64, blockSize: 24, localBlocks: 1 };
  await refuses(() => foveal.localStridedBlocks(recipe), "block layout: ");
});

test("a bad number in a buffer is an error that leaves the output alone", async () => {
  const call = { ...good(), kvLengths: upload(device, integers([9])) };
  call.out.data.fill(7);
  await refuses(() => foveal.run(call), "attention: kvLengths holds a length that is negative or");
  assert.deepEqual(new Set(call.out.data), new Set([7]));
  const status = integers([0]);
  await foveal.run({ ...call, status });
  assert.match(foveal.describeFaults(status.data[0]), /^kvLengths holds/);
});

test("run names the tensor whose buffer is destroyed or of another device", async () => {
  const other = await requestDevice();
  const [destroyed, foreign] = [upload(device, k), upload(other, k)];
  destroyed.buffer.destroy();
  for (const v of [destroyed, foreign]) {
    const call = { ...good(), k: upload(device, k), v };
    await refuses(
      () => foveal.run(call),
      "attention: v is in a buffer that is destroyed, mapped or",
    );
  }
  other.destroy();
});

test("bind and record refuse what does not fit", async () => {
  const call = { ...onDevice(good()), tuning: { keySplits: 2 } };
  const prepared = await foveal.prepare(call);
  const scratch = storage(device, prepared.scratchBytes);
  const bind = (change, ...rest) =>
    refuses.bind(null, () => prepared.bind({ ...call, ...change }, ...rest));
  await bind({})("attention: scratch is missing");
  await bind({}, storage(device, 4))("attention: scratch needs");
  await bind({}, { buffer: scratch })("attention: scratch is an Object, but must be a GPUBuffer");
  await bind({ q }, scratch)("attention: q is in no buffer; only run takes typed arrays");
  const sinks = upload(device, zeros([2]));
  await bind({ sinks }, scratch)("attention: sinks is f32, but was prepared as absent");

  const binding = prepared.bind(call, scratch);
  const encoder = device.createCommandEncoder();
  await refuses(
    () => binding.record(device),
    "record: the target is a GPUDevice, but must be a GPU",
  );
  await refuses(() => binding.recordSlice(encoder, 1), "record: slice is 1, but must be at most 0");
  binding.destroy();
  await refuses(() => binding.record(encoder), "record: the binding is destroyed");
});

test("what the device cannot do has errors of its own", async () => {
  const forced = { ...good(), tuning: { kernel: "prefill_matrix" } };
  await refuses(() => foveal.prepare(forced), "attention: ", UnsupportedError);
  const strides = [0, 0, device.limits.maxBufferSize / 4, 1];
  const huge = { data: new Float32Array(strides[2] + 16), shape: [1, 1, 2, 16], strides };
  const call = { ...good(), k: huge, v: huge };
  await refuses(
    () => foveal.run(call),
    "attention: k needs a buffer of 268435520",
    OutOfMemoryError,
  );
});

test("a device that is lost says so", async () => {
  const doomed = await Foveal.fromDevice(await requestDevice());
  const running = doomed.run(good());
  doomed.device.destroy();
  await refuses(() => running, "attention: the device ", DeviceLostError);
  await refuses(() => doomed.prepare(good()), "attention: the device is lost", DeviceLostError);
});

test("opening refuses bad options, and says when there is no GPU", async () => {
  const open = (options) => () => Foveal.fromDevice(device, options);
  await refuses(() => requirements(null), "adapter is null, but must be a GPUAdapter");
  await refuses(() => Foveal.fromDevice({}), "device is an Object, but must be a GPUDevice");
  await refuses(open({ cpuThreads: 2 }), "device: cpuThreads is unknown");
  await refuses(open({ without: ["f16"] }), 'device: without[0] is "f16", but must be one of');
  await refuses(open({ sliceSeconds: -1 }), "device: sliceSeconds is -1, but must be positive");
  await refuses(open({ wasm: new Uint8Array(8) }), "the WebAssembly module did not", FovealError);
  await refuses(() => Foveal.open(), "device: there is no navigator.gpu", NoDeviceError);
  const gpu = { requestAdapter: async () => null };
  await refuses(() => Foveal.open({ gpu }), "device: WebGPU has no adapter", NoDeviceError);
});
