// node tools/page.mjs [--port NUMBER]
import { parseArgs } from "node:util";
import { servePage } from "./server.mjs";

try {
  const { values } = parseArgs({ options: { port: { type: "string", default: "8000" } } });
  const { url } = await servePage(Number(values.port));
  console.log(`Open ${url} in a browser with WebGPU. Ctrl-C stops the server.`);
} catch (error) {
  const hint = error.code === "EADDRINUSE" ? "; choose another with --port" : "";
  console.error(`page: ${error.message}${hint}`);
  process.exitCode = 2;
}
