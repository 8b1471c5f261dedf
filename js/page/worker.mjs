// The page's heavy work. A job is given its argument and a function to report progress with.
import { computePatterns } from "./patterns.mjs";

/** Gives the command's JSON, or throws its last words. */
async function command(words, onProgress = () => {}) {
  const { runCommand } = await import("../harness/harness.mjs");
  let [results, progress] = ["", ""];
  const status = await runCommand([...words, "--json"], {
    openGpu: () => navigator.gpu,
    stdout: (text) => {
      results += text;
    },
    stderr: (text) => {
      progress += text;
      onProgress(text);
    },
  });
  if (status > 1) throw new Error(progress.split("foveal: ").at(-1).trim());
  return JSON.parse(results);
}

const jobs = {
  patterns: computePatterns,

  check: (flags, report) =>
    command(["check", ...flags], (text) => {
      const [, number, total, name] = /^\[ *(\d+)\/(\d+)\] (\S+)/.exec(text) ?? [];
      if (name) report({ done: number - 1, total: Number(total), name });
    }),

  report: (flags, report) =>
    command(["report", ...flags], (text) => {
      const [, name] = /^\[ *\d+\/\d+\] (\S+)/.exec(text) ?? [];
      if (name) report(name);
    }),

  // One command for each, so that one that is too large for the GPU spoils no other.
  async bench(names, report) {
    for (const name of names) {
      await command(["bench", "--workload", name]).then(
        ({ workloads }) => report(workloads[0]),
        ({ message }) => report({ name, failure: message }),
      );
    }
  },
};

self.onmessage = ({ data: { job, given } }) =>
  jobs[job](given, (report) => postMessage({ report })).then(
    (result) => postMessage({ result }),
    (error) => postMessage({ error: error.message }),
  );
