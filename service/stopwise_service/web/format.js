// Names, numbers and JSON as the page writes them.

export const FINEST = 1e-7; // of a figure: people need no more digits than this

export const words = (name) => name.replace(/[_-]/g, " ").replace(/^./, (first) => first.toUpperCase());

const decimals = (error) => (error > 0 ? Math.min(Math.max(1 - Math.floor(Math.log10(error)), 0), 12) : 6);

/** The value, down to the second digit of its error. From five digits on, thousands are set apart. */
export const figure = (value, error) =>
  (value || error ? value.toFixed(decimals(error)) : "0")
    .replace(/^-(?=[0.]*$)/, "")
    .replace(/^-?\d{5,}/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

/** A number whose error is not known. */
export const rough = (value, digits = 4) => `${Number(value.toPrecision(digits))}`;

export const halfWidth = ({ low, high }) => (high - low) / 2;

/** Rounded outwards, so that what is shown still holds the price. */
export function ends(interval) {
  const error = halfWidth(interval);
  const scale = 10 ** decimals(error);
  return [Math.floor(interval.low * scale), Math.ceil(interval.high * scale)].map((end) => figure(end / scale, error));
}

export const percent = (share) => `${rough(100 * share, 6)}%`;

/** An amount down to the second digit of its error, and that error. */
export function withError(value, error) {
  const shown = Math.max(error, FINEST * Math.abs(value));
  return `${figure(value, shown)} ± ${figure(shown, shown)}`;
}

/** A date as it was given, or years. */
export const when = (time) => (typeof time === "string" ? time : `${rough(time)}y`);

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export const isPlain = (value) => typeof value !== "object" || value === null;

/** A JSON pointer, or the rest of one, as people count: `/dividends/0/time` is "Dividends › item 1 › time". */
export const spoken = (pointer) =>
  words(
    pointer
      .split("/")
      .filter(Boolean)
      .map((step) => (/^\d+$/.test(step) ? `item ${+step + 1}` : step))
      .join(" › "),
  );

/** JSON that keeps whatever fits in `width` on one line. `literal` writes the leaves. */
export function layOut(value, { width = 48, literal = JSON.stringify, indent = "" } = {}) {
  if (isPlain(value)) return literal(value ?? null);
  const inner = { width, literal, indent: `${indent}  ` };
  const isList = Array.isArray(value);
  const parts = Object.entries(value).map(([key, item]) => (isList ? "" : `${literal(key)}: `) + layOut(item, inner));
  const [open, close] = isList ? "[]" : "{}";
  const line = open + parts.join(", ") + close;
  if (!line.includes("\n") && indent.length + line.length <= width) return line;
  return `${open}\n${parts.map((part) => inner.indent + part).join(",\n")}\n${indent}${close}`;
}
