import {
  asChoice,
  asInteger,
  asList,
  asObject,
  checkKeys,
  hasMethod,
  refuse,
} from "./arguments.js";
import { type AttentionArguments, type AttentionResult, attention } from "./attention.js";
import { factsOf, requirements } from "./capabilities.js";
import type { Context } from "./context.js";
import { NoDeviceError } from "./errors.js";
import { Gpu } from "./gpu.js";
import type { Blocks, LocalStrided, Operation } from "./operations.js";
import { Pipelines } from "./pipelines.js";
import { Planner } from "./planner.js";
import { Prepared } from "./prepared.js";
import { probeWorkgroupsPerSecond } from "./probe.js";
import { run } from "./run.js";
import type { HostTensor } from "./tensor.js";
import { asView } from "./view.js";
import { compile, type WasmSource } from "./wasm.js";

/** Subgroup matrices; subgroups, and those with them; any limit above WebGPU's default. */
export type Feature = "matrices" | "subgroups" | "higherLimits";

export interface Options {
  /**
   * Longer calls are cut into slices of about this estimated time, to stay under a driver's
   * watchdog. 0.1 by default; `Infinity` never cuts.
   */
  sliceSeconds?: number;
  /** `foveal/planner.wasm`, if it does not lie beside this module. */
  wasm?: WasmSource;
  /** This and the next two make a GPU act as a smaller one. */
  without?: readonly Feature[];
  maxSharedBytes?: number;
  maxWorkgroupThreads?: number;
}

export interface OpenOptions extends Options {
  /** `navigator.gpu` by default. In Node, what the `webgpu` package creates. */
  gpu?: GPU;
}

const optionKeys = ["sliceSeconds", "wasm", "without", "maxSharedBytes", "maxWorkgroupThreads"];
const features: Feature[] = ["matrices", "subgroups", "higherLimits"];

// Dawn in Node lasts only as long as its GPU object is referred to.
const origins = new WeakMap<GPUDevice, GPU>();

let bundledPlanner: WebAssembly.Module | undefined;

async function plannerModule(source: WasmSource | undefined): Promise<WebAssembly.Module> {
  if (source !== undefined) return compile(source);
  bundledPlanner ??= await compile(new URL("./planner.wasm", import.meta.url));
  return bundledPlanner;
}

/** Foveal on one GPUDevice. */
export class Foveal {
  readonly #context: Context;

  private constructor(context: Context) {
    this.#context = context;
  }

  /** On a device of yours, best requested with `requirements`. */
  static async fromDevice(device: GPUDevice, options: Options = {}): Promise<Foveal> {
    if (!hasMethod(device, "createComputePipeline")) refuse("device", device, "a GPUDevice");
    checkKeys("device: ", asObject("device: options", options), optionKeys);
    const { wasm, without = [], ...limits } = options;
    const unused = asList("device: without", without, (at, word) => asChoice(at, word, features));
    const gpu = new Gpu(device);
    const facts = factsOf(device);
    const isTimed = !facts.isSoftware && limits.sliceSeconds !== Infinity;
    const measure = async (probe: string) => ({
      ...facts,
      probeRate: isTimed ? await probeWorkgroupsPerSecond(gpu, probe) : 0,
    });
    const planner = await Planner.open(await plannerModule(wasm), measure, limits, unused);
    return new Foveal({ gpu, planner, pipelines: new Pipelines(gpu, planner) });
  }

  /** On a new device of the fastest adapter. */
  static async open(options: OpenOptions = {}): Promise<Foveal> {
    checkKeys("device: ", asObject("device: options", options), [...optionKeys, "gpu"]);
    const { gpu = globalThis.navigator?.gpu, ...rest } = options;
    if (gpu === undefined)
      throw new NoDeviceError("device: there is no navigator.gpu, and no gpu among the options");
    if (!hasMethod(gpu, "requestAdapter")) refuse("device: gpu", gpu, "a GPU, like navigator.gpu");
    const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) throw new NoDeviceError("device: WebGPU has no adapter");
    const device = await adapter.requestDevice(requirements(adapter)).catch((cause) => {
      throw new NoDeviceError(`device: the adapter gave no device: ${cause}`, { cause });
    });
    origins.set(device, gpu);
    try {
      return await Foveal.fromDevice(device, rest);
    } catch (error) {
      device.destroy();
      throw error;
    }
  }

  get device(): GPUDevice {
    return this.#context.gpu.device;
  }

  /**
   * Compiles for every call like `signature`: the same dtypes, heads, head sizes and optional
   * tensors, and at most its batch, queries and keys. The tensors need no buffers, but kernels depend
   * on which of them share one, so give those that you have.
   */
  async prepare<Kind extends Operation["kind"]>(
    signature: Operation & { kind: Kind },
  ): Promise<Prepared<Extract<Operation, { kind: Kind }>>> {
    const { gpu, planner, pipelines } = this.#context;
    const { subject, fields } = planner.read(signature);
    gpu.checkAlive(subject);
    const plan = planner.prepare(fields, "all smaller shapes");
    await pipelines.compile(subject, plan.programs);
    return new Prepared(this.#context, plan);
  }

  /** Says, for a person, which kernels would run and why. The first line is a summary. */
  explain(call: Operation): string {
    const { planner } = this.#context;
    return planner.explain(planner.read(call).fields);
  }

  /**
   * Runs an operation on the device's queue and waits for it. Tensors may be in typed arrays or in
   * buffers, in any mix. After a failure, outputs in typed arrays are untouched.
   */
  async run(call: Operation): Promise<void> {
    await run(this.#context, this.#context.planner.read(call));
  }

  /** `run` for `attend`, into new typed arrays. */
  attention<Data extends ArrayBufferView>(
    call: AttentionArguments<Data>,
  ): Promise<AttentionResult<Data>> {
    return attention(this.#context, call);
  }

  /** A status word in words; empty for 0. */
  describeFaults(status: number): string {
    return this.#context.planner.describeFaults(asInteger("status", status, -(2 ** 31), 2 ** 32));
  }

  /** From bools [NL, block rows, block columns], or the last two. True keeps a block. */
  blocksFromMask(mask: HostTensor, blockSize: number): Blocks<HostTensor<Int32Array>> {
    return this.#context.planner.blocksFromMask(
      asView("block layout: mask", mask),
      asInteger("block layout: blockSize", blockSize, 0, 2 ** 32 - 1),
    );
  }

  localStridedBlocks(recipe: LocalStrided): Blocks<HostTensor<Int32Array>> {
    return this.#context.planner.localStridedBlocks(asObject("block layout: the recipe", recipe));
  }
}
