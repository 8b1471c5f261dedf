// The C ABI's structs and enumerators, as planner/abi/table.cpp lists them.
import { FovealError } from "./errors.js";

export interface Member {
  /** As C spells it. */
  type: string;
  offset: number;
}

export interface Struct {
  name: string;
  size: number;
  /** By their names in camel case. */
  members: Map<string, Member>;
}

export function camelCase(name: string): string {
  return name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

function known<Value>(value: Value | undefined, name: string): Value {
  if (value === undefined) throw new FovealError(`the WebAssembly module has no ${name}`);
  return value;
}

export function offsetOf(struct: Struct, key: string): number {
  return known(struct.members.get(key), `${struct.name}.${key}`).offset;
}

export class Abi {
  readonly #structs = new Map<string, Struct>();
  readonly #enums = new Map<string, Map<string, number>>();
  readonly #keys = new Set<string>();

  constructor(table: string) {
    let members = new Map<string, Member>();
    for (const line of table.trim().split("\n")) {
      const [type, name, text] = line.split(",") as [string, string, string];
      const number = Number(text);
      if (type === "constant") {
        const [, family = "", ...words] = name.toLowerCase().split("_");
        const enumerators = this.#enums.get(family) ?? new Map();
        this.#enums.set(family, enumerators.set(words.join("_"), number));
      } else if (type === "struct") {
        members = new Map();
        this.#structs.set(name, { name, size: number, members });
      } else {
        members.set(camelCase(name), { type, offset: number });
        this.#keys.add(camelCase(name));
      }
    }
  }

  isStruct(type: string): boolean {
    return this.#structs.has(type);
  }

  struct(name: string): Struct {
    return known(this.#structs.get(name), name);
  }

  /** The family "kernel" has "prefill_tiled", which is FOVEAL_KERNEL_PREFILL_TILED. */
  words(family: string): string[] {
    return [...known(this.#enums.get(family), family).keys()];
  }

  number(family: string, word: string): number {
    return known(this.#enums.get(family)?.get(word), `${family} ${word}`);
  }

  word(family: string, number: number): string {
    const found = this.words(family).find((word) => this.number(family, word) === number);
    return known(found, `${family} ${number}`);
  }

  /** A message from C++, with the members in it named as JavaScript names them. */
  translated(message: string): string {
    return message.replace(/\b[a-z]+(_[a-z0-9]+)+\b/g, (name) =>
      this.#keys.has(camelCase(name)) ? camelCase(name) : name,
    );
  }
}
