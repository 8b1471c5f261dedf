// `foveal devices`, `check` and `bench` through the JavaScript package, on Dawn.
import { runCommand } from "../harness/harness.mjs";
import { hasPromiseIntegration } from "../harness/needs.mjs";
import { openDawn } from "./dawn.mjs";

if (!hasPromiseIntegration) {
  console.error(`foveal: this needs Node 25 or later, and not ${process.version}`);
  process.exit(2);
}
process.exitCode = await runCommand(process.argv.slice(2), {
  openGpu: openDawn,
  stdout: (text) => process.stdout.write(text),
  stderr: (text) => process.stderr.write(text),
});
