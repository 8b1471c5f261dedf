// What an engine does around the package: it owns the device, its buffers and its queue.
import {
  DeviceLostError,
  Foveal,
  FovealError,
  NoDeviceError,
  OutOfMemoryError,
  requirements,
} from "../dist/index.js";

const errorFilters = ["validation", "out-of-memory", "internal"];
// Each piece of a large copy takes as much staging memory.
const pieceBytes = 64 << 20;

const roundUp = (value, multiple) => Math.ceil(value / multiple) * multiple;

export function describeAdapter({ info }) {
  const words = (...parts) => parts.filter(Boolean).join(" ");
  return {
    name: "webgpu:0",
    isSoftware: info.isFallbackAdapter,
    description: words(info.vendor, info.device || info.architecture),
    driver: info.description || "WebGPU",
  };
}

export async function requestAdapter(gpu) {
  const adapter = await gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new NoDeviceError("device: WebGPU has no adapter");
  return adapter;
}

export class Engine {
  #messages = [];
  #loss;
  #timestamps;

  constructor(foveal, info) {
    const { device } = foveal;
    Object.assign(this, { foveal, device, info });
    device.onuncapturederror = ({ error }) => this.#messages.push(error);
    device.lost.then((loss) => {
      this.#loss = loss;
    });
    for (const filter of errorFilters) device.pushErrorScope(filter);
    if (!device.features.has("timestamp-query")) return;
    this.#timestamps = {
      querySet: device.createQuerySet({ type: "timestamp", count: 2 }),
      buffer: device.createBuffer({
        size: 16,
        usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC,
      }),
    };
  }

  /** What is in `without` is not requested, so WebGPU itself refuses any use of it. */
  static async open(gpu, options) {
    const adapter = await requestAdapter(gpu);
    const wanted = requirements(adapter);
    if (options.without.includes("matrices"))
      wanted.requiredFeatures = wanted.requiredFeatures.filter((name) => !name.endsWith("matrix"));
    if (options.without.includes("subgroups")) wanted.requiredFeatures = [];
    if (options.without.includes("higherLimits")) wanted.requiredLimits = {};
    if (adapter.features.has("timestamp-query")) wanted.requiredFeatures.push("timestamp-query");
    const device = await adapter.requestDevice(wanted);
    return new Engine(await Foveal.fromDevice(device, options), describeAdapter(adapter));
  }

  /** Throws the first of WebGPU's errors since the last time. */
  async checkErrors() {
    const scopes = errorFilters.map(() => this.device.popErrorScope());
    for (const filter of errorFilters) this.device.pushErrorScope(filter);
    const errors = [...(await Promise.all(scopes)), ...this.#messages.splice(0)].filter(Boolean);
    if (this.#loss) throw new DeviceLostError(`the device is lost: ${this.#loss.message}`);
    if (errors.length === 0) return;
    const Failure = errors[0] instanceof GPUOutOfMemoryError ? OutOfMemoryError : FovealError;
    throw new Failure(`WebGPU: ${errors[0].message}`);
  }

  createBuffer(sizeBytes) {
    const size = roundUp(Math.max(sizeBytes, 1), 16);
    const { maxBufferSize } = this.device.limits;
    if (size > maxBufferSize)
      throw new OutOfMemoryError(`buffer: ${size} bytes pass the limit of ${maxBufferSize}`);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    return this.device.createBuffer({ size, usage });
  }

  async write(buffer, offset, bytes) {
    // WebGPU copies whole words only.
    if (offset % 4 !== 0 || bytes.length % 4 !== 0) {
      const words = new Uint8Array(roundUp((offset % 4) + bytes.length, 4));
      await this.read(buffer, offset - (offset % 4), words);
      words.set(bytes, offset % 4);
      return this.write(buffer, offset - (offset % 4), words);
    }
    for (let done = 0; done < bytes.length; done += pieceBytes) {
      this.device.queue.writeBuffer(buffer, offset + done, bytes.slice(done, done + pieceBytes));
      this.device.queue.submit([]);
      await this.device.queue.onSubmittedWorkDone();
    }
  }

  async read(buffer, offset, bytes) {
    for (let done = 0; done < bytes.length; done += pieceBytes) {
      const [skipped, length] = [offset % 4, Math.min(pieceBytes, bytes.length - done)];
      const size = roundUp(skipped + length, 4);
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      const copy = this.device.createBuffer({ size, usage });
      const encoder = this.device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffer, offset + done - skipped, copy, 0, size);
      this.device.queue.submit([encoder.finish()]);
      await copy.mapAsync(GPUMapMode.READ);
      bytes.set(new Uint8Array(copy.getMappedRange(), skipped, length), done);
      copy.destroy();
    }
  }

  /** Runs calls in one pass, or in one more for each later slice. Returns the seconds taken. */
  async run(bindings) {
    const passes = [[]];
    for (const binding of bindings) {
      for (let slice = 0; slice < binding.sliceCount; ++slice) {
        if (slice > 0) passes.push([]);
        passes.at(-1).push({ binding, slice });
      }
    }
    let seconds = 0;
    for (const slices of passes) seconds += await this.#runPass(slices);
    return seconds;
  }

  async #runPass(slices) {
    const { querySet, buffer } = this.#timestamps ?? {};
    const encoder = this.device.createCommandEncoder();
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
    const pass = encoder.beginComputePass(querySet ? { timestampWrites } : {});
    for (const { binding, slice } of slices) {
      if (binding.sliceCount === 1) binding.record(pass);
      else binding.recordSlice(pass, slice);
    }
    pass.end();
    if (querySet) encoder.resolveQuerySet(querySet, 0, 2, buffer, 0);
    const commands = encoder.finish();
    const start = performance.now();
    this.device.queue.submit([commands]);
    await this.device.queue.onSubmittedWorkDone();
    const waited = (performance.now() - start) / 1e3;
    if (!querySet) return waited;
    const ticks = new BigInt64Array(2);
    await this.read(buffer, 0, new Uint8Array(ticks.buffer));
    // A browser rounds its timestamps, which can leave nothing of a short pass.
    return ticks[1] > ticks[0] ? Number(ticks[1] - ticks[0]) / 1e9 : waited;
  }
}
