// A book, dropped on the page or chosen from disk: its progress, its failed rows and its results to download.

import { Problem, SILENT, call, patiently, read, submit } from "./api.js";
import { $, element, excerpt, say } from "./dom.js";
import { showProblem } from "./errors.js";
import { csvButton } from "./downloads.js";
import { ends, figure, halfWidth, percent, withError, words } from "./format.js";
import { keep, recall } from "./kept.js";
import { DECIMAL, queryOf, save } from "./spelling.js";

const MOST_SHOWN = 100; // rows of each table; the download has them all
const MOST_READ = 5000; // a result is some 10 kB, so a larger book is not read whole
const SHIFTS = ["spot_shift", "volatility_shift"];
let file; // kept so that it can be sent again with another spelling
let book; // `id`, `name` and `decimal`
let running = false;

const showTrouble = () => say("#book .badge", "The server is not answering. Trying again…");
const path = (rest = "") => `/v1/batches/${book.id}${rest}`;

const showingProblems = (action) => async (event) => {
  say("#book .notice", "");
  try {
    await action(event);
  } catch (problem) {
    say("#book .notice", problem.message).dataset.status = problem.status;
    $("#book-reading").open ||= problem.status === 422;
    if (problem.status === 401) showProblem(problem);
  }
};

// A message goes when its cause does.
addEventListener("answered", () => $("#book .notice").textContent === SILENT && say("#book .notice", ""));
$("#key").addEventListener("input", () => $("#book .notice").dataset.status === "401" && say("#book .notice", ""));

async function send(chosen) {
  if (running) throw new Problem({ detail: `${chosen.name} was not sent: cancel this book first, or wait for its end.` });
  if (chosen !== file) $("#spellings").reset(); // how one file is spelt says nothing of the next
  file = chosen;
  const spellings = queryOf($("#spellings"));
  Object.assign($("#book-reading"), { hidden: false, open: spellings.length > 0 });
  const type = /\.json$/i.test(file.name) ? "application/json" : "text/csv";
  keep("book");
  await watch({ name: file.name, decimal: $("#spellings").decimal.value }, async () => {
    $("#book").scrollIntoView({ block: "nearest" });
    const query = new URLSearchParams([["limit", 0], ...spellings]);
    book.id = (await submit(`/v1/batches?${query}`, file, type, showTrouble)).id;
    keep("book", book);
  });
}

async function watch(next, queue) {
  [book, running] = [next, true];
  $("#book").hidden = false;
  $("#book h2 small").textContent = book.name;
  $("#book progress").value = 0;
  $("#book-rows").replaceChildren();
  $("#download").hidden = $("#book-report").hidden = $("#close-book").hidden = true;
  say("#book .badge", "Sending…").classList.remove("good");
  try {
    await queue?.();
    $("#cancel-book").hidden = false;
    let batch;
    for (let wait = 0; !batch?.finished_at; wait = 1) {
      batch = await patiently(() => read(path("?limit=0"), { headers: { Prefer: `wait=${wait}` } }), showTrouble);
      showCounts(batch);
    }
    $("#cancel-book").hidden = true;
    $("#download").hidden = $("#book-report").hidden = false;
    await showRows(batch.counts);
  } catch (problem) {
    if (problem.status === 404) keep("book");
    if (!book.id || problem.status === 401) book = undefined;
    say("#book .badge", "");
    throw problem;
  } finally {
    running = false;
    $("#cancel-book").hidden = true;
    $("#close-book").hidden = false;
  }
}

function showCounts({ counts: { queued, running, succeeded, failed, cancelled } }) {
  const value = succeeded + failed + cancelled;
  const max = value + queued + running;
  Object.assign($("#book progress"), { max, value });
  const parts = [`${succeeded} of ${max} priced`, failed && `${failed} failed`, cancelled && `${cancelled} cancelled`];
  say("#book .badge", parts.filter(Boolean).join(", ")).classList.toggle("good", succeeded === max);
}

async function showRows(counts) {
  const { items, totals } = await patiently(() => read(path(`?limit=${MOST_READ}`)), showTrouble);
  const priced = items.filter((item) => item.result);
  const failed = items.filter((item) => item.status === "failed");
  const warned = priced.filter(({ result }) => result.warnings.length);
  const causeOf = ({ error }) => error.errors.map((each) => each.detail).join(" ") || error.detail;
  $("#book-reading").open ||= failed.some((item) => /`(decimal|date_order)`/.test(causeOf(item)));
  if (warned.length)
    say("#book .badge", `${$("#book .badge").textContent}, ${warned.length} with warnings`).classList.remove("good");

  const shifts = SHIFTS.filter((name) => items.some(({ labels }) => typeof labels[name] === "number"));
  const rung = (labels) => shifts.map((name) => percent(labels[name]));
  const solves = priced.some(({ result }) => result.solution);
  const figures = ({ id, labels, result: { price, interval, converged, solution, warnings } }) => [
    id,
    ...rung(labels),
    ...(solves ? [solution && withError(solution.value, halfWidth(solution))] : []),
    figure(price, halfWidth(interval)),
    ...ends(interval),
    `${converged ? "met" : "not met"}${warnings.length ? ", but see its warning" : ""}`,
  ];
  const greeks = [...new Set(totals.flatMap((total) => Object.keys(total.greeks)))];
  const sums = (total) => [
    `${total.positions}${total.left_out ? `, without ${total.left_out}` : ""}`,
    ...rung(total.labels),
    figure(total.value, halfWidth(total)),
    ...ends(total),
    ...greeks.map((name) => total.greeks[name] && figure(total.greeks[name].value, total.greeks[name].std_error)),
  ];
  const part = (name, count, rows, headings, cells, ...more) =>
    excerpt(name, count, headings, rows.slice(0, MOST_SHOWN).map(cells), ...more);
  const isCut = items.length < counts.succeeded + counts.failed + counts.cancelled;
  $("#book-rows").replaceChildren(
    element(
      "p",
      { className: "notice", hidden: !isCut },
      `Only the first ${MOST_READ} rows are looked at here, and there are no totals. The CSV has every row, with its warnings.`,
    ),
    part("Failed rows", counts.failed, failed, ["Id", "Why"], (item) => [item.id, causeOf(item)], "prose failed"),
    part(
      "Warnings",
      warned.length,
      warned,
      ["Id", "Warning"],
      ({ id, result }) => [id, result.warnings.join(" ")],
      "prose warned",
    ),
    part(
      "Totals",
      totals.length,
      totals,
      ["Positions", ...shifts.map(words), "Value", "Low", "High", ...greeks.map(words)],
      sums,
      "",
      csvButton("totals", () => totals),
    ),
    part(
      "Priced rows",
      counts.succeeded,
      priced,
      ["Id", ...shifts.map(words), ...(solves ? ["Solution"] : []), "Price", "Low", "High", "Tolerance"],
      figures,
    ),
  );
}

/** A plain link could not send the key. */
async function download(from, ending) {
  const response = await call(from, { signal: null });
  save(`${book.name.replace(/\.\w+$/, "")}-${ending}`, await response.blob());
}

export const resume = showingProblems(() => !book && recall("book") && watch(recall("book")));

export const take = showingProblems((files) => {
  $("#book").hidden = false;
  if (files.length > 1) throw new Problem({ detail: "Drop one book at a time." });
  return send(files[0]);
});
$("#choose-book").onclick = () => $("#book-file").click();
$("#book-file").onchange = ({ target }) => {
  take([...target.files]);
  target.value = ""; // so that the same file, once mended, can be chosen again
};
$("#spellings").onsubmit = (event) => (event.preventDefault(), showingProblems(() => send(file))());
$("#cancel-book").onclick = showingProblems(() => call(path("/cancel"), { method: "POST" }));
$("#download").onclick = showingProblems(() => download(path(`?format=csv&decimal=${book.decimal || DECIMAL}`), "prices.csv"));
$("#book-report").onclick = showingProblems(() => download(`/books/${book.id}/report.html`, "report.html"));
$("#close-book").onclick = () => {
  keep("book");
  $("#book").hidden = true;
  $("#choose-book").focus();
};
