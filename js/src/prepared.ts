import { asInteger } from "./arguments.js";
import { Binding } from "./binding.js";
import type { Context } from "./context.js";
import { ArgumentError } from "./errors.js";
import type { Operation } from "./operations.js";
import type { Plan } from "./planner.js";
import { asStorageBuffer, spanOf } from "./view.js";

/** The compiled kernels for every call like a signature. */
export class Prepared<Call extends Operation = Operation> {
  readonly #context: Context;
  readonly #plan: Plan;

  /** @internal */
  constructor(context: Context, plan: Plan) {
    this.#context = context;
    this.#plan = plan;
  }

  /** Enough for any of those calls. Calls that run one after another can share their scratch. */
  get scratchBytes(): number {
    return this.#plan.scratchBytes;
  }

  /**
   * Ties one call's buffers and parameters to these kernels. The scratch is a buffer with `STORAGE`
   * usage, and its offset a multiple of 16; it can be left out if `scratchBytes` is 0.
   */
  bind(call: Call, scratch?: GPUBuffer, scratchOffsetBytes = 0): Binding {
    const { gpu, planner } = this.#context;
    const { subject, fields } = planner.read(call);
    gpu.checkAlive(subject);
    const homeless = fields.views().find((view) => !view.buffer && spanOf(view).end > 0);
    if (homeless)
      throw new ArgumentError(`${homeless.name} is in no buffer; only run takes typed arrays`);
    const commands = planner.commands(
      this.#plan,
      fields,
      scratch === undefined ? undefined : asStorageBuffer(`${subject}: scratch`, scratch),
      asInteger(`${subject}: scratchOffsetBytes`, scratchOffsetBytes, 0),
    );
    return new Binding(this.#context, subject, commands);
  }
}
