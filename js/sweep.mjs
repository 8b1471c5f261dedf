import { fork } from "node:child_process";

const { variants, patches } = await import("./variants.mjs");
const list = variants[process.argv[2]];
if (!process.send) {
  for (let at = 0; at < list.length; at += 16) {
    const kids = list.slice(at, at + 16).map((v, i) => {
      const k = fork(import.meta.filename, [process.argv[2], at + i], { silent: true });
      k.log = "";
      k.stderr.on("data", (d) => (k.log += d));
      k.next = () =>
        k.dead
          ? Promise.resolve("died")
          : new Promise((r) => {
              k.once("message", r);
              k.once("close", () => {
                k.dead = 1;
                r("died");
              });
            });
      k.ready = k.next();
      k.v = v;
      return k;
    });
    await Promise.all(kids.map((k) => k.ready));
    for (const k of kids) {
      const n = k.next();
      if (!k.dead) k.send(1);
      const r = await n;
      console.log(
        k.v.join(" ").padEnd(75),
        r,
        k.dead
          ? k.log.slice(-250)
          : (k.log.match(/STAT.*/g) ?? [])
              .map((s) => s.slice(5))
              .filter((s) => !/Regis=(\d|1\d|2\d|3\d) /.test(s))
              .join(" |"),
      );
    }
    await Promise.all(
      kids.map(
        (k) =>
          k.dead ||
          new Promise((r) => {
            k.once("exit", r);
            k.kill(9);
          }),
      ),
    );
  }
  process.exit(0);
}
const [shape, tun = "", ...ps] = list[+process.argv[3]];
const { create, globals } = await import("webgpu");
Object.assign(globalThis, globals);
const { Foveal, requirements } = await import("./dist/index.js");
const P = ps.includes("P");
const tg = [
  ...(P ? [] : ["allow_unsafe_apis", "vulkan_enable_f16_on_nvidia", "use_vulkan_memory_model"]),
  ...(ps.includes("norobust") ? ["disable_robustness"] : []),
  ...(ps.includes("nozero") ? ["disable_workgroup_init"] : []),
];
const gpu = (globalThis.keep = create([
  "disable-dawn-features=timestamp_quantization",
  ...(tg.length ? ["enable-dawn-features=" + tg] : []),
]));
const ad = await gpu.requestAdapter();
const rq = requirements(ad);
if (P) rq.requiredFeatures = [];
if (ps.includes("low")) rq.requiredLimits = {};
rq.requiredFeatures.push("timestamp-query");
const dev = await ad.requestDevice(rq);
const orig = dev.createShaderModule.bind(dev);
dev.createShaderModule = (d) => {
  let c = d.code;
  if (
    d.label.startsWith(shape[0] == "p" ? "prefill" : "decode") ||
    (shape == "g8" && d.label != "join_splits")
  )
    for (const p of ps)
      if (patches[p]) {
        const n = patches[p](c);
        if (n == c) console.error("STAT NOEFFECT", p);
        c = n;
      }
  return orig({ ...d, code: c });
};
const f = await Foveal.fromDevice(dev);
const S = {
  p1k: [24, 8, 1024, 1024, 128],
  p8k: [32, 8, 8192, 8192, 128],
  p64: [24, 8, 1024, 1024, 64],
  p256: [24, 8, 1024, 1024, 256],
  p512: [24, 8, 1024, 1024, 512],
  d1k: [32, 8, 1, 1024, 128],
  d32k: [32, 8, 1, 32768, 128],
  g8: [64, 8, 1, 32768, 128],
  ps: [2, 1, 100, 200, 64],
  ds: [4, 1, 1, 2000, 64],
};
const [H, G, Q, L, D] = S[shape];
const U = GPUBufferUsage;
let seed = 1;
const rnd = () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
const pool = new Float16Array(1 << 20);
for (let i = 0; i < pool.length; i++)
  pool[i] = Math.sqrt(-2 * Math.log(1 - rnd())) * Math.cos(6.2832 * rnd());
const buf = (n) =>
  dev.createBuffer({ size: Math.max(n, 16), usage: U.STORAGE | U.COPY_DST | U.COPY_SRC });
let o = 0;
const ten = (...s) => {
  const n = s.reduce((a, b) => a * b),
    b = buf(2 * n);
  for (let i = 0; i < n; i += 500000) {
    o = (o + 7778) % 400000;
    dev.queue.writeBuffer(b, 2 * i, pool.buffer, 2 * o, 2 * Math.min(500000, n - i));
  }
  return { buffer: b, dtype: "f16", shape: s };
};
const q = ten(1, H, Q, D),
  out = ten(1, H, Q, D);
const copies = 1;
const kernel = ps.find((p) => /_(tiled|matrix)/.test(p));
const tr = (t) => (ps.includes("T") ? { ...t, strides: [G * L * D, L * D, 1, L] } : t);
const calls = Array.from({ length: copies }, () => ({
  kind: "attend",
  q,
  out,
  k: tr(ten(1, G, L, D)),
  v: ten(1, G, L, D),
  causal: Q > 1,
  tuning: { tunables: tun, ...(kernel ? { kernel } : {}) },
}));
const t0 = performance.now();
if (shape[0] == "p" && !kernel)
  calls[0].tuning.kernel = P ? "prefill_tiled" : "prefill_matrix_shared";
const pr = await f.prepare(calls[0]);
const ct = performance.now() - t0;
const sc = buf(pr.scratchBytes);
const bs = calls.map((c) => pr.bind(c, sc));
const qs = dev.createQuerySet({ type: "timestamp", count: 2 }),
  res = dev.createBuffer({ size: 16, usage: U.QUERY_RESOLVE | U.COPY_SRC }),
  rd = dev.createBuffer({ size: 4096, usage: U.MAP_READ | U.COPY_DST });
let sum;
async function run(n) {
  const e = dev.createCommandEncoder(),
    p = e.beginComputePass({
      timestampWrites: { querySet: qs, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 },
    });
  for (let i = 0; i < n; i++) for (const b of bs) b.record(p);
  p.end();
  e.resolveQuerySet(qs, 0, 2, res, 0);
  e.copyBufferToBuffer(res, 0, rd, 0, 16);
  e.copyBufferToBuffer(out.buffer, out.buffer.size - 512, rd, 16, 512);
  dev.queue.submit([e.finish()]);
  await rd.mapAsync(1);
  const m = rd.getMappedRange();
  const t = new BigInt64Array(m);
  const r = Number(t[1] - t[0]) / 1e3 / n / bs.length;
  sum = new Float16Array(m, 16, 256).reduce((a, b) => a + Math.abs(b), 0);
  rd.unmap();
  return r;
}
const t1 = performance.now();
await run(1);
const first = performance.now() - t1;
process.send(1);
await new Promise((r) => process.once("message", r));
const n = Math.max(1, Math.min(300, Math.round(15000 / (await run(1)) / bs.length)));
const ts = [];
for (const e = performance.now() + 350; performance.now() < e; ) ts.push(await run(n));
process.send(
  `${ts
    .slice(-5)
    .sort((a, b) => a - b)
    .at(ts.length > 4 ? 2 : 0)
    .toFixed(1)} us sum ${sum.toFixed(2)} c ${(ct / 1e3).toFixed(1)}+${(first / 1e3).toFixed(1)}s`,
);
