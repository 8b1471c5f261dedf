#!/usr/bin/env node
// `foveal devices`, `check` and `bench` through the JavaScript package, on Dawn.
import { runCommand } from "../harness/harness.mjs";
import { hasPromiseIntegration } from "../harness/needs.mjs";

function refuse(need) {
  console.error(`foveal: this needs ${need}`);
  process.exit(2);
}

if (!hasPromiseIntegration) refuse(`Node 25 or later, and not ${process.version}`);

// Dawn is large and a page has no use for it, so it is not installed with Foveal.
const { openDawn } = await import("./dawn.mjs").catch((error) => {
  if (error.code === "ERR_MODULE_NOT_FOUND") refuse("Dawn: run `npm install webgpu`");
  throw error;
});

// Node would end with status 1, which is that of a wrong result.
process.stdout.on("error", ({ message }) => {
  console.error(`foveal: stdout: it cannot be written: ${message}`);
  process.exit(2);
});

process.exitCode = await runCommand(process.argv.slice(2), {
  openGpu: openDawn,
  stdout: (text) => process.stdout.write(text),
  stderr: (text) => process.stderr.write(text),
});
