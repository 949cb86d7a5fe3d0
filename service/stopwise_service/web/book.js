// A book, dropped on the page or chosen from disk: its progress, its failed rows and its results to download.

import { Problem, call, patiently, read, submit } from "./api.js";
import { $, element, excerpt, say } from "./dom.js";
import { showProblem } from "./errors.js";
import { ends, figure, halfWidth } from "./format.js";
import { keep, recall } from "./kept.js";

const MOST_FAILED = 100; // rows on show; the download has them all
const MOST_PRICED = 10;
const ROWS_AT_ONCE = 500;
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
    say("#book .notice", problem.message);
    if (problem.status === 401) showProblem(problem);
  }
};

async function send(chosen) {
  if (running) throw new Problem({ detail: `${chosen.name} was not sent: cancel this book first, or wait for its end.` });
  file = chosen;
  const spellings = [...new FormData($("#spellings"))].filter(([, value]) => value);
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
  $("#download").hidden = $("#spellings").hidden = $("#close-book").hidden = true;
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
    $("#download").hidden = false;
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
  const [failed, priced] = [[], []];
  for (let offset = 0; !offset || failed.length < Math.min(counts.failed, MOST_FAILED); offset += ROWS_AT_ONCE) {
    const { items } = await patiently(() => read(path(`?offset=${offset}&limit=${ROWS_AT_ONCE}`)), showTrouble);
    if (!items.length) break;
    failed.push(
      ...items
        .filter((item) => item.status === "failed")
        .map(({ id, error }) => [id, error.errors.map((each) => each.detail).join(" ") || error.detail]),
    );
    priced.push(...items.filter((item) => item.result));
  }
  $("#spellings").hidden = !file || !failed.some(([, why]) => /decimal|date.order/.test(why));
  const figures = ({ id, result: { price, interval, converged } }) => [
    id,
    figure(price, halfWidth(interval)),
    ...ends(interval),
    converged ? "met" : "not met",
  ];
  $("#book-rows").replaceChildren(
    excerpt("Failed rows", counts.failed, ["Id", "Why"], failed.slice(0, MOST_FAILED), "prose failed"),
    excerpt(
      "Priced rows",
      counts.succeeded,
      ["Id", "Price", "Low", "High", "Tolerance"],
      priced.slice(0, MOST_PRICED).map(figures),
    ),
  );
}

/** A plain link could not send the key. */
async function download() {
  const response = await call(path(`?format=csv&decimal=${book.decimal || "point"}`), { signal: null });
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `${book.name.replace(/\.\w+$/, "")}-prices.csv` }).click();
  URL.revokeObjectURL(href);
}

export const resume = showingProblems(() => !book && recall("book") && watch(recall("book")));

const take = showingProblems((files) => {
  $("#book").hidden = false;
  if (files.length > 1) throw new Problem({ detail: "Drop one book at a time." });
  return send(files[0]);
});
const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  take([...event.dataTransfer.files]);
});
$("#choose-book").onclick = () => $("#book-file").click();
$("#book-file").onchange = ({ target }) => {
  take([...target.files]);
  target.value = ""; // so that the same file, once mended, can be chosen again
};
$("#send-again").onclick = showingProblems(() => send(file));
$("#cancel-book").onclick = showingProblems(() => call(path("/cancel"), { method: "POST" }));
$("#download").onclick = showingProblems(download);
$("#close-book").onclick = () => {
  keep("book");
  $("#book").hidden = true;
  $("#choose-book").focus();
};
