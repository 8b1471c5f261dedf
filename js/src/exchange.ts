// One exchange with the planner: its arguments in WebAssembly's memory, and its results.
import { offsetOf } from "./abi.js";
import { errorsByStatus } from "./errors.js";
import type { PlannerExports, Pointer } from "./exports.js";
import { Fields, pointee, type Value } from "./fields.js";
import type { View } from "./view.js";
import type { Wasm } from "./wasm.js";

export class Exchange {
  readonly #wasm: Wasm<PlannerExports>;
  readonly #handles = new Map<GPUBuffer, Pointer>();
  readonly #numbered: GPUBuffer[] = [];
  readonly #allocations: Pointer[] = [];

  private constructor(wasm: Wasm<PlannerExports>) {
    this.#wasm = wasm;
  }

  static within<Result>(wasm: Wasm<PlannerExports>, body: (exchange: Exchange) => Result): Result {
    const exchange = new Exchange(wasm);
    try {
      return body(exchange);
    } finally {
      for (const handle of exchange.#handles.values()) wasm.exports.foveal_release_buffer(handle);
      for (const at of exchange.#allocations) wasm.exports.free(at);
    }
  }

  /** Calls a function that returns a status, and gives what it has put in its last argument. */
  call<Given extends unknown[]>(
    entry: (...all: [...Given, Pointer]) => number,
    ...given: Given
  ): Pointer {
    const { abi, exports } = this.#wasm;
    const result = this.#kept(this.#wasm.allocate(4));
    const status = entry(...given, result);
    if (status === 0) return this.#wasm.word(result);
    const Failure = errorsByStatus[abi.word("error", status) as keyof typeof errorsByStatus];
    throw new Failure(abi.translated(this.#wasm.text(exports.foveal_last_error())));
  }

  /** One foveal_buffer for each GPUBuffer, so that the planner sees which tensors share one. */
  handleOf(buffer: GPUBuffer | undefined): Pointer {
    if (buffer === undefined) return 0;
    let handle = this.#handles.get(buffer);
    if (handle === undefined) {
      const number = this.#numbered.push(buffer) - 1;
      handle = this.call(this.#wasm.exports.planner_buffer, number, BigInt(buffer.size));
      this.#handles.set(buffer, handle);
    }
    return handle;
  }

  bufferNumbered(number: number): GPUBuffer {
    return this.#numbered[number] as GPUBuffer;
  }

  struct(fields: Fields): Pointer {
    return this.list(fields.struct.name, [fields]);
  }

  list(type: string, items: Value[]): Pointer {
    const { size } = this.#wasm.abi.struct(type);
    const at = this.#kept(this.#wasm.allocate(size * items.length));
    for (const [index, item] of items.entries()) this.#write(type, at + index * size, item);
    return at;
  }

  #kept(at: Pointer): Pointer {
    this.#allocations.push(at);
    return at;
  }

  #write(type: string, at: Pointer, value: Value): void {
    const wasm = this.#wasm;
    if (value instanceof Fields) {
      for (const [key, member] of value.struct.members) {
        const given = value.values.get(key);
        if (given !== undefined) this.#write(member.type, at + member.offset, given);
      }
    } else if (Array.isArray(value)) wasm.setWord(at, this.list(pointee(type) ?? type, value));
    else if (typeof value === "object") this.#writeTensor(at, value);
    else if (typeof value === "string") wasm.setWord(at, this.#kept(wasm.store(value)));
    else if (type === "bool") wasm.view.setUint8(at, value);
    else if (type === "float") wasm.view.setFloat32(at, value, true);
    else if (type === "double") wasm.view.setFloat64(at, value, true);
    else if (type === "int64_t") wasm.view.setBigInt64(at, BigInt(value), true);
    else wasm.setWord(at, value);
  }

  #writeTensor(at: Pointer, view: View): void {
    const { abi } = this.#wasm;
    const struct = abi.struct("foveal_tensor");
    const set = (key: string, value: number) =>
      this.#wasm.setWord(at + offsetOf(struct, key), value);
    const setWide = (key: string, values: number[]) => {
      for (const [index, value] of values.entries())
        this.#write("int64_t", at + offsetOf(struct, key) + 8 * index, value);
    };
    set("buffer", this.handleOf(view.buffer));
    set("host", view.bytes ? this.#kept(this.#wasm.store(view.bytes)) : 0);
    set("dtype", abi.number("dtype", view.dtype));
    set("rank", view.shape.length);
    set("flags", view.strides ? abi.number("tensor", "exact_strides") : 0);
    setWide("offsetBytes", [view.offsetBytes]);
    setWide("shape", view.shape);
    setWide("strides", view.strides ?? []);
  }
}
