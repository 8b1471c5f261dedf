// One call from start to finish, on tensors in typed arrays or in buffers.
import { Binding } from "./binding.js";
import type { Context } from "./context.js";
import { ArgumentError, FovealError } from "./errors.js";
import type { Fields } from "./fields.js";
import type { Gpu } from "./gpu.js";
import type { Call } from "./planner.js";
import { Staging } from "./staging.js";
import { usage } from "./usage.js";
import { asView, holdsIntegers, spanOf, type View, withoutData, withRoundedTable } from "./view.js";

function validate({ planner }: Context, fields: Fields): void {
  const homeless = fields.views().find((view) => !view.buffer && !view.bytes && spanOf(view).end);
  if (homeless) throw new ArgumentError(`${homeless.name} has neither a buffer nor data`);
  // With lengths, pages and indices in sight, an error can name the very element.
  planner.outputs(fields.mapViews((view) => (holdsIntegers(view) ? view : withoutData(view))));
}

// For a caller who gave no status word: one of Foveal's own, whose faults become errors.
function withStatus({ subject, fields }: Call, word: Int32Array): Fields {
  const mayFault = fields.views().some(holdsIntegers) || fields.values.has("maxVisibleKeys");
  if (!mayFault || !fields.struct.members.has("status") || fields.values.has("status"))
    return fields;
  return fields.with("status", asView(`${subject}: status`, { data: word, shape: [1] }));
}

async function execute(context: Context, subject: string, fields: Fields): Promise<void> {
  const { gpu, planner, pipelines } = context;
  const plan = planner.prepare(fields, "this shape");
  let scratch: GPUBuffer | undefined;
  let binding: Binding | undefined;
  try {
    const commands = await gpu.watch(subject, () => {
      scratch = gpu.createBuffer(`${subject}: the scratch`, usage.storage, plan.scratchBytes);
      return planner.commands(plan, fields, scratch, 0);
    });
    const programs = commands.dispatches.map(({ program }) => program);
    await pipelines.compile(subject, programs);
    const bound = await gpu.watch(subject, () => new Binding(context, subject, commands));
    binding = bound;
    // Waiting for each slice lets other programs, such as the desktop, have the GPU in between.
    for (let slice = 0; slice < bound.sliceCount; ++slice) {
      await gpu.watch(subject, () => gpu.submit((encoder) => bound.recordSlice(encoder, slice)));
      await gpu.device.queue.onSubmittedWorkDone();
    }
    gpu.checkAlive(subject);
  } finally {
    binding?.destroy();
    scratch?.destroy();
    planner.release(plan);
  }
}

// WebGPU's own message would name a buffer by its label, if it has one.
async function blameBuffer(gpu: Gpu, views: View[], cause: unknown): Promise<unknown> {
  if (cause?.constructor !== FovealError) return cause;
  for (const { name, buffer } of views) {
    if (!buffer?.size || (await gpu.canUse(buffer))) continue;
    const message = `${name} is in a buffer that is destroyed, mapped or of another device`;
    return new ArgumentError(message, { cause });
  }
  return cause;
}

export async function run(context: Context, given: Call): Promise<void> {
  const call = { ...given, fields: given.fields.mapViews(withRoundedTable) };
  const { gpu, planner } = context;
  const { subject } = call;
  gpu.checkAlive(subject);
  validate(context, call.fields);
  const faults = new Int32Array(1);
  const fields = withStatus(call, faults);
  const staging = new Staging(gpu);
  try {
    await gpu.watch(subject, () => staging.upload(fields.views()));
    const staged = fields.mapViews((view) => staging.twinOf(view));
    const outputs = planner.outputs(staged);
    await execute(context, subject, staged);

    const status = fields === call.fields ? undefined : (staged.values.get("status") as View);
    const isStatus = ({ buffer }: { buffer: GPUBuffer }) => buffer === status?.buffer;
    const [deliverStatus, deliverResults] = await Promise.all([
      staging.download(subject, outputs.filter(isStatus)),
      staging.download(
        subject,
        outputs.filter((output) => !isStatus(output)),
      ),
    ]);
    deliverStatus();
    if (faults[0])
      throw new ArgumentError(`${subject}: ${planner.describeFaults(faults[0], staged)}`);
    deliverResults();
  } catch (error) {
    throw await blameBuffer(gpu, call.fields.views(), error);
  } finally {
    staging.destroy();
  }
}
