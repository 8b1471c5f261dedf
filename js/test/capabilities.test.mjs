// What is asked of an adapter, and what the planner makes of a device.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Foveal, requirements } from "../dist/index.js";
import { openDawn } from "../tools/dawn.mjs";
import { requestDevice } from "./support.mjs";

test("requirements asks for the highest limits, and only for features that are there", async () => {
  const adapter = await openDawn(["matrices"]).requestAdapter();
  const { requiredFeatures, requiredLimits } = requirements(adapter);
  assert.ok(requiredFeatures.every((feature) => adapter.features.has(feature)));
  assert.equal(requiredFeatures.includes("shader-f16"), adapter.features.has("shader-f16"));
  for (const limit of ["StorageBuffersPerShaderStage", "StorageBufferBindingSize", "BufferSize"])
    assert.equal(requiredLimits[`max${limit}`], adapter.limits[`max${limit}`]);
  const { maxComputeWorkgroupStorageSize: sharedBytes } = adapter.limits;
  assert.equal(requiredLimits.maxComputeWorkgroupStorageSize, sharedBytes);
});

const matrices = ["chromium-experimental-subgroup-matrix", "subgroups"];

/** Enough of a device for `explain`. */
function deviceWith(features, componentType, size) {
  const shapes = [
    { componentType: "u8", resultComponentType: "u32", M: 16, N: 16, K: 32 },
    { componentType, resultComponentType: "f32", M: size, N: size, K: size },
  ];
  return {
    createComputePipeline() {},
    lost: new Promise(() => {}),
    features: new Set(features),
    adapterInfo: {
      vendor: "",
      isFallbackAdapter: true,
      subgroupMinSize: 16,
      subgroupMaxSize: 32,
      subgroupMatrixConfigs: shapes,
    },
    limits: {
      maxComputeInvocationsPerWorkgroup: 1024,
      maxComputeWorkgroupSizeX: 1024,
      maxComputeWorkgroupStorageSize: 32768,
      maxComputeWorkgroupsPerDimension: 65535,
      maxStorageBuffersPerShaderStage: 10,
      maxStorageBufferBindingSize: 2 ** 32 - 4,
      minStorageBufferOffsetAlignment: 256,
    },
  };
}

async function planOn(device, options) {
  const q = { dtype: "f16", shape: [1, 8, 1024, 64] };
  const foveal = await Foveal.fromDevice(device, options);
  return foveal.explain({ kind: "attend", q, k: q, v: q, out: q });
}

test("matrices are used only if the device has all of their features", async () => {
  const all = [...matrices, "shader-f16"];
  assert.match(await planOn(deviceWith(all, "f16", 16)), /^prefill_matrix/);
  assert.match(await planOn(deviceWith(matrices, "f32", 8)), /^prefill_matrix/);
  for (const missing of all) {
    const rest = all.filter((feature) => feature !== missing);
    assert.match(await planOn(deviceWith(rest, "f16", 16)), /^prefill_tiled/, missing);
  }
});

test("decode shuffles only within the smallest subgroup that the device may use", async () => {
  const kernelOn = async (features, headDim) => {
    const foveal = await Foveal.fromDevice(deviceWith(features, "f16", 16));
    const [q, k] = [1, 999].map((tokens) => ({ dtype: "f16", shape: [1, 2, tokens, headDim] }));
    return /^\w+/.exec(foveal.explain({ kind: "attend", q, k, v: k, out: q }))[0];
  };
  assert.equal(await kernelOn(["subgroups"], 128), "decode_subgroup");
  assert.equal(await kernelOn(["subgroups"], 136), "decode_tiled");
  assert.equal(await kernelOn([], 128), "decode_tiled");
});

test("options make a device act as a smaller one", async () => {
  const device = deviceWith([...matrices, "shader-f16"], "f16", 16);
  device.adapterInfo.vendor = "nvidia"; // An unknown one gets small tiles anyway.
  const figure = async (name, options) => {
    const text = await planOn(device, { without: ["matrices"], ...options });
    assert.match(text, /^prefill_tiled/);
    return Number(new RegExp(`${name} +(\\d+)`).exec(text)[1]);
  };
  assert.ok((await figure("shared_bytes")) > 16384);
  assert.ok((await figure("shared_bytes", { maxSharedBytes: 16384 })) <= 16384);
  assert.ok((await figure("shared_bytes", { without: ["matrices", "higherLimits"] })) <= 16384);
  assert.ok((await figure("workgroup_threads", { maxWorkgroupThreads: 128 })) <= 128);
});

test("a device that claims to be hardware is timed, and its rate sets the slices", async () => {
  const device = await requestDevice();
  const adapterInfo = { vendor: "nvidia", isFallbackAdapter: false };
  Object.defineProperty(device, "adapterInfo", { value: adapterInfo });
  const { onSubmittedWorkDone } = device.queue;
  // With these pauses it is far slower than the guess for its vendor, which needs one slice.
  let waits = 0;
  device.queue.onSubmittedWorkDone = async function () {
    await onSubmittedWorkDone.call(this);
    if (++waits > 2) await new Promise((resolve) => setTimeout(resolve, 500));
  };
  const q = { dtype: "f16", shape: [1, 8, 1024, 64] };
  const text = (await Foveal.fromDevice(device)).explain({ kind: "attend", q, k: q, v: q, out: q });
  device.destroy();
  assert.ok(Number(/dispatches +(\d+)/.exec(text)[1]) > 1, text);
});
