// The user's own spelling of numbers and dates: read by the service, by the rules of a book, and written back in CSV.

import { read } from "./api.js";
import { element } from "./dom.js";

/** That of the browser's language. It settles only what the cells themselves leave open, such as 1,250. */
export const DECIMAL = (0.5).toLocaleString().includes(",") ? "comma" : "point";

const pending = new Set();

/** For each text: the plain `text` that it stands for, or that it is `missing`, or the `error` that it is ambiguous. */
export function respell(texts, dateOrder, mayBeLists) {
  const body = JSON.stringify({ texts, usual_decimal: DECIMAL, date_order: dateOrder, may_be_lists: mayBeLists });
  return read("/cells.json", { method: "POST", body, headers: { "Content-Type": "application/json" } });
}

/** Keeps the request from being sent, or shown in another view, until this reading is in it. */
export function awaited(reading) {
  pending.add(reading);
  return reading.finally(() => pending.delete(reading));
}

export const allRead = () => Promise.allSettled(pending);

/** A form's settings for reading a file, as pairs. `columns` and `units` have an entry between each two semicolons. */
export const queryOf = (form) =>
  [...new FormData(form)]
    .flatMap(([name, text]) => (/^(columns|units)$/.test(name) ? text.split(";") : [text]).map((each) => [name, each.trim()]))
    .filter(([, text]) => text);

function csvCell(cell) {
  if (typeof cell === "number") return DECIMAL === "comma" ? `${cell}`.replace(".", ",") : cell;
  const text = `${cell ?? ""}`;
  const isFormula = /^\s*[=+\-@＝＋－＠]/.test(text) && !/^[-+][\d.,]+(e[-+]?\d+)?%?$/i.test(text);
  return text && `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** As a book's results are written: text is quoted and never a formula, and decimal commas go with semicolons. */
export function saveCsv(name, rows) {
  const text = rows.map((cells) => cells.map(csvCell).join(DECIMAL === "comma" ? ";" : ",") + "\r\n").join("");
  save(`${name}.csv`, /[^\0-~]/.test(text) ? `\ufeff${text}` : text);
}
