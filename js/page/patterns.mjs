// Attention weights under each kind of sparsity, as the package computes them.
import { Foveal } from "../dist/index.js";

const tokens = 256;
const headDim = 64;
// Each head has the same queries and keys, and the next columns of the identity as its values.
const heads = tokens / headDim;

function filled(shape, valueAt) {
  const length = shape.reduce((product, size) => product * size);
  const data = Float32Array.from({ length }, (_, at) =>
    valueAt(Math.floor(at / headDim), at % headDim),
  );
  return { data, shape };
}

// Neighbours are alike, and so are some tokens far apart.
const wave = (token, channel) =>
  0.7 * Math.sin(token * 0.011 * (1 + (channel % 13)) + channel ** 2);

async function pickedKeys(foveal) {
  const [budget, blockSize] = [32, 4];
  const shape = [1, 1, tokens, budget + blockSize - 1];
  const out = { data: new Int32Array(tokens * shape[3]), shape };
  const indexQ = filled([1, 1, tokens, headDim], wave);
  const indexK = filled([1, tokens / blockSize, headDim], (block, channel) =>
    wave((block + 0.5) * blockSize, channel),
  );
  await foveal.run({ kind: "select", indexQ, indexK, out, budget, blockSize });
  return { indices: out };
}

const patterns = [
  { title: "Causal", note: "All earlier keys", options: () => ({}) },
  { title: "Window", note: "The last 48 keys", options: () => ({ window: 48 }) },
  {
    title: "Block-sparse",
    note: "Near and strided blocks",
    options: (foveal) => ({
      blocks: foveal.localStridedBlocks({
        length: tokens,
        blockSize: 16,
        localBlocks: 2,
        stride: 4,
      }),
    }),
  },
  { title: "Top-k", note: "The 8 best blocks of 4", options: pickedKeys },
];

export async function computePatterns(_, report) {
  const foveal = await Foveal.open();
  const shape = [1, heads, tokens, headDim];
  const q = filled(shape, (row, channel) => wave(row % tokens, channel));
  const v = filled(shape, (row, channel) =>
    Number(row % tokens === Math.floor(row / tokens) * headDim + channel),
  );
  for (const { title, note, options } of patterns) {
    const weights = new Float32Array(tokens * tokens);
    const out = { data: weights, shape, strides: [0, headDim, tokens, 1] };
    const call = { kind: "attend", q, k: q, v, out, causal: true, ...(await options(foveal)) };
    await foveal.run(call);
    report({ title, note, kernels: foveal.explain(call).split("\n")[0], tokens, weights });
  }
}
