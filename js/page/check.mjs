import { element } from "./dom.mjs";
import { Task } from "./task.mjs";

// Each operation, key pattern and kind of cache, and some of the easiest mistakes to make.
const quickCases = [
  "fault/query-with-no-key",
  "fault/window-off-by-one",
  "fault/score-overflow",
  "fault/replay",
  "fault/trusted-lengths",
  "fault/last-partial-block-f16",
  "fault/padding-in-a-list",
  "fault/stale-scales",
  "fault/trusted-pages",
  "fault/top-k-ties",
  "merge/one-part",
  "append/packed-qkv",
  "pool/in-steps",
  "select/one-query",
];

const marks = { passed: "✓", failed: "✗", skipped: "–" };

function showResults(task, { passed, failed, skipped, results }) {
  task.say(`${passed} passed, ${failed} failed, ${skipped} skipped`, failed ? "failed" : "passed");
  for (const { case: name, verdict, reason } of results) {
    const chip = element("li", { className: verdict, title: reason }, `${marks[verdict]} ${name}`);
    task.find(".cases").append(chip);
    if (verdict === "failed")
      task.find(".failures").append(element("li", {}, `${name}: ${reason}`));
  }
}

export function setUpCheck() {
  const task = new Task("check");
  task.onStart((extent) => {
    const filters = extent === "quick" ? quickCases.flatMap((name) => ["--filter", name]) : [];
    for (const list of [".cases", ".failures"]) task.find(list).replaceChildren();
    task.say("Starting…");
    const showCase = ({ done, total, name }) => {
      task.showProgress(done, total);
      task.say(`${done + 1} of ${total}: ${name}`);
    };
    const flags = ["--kernel", "auto", ...filters];
    task.run("check", flags, showCase, (results) => showResults(task, results));
  });
}
