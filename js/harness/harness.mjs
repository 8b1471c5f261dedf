// Foveal's command line as WebAssembly, in Node or in a Worker. It runs on the package, so the one
// list of cases and the one benchmark test what is shipped.
import { compile, Wasm } from "../dist/wasm.js";
import manifest from "../package.json" with { type: "json" };
import { cAbi } from "./c_abi.mjs";

class Exit {
  constructor(status) {
    this.status = status;
  }
}

function systemCalls(wasm, words, streams) {
  const decoders = streams.map(() => new TextDecoder());
  const encoded = words.map((word) => new TextEncoder().encode(`${word}\0`));
  return {
    args_sizes_get(countAt, bytesAt) {
      wasm.setWord(countAt, encoded.length);
      wasm.setWord(
        bytesAt,
        encoded.reduce((sum, word) => sum + word.length, 0),
      );
      return 0;
    },
    args_get(listAt, bytesAt) {
      let at = bytesAt;
      for (const [index, word] of encoded.entries()) {
        wasm.setWord(listAt + 4 * index, at);
        wasm.bytes(at, word.length).set(word);
        at += word.length;
      }
      return 0;
    },
    clock_time_get(_clock, _precision, nanosecondsAt) {
      wasm.view.setBigUint64(nanosecondsAt, BigInt(Math.round(performance.now() * 1e6)), true);
      return 0;
    },
    fd_write(file, piecesAt, count, writtenAt) {
      let written = 0;
      for (let at = piecesAt; at < piecesAt + 8 * count; at += 8) {
        const piece = wasm.bytes(wasm.word(at), wasm.word(at + 4));
        streams[file - 1](decoders[file - 1].decode(piece, { stream: true }));
        written += piece.length;
      }
      wasm.setWord(writtenAt, written);
      return 0;
    },
    proc_exit(status) {
      throw new Exit(status);
    },
  };
}

let compiled;

/** Runs `foveal WORDS`, and returns its exit status. `stdout` and `stderr` are given text. */
export async function runCommand(words, { openGpu, stdout, stderr }) {
  compiled ??= await compile(new URL("./harness.wasm", import.meta.url));
  const wasm = new Wasm();
  const { imports, close } = cAbi(wasm, openGpu, manifest.version);
  const system = systemCalls(wasm, ["foveal", ...words], [stdout, stderr]);
  await wasm.instantiate(compiled, imports, system);
  try {
    await WebAssembly.promising(wasm.exports._start)();
    return 0;
  } catch (error) {
    if (error instanceof Exit) return error.status;
    throw error;
  } finally {
    close();
  }
}
