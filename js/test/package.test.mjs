// The package as a user gets it: packed, and installed in a project of their own.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import {
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { camelCase } from "../dist/abi.js";
import { keysOf } from "../dist/fields.js";
import { compile, Wasm } from "../dist/wasm.js";

const own = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const project = mkdtempSync(join(tmpdir(), "foveal-"));
after(() => rmSync(project, { recursive: true }));

function inProject(program, ...words) {
  try {
    return execFileSync(program, words, { cwd: project, encoding: "utf8", stdio: "pipe" });
  } catch ({ message, stdout }) {
    assert.fail(`${message}\n${stdout}`);
  }
}

function written(name, text) {
  writeFileSync(join(project, name), text);
  return name;
}

written("package.json", '{ "type": "module" }');
const tarball = inProject("npm", "pack", "--silent", own("")).trim();
inProject("npm", "install", "--offline", "--no-audit", "--no-fund", `./${tarball}`);
const installed = join(project, "node_modules/foveal");

// Makes Node look like a browser without JSPI, in which a failed assertion stops the script.
const browser = written(
  "browser.js",
  `import assert from "node:assert";
  import { openDawn } from ${JSON.stringify(import.meta.resolve("../tools/dawn.mjs"))};
  navigator.gpu = openDawn(["matrices"]);
  delete WebAssembly.Suspending;
  delete WebAssembly.promising;
  console.assert = assert.ok;`,
);

test("it holds the module, the command and the licences, and needs no other package", () => {
  const listed = (folder) => readdirSync(join(installed, folder)).sort();
  assert.deepEqual(listed(""), ["LICENSE", "dist", "harness", "licenses", "package.json", "tools"]);
  assert.deepEqual(listed("licenses"), ["cli11", "emscripten", "fmt", "musl", "nlohmann_json"]);
  const packages = readdirSync(join(project, "node_modules")).filter((name) => name[0] !== ".");
  assert.deepEqual(packages, ["foveal"]);
});

test("no file names the checkout", () => {
  const naming = readdirSync(installed, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((path) => readFileSync(path).includes(own("..")));
  assert.deepEqual(naming, []);
});

const command = join(project, "node_modules/.bin/foveal");

test("its command checks the GPU", (context) => {
  const dawn = join(project, "node_modules/webgpu");
  symlinkSync(own("node_modules/webgpu"), dawn);
  context.after(() => rmSync(dawn));
  const report = inProject(command, "check", "--filter", "merge/one-part", "--json");
  const { passed, failed } = JSON.parse(report);
  assert.deepEqual([passed, failed], [1, 0]);
});

test("without Dawn, its command says what to install", () => {
  const { status, stderr } = spawnSync(command, ["check"], { encoding: "utf8" });
  assert.deepEqual([status, stderr], [2, "foveal: this needs Dawn: run `npm install webgpu`\n"]);
});

test("its version is the library's", () => {
  const { version } = JSON.parse(readFileSync(join(installed, "package.json")));
  assert.ok(readFileSync(own("../CMakeLists.txt"), "utf8").includes(`foveal VERSION ${version} `));
});

test("the planner is under 250 KB, gzipped", (context) => {
  const { length } = gzipSync(readFileSync(join(installed, "dist/planner.wasm")));
  context.diagnostic(`${length} bytes`);
  assert.ok(length < 250_000, `it has ${length} bytes`);
});

const manual = readFileSync(own("../docs/guides/javascript.md"), "utf8");
const examples = [...manual.matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code);

test("the examples in the manual run", () => {
  assert.equal(examples.length, 2);
  for (const code of examples) {
    const script = `${code}
      foveal.device.onuncapturederror = ({ error }) => console.log(error.message);
      await foveal.device.queue.onSubmittedWorkDone();
      console.log("done");
      process.exit();`;
    const output = inProject("node", "--import", `./${browser}`, written("example.js", script));
    assert.equal(output, "done\n");
  }
});

test("it runs in a Worker", () => {
  written("worker.js", `import "./${browser}"; ${examples[0]}; console.log(best.data.join());`);
  const main = `import { Worker } from "node:worker_threads";
    const worker = new Worker("./worker.js", { stdout: true });
    worker.stdout.once("data", (text) => process.stdout.write(text, () => process.exit()));`;
  assert.equal(inProject("node", written("main.js", main)), "1,3\n");
});

test("its types have the members of the C structs, and refuse mistakes", async () => {
  const planner = new Wasm();
  await planner.instantiate(await compile(readFileSync(join(installed, "dist/planner.wasm"))));
  planner.exports._initialize();
  const { abi } = planner;
  const kinds = abi.words("operation").filter((word) => word !== "none");
  const union = (words) => words.map((word) => `"${word}"`).join(" | ");
  const typeOf = (word) => `keyof foveal.${camelCase(`_${word}`)}`;
  const keys = (word) => keysOf(abi.struct(`foveal_${word}`));
  const pairs = [
    ['foveal.Operation["kind"]', kinds.map(camelCase)],
    ["foveal.Kernel", abi.words("kernel")],
    ["foveal.DType", abi.words("dtype").filter((word) => word !== "none")],
    ...kinds.map((word) => [typeOf(word), ["kind", ...keys(word)]]),
    ...["tuning", "blocks", "rms_norm", "rotary", "cache_view", "local_strided"].map((word) => [
      typeOf(word),
      keys(word),
    ]),
  ];
  const source = `import * as foveal from "foveal";
    type Same<A, B> = [A, B] extends [B, A] ? true : false;
    ${pairs.map(([type, words]) => `true satisfies Same<${type}, ${union(words)}>;`).join("\n")}

    const opened = await foveal.Foveal.open();
    const q = { data: new Float32Array(16), shape: [1, 1, 1, 16] };
    (await opened.attention({ q, k: q, v: q })).out.data satisfies Float32Array;
    const prepared = await opened.prepare({ kind: "attend", q, k: q, v: q, out: q });
    prepared.bind({ kind: "attend", q, k: q, v: q, out: q, causal: true });
    // @ts-expect-error
    prepared.bind({ kind: "topK", scores: q, out: q });
    // @ts-expect-error
    await opened.prepare({ kind: "attend", q, k: q, v: q, out: q, casual: true });
    // @ts-expect-error
    await opened.run({ kind: "attend", q, k: q, v: q });`;
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2023"];
  assert.equal(inProject(own("node_modules/.bin/tsc"), ...flags, written("use.ts", source)), "");
});
