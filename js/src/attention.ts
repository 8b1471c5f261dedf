// `attend` with its outputs made for the caller.
import { asObject, refuse } from "./arguments.js";
import type { Context } from "./context.js";
import { ArgumentError } from "./errors.js";
import type { Attend } from "./operations.js";
import { run } from "./run.js";
import type { HostTensor } from "./tensor.js";
import { asView, channelsOf, spanOf } from "./view.js";

export interface AttentionArguments<Data extends ArrayBufferView = ArrayBufferView>
  extends Omit<Attend, "kind" | "q" | "out" | "lse"> {
  /** [B, H, S, D] */
  q: HostTensor<Data>;
  returnLse?: boolean;
}

export interface AttentionResult<Data extends ArrayBufferView = ArrayBufferView> {
  /** [B, H, S, Dv], dense, in an array of q's type. */
  out: HostTensor<Data>;
  /** [B, H, S], with `returnLse`. */
  lse?: HostTensor<Float32Array>;
}

/** @internal */
export async function attention<Data extends ArrayBufferView>(
  context: Context,
  given: AttentionArguments<Data>,
): Promise<AttentionResult<Data>> {
  const { returnLse = false, ...members } = asObject("attention: the argument", given);
  if (typeof returnLse !== "boolean") refuse("attention: returnLse", returnLse, "true or false");
  const taken = ["kind", "out", "lse"].find((key) => key in members);
  if (taken) throw new ArgumentError(`attention: ${taken} is for run; attention makes its outputs`);
  const [q, v] = [asView("attention: q", given.q), asView("attention: v", given.v)];
  if (!q.bytes) throw new ArgumentError("attention: q has no data; run takes queries in a buffer");

  const rows = q.shape.slice(0, -1);
  const out = { dtype: q.dtype, shape: [...rows, channelsOf(v)] };
  const lse = { dtype: "f32" as const, shape: rows };
  const call = { ...members, kind: "attend" };
  // Nonsense is refused before memory is taken for it.
  context.planner.explain(context.planner.read({ ...call, out }).fields);
  const TypedArray = given.q.data.constructor as new (memory: ArrayBuffer) => Data;
  const result: AttentionResult<Data> = {
    out: { ...out, data: new TypedArray(new ArrayBuffer(spanOf(out).end)) },
  };
  if (returnLse) result.lse = { ...lse, data: new Float32Array(new ArrayBuffer(spanOf(lse).end)) };
  await run(context, context.planner.read({ ...call, ...result }));
  return result;
}
