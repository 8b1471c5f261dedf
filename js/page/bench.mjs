import { chart } from "./chart.mjs";
import { Task } from "./task.mjs";

const groups = [
  {
    title: "Prefill",
    unit: "GFLOP/s",
    figure: (row) => 1e3 * row.tflops,
    workloads: ["prefill-1k", "prefill-window", "block-prefill", "topk-prefill"],
  },
  {
    title: "Decode",
    unit: "GB/s",
    figure: (row) => row.gigabytes_per_second,
    workloads: ["decode-32k", "decode-int8", "block-decode", "topk-decode"],
  },
];
// Even shrunk, all of them would take a software GPU minutes.
const softwareWorkloads = ["prefill-1k", "topk-prefill", "decode-32k", "block-decode"];

function chartsOf(rows) {
  return groups.flatMap((group) => {
    const own = rows.filter(({ name }) => group.workloads.includes(name));
    return own.length > 0 ? chart(group, own) : [];
  });
}

export function setUpBench(isSoftware) {
  const workloads = isSoftware ? softwareWorkloads : groups.flatMap((group) => group.workloads);
  const task = new Task("bench");
  task.onStart(() => {
    const rows = [];
    const show = () => {
      task.find(".charts").replaceChildren(...chartsOf(rows));
      if (rows.length < workloads.length)
        task.say(`${rows.length + 1} of ${workloads.length}: ${workloads[rows.length]}`);
    };
    const add = (row) => {
      task.showProgress(rows.push(row), workloads.length);
      show();
    };
    const finish = () => {
      const right = rows.filter((row) => row.passed).length;
      const verdict = right === rows.length ? "passed" : "failed";
      task.say(`${right} of ${rows.length} ran and agree with the reference`, verdict);
    };
    show();
    task.run("bench", workloads, add, finish);
  });
}
