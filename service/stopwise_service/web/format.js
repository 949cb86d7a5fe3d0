// Names, numbers and JSON as the page writes them.

export const words = (name) => name.replace(/[_-]/g, " ").replace(/^./, (first) => first.toUpperCase());

const decimals = (error) => (error > 0 ? Math.min(Math.max(1 - Math.floor(Math.log10(error)), 0), 12) : 6);

/** The value, down to the second digit of its error. */
export const figure = (value, error) => value.toFixed(decimals(error)).replace(/^-(?=[0.]*$)/, "");

export const halfWidth = ({ low, high }) => (high - low) / 2;

/** Rounded outwards, so that what is shown still holds the price. */
export function ends(interval) {
  const error = halfWidth(interval);
  const scale = 10 ** decimals(error);
  return [Math.floor(interval.low * scale), Math.ceil(interval.high * scale)].map((end) => figure(end / scale, error));
}

export const percent = (share) => `${Number((100 * share).toPrecision(6))}%`;

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Refuses the numbers that JavaScript would quietly change, such as a 19-digit seed. */
export function parseJson(text) {
  return JSON.parse(text, (key, value) => {
    if (Math.abs(typeof value === "number" ? value : 0) > Number.MAX_SAFE_INTEGER) {
      throw new RangeError("a number this large cannot be kept exactly in the form; send it from the JSON view");
    }
    return value;
  });
}

/** JSON that keeps whatever fits in `width` on one line. `literal` writes the leaves. */
export function layOut(value, { width = 48, literal = JSON.stringify, indent = "" } = {}) {
  if (typeof value !== "object" || value === null) return literal(value);
  const inner = { width, literal, indent: `${indent}  ` };
  const isList = Array.isArray(value);
  const parts = Object.entries(value).map(([key, item]) => (isList ? "" : `${literal(key)}: `) + layOut(item, inner));
  const [open, close] = isList ? "[]" : "{}";
  const line = open + parts.join(", ") + close;
  if (!line.includes("\n") && indent.length + line.length <= width) return line;
  return `${open}\n${parts.map((part) => inner.indent + part).join(",\n")}\n${indent}${close}`;
}
