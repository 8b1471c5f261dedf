// What to ask of an adapter, and what the planner is told of a device.
import { hasMethod, refuse } from "./arguments.js";

// Those that only Dawn has, and only when its unsafe APIs are allowed.
interface ExperimentalInfo extends GPUAdapterInfo {
  backend?: string;
  subgroupMatrixConfigs?: Iterable<{
    componentType: string;
    resultComponentType: string;
    M: number;
    N: number;
    K: number;
  }>;
}

const matrixFeatures = ["chromium-experimental-subgroup-matrix", "subgroups"];
const usefulFeatures = [...matrixFeatures, "shader-f16"] as GPUFeatureName[];
const usefulLimits = [
  "maxStorageBuffersPerShaderStage",
  "maxStorageBufferBindingSize",
  "maxBufferSize",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
] as const;

// In Node, only an adapter lists its matrix shapes, and its devices do not.
const seenAdapters = new Map<string, ExperimentalInfo>();
const nameOf = (info: GPUAdapterInfo) => [info.vendor, info.device, info.description].join();

export interface Requirements {
  requiredFeatures: GPUFeatureName[];
  requiredLimits: Record<string, number>;
}

/**
 * What to pass to `adapter.requestDevice`, with your own needs added. Foveal runs without any of
 * it, but more slowly and on smaller tensors.
 */
export function requirements(adapter: GPUAdapter): Requirements {
  if (!hasMethod(adapter, "requestDevice")) refuse("adapter", adapter, "a GPUAdapter");
  if (adapter.features.has(matrixFeatures[0] as string))
    seenAdapters.set(nameOf(adapter.info), adapter.info);
  return {
    requiredFeatures: usefulFeatures.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(usefulLimits.map((name) => [name, adapter.limits[name]])),
  };
}

// WebGPU does not say what lies under it, but each system has its usual API.
function driverOf(info: ExperimentalInfo): string {
  const hint = info.backend || (globalThis.navigator?.platform ?? "");
  if (/^(metal|mac|iphone|ipad)/i.test(hint)) return "metal";
  if (/^(d3d|win)/i.test(hint)) return "direct3d";
  return /^(vulkan|linux|android)/i.test(hint) ? "vulkan" : "unknown";
}

function matricesOf({ adapterInfo, features }: GPUDevice) {
  if (!matrixFeatures.every((feature) => features.has(feature))) return [];
  const usable = (type: string) => type === "f32" || (type === "f16" && features.has("shader-f16"));
  const info: ExperimentalInfo = seenAdapters.get(nameOf(adapterInfo)) ?? adapterInfo;
  return Array.from(info.subgroupMatrixConfigs ?? [], (shape) => ({
    operands: shape.componentType,
    sums: shape.resultComponentType,
    rows: shape.M,
    columns: shape.N,
    inner: shape.K,
  })).filter(({ operands, sums }) => usable(operands) && usable(sums));
}

/** @internal The members of foveal_device_facts. */
export function factsOf(device: GPUDevice) {
  const { adapterInfo, limits } = device;
  const matrices = matricesOf(device);
  const subgroups = device.features.has("subgroups") ? adapterInfo : undefined;
  return {
    vendor: adapterInfo?.vendor ?? "",
    isSoftware: adapterInfo?.isFallbackAdapter ?? false,
    driver: driverOf(adapterInfo ?? {}),
    maxWorkgroupThreads: Math.min(
      limits.maxComputeInvocationsPerWorkgroup,
      limits.maxComputeWorkgroupSizeX,
    ),
    maxSharedBytes: limits.maxComputeWorkgroupStorageSize,
    maxGridSize: limits.maxComputeWorkgroupsPerDimension,
    maxBindings: limits.maxStorageBuffersPerShaderStage,
    maxBindingBytes: limits.maxStorageBufferBindingSize,
    bindingAlignmentBytes: limits.minStorageBufferOffsetAlignment,
    minSubgroupSize: subgroups?.subgroupMinSize ?? 0,
    maxSubgroupSize: subgroups?.subgroupMaxSize ?? 0,
    matrixCount: matrices.length,
    matrices,
  };
}
