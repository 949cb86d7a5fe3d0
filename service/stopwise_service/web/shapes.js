// A value in another of its shapes, such as a flat rate as a curve, so that choosing a shape drops nothing.

import { isObject } from "./format.js";

const range = (length) => Array.from({ length }, (_, index) => index);

/** The first number that the value stands for. A correlation matrix's is beside its diagonal. */
function levelOf(value) {
  if (isObject(value)) return levelOf([value.values].flat(Infinity)[0]);
  if (Array.isArray(value)) return Array.isArray(value[0]) ? value[0][1] : levelOf(value[0]);
  return typeof value === "number" ? value : undefined;
}

function evenSteps({ start = 0, end, count }) {
  return range(count).map((step) => Number((start + ((end - start) * (step + 1)) / count).toPrecision(12)));
}

/** `count` is how many assets or factors the model has. What cannot be carried over comes as a blank that must be filled. */
export function reshaped(value, shape, count) {
  if (value === undefined || shape.fits(value)) return value;
  const level = levelOf(value);
  const each = (index) => (Array.isArray(value) ? (value[index] ?? level) : value);
  const [times, across, values] = shape.items ? [] : shape.kind === "box" ? [] : shape.core.map(([name]) => name);
  switch (shape.kind) {
    case "box":
      return level ?? "?";
    case "matrix":
      return range(count).map((row) => range(count).map((column) => (row === column ? 1 : (level ?? null))));
    case "list":
      return range(count).map(each);
    case "curve":
      return {
        [times]: value.times ?? [1],
        [across]: (value.times ?? [1]).map((_, row) => levelOf(value.values?.[row]) ?? level),
      };
    case "surface": {
      const quotes = value.times ? value.values.map((row) => [row].flat()) : [[level]];
      return { [times]: value.times ?? [1], [across]: quotes[0].map(() => null), [values]: quotes };
    }
    case "column":
      return [value.start ?? 0, value.end, value.count].every(Number.isFinite) && value.count <= 1000
        ? evenSteps(value)
        : [value.end ?? level];
    default: {
      const fields = shape.items ? new Map() : shape.fields({});
      const known = Array.isArray(value) ? { end: value.at(-1), count: value.length } : value;
      return shape.items ? [] : Object.fromEntries(Object.entries(known).filter(([name]) => fields.has(name)));
    }
  }
}
