// Foveal's C ABI on top of the package's public API, for the harness to import.
import { camelCase } from "../dist/abi.js";
import { errorsByStatus, NoDeviceError } from "../dist/errors.js";
import { describeAdapter, Engine, requestAdapter } from "./engine.mjs";
import { Handle } from "./handle.mjs";
import { Structs } from "./structs.mjs";

/** `openGpu` is given the features to do without, and returns an object like `navigator.gpu`. */
export function cAbi(wasm, openGpu, version) {
  const handles = new Map();
  const objectAt = (at) => handles.get(at).value;
  const structs = new Structs(wasm, objectAt);
  const texts = {};
  let nextHandle = 1; // Odd, and so never the address that a buffer goes by.

  const give = (resultAt, handle) => {
    nextHandle += 2;
    handles.set(nextHandle, handle);
    wasm.setWord(resultAt, nextHandle);
  };
  const release = (at) => {
    handles.get(at >>> 0)?.release();
    handles.delete(at >>> 0);
  };
  const keepText = (name, text) => {
    wasm.exports.free(texts[name] ?? 0);
    texts[name] = wasm.store(text);
    return texts[name];
  };
  const giveLayout = (resultAt, { rowOffsets, columns, blockSize }) => {
    const tensorOf = ({ data, shape }) => {
      const host = wasm.store(new Uint8Array(data.buffer));
      return { host, dtype: wasm.abi.number("dtype", "i32"), rank: shape.length, shape };
    };
    const blocks = { rowOffsets: tensorOf(rowOffsets), columns: tensorOf(columns), blockSize };
    const at = wasm.allocate(wasm.abi.struct("foveal_blocks").size);
    structs.write("foveal_blocks", at, blocks);
    const parts = [at, blocks.rowOffsets.host, blocks.columns.host];
    give(resultAt, new Handle(at, () => parts.map((part) => wasm.exports.free(part))));
  };

  let engine;
  const close = () => engine?.device.destroy();

  // These report a failure at once. WebGPU's errors in them show in the next one that waits.
  const immediate = {
    foveal_count_devices: (countAt) => wasm.setWord(countAt, 1),
    foveal_describe_device: (_, infoAt) => structs.write("foveal_device_info", infoAt, engine.info),
    foveal_explain: (_, callAt, textAt) =>
      wasm.setWord(textAt, keepText("plan", engine.foveal.explain(structs.operation(callAt)))),
    foveal_bind(preparedAt, callAt, scratchAt, offsetBytes, resultAt) {
      const needed = [];
      const keeping = (at) => needed[needed.push(handles.get(at)) - 1].value;
      const call = new Structs(wasm, keeping).operation(callAt);
      const scratch = scratchAt === 0 ? undefined : keeping(scratchAt);
      const binding = objectAt(preparedAt).bind(call, scratch, offsetBytes);
      give(resultAt, new Handle(binding, () => binding.destroy()).keep(...needed));
    },
    foveal_create_recording: (_, resultAt) => give(resultAt, new Handle([])),
    foveal_record(recordingAt, bindingAt) {
      handles.get(recordingAt).keep(handles.get(bindingAt)).value.push(objectAt(bindingAt));
    },
    foveal_reset_recording(recordingAt) {
      objectAt(recordingAt).length = 0;
      handles.get(recordingAt).releaseNeeded();
    },
    foveal_block_layout_from_mask: (maskAt, blockSize, resultAt) =>
      giveLayout(
        resultAt,
        engine.foveal.blocksFromMask(structs.read("foveal_tensor", maskAt), blockSize),
      ),
    foveal_block_layout_local_strided: (recipeAt, resultAt) =>
      giveLayout(
        resultAt,
        engine.foveal.localStridedBlocks(structs.read("foveal_local_strided", recipeAt)),
      ),
  };

  const waiting = {
    async foveal_describe_listed_device(_, infoAt) {
      const adapter = await requestAdapter(openGpu([]));
      structs.write("foveal_device_info", infoAt, describeAdapter(adapter));
    },
    async foveal_open_device(optionsAt, resultAt) {
      const given = structs.read("foveal_device_options", optionsAt) ?? {};
      const { name = "webgpu", without: featureBits, sliceSeconds } = given;
      const { maxSharedBytes, maxWorkgroupThreads } = given;
      if (!/^webgpu(:0)?$/.test(name))
        throw new NoDeviceError(`device: there is no '${name}' here, only 'webgpu'`);
      const without = ["matrices", "subgroups", "higher_limits"]
        .filter((word) => featureBits & wasm.abi.number("feature", word))
        .map(camelCase);
      const options = { without, sliceSeconds, maxSharedBytes, maxWorkgroupThreads };
      engine = await Engine.open(openGpu(without), options);
      give(resultAt, new Handle(engine));
    },
    async harness_create_buffer(_, sizeBytes, bufferAt) {
      const buffer = engine.createBuffer(sizeBytes);
      await engine.checkErrors();
      handles.set(bufferAt, new Handle(buffer, () => buffer.destroy()));
    },
    foveal_write_buffer: (bufferAt, offsetBytes, hostAt, sizeBytes) =>
      engine.write(objectAt(bufferAt), offsetBytes, wasm.bytes(hostAt, sizeBytes)),
    foveal_read_buffer: (bufferAt, offsetBytes, hostAt, sizeBytes) =>
      engine.read(objectAt(bufferAt), offsetBytes, wasm.bytes(hostAt, sizeBytes)),
    foveal_run: (_, callAt) => engine.foveal.run(structs.operation(callAt)),
    async foveal_prepare(_, signatureAt, resultAt) {
      give(resultAt, new Handle(await engine.foveal.prepare(structs.operation(signatureAt))));
    },
    async foveal_run_recording(recordingAt, secondsAt) {
      const seconds = await engine.run(objectAt(recordingAt));
      if (secondsAt !== 0) wasm.view.setFloat64(secondsAt, seconds, true);
    },
  };

  const report = (error) => {
    const [word] = Object.entries(errorsByStatus).find(([, type]) => error instanceof type) ?? [];
    keepText("error", word ? error.message : (error.stack ?? String(error)));
    return wasm.abi.number("error", word ?? "internal");
  };
  const unsigned = (values) =>
    values.map((value) => (typeof value === "bigint" ? Number(value) : value >>> 0));

  const imports = {
    foveal_version: () => keepText("version", version),
    foveal_last_error: () => texts.error,
    foveal_scratch_bytes: (at) => BigInt(objectAt(at).scratchBytes),
    foveal_slice_count: (at) => objectAt(at).sliceCount,
    foveal_block_layout_blocks: objectAt,
    harness_release: release,
  };
  for (const kind of ["device", "prepared", "binding", "recording", "block_layout"])
    imports[`foveal_release_${kind}`] = release;
  for (const [name, body] of Object.entries(immediate)) {
    imports[name] = (...values) => {
      try {
        body(...unsigned(values));
        return 0;
      } catch (error) {
        return report(error);
      }
    };
  }
  for (const [name, body] of Object.entries(waiting)) {
    imports[name] = new WebAssembly.Suspending(async (...values) => {
      try {
        // The check also keeps one case's errors from showing in the next.
        await body(...unsigned(values)).finally(() => engine?.checkErrors());
        return 0;
      } catch (error) {
        return report(error);
      }
    });
  }
  return { imports, close };
}
