// Gives tensors in typed arrays twins on the device, and carries the contents between them.
import type { Gpu } from "./gpu.js";
import type { Range } from "./planner.js";
import { usage } from "./usage.js";
import { forEachRun, spanOf, type View } from "./view.js";

interface Stretch {
  memory: ArrayBufferLike;
  begin: number;
  end: number;
  views: View[];
}

// Tensors that overlap share a twin, so the planner sees them as it would in one buffer: as packed
// q, k and v, as a cache that is updated in place, or as a mistake.
function stretchesOf(views: View[]): Stretch[] {
  const parts = views.flatMap((view) => {
    if (!view.bytes?.length) return [];
    const { buffer: memory, byteOffset: begin, length } = view.bytes;
    return { memory, begin, end: begin + length, views: [view] };
  });
  const stretches: Stretch[] = [];
  for (const part of parts.sort((first, second) => first.begin - second.begin)) {
    const met = stretches.find(({ memory, end }) => memory === part.memory && part.begin < end);
    if (met) {
      met.end = Math.max(met.end, part.end);
      met.views.push(...part.views);
    } else stretches.push(part);
  }
  return stretches;
}

export class Staging {
  readonly #gpu: Gpu;
  readonly #originals = new Map<GPUBuffer, Uint8Array>();
  readonly #twins = new Map<View, View>();

  constructor(gpu: Gpu) {
    this.#gpu = gpu;
  }

  /** Outputs are copied too, as a call may leave parts of them as they were. */
  upload(all: View[]): void {
    for (const { memory, begin, end, views } of stretchesOf(all)) {
      const original = new Uint8Array(memory, begin, end - begin);
      const { name } = views[0] as View;
      const buffer = this.#gpu.createBuffer(name, usage.storage | usage.copySource, original);
      this.#originals.set(buffer, original);
      for (const view of views) {
        const offsetBytes = (view.bytes?.byteOffset ?? 0) - begin + view.offsetBytes;
        this.#twins.set(view, { ...view, bytes: undefined, buffer, offsetBytes });
      }
    }
  }

  twinOf(view: View): View {
    return this.#twins.get(view) ?? { ...view, bytes: undefined };
  }

  /** Returns a function that writes the results to the typed arrays, and cannot fail. */
  async download(subject: string, outputs: Range[]): Promise<() => void> {
    const results = await Promise.all(
      outputs
        .filter(({ buffer }) => this.#originals.has(buffer))
        .map(async ({ buffer, begin, end }) => {
          return { buffer, begin, bytes: await this.#gpu.read(subject, buffer, begin, end) };
        }),
    );
    return () => {
      for (const { buffer, begin, bytes } of results) this.#deliver(buffer, begin, bytes);
    };
  }

  // The gaps in a view are left alone: another call may be filling them.
  #deliver(buffer: GPUBuffer, begin: number, bytes: Uint8Array): void {
    const original = this.#originals.get(buffer);
    for (const twin of this.#twins.values()) {
      const [start, span] = [twin.offsetBytes - begin, spanOf(twin)];
      if (twin.buffer !== buffer || start + span.begin < 0 || start + span.end > bytes.length)
        continue;
      forEachRun(twin, (offset, size) =>
        original?.set(bytes.subarray(offset - begin, offset - begin + size), offset),
      );
    }
  }

  destroy(): void {
    for (const buffer of this.#originals.keys()) buffer.destroy();
  }
}
