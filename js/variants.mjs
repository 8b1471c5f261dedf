export const patches = {
  opaque: (c) =>
    c.replace(
      /for \(var (\w+) = 0u; \1 < (\d+); \1\+\+\)/g,
      "for (var $1 = 0u; $1 < $2 + call.origin.unused; $1++)",
    ),
  big: (c) =>
    c.replace(/for \(var (\w+) = 0u; \1 < (\d+); \1\+\+\)/g, (m, a, n) =>
      n < 4 ? m : `for (var ${a} = 0u; ${a} < ${n} + call.origin.unused; ${a}++)`,
    ),
};
export const variants = {
  a: [
    ["ps", "", "P"],
    ["ps", "", "P", "opaque"],
  ],
  b: [
    ["ds", "", "P"],
    ["ds", "", "P", "opaque"],
  ],
  c: [
    ["ps", ""],
    ["ps", "key_blocks=2,teams=2"],
  ],
};
