/** The bytes of 32 channels in each of ggml's formats. */
export const blockBytes = { q8_0: 34, q4_0: 18, q4_1: 20, q5_0: 22, q5_1: 24, iq4_nl: 18 };

/** Formats of a cache. The last axis of a tensor of ggml's blocks counts bytes. */
export type Quantized = "i8" | "f8_e4m3" | keyof typeof blockBytes;

/** `bool` is one byte. Only ONNX operators take `i64`, and only `run`'s rotary tables `f64`. */
export type DType = "f32" | "f16" | "bf16" | "i32" | "bool" | "i64" | "f64" | Quantized;

interface Layout {
  /** At most four axes. */
  shape: readonly number[];
  /** In elements, of either sign. By default the tensor is dense and row-major. */
  strides?: readonly number[];
  /** Of the element whose indices are all 0. */
  offsetBytes?: number;
}

/** A view of a buffer with `STORAGE` usage. `prepare` and `explain` can do without the buffer. */
export interface DeviceTensor extends Layout {
  buffer?: GPUBuffer;
  dtype: DType;
}

/**
 * A view of a typed array: a `Float64Array`, `Float32Array`, `Float16Array`, `Int32Array`,
 * `Int8Array` or `BigInt64Array`; a `Uint16Array` with the bits of f16 or bf16; or a `Uint8Array` of
 * bools, or of the bytes of any dtype.
 */
export interface HostTensor<Data extends ArrayBufferView = ArrayBufferView> extends Layout {
  data: Data;
  /** By default that of `data`. A `Uint16Array` has none. */
  dtype?: DType;
}

export type Tensor = DeviceTensor | HostTensor;
