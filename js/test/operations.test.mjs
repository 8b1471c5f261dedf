// Each operation through `run`, on typed arrays. The kernels' own cases are in the harness.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assertClose,
  causally,
  download,
  expected,
  integers,
  random,
  randomInputs,
  sharedFoveal,
  upload,
  zeros,
} from "./support.mjs";

const foveal = await sharedFoveal();
const { device } = foveal;

test("attention gives the result and its log-sum-exp", async () => {
  const inputs = randomInputs(3, 50);
  const { out, lse } = await foveal.attention({ ...inputs, causal: true, returnLse: true });
  assert.deepEqual([out.shape, out.dtype, lse.shape], [[1, 2, 3, 16], "f32", [1, 2, 3]]);
  assertClose(out.data, expected(inputs, causally).out);
  assertClose(lse.data, expected(inputs, causally).lse);
});

test("a zero that C takes for the default means zero", async () => {
  const inputs = randomInputs(3, 50);
  const even = await foveal.attention({ ...inputs, scale: 0 });
  assertClose(even.out.data, expected({ ...inputs, scale: 0 }).out);
  const atStart = await foveal.attention({ ...inputs, causal: true, queryOffset: 0 });
  assertClose(atStart.out.data, expected(inputs, (query, key) => key <= query).out);
});

test("f16 comes as a Float16Array or as bits, and goes back as it came", async () => {
  const inputs = randomInputs(3, 50, { Type: Float16Array });
  const { out } = await foveal.attention(inputs);
  assert.ok(out.data instanceof Float16Array);
  assertClose(out.data, expected(inputs).out, 2e-3);
  const q = { ...inputs.q, data: new Uint16Array(inputs.q.data.buffer), dtype: "f16" };
  const bits = await foveal.attention({ ...inputs, q });
  assert.deepEqual(bits.out.data, new Uint16Array(out.data.buffer));
});

test("views of one array work, and its other elements stay as they were", async () => {
  const inputs = randomInputs(3, 50, { heads: 1 });
  const all = new Float32Array(7 + 50 * 32 + 3 * 20).fill(9);
  const packed = all.subarray(7);
  for (let key = 0; key < 50; ++key) {
    // The keys lie in reverse, which attention over all of them does not notice.
    packed.set(inputs.k.data.subarray(16 * key, 16 * key + 16), 32 * key);
    packed.set(inputs.v.data.subarray(16 * key, 16 * key + 16), 32 * key + 16);
  }
  const k = { data: packed, shape: [1, 1, 50, 16], strides: [0, 0, -32, 1], offsetBytes: 49 * 128 };
  const v = { ...k, offsetBytes: k.offsetBytes + 64 };
  const out = { data: packed.subarray(1600), shape: [1, 1, 3, 16], strides: [0, 0, 20, 1] };
  const wanted = [...all];
  const rows = expected(inputs).out;
  for (const row of [0, 1, 2]) wanted.splice(1607 + 20 * row, 16, ...rows.splice(0, 16));
  await foveal.run({ kind: "attend", q: inputs.q, k, v, out });
  assertClose(all, wanted);
});

test("buffers and typed arrays mix, and inputs are read when the call is made", async () => {
  const inputs = randomInputs(3, 50);
  const wanted = expected(inputs).out;
  const out = upload(device, zeros([1, 2, 3, 16]));
  const done = foveal.run({ kind: "attend", ...inputs, k: upload(device, inputs.k), out });
  inputs.q.data.fill(0);
  await done;
  assertClose(await download(device, out), wanted);
});

test("an empty call does nothing", async () => {
  const { out } = await foveal.attention(randomInputs(0, 50));
  assert.deepEqual([out.shape, out.data.length], [[1, 2, 0, 16], 0]);
});

test("both builders give the same blocks, and attention sees only those", async () => {
  const blocks = foveal.localStridedBlocks({
    length: 48,
    blockSize: 16,
    localBlocks: 1,
    stride: 2,
  });
  assert.deepEqual(blocks, {
    rowOffsets: integers([0, 1, 2, 4], [1, 4]),
    columns: integers([0, 1, 1, 2], [1, 4]),
    blockSize: 16,
  });
  const kept = Uint8Array.of(1, 0, 0, 0, 1, 0, 0, 1, 1);
  assert.deepEqual(foveal.blocksFromMask({ data: kept, shape: [3, 3] }, 16), blocks);
  const inputs = randomInputs(48, 48);
  const { out } = await foveal.attention({ ...inputs, blocks });
  assertClose(out.data, expected(inputs, (query, key) => kept[3 * (query >> 4) + (key >> 4)]).out);
});

test("a window of two sides and key ranges both hide keys", async () => {
  const inputs = randomInputs(3, 50);
  const keyRanges = integers([0, 47, 46, 50, 45, 99], [1, 3, 2]);
  const { out } = await foveal.attention({ ...inputs, window: [3, 1], keyRanges });
  const isVisible = (query, key) => {
    const [begin, end] = keyRanges.data.subarray(2 * query);
    const position = 47 + query;
    return key >= Math.max(begin, position - 3) && key < Math.min(end, position + 2);
  };
  assertClose(out.data, expected(inputs, isVisible).out);
  await assert.rejects(foveal.attention({ ...inputs, window: [3] }), /a number or \[left, right]/);
});

test("a mask's summary serves later calls, and a promise about the mask is checked", async () => {
  const inputs = randomInputs(3, 50);
  const mask = { data: Uint8Array.from({ length: 50 }, (_, key) => key % 7 === 0), shape: [50] };
  const summary = integers([0], [1, 1, 1, 1]);
  await foveal.run({ kind: "summarizeMask", mask, summary });
  const { out } = await foveal.attention({ ...inputs, mask, maskSummary: summary });
  assertClose(out.data, expected(inputs, (_, key) => key % 7 === 0).out);
  const promising = (maxVisibleKeys) => foveal.attention({ ...inputs, mask, maxVisibleKeys });
  assertClose((await promising(8)).out.data, out.data);
  await assert.rejects(promising(7), /more keys than maxVisibleKeys/);
});

test("merge joins parts into the whole", async () => {
  const inputs = randomInputs(3, 50);
  const partFrom = (first) => {
    const keysOf = ({ data }) => ({ data, shape: [1, 1, 25, 16], offsetBytes: 64 * first });
    const [k, v] = [inputs.k, inputs.v].map(keysOf);
    return foveal.attention({ q: inputs.q, k, v, returnLse: true });
  };
  const parts = await Promise.all([0, 25].map(partFrom));
  const out = zeros([1, 2, 3, 16]);
  const [outputs, lses] = ["out", "lse"].map((key) => parts.map((part) => part[key]));
  await foveal.run({ kind: "merge", outputs, lses, out });
  assertClose(out.data, expected(inputs).out);
});

test("append writes the new rows and keeps the others", async () => {
  const [k, kCache] = [random([1, 1, 2, 16]), random([1, 1, 6, 16])];
  const wanted = kCache.data.slice();
  wanted.set(k.data, 3 * 16);
  await foveal.run({ kind: "append", k, kCache, kvLengths: integers([5]) });
  assert.deepEqual(kCache.data, wanted);
});

test("blocks are appended, copied and attended to", async () => {
  const row = { data: Float32Array.from({ length: 32 }, (_, at) => at - 16), shape: [1, 1, 1, 32] };
  const blocks = () => ({ data: new Uint8Array(44), dtype: "q5_0", shape: [1, 1, 2, 22] });
  const [k, v] = [blocks(), blocks()];
  await foveal.run({ kind: "append", k: row, v: row, kCache: k, vCache: v });
  const moves = { data: Int32Array.of(0, 0, 0, 1), shape: [1, 4] };
  await foveal.run({ kind: "copyRows", source: { k, v }, moves });
  assert.deepEqual(v.data.slice(22), v.data.slice(0, 22));
  assertClose((await foveal.attention({ q: row, k, v })).out.data, row.data);
});

test("normRotary works in place", async () => {
  const floats = (values, shape) => ({ data: Float32Array.from(values), shape });
  const x = floats([3e-4, 4e-4], [1, 1, 1, 2]);
  const norm = { weight: floats([1, 2], [2]), eps: 0 };
  const rotary = { cos: floats([0], [1, 1]), sin: floats([1], [1, 1]) };
  await foveal.run({ kind: "normRotary", x, out: x, norm, rotary });
  assertClose(x.data, [-1.6 * Math.SQRT2, 0.6 * Math.SQRT2]);

  const doubles = (value) => ({ data: Float64Array.of(value), shape: [1, 1] });
  await foveal.run({
    kind: "normRotary",
    x,
    out: x,
    rotary: { cos: doubles(0), sin: doubles(-1) },
  });
  assertClose(x.data, [0.6 * Math.SQRT2, 1.6 * Math.SQRT2]);
});

test("pool, score, topK and select pick the best blocks", async () => {
  const levels = [1, 3, 8, 6, -1, -3, 4, 4];
  const k = {
    data: Float32Array.from({ length: 128 }, (_, at) => levels[at >> 4]),
    shape: [1, 8, 16],
  };
  const indexK = zeros([1, 4, 16]);
  await foveal.run({ kind: "pool", k, out: indexK, blockSize: 2 });
  const indexQ = { data: new Float32Array(16).fill(1 / 16), shape: [1, 1, 1, 16] };
  const scores = zeros([1, 1, 4]);
  await foveal.run({ kind: "score", indexQ, indexK, out: scores, blockSize: 2 });
  assertClose(scores.data, [2, 7, 0, 4]);
  const best = zeros([1, 2], Int32Array);
  await foveal.run({ kind: "topK", scores: { ...scores, shape: [1, 4] }, out: best });
  assert.deepEqual([...best.data], [1, 3]);
  const tokens = zeros([1, 1, 1, 5], Int32Array);
  await foveal.run({ kind: "select", indexQ, indexK, out: tokens, budget: 4, blockSize: 2 });
  assert.deepEqual([...tokens.data], [2, 3, 6, 7, -1]);
});

function qwenPrompt(inputs) {
  return {
    kind: "qwenSparse",
    ...inputs,
    indexQ: random([1, 2, 16, 16]),
    indexK: random([1, 16, 16]),
    kCache: zeros([1, 1, 16, 16]),
    vCache: zeros([1, 1, 16, 16]),
    rawIndexCache: zeros([1, 16, 16]),
    pooledIndexCache: zeros([1, 4, 16]),
    kvLengths: integers([16]),
  };
}

test("qwenSparse attends to the tokens that it selects", async () => {
  const inputs = randomInputs(16, 16);
  const [out, indices] = [zeros([1, 2, 16, 16]), zeros([1, 1, 16, 11], Int32Array)];
  await foveal.run({ ...qwenPrompt(inputs), out, budget: 8, indices });
  const listOf = (query) => indices.data.subarray(11 * query, 11 * query + 11);
  assert.equal(listOf(15).filter((key) => key >= 0).length, 8);
  assertClose(out.data, expected(inputs, (query, key) => listOf(query).includes(key)).out);
});

test("with keyCenters, qwenSparse keeps a biased channel from ruining an int8 cache", async () => {
  const inputs = randomInputs(16, 16);
  for (let key = 0; key < 16; key++) inputs.k.data[16 * key] += 400;
  const [out, keyCenters] = [zeros([1, 2, 16, 16]), zeros([1, 1, 16])];
  await foveal.run({
    ...qwenPrompt(inputs),
    out,
    kCache: zeros([1, 1, 16, 16], Int8Array),
    kScales: { ...zeros([1, 1, 16, 1], Uint16Array), dtype: "f16" },
    keyCenters,
  });
  assert.ok(Math.abs(keyCenters.data[0] - 400) < 2);
  assertClose(out.data, expected(inputs, causally).out, 0.03);
});

function onnxPrompt({ q, k, v }) {
  const [query, key, value] = [q, k, v].map(({ data }) => ({ data, shape: [1, 32, 16] }));
  const [pastKey, pastValue] = [zeros([1, 1, 32, 16]), zeros([1, 1, 32, 16])];
  const attributes = { numHeads: 1, kvNumHeads: 1, totalSequenceLength: 32 };
  return { query, key, value, pastKey, pastValue, output: zeros([1, 32, 16]), ...attributes };
}

test("GroupQueryAttention updates a past that is repeated as the present", async () => {
  const inputs = randomInputs(32, 32, { heads: 1 });
  const node = onnxPrompt(inputs);
  const presents = { presentKey: node.pastKey, presentValue: node.pastValue };
  await foveal.run({
    kind: "onnxGroupQueryAttention",
    ...node,
    ...presents,
    seqlensK: integers([31]),
  });
  assertClose(node.output.data, expected(inputs, causally).out);
  assert.deepEqual(node.pastValue.data, inputs.v.data);
});

test("SparseAttention follows its layout", async () => {
  const inputs = randomInputs(32, 32, { heads: 1 });
  const node = onnxPrompt(inputs);
  await foveal.run({
    kind: "onnxSparseAttention",
    ...node,
    blockRowIndices: integers([0, 1, 2], [1, 3]),
    blockColIndices: integers([0, 1], [1, 2]),
    keyTotalSequenceLengths: integers([32]),
    sparseBlockSize: 16,
  });
  const sees = (query, key) => key <= query && key >> 4 === query >> 4;
  assertClose(node.output.data, expected(inputs, sees).out);
});

test("ONNX's Attention takes its lengths as i64", async () => {
  const inputs = randomInputs(3, 50);
  const y = zeros([1, 2, 3, 16]);
  const nonpadKvSeqlen = { data: BigInt64Array.of(20n), shape: [1] };
  await foveal.run({ kind: "onnxAttention", ...inputs, y, nonpadKvSeqlen });
  assertClose(y.data, expected(inputs, (_, key) => key < 20).out);
});

test("ONNX's Attention takes a window of two sides", async () => {
  const inputs = randomInputs(20, 20);
  const node = { kind: "onnxAttention", ...inputs, y: zeros([1, 2, 20, 16]) };
  await foveal.run({ ...node, window: [3, 1] });
  const sees = (query, key) => key >= query - 3 && key <= query + 1;
  assertClose(node.y.data, expected(inputs, sees).out);
  await assert.rejects(foveal.run({ ...node, window: 3 }), /window.*\[left, right\]/);
});

test("MultiHeadAttention can be unidirectional", async () => {
  const inputs = randomInputs(32, 32, { heads: 1 });
  const { query, key, value, output } = onnxPrompt(inputs);
  const node = { query, key, value, output, numHeads: 1, unidirectional: true };
  await foveal.run({ kind: "onnxMultiHeadAttention", ...node });
  assertClose(output.data, expected(inputs, causally).out);
});

test("calls that run together fill their own heads of one array", async () => {
  const filled = (rows, value) => ({
    data: new Float32Array(rows * 8).fill(value),
    shape: [1, 1, rows, 8],
  });
  const data = new Float32Array(2 * 2 * 8);
  const fill = (head) => {
    const out = { data, shape: [1, 1, 2, 8], strides: [0, 0, 16, 1], offsetBytes: 32 * head };
    return foveal.run({
      kind: "attend",
      q: filled(2, 0),
      k: filled(4, 0),
      v: filled(4, head + 1),
      out,
    });
  };
  await Promise.all([fill(0), fill(1)]);
  assert.deepEqual([data[0], data[15], data[16], data[31]], [1, 2, 1, 2]);
});
