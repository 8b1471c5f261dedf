// node tools/page.mjs [--port NUMBER]
import { parseArgs } from "node:util";
import { servePage } from "./server.mjs";

try {
  const { values } = parseArgs({ options: { port: { type: "string", default: "8000" } } });
  // Number alone would take empty text for 0, and 8.000 for 8.
  if (!/^\s*\d+\s*$/.test(values.port) || Number(values.port) > 65535)
    throw new Error(`--port: ${JSON.stringify(values.port)} is not a whole number from 0 to 65535`);
  const { url } = await servePage(Number(values.port));
  console.log(`Open ${url} in a browser with WebGPU. Ctrl-C stops the server.`);
} catch (error) {
  const hint = error.code === "EADDRINUSE" ? "; choose another with --port" : "";
  console.error(`page: ${error.message}${hint}`);
  process.exitCode = 2;
}
