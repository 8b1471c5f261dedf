// The planner's programs as pipelines. Each is compiled once.
import { FovealError } from "./errors.js";
import type { Pointer } from "./exports.js";
import type { Gpu } from "./gpu.js";
import type { Planner } from "./planner.js";

export interface Pipeline {
  label: string;
  pipeline: GPUComputePipeline;
  layout: GPUBindGroupLayout;
}

export class Pipelines {
  readonly #gpu: Gpu;
  readonly #planner: Planner;
  readonly #ready = new Map<Pointer, Pipeline>();
  readonly #pending = new Map<Pointer, Promise<void>>();

  constructor(gpu: Gpu, planner: Planner) {
    this.#gpu = gpu;
    this.#planner = planner;
  }

  async compile(subject: string, programs: Pointer[]): Promise<void> {
    const missing = programs.filter((program) => !this.#ready.has(program));
    for (const program of missing) {
      if (this.#pending.has(program)) continue;
      const done = this.#compileOne(subject, program).finally(() => this.#pending.delete(program));
      this.#pending.set(program, done);
    }
    await Promise.all(missing.map((program) => this.#pending.get(program)));
  }

  /** Compiles now, if the call's tensors lie otherwise than those that were prepared for. */
  get(program: Pointer): Pipeline {
    let found = this.#ready.get(program);
    if (!found) {
      const { label, layout, descriptor } = this.#describe(program);
      found = { label, layout, pipeline: this.#gpu.device.createComputePipeline(descriptor) };
      this.#ready.set(program, found);
    }
    return found;
  }

  async #compileOne(subject: string, program: Pointer): Promise<void> {
    const gpu = this.#gpu;
    const { label, layout, descriptor } = await gpu.watch(subject, () => this.#describe(program));
    try {
      const pipeline = await gpu.device.createComputePipelineAsync(descriptor);
      this.#ready.set(program, { label, layout, pipeline });
    } catch (cause) {
      gpu.checkAlive(subject);
      throw new FovealError(`${subject}: ${label} did not compile: ${cause}`, { cause });
    }
  }

  #describe(program: Pointer) {
    const { device } = this.#gpu;
    const { label, source, isReadOnly } = this.#planner.program(program);
    const storage = isReadOnly.map((flag) => (flag ? "read-only-storage" : "storage"));
    const layout = this.#gpu.bindGroupLayout(["uniform", ...storage]);
    const descriptor: GPUComputePipelineDescriptor = {
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ label, code: source }), entryPoint: "main" },
    };
    return { label, layout, descriptor };
  }
}
