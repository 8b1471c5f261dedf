// Checks of what JavaScript lets a caller get wrong and C does not. A `name` starts the message.
import { ArgumentError } from "./errors.js";

function inWords(value: unknown): string {
  if (value === undefined) return "missing";
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (Object(value) !== value) return String(value);
  const type = (value as object).constructor?.name || "Object";
  return `${/^[AEIO]/.test(type) ? "an" : "a"} ${type}`;
}

export function refuse(name: string, value: unknown, wanted: string): never {
  throw new ArgumentError(`${name} is ${inWords(value)}, but must be ${wanted}`);
}

export function asInteger(
  name: string,
  value: unknown,
  least = Number.MIN_SAFE_INTEGER,
  most = Number.MAX_SAFE_INTEGER,
): number {
  if (typeof value !== "number" || !Number.isSafeInteger(value)) refuse(name, value, "an integer");
  if (value < least) refuse(name, value, `at least ${least}`);
  if (value > most) refuse(name, value, `at most ${most}`);
  return value;
}

export function asChoice<Word extends string>(
  name: string,
  value: unknown,
  words: readonly Word[],
): Word {
  if (words.includes(value as Word)) return value as Word;
  refuse(name, value, `one of ${words.map(inWords).join(", ")}`);
}

export function asList<Item>(
  name: string,
  value: unknown,
  asItem: (name: string, item: unknown) => Item,
): Item[] {
  if (!Array.isArray(value)) refuse(name, value, "an array");
  return Array.from(value, (item, index) => asItem(`${name}[${index}]`, item));
}

export function asObject(name: string, value: unknown, wanted = "an object") {
  if (Object.prototype.toString.call(value) !== "[object Object]") refuse(name, value, wanted);
  return value as Record<string, unknown>;
}

export function checkKeys(prefix: string, given: object, known: readonly string[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new ArgumentError(`${prefix}${unknown} is unknown; the keys are ${known.join(", ")}`);
}

// Node has no global WebGPU classes to compare with.
export function hasMethod(value: unknown, method: string): boolean {
  return typeof (value as Record<string, unknown> | undefined)?.[method] === "function";
}
