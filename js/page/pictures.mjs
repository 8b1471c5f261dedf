import { element } from "./dom.mjs";
import { Task } from "./task.mjs";

function paint(canvas, weights) {
  const context = canvas.getContext("2d");
  context.fillStyle = getComputedStyle(canvas).color;
  for (let query = 0; query < canvas.height; ++query) {
    const row = weights.subarray(query * canvas.width, (query + 1) * canvas.width);
    const largest = Math.max(...row);
    row.forEach((weight, key) => {
      if (!(weight > 0)) return;
      // Even the least weight shows, since the picture is of what is visible.
      context.globalAlpha = 0.25 + (0.75 * weight) / largest;
      context.fillRect(key, query, 1, 1);
    });
  }
}

export function drawPictures() {
  const task = new Task("patterns");
  const draw = ({ title, note, kernels, tokens, weights }) => {
    const seen = weights.filter((weight) => weight > 0).length;
    const share = `${Math.round((100 * seen) / weights.length)}% of all pairs`;
    const size = { width: tokens, height: tokens };
    const canvas = element("canvas", { ...size, role: "img", ariaLabel: title });
    const caption = element(
      "figcaption",
      {},
      element("strong", {}, title),
      element("small", {}, note),
      element("small", {}, share),
      element("code", {}, kernels),
    );
    task.find(".pictures").append(element("figure", {}, canvas, caption));
    paint(canvas, weights);
  };
  task.say("Compiling the kernels…");
  return task.run("patterns", undefined, draw, () => task.say(""));
}
