// A WebAssembly module of Foveal's, which needs next to nothing from a system.
import { Abi } from "./abi.js";
import { FovealError, OutOfMemoryError } from "./errors.js";

/** The bytes, the compiled module, or where to fetch them. */
export type WasmSource = URL | string | BufferSource | WebAssembly.Module;

interface NodeProcess {
  getBuiltinModule(name: "node:fs/promises"): { readFile(url: URL): Promise<BufferSource> };
}

async function bytesAt(url: URL | string): Promise<BufferSource> {
  // Node cannot fetch a file, and an import of its library would upset bundlers.
  const { process } = globalThis as { process?: NodeProcess };
  if (process && String(url).startsWith("file:"))
    return process.getBuiltinModule("node:fs/promises").readFile(new URL(url));
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} answered with status ${response.status}`);
  return response.arrayBuffer();
}

/** @internal */
export async function compile(source: WasmSource): Promise<WebAssembly.Module> {
  if (source instanceof WebAssembly.Module) return source;
  try {
    const isAddress = typeof source === "string" || source instanceof URL;
    return await WebAssembly.compile(isAddress ? await bytesAt(source) : (source as BufferSource));
  } catch (cause) {
    throw new FovealError(`the WebAssembly module did not load: ${cause}`, { cause });
  }
}

interface Exports {
  memory: WebAssembly.Memory;
  malloc(size: number): number;
  free(at: number): void;
  foveal_abi_table(): number;
}

/** @internal */
export class Wasm<Own> {
  #exports!: Exports & Own;
  #abi: Abi | undefined;
  #view: DataView = new DataView(new ArrayBuffer(0));

  /** `system` adds to the WASI calls; those that nobody gives report that they do not exist. */
  async instantiate(module: WebAssembly.Module, own = {}, system = {}): Promise<void> {
    const notImplemented = 52;
    const wasi: WebAssembly.ModuleImports = {};
    for (const { name } of WebAssembly.Module.imports(module)) wasi[name] = () => notImplemented;
    const noEnvironment = (countAt: number, bytesAt: number) => {
      for (const at of [countAt, bytesAt]) this.setWord(at, 0);
      return 0;
    };
    const instance = await WebAssembly.instantiate(module, {
      env: { emscripten_notify_memory_growth: () => {}, ...own },
      wasi_snapshot_preview1: {
        ...wasi,
        environ_sizes_get: noEnvironment,
        environ_get: () => 0,
        ...system,
      },
    });
    this.#exports = instance.exports as unknown as Exports & Own;
  }

  get exports(): Exports & Own {
    return this.#exports;
  }

  get abi(): Abi {
    this.#abi ??= new Abi(this.text(this.#exports.foveal_abi_table()));
    return this.#abi;
  }

  /** This and `bytes` last until the module next allocates. */
  get view(): DataView {
    const { buffer } = this.#exports.memory;
    if (this.#view.buffer !== buffer) this.#view = new DataView(buffer);
    return this.#view;
  }

  bytes(at: number, size?: number): Uint8Array {
    return new Uint8Array(this.#exports.memory.buffer, at >>> 0, size);
  }

  word(at: number): number {
    return this.view.getUint32(at >>> 0, true);
  }

  setWord(at: number, value: number): void {
    this.view.setUint32(at >>> 0, value, true);
  }

  text(at: number): string {
    return new TextDecoder().decode(this.bytes(at, this.bytes(at).indexOf(0)));
  }

  /** Zeros, which the caller frees. */
  allocate(size: number): number {
    const at = size < 2 ** 31 ? this.#exports.malloc(Math.max(size, 1)) >>> 0 : 0;
    if (at === 0) throw new OutOfMemoryError(`WebAssembly has no room for ${size} more bytes`);
    this.bytes(at, size).fill(0);
    return at;
  }

  /** A copy with a zero after it, which the caller frees. */
  store(contents: Uint8Array | string): number {
    const bytes = typeof contents === "string" ? new TextEncoder().encode(contents) : contents;
    const at = this.allocate(bytes.length + 1);
    this.bytes(at, bytes.length).set(bytes);
    return at;
  }
}
