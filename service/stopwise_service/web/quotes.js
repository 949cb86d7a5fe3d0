// A chain's options as a table of text, to paste from a spreadsheet. The service reads it, as it reads a file.

import { Problem, read } from "./api.js";
import { element } from "./dom.js";
import { isPlain } from "./format.js";

const MOST_ERRORS = 3; // on show; each such row also fails in the result
const quoted = (cell) => (/[\t\n"]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : `${cell ?? ""}`);

/** A single value stands for a whole column. */
function written({ labels, ...own }) {
  const columns = Object.entries({ ...labels, ...own }).filter(([, cells]) => cells !== null);
  const length = Math.max(1, ...columns.map(([, cells]) => (isPlain(cells) ? 1 : cells.length)));
  const rows = Array.from({ length }, (_, row) => columns.map(([, cells]) => (isPlain(cells) ? cells : cells[row])));
  return [columns.map(([name]) => name), ...rows].map((cells) => cells.map(quoted).join("\t")).join("\n");
}

export const isUnread = (kept) => kept?.text !== kept?.lastRead;

/** `kept` holds the `text` as typed, the text `lastRead`, the `options` that it gave, and the `errors` of its cells. */
export function quotes(place, kept, edit) {
  const options = JSON.stringify(place.value ?? null);
  if (kept.options !== options) {
    const text = written(place.value ?? {});
    Object.assign(kept, { text, lastRead: text, options, errors: "" });
  }
  const question = element("p", { className: "doubt", role: "status" }, kept.errors);
  const box = element("textarea", { id: "quotes", ariaLabel: "The options, as a table", value: kept.text, spellcheck: false });
  box.oninput = () => {
    kept.text = box.value;
    edit(place.value);
  };
  /** Brings the request up to date with the text. */
  box.settle = async () => {
    if (!isUnread(kept)) return;
    const body = kept.text;
    const sending = { method: "POST", body, headers: { "Content-Type": "text/csv" } };
    const { options, errors } = await read("/quotes.json", sending).catch((problem) => {
      const [first] = problem.errors;
      throw first ? new Problem({ errors: [{ pointer: place.pointer, detail: first.detail }] }) : problem;
    });
    if (body !== kept.text) return box.settle();
    const reasons = Object.values(errors);
    const more = reasons.length > MOST_ERRORS ? [`and ${reasons.length - MOST_ERRORS} more`] : [];
    question.textContent = [...reasons.slice(0, MOST_ERRORS), ...more].join("\n");
    Object.assign(kept, { options: JSON.stringify(options), errors: question.textContent, lastRead: body });
    edit(options);
  };
  const hint = "Paste with the headings: right, strike, expiry, and volatility, price, or bid and ask.";
  return element("div", { className: "sheet" }, box, element("span", { className: "unit" }, hint), question);
}
