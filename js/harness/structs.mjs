// The C ABI's structs in the harness's memory, as the objects that the package takes.
import { camelCase, offsetOf } from "../dist/abi.js";
import { keysOf, pointee } from "../dist/fields.js";
import { spanOf } from "../dist/view.js";

export class Structs {
  #wasm;
  #bufferOf;

  /** `bufferOf` gives the GPUBuffer behind a handle. */
  constructor(wasm, bufferOf) {
    this.#wasm = wasm;
    this.#bufferOf = bufferOf;
  }

  operation(at) {
    const word = this.#wasm.abi.word("operation", this.#member("foveal_operation", at, "kind"));
    const call = { kind: camelCase(word), ...this.read(`foveal_${word}`, at) };
    if (word !== "attend") return call;
    const isAtOffset = this.#member("foveal_attend", at, "alignment") !== 0;
    if (isAtOffset && !call.queryOffsets) call.queryOffset ??= 0;
    const sidesAt = at + offsetOf(this.#wasm.abi.struct("foveal_attend"), "twoSidedWindow");
    const sides = this.read("foveal_two_sided_window", sidesAt);
    if (sides?.enabled) call.window = [sides.left ?? 0, sides.right ?? 0];
    return call;
  }

  /** Whatever is zero is left out, as both mean the default. */
  read(type, at) {
    const { abi, view } = this.#wasm;
    if (type === "foveal_tensor") return this.#tensor(at);
    if (abi.isStruct(type)) return this.#struct(type, at);
    if (type === "bool") return view.getUint8(at) !== 0 || undefined;
    if (type === "float") return view.getFloat32(at, true) || undefined;
    if (type === "double") return view.getFloat64(at, true) || undefined;
    if (type === "int64_t") return this.#wide(at) || undefined;
    const word = this.#wasm.word(at);
    if (word === 0) return undefined;
    if (type === "const char*") return this.#wasm.text(word);
    return type === "foveal_kernel" ? abi.word("kernel", word) : word;
  }

  /** Fills in members that are flags, integers or arrays of characters. */
  write(type, at, values) {
    const wasm = this.#wasm;
    const { members } = wasm.abi.struct(type);
    for (const [key, value] of Object.entries(values)) {
      const member = members.get(key);
      const place = at + member.offset;
      if (member.type === "foveal_tensor") this.write(member.type, place, value);
      else if (member.type === "char") {
        const next = [...members.values()].find(({ offset }) => offset > member.offset);
        const room = wasm.bytes(place, next.offset - member.offset).fill(0);
        new TextEncoder().encodeInto(value, room.subarray(0, -1));
      } else if (member.type.endsWith("int64_t")) {
        for (const [index, item] of [value].flat().entries())
          wasm.view.setBigInt64(place + 8 * index, BigInt(item), true);
      } else if (member.type === "bool") wasm.view.setUint8(place, value);
      else wasm.setWord(place, value);
    }
  }

  #member(type, at, key) {
    return this.#wasm.word(at + offsetOf(this.#wasm.abi.struct(type), key));
  }

  #wide(at) {
    // The largest int64 stands for "no limit", and so does JavaScript's largest integer.
    return Math.min(Number(this.#wasm.view.getBigInt64(at, true)), Number.MAX_SAFE_INTEGER);
  }

  #struct(type, at) {
    const struct = this.#wasm.abi.struct(type);
    const entries = keysOf(struct).map((key) => {
      const member = struct.members.get(key);
      const itemType = pointee(member.type);
      if (!itemType) return [key, this.read(member.type, at + member.offset)];
      const [first, length] = [key, "partCount"].map((name) => this.#member(type, at, name));
      const { size } = this.#wasm.abi.struct(itemType);
      return [key, Array.from({ length }, (_, index) => this.read(itemType, first + index * size))];
    });
    const given = entries.filter(([, value]) => value !== undefined);
    return given.length > 0 ? Object.fromEntries(given) : undefined;
  }

  #tensor(at) {
    const { abi } = this.#wasm;
    const [buffer, host, dtype, rank, flags] = ["buffer", "host", "dtype", "rank", "flags"].map(
      (key) => this.#member("foveal_tensor", at, key),
    );
    if (dtype === 0) return undefined;
    const wide = (key, length) => {
      const first = at + offsetOf(abi.struct("foveal_tensor"), key);
      return Array.from({ length }, (_, index) => this.#wide(first + 8 * index));
    };
    const [strides, [offsetBytes]] = [wide("strides", rank), wide("offsetBytes", 1)];
    const tensor = { dtype: abi.word("dtype", dtype), shape: wide("shape", rank), offsetBytes };
    if (flags & abi.number("tensor", "exact_strides") || strides.some(Boolean))
      tensor.strides = strides;
    if (buffer !== 0) return { ...tensor, buffer: this.#bufferOf(buffer) };
    if (host === 0) return tensor;
    const { begin, end } = spanOf(tensor);
    const data = this.#wasm.bytes(host + offsetBytes + begin, end - begin);
    return { ...tensor, data, offsetBytes: Math.abs(begin) };
  }
}
