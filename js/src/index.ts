export type { AttentionArguments, AttentionResult } from "./attention.js";
export type { Binding, RecordTarget } from "./binding.js";
export { type Requirements, requirements } from "./capabilities.js";
export {
  ArgumentError,
  DeviceLostError,
  FovealError,
  NoDeviceError,
  OutOfMemoryError,
  UnsupportedError,
} from "./errors.js";
export { type Feature, Foveal, type OpenOptions, type Options } from "./foveal.js";
export type * from "./operations.js";
export type { Prepared } from "./prepared.js";
export type { DeviceTensor, DType, HostTensor, Quantized, Tensor } from "./tensor.js";
export type { WasmSource } from "./wasm.js";
