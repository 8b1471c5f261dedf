// Profiles one attention node on ONNX Runtime's WebGPU provider, for webgpu_onnxruntime.py.
//
//   node webgpu_onnxruntime.mjs NODE_MODULES          prints the package's version
//   node webgpu_onnxruntime.mjs NODE_MODULES FOLDER   runs FOLDER/job.json
//
// FOLDER has the models, and a file of bytes for each input. It gets profile*.json, calls.json
// and output.

import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

// Given this type, the package wraps f16 tensors in it, which its own binding cannot read.
globalThis.Float16Array = undefined;

const [modules, folder] = process.argv.slice(2);
const ort = createRequire(import.meta.url)(join(modules, "onnxruntime-node"));

// Written at once, so that the log of a crash or a hang ends with the step that it was in.
function log(step) {
  writeSync(2, `${(performance.now() / 1000).toFixed(2)} s: ${step}\n`);
}

// Kept from the garbage collector, since GPU tensors depend on the session that made them.
const sessions = [];

async function openSession(model, extraOptions) {
  const options = { executionProviders: ["webgpu"], ...extraOptions };
  sessions.push(await ort.InferenceSession.create(join(folder, model), options));
  return sessions.at(-1);
}

function readTensor(name, { type, shape }) {
  const { buffer, byteOffset, byteLength } = readFileSync(join(folder, name));
  const Elements = type === "float16" ? Uint16Array : Int32Array;
  const data = new Elements(buffer, byteOffset, byteLength / Elements.BYTES_PER_ELEMENT);
  return new ort.Tensor(type, data, shape);
}

// The feeds and fetches for each copy of the cache. In Node, only a model's output can be a new
// GPU buffer, so tensors are uploaded through an identity.
async function bindCopies(job, identity) {
  const host = Object.fromEntries(
    Object.entries(job.inputs).map(([name, tensor]) => [name, readTensor(name, tensor)]),
  );
  const upload = async (name) => (await identity.run({ x: host[name] })).y;
  const shared = { ...host };
  for (const name of ["query", "key", "value"]) shared[name] = await upload(name);
  // It starts as the queries, which fail the check unless they are overwritten.
  const output = await upload("query");
  const copies = [];
  while (copies.length < job.cache_count) {
    const [keys, values] = [await upload("past_key"), await upload("past_value")];
    copies.push({
      feeds: { ...shared, past_key: keys, past_value: values },
      fetches: { output, present_key: keys, present_value: values },
    });
  }
  return copies;
}

// With profiling on, every call waits for the GPU, so the wall clock can pace the warm-up.
async function makeCalls(job, session, copies) {
  async function takeTurns(turnCount) {
    const start = performance.now();
    for (let turn = 0; turn < turnCount; turn++) {
      for (const { feeds, fetches } of copies) await session.run(feeds, fetches);
    }
    return (performance.now() - start) / 1000;
  }

  log("compiling");
  await takeTurns(1);
  log("warming up");
  let [turns, seconds] = [0, 0];
  for (; seconds < job.warm_up_seconds; turns++) seconds += await takeTurns(1);
  const wanted = Math.min((job.replay_seconds / seconds) * turns, job.max_calls / copies.length);
  const sampleTurns = Math.max(1, Math.floor(wanted));
  log(`timing ${job.sample_count} samples of ${sampleTurns * copies.length} calls`);
  const timedSeconds = await takeTurns(sampleTurns * job.sample_count);
  return {
    warm_up_calls: (1 + turns) * copies.length,
    sample_calls: sampleTurns * copies.length,
    wall_microseconds: (1e6 * timedSeconds) / (sampleTurns * job.sample_count * copies.length),
  };
}

async function profile(job) {
  log("opening the device");
  const identity = await openSession("identity.onnx", { preferredOutputLocation: "gpu-buffer" });
  log(`uploading ${job.cache_count} copies of the cache`);
  const copies = await bindCopies(job, identity);
  // No preferredOutputLocation here: with it the binding ignores the buffers given as fetches,
  // and past and present could not be one.
  const session = await openSession("attention.onnx", {
    enableProfiling: true,
    profileFilePrefix: join(folder, "profile"),
  });
  writeFileSync(join(folder, "calls.json"), JSON.stringify(await makeCalls(job, session, copies)));
  session.endProfiling();

  log("reading the output");
  const reader = await openSession("identity.onnx", {});
  const { y } = await reader.run({ x: copies[0].fetches.output });
  writeFileSync(join(folder, "output"), y.data);
  log("finished");
}

if (folder === undefined) {
  writeSync(1, `${ort.env.versions.node} in Node ${process.versions.node}\n`);
} else {
  await profile(JSON.parse(readFileSync(join(folder, "job.json"), "utf8")));
}
