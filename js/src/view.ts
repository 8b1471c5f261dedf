// A caller's tensor, checked as far as C++ cannot check it.
import {
  asChoice,
  asInteger,
  asList,
  asObject,
  checkKeys,
  hasMethod,
  refuse,
} from "./arguments.js";
import { ArgumentError } from "./errors.js";
import { blockBytes, type DType } from "./tensor.js";
import { usage } from "./usage.js";

export interface View {
  name: string;
  dtype: DType;
  shape: number[];
  strides?: number[];
  /** Into the buffer or the bytes. */
  offsetBytes: number;
  buffer?: GPUBuffer;
  /** The part of a typed array from the lowest element to the highest. */
  bytes?: Uint8Array;
}

const maxRank = 4;
const elementBytes: Partial<Record<DType, number>> = {
  bool: 1,
  f32: 4,
  f16: 2,
  bf16: 2,
  i32: 4,
  i8: 1,
  i64: 8,
  f64: 8,
  f8_e4m3: 1,
};
const dtypes = Object.keys({ ...elementBytes, ...blockBytes }) as DType[];

function sizeOf(dtype: DType): number {
  return elementBytes[dtype] ?? 1;
}

/** Those that a row stands for. */
export function channelsOf({ dtype, shape }: View): number {
  const elements = shape.at(-1) ?? 0;
  const bytes = (blockBytes as Partial<Record<DType, number>>)[dtype];
  return bytes ? 32 * Math.floor(elements / bytes) : elements;
}

// The first is the default.
const dtypesOfArrays: Record<string, DType[]> = {
  Float64Array: ["f64"],
  Float32Array: ["f32"],
  Float16Array: ["f16"],
  Int32Array: ["i32"],
  Int8Array: ["i8"],
  BigInt64Array: ["i64"],
  Uint16Array: ["f16", "bf16"],
  Uint8Array: dtypes,
};

/** The bytes that a tensor covers, from the element whose indices are all 0. */
export function spanOf({ dtype, shape, strides }: Pick<View, "dtype" | "shape" | "strides">) {
  const size = sizeOf(dtype);
  const count = shape.reduce((product, length) => product * length, 1);
  if (count === 0 || strides === undefined) return { begin: 0, end: count * size };
  const span = { begin: 0, end: size };
  shape.forEach((length, axis) => {
    const reach = (length - 1) * (strides[axis] ?? 0) * size;
    span[reach < 0 ? "begin" : "end"] += reach;
  });
  return span;
}

/** Calls `visit` with the offset and the size of each run of adjacent elements, in bytes. */
export function forEachRun(view: View, visit: (offset: number, size: number) => void): void {
  const { shape, strides } = view;
  const size = sizeOf(view.dtype);
  let [axes, run] = [shape.length, 1];
  for (; axes > 0 && (!strides || strides[axes - 1] === run || shape[axes - 1] === 1); --axes)
    run *= shape[axes - 1] ?? 1;
  const walk = (axis: number, offset: number): void => {
    if (axis === axes) visit(offset, run * size);
    for (let index = 0; axis < axes && index < (shape[axis] ?? 0); ++index)
      walk(axis + 1, offset + index * (strides?.[axis] ?? 0) * size);
  };
  walk(0, view.offsetBytes);
}

export function asStorageBuffer(name: string, value: unknown): GPUBuffer {
  if (!hasMethod(value, "mapAsync")) refuse(name, value, "a GPUBuffer");
  const buffer = value as GPUBuffer;
  if ((buffer.usage & usage.storage) === 0)
    throw new ArgumentError(`${name} was created without GPUBufferUsage.STORAGE`);
  return buffer;
}

function dtypeOfData(name: string, data: unknown, dtype: unknown): DType {
  const type: string = ArrayBuffer.isView(data) ? (data as Uint8Array)[Symbol.toStringTag] : "";
  const allowed = dtypesOfArrays[type];
  if (!allowed) refuse(`${name}.data`, data, `one of ${Object.keys(dtypesOfArrays).join(", ")}`);
  const chosen = dtype ?? (type === "Uint16Array" ? undefined : allowed[0]);
  return asChoice(`${name}.dtype, for its ${type},`, chosen, allowed);
}

function onData(view: View, data: ArrayBufferView): View {
  const span = spanOf(view);
  const [begin, end] = [view.offsetBytes + span.begin, view.offsetBytes + span.end];
  if (begin < 0 || end > data.byteLength) {
    throw new ArgumentError(
      `${view.name} covers bytes ${begin} to ${end} of data that has ${data.byteLength}`,
    );
  }
  const bytes = new Uint8Array(data.buffer, data.byteOffset + begin, end - begin);
  return { ...view, bytes, offsetBytes: view.offsetBytes - begin };
}

// WebGPU binds whole words only. The planner reports a tensor that leaves its buffer altogether.
function checkLastWord(view: View, { size }: GPUBuffer): void {
  const end = view.offsetBytes + spanOf(view).end;
  if (end <= size - (size % 4) || end > size) return;
  throw new ArgumentError(
    `${view.name} ends in the last bytes of its buffer, whose size of ${size} is no multiple of 4`,
  );
}

export function asView(name: string, value: unknown): View {
  const given = asObject(name, value, "{ buffer, dtype, shape } or { data, shape }");
  checkKeys(`${name}.`, given, ["buffer", "data", "dtype", "shape", "strides", "offsetBytes"]);
  const { buffer, data, dtype, shape, strides, offsetBytes = 0 } = given;
  const view: View = {
    name,
    dtype:
      data === undefined
        ? asChoice(`${name}.dtype`, dtype, dtypes)
        : dtypeOfData(name, data, dtype),
    shape: asList(`${name}.shape`, shape, (axis, length) => asInteger(axis, length, 0)),
    strides: strides === undefined ? undefined : asList(`${name}.strides`, strides, asInteger),
    offsetBytes: asInteger(`${name}.offsetBytes`, offsetBytes, 0),
    buffer: buffer === undefined ? undefined : asStorageBuffer(`${name}.buffer`, buffer),
  };
  const rank = view.shape.length;
  if (rank > maxRank)
    throw new ArgumentError(`${name} has ${rank} axes, and the limit is ${maxRank}`);
  if (view.strides && view.strides.length !== rank)
    throw new ArgumentError(`${name} has ${view.strides.length} strides for ${rank} axes`);
  if (view.buffer && data !== undefined)
    throw new ArgumentError(`${name} has both a buffer and data`);
  if (view.buffer) checkLastWord(view, view.buffer);
  return data === undefined ? view : onData(view, data as ArrayBufferView);
}

export function holdsIntegers(view: View): boolean {
  return view.dtype === "i32" || view.dtype === "i64";
}

/** The kernels read no f64, so a rotary table of it is rounded on its way to them. */
export function withRoundedTable(view: View): View {
  if (view.dtype !== "f64" || !view.bytes || !/\b(cos|sin)(Cache)?$/.test(view.name)) return view;
  const { buffer } = Float32Array.from(new Float64Array(view.bytes.slice().buffer));
  const offsetBytes = view.offsetBytes / 2;
  return { ...view, dtype: "f32", bytes: new Uint8Array(buffer), offsetBytes };
}

export function withoutData(view: View): View {
  return { ...view, bytes: undefined };
}
