// A section of the page, whose work runs in a Worker of its own so that it can be stopped.

export class Task {
  #section;

  constructor(id) {
    this.#section = document.getElementById(id);
  }

  find(selector) {
    return this.#section.querySelector(selector);
  }

  say(text, verdict = "") {
    Object.assign(this.find(".summary"), { textContent: text, className: `summary ${verdict}` });
  }

  showProgress(done, total) {
    Object.assign(this.find("progress"), { max: total, value: done });
  }

  /** Calls `start` with the value of the button that is pressed. */
  onStart(start) {
    for (const button of this.#section.querySelectorAll(".start"))
      button.addEventListener("click", () => start(button.value));
  }

  /** Runs a job of worker.mjs, which reports to `onReport`, and then says how that ended. */
  async run(job, given, onReport, onResult) {
    const worker = new Worker(new URL("./worker.mjs", import.meta.url), { type: "module" });
    const finished = new AbortController();
    this.#setRunning(true);
    try {
      const result = await new Promise((resolve, reject) => {
        const stop = () => reject(new Error("Stopped."));
        this.find(".stop")?.addEventListener("click", stop, { signal: finished.signal });
        worker.onerror = ({ message }) => reject(new Error(message ?? "The worker did not load."));
        worker.onmessage = ({ data }) => {
          if ("report" in data) onReport(data.report);
          else if ("error" in data) reject(new Error(data.error));
          else resolve(data.result);
        };
        worker.postMessage({ job, given });
      });
      onResult(result);
    } catch (error) {
      this.say(error.message, "failed");
    } finally {
      finished.abort();
      worker.terminate();
      this.#setRunning(false);
    }
  }

  // One task at a time, or they would spoil each other's timings.
  #setRunning(isRunning) {
    this.#section.ariaBusy = String(isRunning);
    for (const button of document.querySelectorAll(".start")) button.disabled = isRunning;
    for (const part of this.#section.querySelectorAll(".stop, progress")) part.hidden = !isRunning;
    this.find("progress")?.removeAttribute("value");
  }
}
