// A table of workloads, with a bar for one figure of each.
import { element } from "./dom.mjs";

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const count = (number) => number.toLocaleString("en");

function timeOf({ microseconds }) {
  if (microseconds < 1e3) return `${digits.format(microseconds)} µs`;
  return `${digits.format(microseconds / 1e3)} ms`;
}

function shapeOf(row) {
  const lengths = `${count(row.q_length)} × ${count(row.kv_length)}`;
  const batch = row.batch > 1 ? `, batch ${row.batch}` : "";
  return `${lengths}${batch}, ${row.q_heads} heads of ${row.head_dim}, ${row.dtype}`;
}

function cellsOf(row, figure, largest) {
  const name = element("th", { scope: "row" }, row.name);
  if (row.failure) return [name, element("td", { colSpan: 3, className: "failed" }, row.failure)];
  name.append(element("small", {}, shapeOf(row)));
  const bar = element("span", { className: "bar" });
  bar.style.setProperty("--share", figure(row) / largest);
  const kernels = element("td", {}, element("code", {}, row.kernels));
  if (!row.passed) kernels.append(element("span", { className: "failed" }, "The result is wrong."));
  return [
    name,
    element("td", {}, bar, digits.format(figure(row))),
    element("td", {}, timeOf(row)),
    kernels,
  ];
}

export function chart({ title, unit, figure }, rows) {
  const largest = Math.max(...rows.filter((row) => !row.failure).map(figure));
  const headings = [`${title} (queries × keys)`, unit, "Time", "Kernels chosen"].map((text) =>
    element("th", { scope: "col" }, text),
  );
  const lines = rows.map((row) => element("tr", {}, ...cellsOf(row, figure, largest)));
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element("table", {}, head, element("tbody", {}, ...lines));
}
