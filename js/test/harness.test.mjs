import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { runCommand } from "../harness/harness.mjs";
import { openDawn } from "../tools/dawn.mjs";

function foveal(line, options = {}) {
  const tool = fileURLToPath(new URL("../tools/foveal.mjs", import.meta.url));
  return spawnSync(process.execPath, [tool, ...line.split(" ")], { encoding: "utf8", ...options });
}

function resultOf(line) {
  const { status, stdout, stderr } = foveal(`${line} --json`);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

/** Runs a command here, where `change` sees each device and what was requested for it. */
async function withDevices(change, line) {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    return change(await requestDevice.call(this, descriptor), descriptor);
  };
  let text = "";
  const stdout = (more) => {
    text += more;
  };
  try {
    const words = [...line.split(" "), "--json"];
    const status = await runCommand(words, { openGpu: openDawn, stdout, stderr: () => {} });
    return { status, ...JSON.parse(text) };
  } finally {
    GPUAdapter.prototype.requestDevice = requestDevice;
  }
}

test("check runs cases on Dawn", () => {
  const filters = "--filter fault/replay --filter merge/one-part --filter fault/causal-corner";
  const { passed, failed, device } = resultOf(`check --device webgpu --kernel auto ${filters}`);
  assert.deepEqual([passed, failed, device.name], [3, 0, "webgpu:0"]);
});

test("bench times a workload, and checks its result", () => {
  const { workloads } = resultOf("bench --small --workload block-decode");
  assert.equal(workloads.length, 1);
  assert.match(workloads[0].kernels, /^decode_/);
  assert.ok(workloads[0].passed && workloads[0].microseconds > 0);
});

test("another device is an error", () => {
  const { status, stderr } = foveal("check --device vulkan");
  assert.equal(status, 2);
  assert.match(stderr, /foveal: device: there is no 'vulkan' here, only 'webgpu'/);
});

test("a number that is not plain is refused", () => {
  const { status, stderr } = foveal("bench --kv-length 1,024");
  assert.equal(status, 2);
  assert.match(stderr, /^--kv-length: "1,024" is not a whole number/);
  const page = fileURLToPath(new URL("../tools/page.mjs", import.meta.url));
  for (const port of ["", "8.000", "0x1f90", "65536"]) {
    const options = { encoding: "utf8", timeout: 5000 };
    const refused = spawnSync(process.execPath, [page, "--port", port], options);
    assert.equal(refused.status, 2);
    assert.ok(refused.stderr.includes(`--port: "${port}"`), refused.stderr);
  }
});

test("a full stdout is an error", () => {
  const full = openSync("/dev/full", "w");
  const { status, stderr } = foveal("--version", { stdio: ["ignore", full, "pipe"] });
  closeSync(full);
  assert.equal(status, 2);
  assert.match(stderr, /stdout: it cannot be written: ENOSPC/);
});

test("what is done without is not requested", async () => {
  const requests = [];
  const note = (device, request) => requests.push(request) && device;
  const line = "check --filter merge/one-part --without subgroups --without higher-limits";
  assert.equal((await withDevices(note, line)).passed, 1);
  assert.deepEqual(requests, [{ requiredFeatures: ["timestamp-query"], requiredLimits: {} }]);
});

test("a validation error fails its own case, even where the result is right", async () => {
  const spoilOnce = (device) => {
    device.createBindGroup = (descriptor) => {
      delete device.createBindGroup;
      device.createBuffer({ size: 16, usage: 0 });
      return device.createBindGroup(descriptor);
    };
    return device;
  };
  const line = "check --filter merge/one-part --filter merge/odd-head-size";
  const { status, results } = await withDevices(spoilOnce, line);
  assert.deepEqual([status, ...results.map(({ verdict }) => verdict)], [1, "failed", "passed"]);
  assert.match(results[0].reason, /^WebGPU: /);
});
