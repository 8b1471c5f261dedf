// The caller's GPUDevice, with WebGPU's ways of failing turned into Foveal's errors.
import { DeviceLostError, FovealError, OutOfMemoryError } from "./errors.js";
import { usage } from "./usage.js";

// A kernel may load the whole vector that a tensor ends in.
const vectorBytes = 16;

function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

// Apart from the class, so that the device's promise keeps nothing else alive.
function watchForLoss(device: GPUDevice): { info?: GPUDeviceLostInfo } {
  const loss = {};
  device.lost.then((info) => Object.assign(loss, { info }));
  return loss;
}

export class Gpu {
  readonly #loss: { info?: GPUDeviceLostInfo };

  constructor(readonly device: GPUDevice) {
    this.#loss = watchForLoss(device);
  }

  checkAlive(subject: string): void {
    const { info } = this.#loss;
    if (info)
      throw new DeviceLostError(`${subject}: the device is lost: ${info.message || info.reason}`);
  }

  /** Runs `body` at once. Its errors reach neither the caller's scopes nor its listeners. */
  async watch<Result>(subject: string, body: () => Result): Promise<Result> {
    const { device } = this;
    device.pushErrorScope("validation");
    device.pushErrorScope("out-of-memory");
    let result: Result;
    let errors: Promise<(GPUError | null)[]>;
    try {
      result = body();
    } finally {
      errors = Promise.all([device.popErrorScope(), device.popErrorScope()]);
    }
    const [memory, validation] = await errors;
    this.checkAlive(subject);
    if (memory) throw new OutOfMemoryError(`${subject}: ${memory.message}`);
    if (validation) throw new FovealError(`${subject}: ${validation.message}`);
    return result;
  }

  /** `name` starts an error. */
  createBuffer(name: string, flags: number, contents: number | Uint8Array): GPUBuffer {
    const isGiven = typeof contents !== "number";
    const size = roundUp(Math.max(isGiven ? contents.length : contents, 1), vectorBytes);
    const { maxBufferSize } = this.device.limits;
    if (size > maxBufferSize) {
      throw new OutOfMemoryError(
        `${name} needs a buffer of ${size} bytes, and the device's limit is ${maxBufferSize}`,
      );
    }
    try {
      const descriptor = { label: name, size, usage: flags, mappedAtCreation: isGiven };
      const buffer = this.device.createBuffer(descriptor);
      if (!isGiven) return buffer;
      new Uint8Array(buffer.getMappedRange()).set(contents);
      buffer.unmap();
      return buffer;
    } catch (cause) {
      if (!(cause instanceof RangeError)) throw cause;
      throw new OutOfMemoryError(`${name} needs ${size} bytes: ${cause.message}`, { cause });
    }
  }

  submit(encode: (encoder: GPUCommandEncoder) => void): void {
    const encoder = this.device.createCommandEncoder();
    encode(encoder);
    this.device.queue.submit([encoder.finish()]);
  }

  /** The buffer has COPY_SRC usage, and a size that is a multiple of 4. */
  async read(subject: string, buffer: GPUBuffer, begin: number, end: number): Promise<Uint8Array> {
    const start = begin - (begin % 4);
    const size = roundUp(end - start, 4);
    const copy = await this.watch(subject, () => {
      const made = this.createBuffer(subject, usage.mapRead | usage.copyDestination, size);
      this.submit((encoder) => encoder.copyBufferToBuffer(buffer, start, made, 0, size));
      return made;
    });
    try {
      await copy.mapAsync(usage.mapRead);
      return new Uint8Array(copy.getMappedRange(), begin - start, end - begin).slice();
    } catch (cause) {
      if ((cause as Error).name !== "AbortError") throw cause;
      throw new DeviceLostError(`${subject}: the device was lost during the call`, { cause });
    } finally {
      copy.destroy();
    }
  }

  /** WebGPU shows that a buffer is destroyed, mapped or foreign only when it is submitted. */
  async canUse(buffer: GPUBuffer): Promise<boolean> {
    const { device } = this;
    device.pushErrorScope("validation");
    const layout = this.bindGroupLayout(["storage"]);
    const entries = [{ binding: 0, resource: { buffer, size: 4 } }];
    this.submit((encoder) => {
      const pass = encoder.beginComputePass();
      pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
      pass.end();
    });
    return (await device.popErrorScope()) === null;
  }

  bindGroupLayout(types: GPUBufferBindingType[]): GPUBindGroupLayout {
    const computeStage = 4;
    return this.device.createBindGroupLayout({
      entries: types.map((type, binding) => ({
        binding,
        visibility: computeStage,
        buffer: { type },
      })),
    });
  }
}
