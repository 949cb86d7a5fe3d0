// The numbers behind a table or a plot, as CSV.

import { Problem, call } from "./api.js";
import { $, element } from "./dom.js";
import { isPlain } from "./format.js";
import { save, saveCsv } from "./spelling.js";

/** An object's plain values by dotted name. An estimate's `value` goes under the estimate's own. */
function flat(value, name = "") {
  if (isPlain(value)) return [[name, value]];
  const within = (key) => (name && key === "value" ? name : [name, key].filter(Boolean).join("."));
  return Object.entries(value).flatMap(([key, inner]) => flat(inner, within(key)));
}

/** A header, and a row for each object. */
export function rowsOf(records) {
  const cells = records.map((record) => new Map(flat(record)));
  const names = new Set();
  for (const row of cells) for (const [name, value] of row) if (value != null) names.add(name);
  return [[...names], ...cells.map((row) => [...names].map((name) => row.get(name)))];
}

/** `records` gives them all at full precision, however few are on show. */
export const csvButton = (name, records) =>
  element(
    "button",
    {
      type: "button",
      className: "quiet csv",
      ariaLabel: `Download ${name} as CSV`,
      onclick: () => saveCsv(name, rowsOf(records())),
    },
    "CSV",
  );

/** The service writes it, as `stopwise report` does. */
export async function saveReport({ kind, request, result }) {
  if (kind === "portfolio" && !request.trades) {
    throw new Problem({ detail: "The server does not give back so large a request. Use `stopwise report` on its files." });
  }
  const sending = { method: "POST", body: JSON.stringify({ request, result }), headers: { "Content-Type": "application/json" } };
  save(`${kind}-report.html`, await (await call("/report.html", { ...sending, signal: null })).blob());
}

/** Puts the button in the corner of a card. */
export function offer(card, records, name = card) {
  $(`#${card} > .csv`)?.remove();
  $(`#${card}`).append(csvButton(name, records));
}
