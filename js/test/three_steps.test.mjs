// An engine's use: its own device, here with WebGPU's default limits, and its own buffers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Foveal } from "../dist/index.js";
import {
  assertClose,
  causally,
  download,
  expected,
  integers,
  randomInputs,
  sharedFoveal,
  storage,
  submit,
  upload,
  zeros,
} from "./support.mjs";

const foveal = await sharedFoveal(() => ({}));
const { device } = foveal;

function callOn(inputs, options = {}) {
  const all = Object.entries({ ...inputs, out: zeros(inputs.q.shape) });
  const tensors = all.map(([name, tensor]) => [name, upload(device, tensor)]);
  return { kind: "attend", ...Object.fromEntries(tensors), ...options };
}

async function bound(call, on = foveal) {
  const prepared = await on.prepare(call);
  return prepared.bind(call, storage(device, prepared.scratchBytes));
}

/** The names of the methods of a device or a queue that `body` calls. */
function callsDuring(body) {
  const calls = [];
  const undo = [GPUDevice.prototype, GPUQueue.prototype].flatMap((prototype) =>
    Object.entries(Object.getOwnPropertyDescriptors(prototype))
      .filter(([name, { value }]) => typeof value === "function" && name !== "constructor")
      .map(([name, { value }]) => {
        prototype[name] = function (...given) {
          calls.push(name);
          return value.apply(this, given);
        };
        return () => Object.assign(prototype, { [name]: value });
      }),
  );
  try {
    body();
  } finally {
    for (const step of undo) step();
  }
  return calls;
}

test("a signature without buffers covers prefill and decode, and bind compiles nothing", async () => {
  const described = (shape) => ({ dtype: "f32", shape });
  const [q, k] = [described([1, 2, 64, 16]), described([1, 1, 128, 16])];
  const prepared = await foveal.prepare({ kind: "attend", q, k, v: k, out: q, causal: true });
  const scratch = storage(device, prepared.scratchBytes + 16);
  for (const inputs of [randomInputs(64, 64), randomInputs(1, 100)]) {
    const call = callOn(inputs, { causal: true });
    let binding;
    const calls = callsDuring(() => {
      binding = prepared.bind(call, scratch, 16);
    });
    assert.deepEqual(new Set(calls), new Set(["createBuffer", "createBindGroup"]));
    submit(device, (encoder) => binding.record(encoder));
    assertClose(await download(device, call.out), expected(inputs, causally).out);
  }
});

test("record reaches neither the device nor its queue", async () => {
  const inputs = randomInputs(1, 100);
  const call = callOn(inputs);
  const binding = await bound(call);
  submit(device, (encoder) => {
    const pass = encoder.beginComputePass();
    assert.deepEqual(
      callsDuring(() => binding.record(pass)),
      [],
    );
    pass.end();
    assert.deepEqual(
      callsDuring(() => binding.record(encoder)),
      [],
    );
  });
  assertClose(await download(device, call.out), expected(inputs).out);
});

test("bind compiles for tensors that share a buffer, if they were prepared apart", async () => {
  const inputs = randomInputs(1, 100);
  const call = callOn(inputs);
  const prepared = await foveal.prepare(call);
  const buffer = storage(device, 256);
  device.queue.writeBuffer(buffer, 0, inputs.q.data);
  const [q, out] = [0, 128].map((offsetBytes) => ({ ...call.q, buffer, offsetBytes }));
  const binding = prepared.bind({ ...call, q, out }, storage(device, prepared.scratchBytes));
  submit(device, (encoder) => binding.record(encoder));
  assertClose((await download(device, out)).subarray(32), expected(inputs).out);
});

test("one pair of bindings replays for a growing cache, and reports a bad length", async () => {
  const inputs = randomInputs(1, 5);
  const [kCache, vCache, k, v] = [8, 8, 1, 1].map((n) => upload(device, zeros([1, 1, n, 16])));
  const [kvLengths, status] = [0, 0].map((first) => upload(device, integers([first])));
  const attend = callOn({ q: inputs.q }, { k: kCache, v: vCache, kvLengths, status });
  const append = { kind: "append", k, v, kCache, vCache, kvLengths, status };
  const bindings = await Promise.all([bound(append), bound(attend)]);
  const step = (length) => {
    device.queue.writeBuffer(kvLengths.buffer, 0, Int32Array.of(length));
    submit(device, (encoder) => {
      const pass = encoder.beginComputePass();
      for (const binding of bindings) binding.record(pass);
      pass.end();
    });
  };
  for (let token = 0; token < 5; ++token) {
    device.queue.writeBuffer(k.buffer, 0, inputs.k.data, 16 * token, 16);
    device.queue.writeBuffer(v.buffer, 0, inputs.v.data, 16 * token, 16);
    step(token + 1);
    assertClose(await download(device, attend.out), expected(inputs, (_, key) => key <= token).out);
  }
  const faults = async () => foveal.describeFaults((await download(device, status))[0]);
  assert.equal(await faults(), "");
  step(9);
  assert.match(await faults(), /^kvLengths holds a length that is negative or past the keys/);
});

test("slices, submitted one by one, give the bits of the whole", async () => {
  const inputs = randomInputs(4096, 8, { heads: 16 });
  const [whole, sliced] = [callOn(inputs), callOn(inputs)];
  const [one, many] = await Promise.all([
    bound(whole, await Foveal.fromDevice(device, { sliceSeconds: Infinity })),
    bound(sliced, await Foveal.fromDevice(device, { sliceSeconds: 1e-9 })),
  ]);
  assert.equal(one.sliceCount, 1);
  assert.ok(many.sliceCount > 1);
  submit(device, (encoder) => one.record(encoder));
  const wanted = Buffer.from((await download(device, whole.out)).buffer);
  const isDone = async () =>
    wanted.equals(Buffer.from((await download(device, sliced.out)).buffer));
  submit(device, (encoder) => many.recordSlice(encoder, 0));
  assert.equal(await isDone(), false);
  for (let slice = 1; slice < many.sliceCount; ++slice)
    submit(device, (encoder) => many.recordSlice(encoder, slice));
  assert.equal(await isDone(), true);
});

test("a call may have more buffers than a dispatch has bindings", async () => {
  const inputs = randomInputs(2, 40);
  const filled = (shape, value) => ({ shape, data: zeros(shape).data.fill(value) });
  const neutral = {
    mask: zeros([2, 40]),
    alibiSlopes: zeros([2]),
    sinks: filled([2], -100),
    gate: filled([1, 2, 2, 16], 100),
    qLengths: integers([2]),
    status: integers([0]),
  };
  const call = callOn({ ...inputs, ...neutral, kvLengths: integers([30]) });
  const binding = await bound(call);
  submit(device, (encoder) => binding.record(encoder));
  assertClose(await download(device, call.out), expected(inputs, (_, key) => key < 30).out);
});

test("explain names the kernels, and why faster ones cannot run", () => {
  const q = { dtype: "f16", shape: [1, 8, 512, 64] };
  const text = foveal.explain({ kind: "attend", q, k: q, v: q, out: q });
  assert.match(text, /^prefill_tiled\b/);
  assert.match(text, /^not prefill_matrix/m);
});
