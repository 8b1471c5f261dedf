// Checks a caller's object against a C struct, and keeps a copy that later changes cannot reach.
import type { Abi, Struct } from "./abi.js";
import { asChoice, asInteger, asList, asObject, checkKeys, refuse } from "./arguments.js";
import { ArgumentError } from "./errors.js";
import { asView, type View } from "./view.js";

export type Value = number | string | View | Fields | Value[];

export class Fields {
  constructor(
    readonly struct: Struct,
    readonly values = new Map<string, Value>(),
  ) {}

  with(key: string, value: Value): Fields {
    return new Fields(this.struct, new Map(this.values).set(key, value));
  }

  mapViews(change: (view: View) => View): Fields {
    const changed = (value: Value): Value => {
      if (typeof value !== "object") return value;
      if (Array.isArray(value)) return value.map(changed);
      return value instanceof Fields ? value.mapViews(change) : change(value);
    };
    const entries = [...this.values].map(([key, value]) => [key, changed(value)] as const);
    return new Fields(this.struct, new Map(entries));
  }

  views(): View[] {
    const found: View[] = [];
    this.mapViews((view) => {
      found.push(view);
      return view;
    });
    return found;
  }
}

// What a caller does not give, since it follows from the rest.
const derivedKeys = ["operation", "structSize", "reserved", "alignment", "partCount"];

// C takes zero for their default, so the smallest normal number stands for zero itself.
const smallestFloat = 2 ** -126;
const zeroIsMeant = [
  "foveal_attend.scale",
  "foveal_qwen_sparse.scale",
  "foveal_onnx_attention.scale",
  "foveal_onnx_group_query_attention.qNormEpsilon",
  "foveal_onnx_group_query_attention.kNormEpsilon",
  "foveal_onnx_multi_head_attention.maskFilterValue",
  "foveal_rms_norm.eps",
];

export function keysOf(struct: Struct): string[] {
  const keys = [...struct.members.keys()].map((key) => (key === "twoSidedWindow" ? "window" : key));
  return [...new Set(keys)].filter((key) => !derivedKeys.includes(key));
}

/** The type that a pointer member has a list of. */
export function pointee(type: string): string | undefined {
  return /^const (foveal_\w+)\*$/.exec(type)?.[1];
}

function asValue(abi: Abi, type: string, name: string, value: unknown): Value {
  switch (type) {
    case "foveal_tensor":
      return asView(name, value);
    case "bool":
      return typeof value === "boolean" ? Number(value) : refuse(name, value, "true or false");
    case "uint32_t":
      return asInteger(name, value, 0, 2 ** 32 - 1);
    case "int64_t":
      return asInteger(name, value);
    case "float":
      if (typeof value === "number" && Number.isFinite(Math.fround(value))) return value;
      return refuse(name, value, "a finite float32 number");
    case "double":
      return typeof value === "number" ? value : refuse(name, value, "a number");
    case "const char*":
      return typeof value === "string" ? value : refuse(name, value, "a string");
  }
  if (abi.isStruct(type)) return asFields(abi, type, `${name}.`, asObject(name, value));
  const itemType = pointee(type);
  if (itemType) return asList(name, value, (at, item) => asValue(abi, itemType, at, item));
  const family = type.replace("foveal_", "");
  return abi.number(family, asChoice(name, value, abi.words(family)));
}

function twoSidedWindow(abi: Abi, name: string, sides: unknown, wanted: string): Fields {
  if (!Array.isArray(sides) || sides.length !== 2) refuse(name, sides, wanted);
  const [left, right] = asList(name, sides, (at, side) => asInteger(at, side, -1));
  return asFields(abi, "foveal_two_sided_window", `${name}.`, { enabled: true, left, right });
}

function addDerived(abi: Abi, { struct, values }: Fields, prefix: string): void {
  if (struct.members.has("structSize")) values.set("structSize", struct.size);
  for (const key of ["window", "maxVisibleKeys"])
    if (values.has(key)) asInteger(prefix + key, values.get(key), 1);
  if (values.has("queryOffset") || values.has("queryOffsets"))
    values.set("alignment", abi.number("align", "to_offset"));
  if (!struct.members.has("partCount")) return;
  const [outputs, lses] = ["outputs", "lses"].map((key) => (values.get(key) as Value[])?.length);
  if (outputs !== lses) {
    throw new ArgumentError(
      `${prefix}there are ${outputs ?? 0} outputs and ${lses ?? 0} lses; each part needs both`,
    );
  }
  values.set("partCount", outputs ?? 0);
}

/** `prefix` starts the name of each member in an error. */
export function asFields(abi: Abi, type: string, prefix: string, given: object): Fields {
  const fields = new Fields(abi.struct(type));
  checkKeys(prefix, given, keysOf(fields.struct));
  for (const key of keysOf(fields.struct)) {
    const value = (given as Record<string, unknown>)[key];
    const member = fields.struct.members.get(key);
    if (value === undefined) continue;
    if (!member || (key === "window" && Array.isArray(value))) {
      const wanted = `${member ? "a number or " : ""}[left, right]`;
      fields.values.set("twoSidedWindow", twoSidedWindow(abi, prefix + key, value, wanted));
      continue;
    }
    const checked = asValue(abi, member.type, prefix + key, value);
    const isZero = zeroIsMeant.includes(`${type}.${key}`) && Math.fround(Number(checked)) === 0;
    fields.values.set(key, isZero ? smallestFloat : checked);
  }
  addDerived(abi, fields, prefix);
  return fields;
}
