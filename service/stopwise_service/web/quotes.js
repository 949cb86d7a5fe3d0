// A chain's options as a table of text, to paste from a spreadsheet. The service reads it, as it reads a file.

import { Problem, read } from "./api.js";
import { element } from "./dom.js";
import { isPlain } from "./format.js";

const MOST_ERRORS = 3; // on show; each such row also fails in the result
/** The fields of `reading` that have a box, each with its label and an example. */
const READING = {
  right: ["Right", "call"],
  expiry: ["Expiry", "2027-01-28"],
  columns: ["Columns", "strike=K; price=Close"],
  units: ["Units", "volatility=percent"],
  date_order: ["Date order", "dmy"],
};
const quoted = (cell) => (/[\t\n"]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : `${cell ?? ""}`);

/** A single value stands for a whole column. */
function written({ labels, unread, ...own }) {
  const columns = Object.entries({ ...labels, ...own }).filter(([, cells]) => cells !== null);
  const length = Math.max(1, ...columns.map(([, cells]) => (isPlain(cells) ? 1 : cells.length)));
  const rows = Array.from({ length }, (_, row) => columns.map(([, cells]) => (isPlain(cells) ? cells : cells[row])));
  return [columns.map(([name]) => name), ...rows].map((cells) => cells.map(quoted).join("\t")).join("\n");
}

function readingOf(typed = {}) {
  const entries = (text) => text.split(";").filter((each) => each.trim());
  const filled = Object.entries(typed).filter(([, text]) => text.trim());
  return Object.fromEntries(filled.map(([name, text]) => [name, /^(columns|units)$/.test(name) ? entries(text) : text.trim()]));
}

const stateOf = (kept) => kept && kept.text + Object.values(kept.reading ?? {}).join("");
export const isUnread = (kept) => stateOf(kept) !== kept?.lastRead;

/** `kept` holds the `text` and the `reading` as typed, both as `lastRead`, the `options` they gave, and the `errors`. */
export function quotes(place, kept, edit, request) {
  const options = JSON.stringify(place.value ?? null);
  if (kept.options !== options) {
    const text = written(place.value ?? {});
    Object.assign(kept, { text, reading: {}, lastRead: text, options, errors: "" });
  }
  const question = element("p", { className: "doubt", role: "status" }, kept.errors);
  const box = element("textarea", { id: "quotes", ariaLabel: "The options, as a table", value: kept.text, spellcheck: false });
  box.oninput = () => {
    kept.text = box.value;
    edit(place.value);
  };
  // Several rows are a table of their own, and take the place of the old one.
  box.addEventListener("paste", ({ clipboardData }) => clipboardData.getData("text").trim().includes("\n") && box.select());
  /** Brings the request up to date with the text. */
  box.settle = async () => {
    if (!isUnread(kept)) return;
    const [state, body] = [stateOf(kept), new FormData()];
    body.append("request", JSON.stringify({ ...request, options: undefined, reading: readingOf(kept.reading) }));
    body.append("options", new Blob([kept.text]));
    const options = await read("/quotes.json", { method: "POST", body }).catch((problem) => {
      const [first] = problem.errors;
      throw first ? new Problem({ errors: [{ pointer: place.pointer, detail: first.detail }] }) : problem;
    });
    if (state !== stateOf(kept)) return box.settle();
    const reasons = [...new Set(options.unread)].filter(Boolean);
    const more = reasons.length > MOST_ERRORS ? [`and ${reasons.length - MOST_ERRORS} more`] : [];
    question.textContent = [...reasons.slice(0, MOST_ERRORS), ...more].join("\n");
    Object.assign(kept, { options: JSON.stringify(options), errors: question.textContent, lastRead: state });
    edit(options);
  };
  const setting = ([name, [label, placeholder]]) => {
    const input = element("input", { id: `quotes-${name}`, placeholder, value: kept.reading?.[name] ?? "", spellcheck: false });
    input.oninput = () => {
      kept.reading = { ...kept.reading, [name]: input.value };
      edit(place.value);
    };
    return element("label", { className: "field" }, element("span", {}, label), input);
  };
  const settings = element(
    "details",
    { open: Object.values(kept.reading ?? {}).some(Boolean) },
    element("summary", {}, "What the table lacks, and what its headings mean"),
    element("div", { className: "grid" }, ...Object.entries(READING).map(setting)),
  );
  const hint = "Paste a vendor's table with its headings: an option to a row, or calls and puts side by side.";
  return element("div", { className: "sheet" }, box, element("span", { className: "unit" }, hint), settings, question);
}
