// The operations of the C ABI. docs/reference/operations.md defines what they compute.
//
// B batch, H query heads, Hkv KV heads, S queries, L keys, D and Dv head sizes; IH and ID are the
// indexer's heads and their size, and N counts its blocks of r tokens.
import type { Tensor } from "./tensor.js";

export type Kernel =
  | "auto"
  | "prefill_matrix"
  | "prefill_matrix_tall"
  | "prefill_matrix_shared"
  | "prefill_dot2"
  | "prefill_tiled"
  | "decode_matrix"
  | "decode_tiled"
  | "decode_subgroup";

/** Overrides of the planner, for tests and measurements. What cannot run is an error. */
export interface Tuning {
  kernel?: Kernel;
  keySplits?: number;
  /** "name=value,...", with names that may change between releases. */
  tunables?: string;
}

/** The blocks of keys that each block of queries sees. Head h uses layout h mod NL. */
export interface Blocks<Part extends Tensor = Tensor> {
  /** i32 [NL, block rows + 1] */
  rowOffsets: Part;
  /** i32 [NL, max_nnz] */
  columns: Part;
  /** 16, 32, 64 or 128 */
  blockSize: number;
}

/** Phi-3-small's recipe: a row keeps its last blocks, and every `stride`-th earlier one. */
export interface LocalStrided {
  blockSize: number;
  /** The tokens to cover. */
  length: number;
  localBlocks: number;
  /** Without it, only the local blocks are kept. */
  stride?: number;
  /** Each starts its count at another block. 1 by default. */
  layouts?: number;
}

/** x * weight / sqrt(mean(x^2) + eps) over each head. */
export interface RmsNorm {
  /** [D] */
  weight: Tensor;
  /** 1e-6 by default. */
  eps?: number;
}

/** Rotates the first R channels of each head in pairs. */
export interface Rotary {
  /** [positions, R / 2] */
  cos: Tensor;
  /** [positions, R / 2] */
  sin: Tensor;
  /** i32 [B or 1, S]: each token's row of the tables. */
  positions?: Tensor;
  /** Pairs are (2i, 2i + 1), not (i, i + R / 2). */
  interleaved?: boolean;
  /**
   * With these, positions may be [3, B or 1, S], for time, height and width. The last pairs go by
   * the width, those before them by the height, and the rest by time.
   */
  heightPairs?: number;
  widthPairs?: number;
  /** Instead the pairs take turns, while height and width have any left. */
  interleavedAxes?: boolean;
}

interface Status {
  /** i32 [1]. Kernels add a bit for each kind of bad number they meet; see `describeFaults`. */
  status?: Tensor;
}

interface Lengths extends Status {
  /** i32 [B]: the keys of each sequence, this step's included. */
  kvLengths?: Tensor;
  /** i32 [B]: the queries of each sequence. */
  qLengths?: Tensor;
}

interface Packing {
  /** i32 [B + 1]. With it, what is [B, heads, S, ...] is [tokens, heads, ...] instead. */
  qStarts?: Tensor;
}

interface Cache {
  /** For i8: f16, of its shape but for ceil(D / 64). For f8_e4m3, optionally: f32 [1] or [Hkv]. */
  kScales?: Tensor;
  vScales?: Tensor;
  /** i32 [B, max_pages]. The cache is then [pages, Hkv, page_size, D]. */
  pageTable?: Tensor;
}

export interface Attend extends Lengths, Packing, Cache {
  kind: "attend";
  /** [B, H, S, D] */
  q: Tensor;
  /** [B, Hkv, L, D] */
  k: Tensor;
  /** [B, Hkv, L, Dv], in a format of its own */
  v: Tensor;
  /** [B, H, S, Dv] */
  out: Tensor;
  /** Output: the log-sum-exp, f32 [B, H, S]. */
  lse?: Tensor;
  /** 1 / sqrt(D) by default. 0 gives equal weights. */
  scale?: number;
  softcap?: number;
  causal?: boolean;
  /**
   * The keys that a query sees, its own included, which needs `causal`. Or two sides: a query at
   * position p sees the keys from p - left to p + right, and -1 is no limit.
   */
  window?: number | readonly [left: number, right: number];
  /** i32 [B or 1, S, 2]: each query sees only the keys from its begin up to its end. */
  keyRanges?: Tensor;
  /** i32 [B + 1], like `qStarts`. k and v are then [tokens, Hkv, ...]. */
  kvStarts?: Tensor;
  /** The position of the first query. By default the last query sits at the last key. */
  queryOffset?: number;
  /** i32 [B]: the same for each sequence. */
  queryOffsets?: Tensor;
  /** bool or additive; broadcasts to [B, H, S, L]. Any divisors of B and H repeat. */
  mask?: Tensor;
  /** [H]: multiplies an additive mask. */
  maskFactors?: Tensor;
  /** From `SummarizeMask`. Without it the call makes its own. */
  maskSummary?: Tensor;
  /** A promise that the mask shows no query more keys. A prepared call needs a `status` with it. */
  maxVisibleKeys?: number;
  /** A promise that the mask hides each key whose page is not in the pool. */
  masksMissingPages?: boolean;
  /** Only -inf hides a key, as in ONNX. Without it the mask's lowest finite value does too. */
  addsLowestMaskValue?: boolean;
  /** [H] */
  alibiSlopes?: Tensor;
  /** [H] */
  sinks?: Tensor;
  /** [B, H, S, Dv] */
  gate?: Tensor;
  blocks?: Blocks;
  /** i32 [B, 1 or Hkv, S, K]: the only keys to see; -1 is none. */
  indices?: Tensor;
  /** Position j is in slot j mod L. Needs `window` and `kvLengths`. */
  ring?: boolean;
  /** Lets an f32 cache use f16 matrix units, at f16 accuracy. */
  roundCacheToF16?: boolean;
  /** A sequence's bits depend on no other sequence, and on no padding. */
  batchInvariant?: boolean;
  tuning?: Tuning;
}

/** Finds the blocks that a mask hides or leaves alone, once for all the calls that use it. */
export interface SummarizeMask {
  kind: "summarizeMask";
  /** [B, H, S, L], or the last axes of that */
  mask: Tensor;
  /** i32 [B, H, ceil(S / 4), ceil(L / 1024)] */
  summary: Tensor;
  /** The mask is [S, H, L], for calls with `qStarts`. */
  packed?: boolean;
  addsLowestMaskValue?: boolean;
}

/** Combines the results of attention over disjoint sets of keys, padded or packed. */
export interface Merge {
  kind: "merge";
  /** Each [B, H, S, Dv] */
  outputs: readonly Tensor[];
  /** Each f32 [B, H, S] */
  lses: readonly Tensor[];
  out: Tensor;
  lse?: Tensor;
}

/** Norm, rotary, conversion and the write to a cache, in one pass. */
export interface Append extends Lengths, Packing, Cache {
  kind: "append";
  /** [B, Hkv, S, D] */
  k: Tensor;
  /** [B, Hkv, S, Dv]. Leave it and `vCache` out if V is a part of K. */
  v?: Tensor;
  /** [B, Hkv, capacity, D] */
  kCache: Tensor;
  /** [B, Hkv, capacity, Dv] */
  vCache?: Tensor;
  ring?: boolean;
  kNorm?: RmsNorm;
  rotary?: Rotary;
  /** [B, H, S, D]: queries that get their norm and rotary in the same pass. */
  q?: Tensor;
  /** Of q's shape. It may be q itself. */
  qOut?: Tensor;
  qNorm?: RmsNorm;
}

/** What `Append` does to its queries, alone. */
export interface NormRotary extends Lengths, Packing {
  kind: "normRotary";
  /** [B, H, S, D] */
  x: Tensor;
  /** Of x's shape. It may be x itself. */
  out: Tensor;
  norm?: RmsNorm;
  rotary?: Rotary;
}

/** A cache as `Attend` describes it, but without scales for whole heads. */
export interface CacheView extends Cache {
  k: Tensor;
  v?: Tensor;
  ring?: boolean;
}

/** Copies runs of rows within a cache or to another. All are read before any is written. */
export interface CopyRows extends Status {
  kind: "copyRows";
  source: CacheView;
  /** i32 [N, 4]: the source's sequence and position, then the destination's. -1 starts padding. */
  moves: Tensor;
  /** By default the source. */
  destination?: CacheView;
  /** Of each move; 1 by default. */
  rows?: number;
}

/** The mean of a block's keys, then norm and rotary, for the blocks that new tokens complete. */
export interface Pool extends Lengths {
  kind: "pool";
  /** [B, capacity, ID], with the new tokens in it already */
  k: Tensor;
  /** [B, N, ID] */
  out: Tensor;
  blockSize: number;
  /** At the end of each sequence. All of them by default. */
  newTokens?: number;
  ring?: boolean;
  norm?: RmsNorm;
  /** Its positions are those of all of k, slot by slot. */
  rotary?: Rotary;
}

interface Scoring extends Lengths {
  /** [B, IH, S, ID] */
  indexQ: Tensor;
  /** [B, N, ID] */
  indexK: Tensor;
  /** r; 1 by default. */
  blockSize?: number;
  /** [B, IH, S] */
  weights?: Tensor;
  tuning?: Tuning;
}

/** The sum over heads of weight * max(0, q . k), or -Infinity for a block not seen whole. */
export interface Score extends Scoring {
  kind: "score";
  /** f32 [B, S, N] */
  out: Tensor;
}

/** The places of each row's k largest scores, ascending and padded with -1. */
export interface TopK extends Status {
  kind: "topK";
  /** [rows, N] */
  scores: Tensor;
  /** i32 [rows, k] */
  out: Tensor;
  /** i32 [rows]: the scores that count. */
  lengths?: Tensor;
  tuning?: Tuning;
}

/** `Score`, then the tokens of the best blocks and of the unfinished one. */
export interface Select extends Scoring {
  kind: "select";
  /** i32 [B, 1, S, budget + r - 1] */
  out: Tensor;
  /** In tokens; a multiple of r. */
  budget: number;
  /** Fills the padding from the next best block. */
  fillBudget?: boolean;
}

/** One step of Qwen's sparse attention, from the projections to the gated output. */
export interface QwenSparse extends Lengths, Cache {
  kind: "qwenSparse";
  q: Tensor;
  /** [B, Hkv, S, D] */
  k: Tensor;
  v: Tensor;
  /** [B, IH, S, ID] */
  indexQ: Tensor;
  /** [B, S, ID] */
  indexK: Tensor;
  out: Tensor;
  kCache: Tensor;
  vCache: Tensor;
  /** [B, at least capacity, ID], or a ring */
  rawIndexCache: Tensor;
  /** [B, at least capacity / r, ID] */
  pooledIndexCache: Tensor;
  kvLengths: Tensor;
  /** Needs S + r - 1 slots, and more for roll-backs. */
  rawIndexRing?: boolean;
  gate?: Tensor;
  qNorm?: RmsNorm;
  kNorm?: RmsNorm;
  indexQNorm?: RmsNorm;
  indexKNorm?: RmsNorm;
  /** For all four. With positions it needs a `positionCache`. */
  rotary?: Rotary;
  /** i32 [3, B, the slots of `rawIndexCache`] */
  positionCache?: Tensor;
  /** f32 [B, Hkv, D]. With it, a quantised `kCache` holds its keys centred and rotated. */
  keyCenters?: Tensor;
  /** 2048 by default. */
  budget?: number;
  /** 4 by default. */
  blockSize?: number;
  fillBudget?: boolean;
  scale?: number;
  /** Output: the selection, i32 [B, 1, S, budget + r - 1]. */
  indices?: Tensor;
}

interface OnnxDecoder extends Status {
  /** [B, S, H * D]; without key and value, [B, S, (H + 2 * Hkv) * D] */
  query: Tensor;
  key?: Tensor;
  value?: Tensor;
  totalSequenceLength: number;
  cosCache?: Tensor;
  sinCache?: Tensor;
  /** [B, S, H * D] */
  output: Tensor;
  numHeads: number;
  kvNumHeads: number;
  /** As in ONNX, 0 is 1 / sqrt(D). */
  scale?: number;
  doRotary?: boolean;
  rotaryInterleaved?: boolean;
}

/** com.microsoft.SparseAttention. docs/reference/onnx.md has the ONNX operators' contracts. */
export interface OnnxSparseAttention extends OnnxDecoder {
  kind: "onnxSparseAttention";
  /** [B, Hkv, capacity, D], updated in place */
  pastKey: Tensor;
  pastValue: Tensor;
  blockRowIndices: Tensor;
  blockColIndices: Tensor;
  keyTotalSequenceLengths: Tensor;
  sparseBlockSize: number;
}

/** com.microsoft.GroupQueryAttention. */
export interface OnnxGroupQueryAttention extends OnnxDecoder {
  kind: "onnxGroupQueryAttention";
  pastKey?: Tensor;
  pastValue?: Tensor;
  /** i32 [B]: each sequence's total length, less one. */
  seqlensK: Tensor;
  positionIds?: Tensor;
  attentionBias?: Tensor;
  headSink?: Tensor;
  /** Leave the presents out, or repeat the past, to update that in place. */
  presentKey?: Tensor;
  presentValue?: Tensor;
  softcap?: number;
  localWindowSize?: number;
  smoothSoftmax?: boolean;
  /** f32, with one number or Hkv * D. The past and the present are then i8 or fp8. */
  kScale?: Tensor;
  vScale?: Tensor;
  kvCacheBitWidth?: 4 | 8;
  qNormWeight?: Tensor;
  kNormWeight?: Tensor;
  qNormEpsilon?: number;
  kNormEpsilon?: number;
  querySeqlens?: Tensor;
  /** ONNX's causal = 0. */
  bidirectional?: boolean;
  /** It needs lengths that the planner can read, and those of this package are in buffers. */
  slidingWindowCache?: false;
}

/** com.microsoft.MultiHeadAttention. */
export interface OnnxMultiHeadAttention {
  kind: "onnxMultiHeadAttention";
  /** [B, S, H * D] */
  query: Tensor;
  /** [B, L, H * D] or [B, H, L, D] */
  key: Tensor;
  value: Tensor;
  bias?: Tensor;
  /** Give padding as a part of `attentionBias`. */
  keyPaddingMask?: never;
  attentionBias?: Tensor;
  pastKey?: Tensor;
  pastValue?: Tensor;
  output: Tensor;
  presentKey?: Tensor;
  presentValue?: Tensor;
  numHeads: number;
  scale?: number;
  maskFilterValue?: number;
  unidirectional?: boolean;
}

/** ai.onnx Attention, opsets 23 to 26. */
export interface OnnxAttention extends Status {
  kind: "onnxAttention";
  /** [B, H, S, D] or [B, S, H * D] */
  q: Tensor;
  k: Tensor;
  v: Tensor;
  attnMask?: Tensor;
  pastKey?: Tensor;
  pastValue?: Tensor;
  nonpadKvSeqlen?: Tensor;
  y: Tensor;
  presentKey?: Tensor;
  presentValue?: Tensor;
  isCausal?: boolean;
  /** Needed for three axes. */
  qNumHeads?: number;
  kvNumHeads?: number;
  scale?: number;
  softcap?: number;
  /** left_window_size and right_window_size */
  window?: readonly [left: number, right: number];
}

export type Operation =
  | Attend
  | SummarizeMask
  | Merge
  | Append
  | NormRotary
  | CopyRows
  | Pool
  | Score
  | TopK
  | Select
  | QwenSparse
  | OnnxSparseAttention
  | OnnxGroupQueryAttention
  | OnnxMultiHeadAttention
  | OnnxAttention;
