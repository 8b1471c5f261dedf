// The page in headless Chromium, on SwiftShader. CHROMIUM names a browser that is not on PATH.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { servePage } from "../tools/server.mjs";

const names = ["chromium", "chromium-browser", "google-chrome"];
const folders = process.env.PATH.split(delimiter);
const executablePath =
  process.env.CHROMIUM ??
  folders.flatMap((folder) => names.map((name) => join(folder, name))).find(existsSync);
const skip = !executablePath && "there is no Chromium on PATH, and CHROMIUM is not set";

const { server, url } = await servePage(0);
let browser;
before(async () => {
  if (skip) return;
  // The environment's libraries and Vulkan drivers are for Dawn in Node.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(VK_|LD_LIBRARY)/.test(name));
  const args = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-quic"];
  browser = await chromium.launch({ executablePath, args, env: Object.fromEntries(inherited) });
});
after(async () => {
  await browser?.close();
  server.close();
});

/** `prelude` runs before the page's own scripts. */
async function visit(context, prelude = () => {}) {
  const page = await browser.newPage({ viewport: { width: 1100, height: 800 } });
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (line) => line.type() === "error" && complaints.push(line.text()));
  page.setDefaultTimeout(300_000);
  context.after(async () => {
    await page.close();
    assert.deepEqual(complaints, []);
  });
  await page.addInitScript(prelude);
  await page.goto(url);
  return page;
}

async function summaryOf(page, id) {
  await page.locator(`#${id}[aria-busy=false]`).waitFor();
  return page.locator(`#${id} .summary`).textContent();
}

/** For each picture, the keys that a query sees. */
function keysSeenBy(page, query) {
  const keysIn = (canvases, row) =>
    canvases.map((canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, row, canvas.width, 1);
      return [...Array(canvas.width).keys()].filter((key) => data[4 * key + 3] > 0);
    });
  return page.locator("canvas").evaluateAll(keysIn, query);
}

const range = (begin, end) => Array.from({ length: end - begin }, (_, index) => begin + index);

test("a visitor sees the patterns, and can stop a check", { skip }, async (context) => {
  const page = await visit(context);
  assert.equal(await summaryOf(page, "patterns"), "");
  assert.match(await page.locator("#notice").textContent(), /emulated in software/);
  const [causal, window, blocks, topK] = await keysSeenBy(page, 129);
  assert.deepEqual(causal, range(0, 130));
  assert.deepEqual(window, range(82, 130));
  assert.deepEqual(blocks, [...range(48, 64), ...range(112, 130)]);
  assert.deepEqual([topK.length, ...topK.slice(-2)], [34, 128, 129]);

  await page.getByRole("button", { name: "Every case" }).click();
  await page.locator("#check progress[value]").waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  assert.equal(await summaryOf(page, "check"), "Stopped.");
});

// Each of these three takes SwiftShader minutes, so each runs with one commit in five.
function inTurn(turn) {
  const rotation = process.env.FOVEAL_TEST_ROTATION ?? turn;
  return { skip: skip || (rotation % 5 !== turn && "it is in another commit's share") };
}

test("a visitor checks their GPU", inTurn(0), async (context) => {
  const page = await visit(context);
  await page.getByRole("button", { name: "Quick check" }).click();
  const checked = await summaryOf(page, "check");
  assert.deepEqual(await page.locator(".failures li").allTextContents(), []);
  assert.equal(checked, "14 passed, 0 failed, 0 skipped");
});

test("a visitor times their GPU", inTurn(1), async (context) => {
  const page = await visit(context);
  await page.getByRole("button", { name: "Run the benchmark" }).click();
  const timed = await summaryOf(page, "bench");
  const path = fileURLToPath(new URL("../../build-web/page.png", import.meta.url));
  await page.screenshot({ path, fullPage: true });

  assert.equal(timed, "4 of 4 ran and agree with the reference");
  assert.equal(await page.locator(".bar").count(), 4);
  for (const kernels of await page.locator("#bench code").allTextContents())
    assert.match(kernels, /^(prefill|decode)_/);
});

test("a visitor gets a report to post", inTurn(2), async (context) => {
  const page = await visit(context);
  await page.getByRole("button", { name: "Write a report" }).click();
  assert.equal(await summaryOf(page, "report"), "All results were right.");
  const report = await page.getByLabel("The report", { exact: true }).inputValue();
  assert.match(report, /^## Foveal .* 0 failed.*\| decode-1k \| \d/s);
});

test("without WebGPU the page says so, and shows nothing else", { skip }, async (context) => {
  const page = await visit(context, () => delete Navigator.prototype.gpu);
  await page.getByRole("alert").getByText("This browser has no WebGPU.").waitFor();
  assert.equal(await page.locator("main").isVisible(), false);
});

test("without JSPI the page says so, and offers only the pictures", { skip }, async (context) => {
  const page = await visit(context, () => delete WebAssembly.Suspending);
  await page.locator("#patterns").waitFor();
  assert.match(await page.getByRole("alert").textContent(), /JSPI/);
  assert.equal(await page.getByRole("button").count(), 0);
});

test("the server gives only the page's own files", async () => {
  const statusOf = async (path) => (await fetch(url + path)).status;
  const paths = [
    "",
    "dist/planner.wasm",
    "tools/server.mjs",
    "page/..%2fbiome.json",
    "page/no.mjs",
  ];
  assert.deepEqual(await Promise.all(paths.map(statusOf)), [200, 200, 404, 404, 404]);
});
