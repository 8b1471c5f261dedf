// The C++ planner for one device. It validates, composes and plans; it never reaches the GPU.
import { camelCase, offsetOf } from "./abi.js";
import { asChoice, asObject } from "./arguments.js";
import { Exchange } from "./exchange.js";
import type { PlannerExports, Pointer } from "./exports.js";
import { asFields, Fields } from "./fields.js";
import type { Blocks } from "./operations.js";
import type { HostTensor } from "./tensor.js";
import { type View, withoutData } from "./view.js";
import { Wasm } from "./wasm.js";

/** A checked operation. `subject` starts its errors. */
export interface Call {
  subject: string;
  fields: Fields;
}

/** A whole shader. Binding 0 is a uniform block, and storage buffers follow. */
export interface Program {
  label: string;
  source: string;
  isReadOnly: boolean[];
}

export interface Dispatch<Buffer = GPUBuffer> {
  program: Pointer;
  grid: [number, number, number];
  ranges: { buffer: Buffer | "parameters" | "spare"; offset: number; size: number }[];
}

export interface Commands {
  dispatches: Dispatch[];
  sliceStarts: number[];
  parameters: Uint8Array;
  spareBytes: number;
}

export interface Range<Buffer = GPUBuffer> {
  buffer: Buffer;
  begin: number;
  end: number;
}

/** A foveal_prepared, which is released with `release` or else when this is collected. */
export interface Plan {
  at: Pointer;
  scratchBytes: number;
  programs: Pointer[];
}

export type HostBlocks = Blocks<HostTensor<Int32Array>>;

export class Planner {
  readonly #wasm: Wasm<PlannerExports>;
  readonly #exports: PlannerExports;
  readonly #device: Pointer;
  readonly #plans: FinalizationRegistry<Pointer>;
  readonly #kinds: Map<string, string>;

  private constructor(
    wasm: Wasm<PlannerExports>,
    facts: object,
    limits: object,
    without: string[],
  ) {
    const { abi, exports } = wasm;
    this.#wasm = wasm;
    this.#exports = exports;
    this.#plans = new FinalizationRegistry(exports.foveal_release_prepared);
    const kinds = abi.words("operation").filter((word) => word !== "none");
    this.#kinds = new Map(kinds.map((word) => [camelCase(word), word]));
    const featureBits = abi
      .words("feature")
      .filter((word) => without.includes(camelCase(word)))
      .reduce((bits, word) => bits | abi.number("feature", word), 0);
    const options = { ...limits, without: featureBits };
    this.#device = this.#exchange((exchange) =>
      exchange.call(
        exports.planner_open,
        exchange.struct(asFields(abi, "foveal_device_facts", "device: ", facts)),
        exchange.struct(asFields(abi, "foveal_device_options", "device: ", options)),
      ),
    );
  }

  /**
   * Each has an instance of its own, whose memory is collected with it. `measure` gives the device's
   * facts, and gets the shader that times it.
   */
  static async open(
    module: WebAssembly.Module,
    measure: (rateProbe: string) => Promise<object>,
    limits: object,
    without: string[],
  ) {
    const wasm = new Wasm<PlannerExports>();
    await wasm.instantiate(module);
    wasm.exports._initialize();
    const probe = Exchange.within(wasm, (exchange) =>
      wasm.text(exchange.call(wasm.exports.planner_rate_probe)),
    );
    return new Planner(wasm, await measure(probe), limits, without);
  }

  read(operation: unknown): Call {
    const { abi } = this.#wasm;
    const { kind, ...members } = asObject("the operation", operation);
    const word = this.#kinds.get(asChoice("kind", kind, [...this.#kinds.keys()])) as string;
    const number = abi.number("operation", word);
    const subject = abi.translated(this.#wasm.text(this.#exports.planner_name_of(number)));
    const fields = asFields(abi, `foveal_${word}`, `${subject}: `, members);
    const header = new Fields(abi.struct("foveal_operation"));
    header.values.set("kind", number).set("structSize", fields.struct.size);
    fields.values.set("operation", header);
    return { subject, fields };
  }

  explain(call: Fields): string {
    return this.#exchange((exchange) => {
      const at = exchange.struct(call.mapViews(withoutData));
      return this.#wasm.text(exchange.call(this.#exports.foveal_explain, this.#device, at));
    });
  }

  /** Validates a call, and lists the bytes that it writes in buffers. */
  outputs(call: Fields): Range[] {
    return this.#exchange((exchange) => {
      const text = exchange.call(this.#exports.planner_outputs, exchange.struct(call));
      const ranges = this.#json<Range<number>[]>(text);
      return ranges.map((range) => ({ ...range, buffer: exchange.bufferNumbered(range.buffer) }));
    });
  }

  prepare(signature: Fields, coverage: "this shape" | "all smaller shapes"): Plan {
    const exports = this.#exports;
    return this.#exchange((exchange) => {
      const at = exchange.call(
        coverage === "this shape" ? exports.planner_prepare_once : exports.foveal_prepare,
        this.#device,
        exchange.struct(signature.mapViews(withoutData)),
      );
      const programs = this.#json<Pointer[]>(
        exchange.call(exports.planner_take_programs, this.#device),
      );
      const plan = { at, programs, scratchBytes: Number(exports.foveal_scratch_bytes(at)) };
      this.#plans.register(plan, at, plan);
      return plan;
    });
  }

  release(plan: Plan): void {
    if (this.#plans.unregister(plan)) this.#exports.foveal_release_prepared(plan.at);
  }

  program(at: Pointer): Program {
    const { label, source, isReadOnly } = this.#json<
      Pick<Program, "isReadOnly"> & Record<"label" | "source", Pointer>
    >(this.#exchange((exchange) => exchange.call(this.#exports.planner_program, at)));
    return { label: this.#wasm.text(label), source: this.#wasm.text(source), isReadOnly };
  }

  commands(
    plan: Plan,
    call: Fields,
    scratch: GPUBuffer | undefined,
    offsetBytes: number,
  ): Commands {
    return this.#exchange((exchange) => {
      const binding = exchange.call(
        this.#exports.foveal_bind,
        plan.at,
        exchange.struct(call),
        exchange.handleOf(scratch),
        BigInt(offsetBytes),
      );
      try {
        return this.#commandsOf(exchange, binding);
      } finally {
        this.#exports.foveal_release_binding(binding);
      }
    });
  }

  describeFaults(faults: number, call?: Fields): string {
    return this.#exchange((exchange) => {
      const at = call ? exchange.struct(call) : 0;
      const text = exchange.call(this.#exports.planner_describe_faults, at, faults);
      return this.#wasm.abi.translated(this.#wasm.text(text));
    });
  }

  blocksFromMask(mask: View, blockSize: number): HostBlocks {
    return this.#exchange((exchange) => {
      const at = exchange.list("foveal_tensor", [mask]);
      const layout = exchange.call(this.#exports.foveal_block_layout_from_mask, at, blockSize);
      return this.#takeBlocks(layout);
    });
  }

  localStridedBlocks(recipe: object): HostBlocks {
    const fields = asFields(this.#wasm.abi, "foveal_local_strided", "block layout: ", recipe);
    return this.#exchange((exchange) => {
      const at = exchange.struct(fields);
      return this.#takeBlocks(exchange.call(this.#exports.foveal_block_layout_local_strided, at));
    });
  }

  #exchange<Result>(body: (exchange: Exchange) => Result): Result {
    return Exchange.within(this.#wasm, body);
  }

  #json<Result>(text: Pointer): Result {
    return JSON.parse(this.#wasm.text(text));
  }

  #commandsOf(exchange: Exchange, binding: Pointer): Commands {
    const { dispatches, sliceStarts, parametersAt, parameterBytes, spareBytes } = this.#json<
      { dispatches: Dispatch<number>[]; sliceStarts: number[] } & Record<
        "parametersAt" | "parameterBytes" | "spareBytes",
        number
      >
    >(exchange.call(this.#exports.planner_commands, binding));
    return {
      dispatches: dispatches.map((dispatch) => ({
        ...dispatch,
        ranges: dispatch.ranges.map(({ buffer, offset, size }) => ({
          buffer: typeof buffer === "number" ? exchange.bufferNumbered(buffer) : buffer,
          offset,
          size,
        })),
      })),
      parameters: this.#wasm.bytes(parametersAt, parameterBytes).slice(),
      sliceStarts,
      spareBytes,
    };
  }

  #takeBlocks(layout: Pointer): HostBlocks {
    const wasm = this.#wasm;
    const [blocks, tensor] = [wasm.abi.struct("foveal_blocks"), wasm.abi.struct("foveal_tensor")];
    const blocksAt = this.#exports.foveal_block_layout_blocks(layout);
    const copyOf = (key: string) => {
      const at = blocksAt + offsetOf(blocks, key);
      const lengthOn = (axis: number) => wasm.word(at + offsetOf(tensor, "shape") + 8 * axis);
      const bytes = wasm.bytes(
        wasm.word(at + offsetOf(tensor, "host")),
        4 * lengthOn(0) * lengthOn(1),
      );
      return { data: new Int32Array(bytes.slice().buffer), shape: [lengthOn(0), lengthOn(1)] };
    };
    try {
      const blockSize = wasm.word(blocksAt + offsetOf(blocks, "blockSize"));
      return { rowOffsets: copyOf("rowOffsets"), columns: copyOf("columns"), blockSize };
    } finally {
      this.#exports.foveal_release_block_layout(layout);
    }
  }
}
