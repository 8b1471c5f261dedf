import { Task } from "./task.mjs";

// A software GPU would take many minutes over the usual ones.
const softwareFlags = ["--check-seconds", "1", "--workload", "decode-1k"];

export function setUpReport(isSoftware) {
  const task = new Task("report");
  const text = task.find("textarea");
  task.onStart(() => {
    text.hidden = true;
    task.say("Starting…");
    const show = ({ markdown, passed }) => {
      Object.assign(text, { value: markdown, hidden: false });
      task.say(
        passed ? "All results were right." : "Some results were wrong.",
        passed ? "passed" : "failed",
      );
    };
    task.run("report", isSoftware ? softwareFlags : [], (name) => task.say(name), show);
  });
}
