// The method that ran, and each block of `theory` with the schema's own words for it.

import { $, element, table } from "./dom.js";
import { offer } from "./downloads.js";
import { isObject, rough, words } from "./format.js";

const MOST_ENTRIES = 3; // of a list of numbers; the whole result has the rest

export const methodOf = ({ solver }) => words(solver.method ?? "regression");

function shown(value, digits = 5) {
  if (Array.isArray(value))
    return (
      value
        .slice(0, MOST_ENTRIES)
        .map((each) => shown(each, 7))
        .join(", ") + (value.length > MOST_ENTRIES ? ",\u00a0…" : "")
    );
  return typeof value === "number"
    ? Number.isInteger(value)
      ? `${value}`
      : rough(value, digits)
    : typeof value === "boolean"
      ? value
        ? "Yes"
        : "No"
      : `${value}`;
}

function rows(block, schema, within = "") {
  const fields = schema?.fields(block);
  return Object.entries(block).flatMap(([name, value]) => {
    const field = fields?.get(name);
    if (value === null) return [];
    if (isObject(value)) return rows(value, field, `${within}${name}: `);
    if (!isObject(value[0])) return [[words(within + name), shown(value), field?.description.replaceAll("`", "")]];
    return value.map((entry) => {
      const [first, second, ...rest] = Object.values(entry).map((each) => shown(each));
      return [words(`${within}${name}: ${first}`), second, rest.join("; ")];
    });
  });
}

export function showTheory(result, schema) {
  const fields = schema.fields({});
  const blocks = Object.entries(result.theory).filter(([, block]) => isObject(block));
  const fold = ([name, block], index) => {
    const summary = element(
      "summary",
      {},
      words(name),
      element("span", {}, fields.get(name)?.members[0].description?.split("\n\n")[0]),
    );
    return element(
      "details",
      { open: !index },
      summary,
      table(["Quantity", "Value", "Meaning"], rows(block, fields.get(name)), "prose"),
    );
  };
  const note = blocks.length
    ? "The price's accuracy is its interval. These bounds are what theory promises of the method."
    : "No theoretical bound applies to this run.";
  $("#theory h2 small").textContent = methodOf(result);
  $("#theory div").replaceChildren(element("p", { className: "note" }, note), ...blocks.map(fold));
  offer("theory", () => [result.theory]);
  $("#theory").hidden = false;
}
