// Serves the page, and the package and harness that it loads, to this machine alone.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const types = {
  html: "text/html; charset=utf-8",
  css: "text/css",
  js: "text/javascript",
  mjs: "text/javascript",
  json: "application/json",
  wasm: "application/wasm",
};
const served = /^\/(?:(?:page|dist|harness)\/[\w-]+|package)\.(html|css|m?js|json|wasm)$/;

async function answer(request, response) {
  const [path] = request.url.split("?");
  if (path === "/") return response.writeHead(302, { location: "/page/index.html" }).end();
  const extension = served.exec(path)?.[1];
  const body = extension && (await readFile(new URL(`..${path}`, import.meta.url)).catch(() => {}));
  if (!body) return response.writeHead(404).end("Not found\n");
  response.writeHead(200, { "content-type": types[extension], "cache-control": "no-cache" });
  response.end(body);
}

/** Port 0 takes any that is free. */
export async function servePage(port) {
  const server = createServer(answer).listen(port, "127.0.0.1");
  await once(server, "listening");
  return { server, url: `http://127.0.0.1:${server.address().port}/` };
}
