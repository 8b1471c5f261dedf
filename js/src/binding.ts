import { asInteger, hasMethod, refuse } from "./arguments.js";
import type { Context } from "./context.js";
import { ArgumentError } from "./errors.js";
import type { Commands } from "./planner.js";
import { usage } from "./usage.js";

/** A compute pass, or an encoder, which gets a pass of its own. */
export type RecordTarget = GPUComputePassEncoder | GPUCommandEncoder;

interface Step {
  pipeline: GPUComputePipeline;
  group: GPUBindGroup;
  grid: [number, number, number];
}

/** One call, tied to its buffers. It can be recorded any number of times. */
export class Binding {
  readonly #steps: Step[] = [];
  readonly #sliceStarts: readonly number[];
  readonly #ownBuffers: (GPUBuffer | undefined)[];
  #isDestroyed = false;

  /** @internal */
  constructor({ gpu, pipelines }: Context, subject: string, commands: Commands) {
    const create = (name: string, flags: number, contents: number | Uint8Array) =>
      gpu.createBuffer(`${subject}: ${name}`, usage.storage | flags, contents);
    const { dispatches, parameters, spareBytes } = commands;
    const own = {
      spare: spareBytes > 0 ? create("the copy of its inputs", 0, spareBytes) : undefined,
      parameters: create("its parameters", usage.uniform, parameters),
    };
    this.#ownBuffers = Object.values(own);
    this.#sliceStarts = commands.sliceStarts;
    for (const { program, grid, ranges } of dispatches) {
      const { label, pipeline, layout } = pipelines.get(program);
      const entries = ranges.map(({ buffer, offset, size }, binding) => {
        const bound = typeof buffer === "string" ? (own[buffer] as GPUBuffer) : buffer;
        return { binding, resource: { buffer: bound, offset, size } };
      });
      const group = gpu.device.createBindGroup({ label, layout, entries });
      this.#steps.push({ pipeline, group, grid });
    }
  }

  /** The pieces of bounded work that the call can be submitted in; see `sliceSeconds`. */
  get sliceCount(): number {
    return this.#sliceStarts.length;
  }

  /**
   * Adds the call's dispatches, and never compiles, allocates or submits. A pass is left with
   * Foveal's pipeline and bind group 0.
   */
  record(target: RecordTarget): void {
    this.#recordSteps(target, 0, this.#steps.length);
  }

  /** Like `record`, for one slice. Submit the slices in order, with the scratch left alone. */
  recordSlice(target: RecordTarget, slice: number): void {
    asInteger("record: slice", slice, 0, this.sliceCount - 1);
    const begin = this.#sliceStarts[slice] as number;
    this.#recordSteps(target, begin, this.#sliceStarts[slice + 1] ?? this.#steps.length);
  }

  /** Frees the binding's own buffers before the collector does. Submit what was recorded first. */
  destroy(): void {
    this.#isDestroyed = true;
    for (const buffer of this.#ownBuffers) buffer?.destroy();
  }

  #recordSteps(target: RecordTarget, begin: number, end: number): void {
    if (this.#isDestroyed) throw new ArgumentError("record: the binding is destroyed");
    const isEncoder = hasMethod(target, "beginComputePass");
    if (!isEncoder && !hasMethod(target, "dispatchWorkgroups"))
      refuse("record: the target", target, "a GPUComputePassEncoder or a GPUCommandEncoder");
    const pass = isEncoder
      ? (target as GPUCommandEncoder).beginComputePass()
      : (target as GPUComputePassEncoder);
    for (let index = begin; index < end; ++index) {
      const { pipeline, group, grid } = this.#steps[index] as Step;
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(grid[0], grid[1], grid[2]);
    }
    if (isEncoder) pass.end();
  }
}
