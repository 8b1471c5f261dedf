// WebGPU in Node.
import { create, globals } from "webgpu";

Object.assign(globalThis, globals);

// Without these Dawn has no subgroup matrices, and no f16 on NVIDIA's GPUs.
const matrixToggles = "allow_unsafe_apis,vulkan_enable_f16_on_nvidia,use_vulkan_memory_model";

// Each has to outlast its devices.
const opened = [];

/** Without "matrices" it offers what a browser does. */
export function openDawn(without = []) {
  const flags = ["disable-dawn-features=timestamp_quantization"];
  if (!without.includes("matrices")) flags.push(`enable-dawn-features=${matrixToggles}`);
  opened.push(create(flags));
  return opened.at(-1);
}
