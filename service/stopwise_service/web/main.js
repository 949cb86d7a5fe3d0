// Joins the editor, the examples, the job and the book.

import { Problem, SILENT, patiently, read } from "./api.js";
import * as book from "./book.js";
import { $, say } from "./dom.js";
import { Editor } from "./editor.js";
import { mend, showProblem, showingProblems } from "./errors.js";
import { isObject, spoken, words } from "./format.js";
import * as job from "./job.js";
import { keep, recall } from "./kept.js";
import * as portfolio from "./portfolio.js";
import { isUnread } from "./quotes.js";
import * as results from "./results.js";
import { Schema } from "./schema.js";
import { slipIn } from "./typing.js";

const FIRST_EXAMPLE = "bermudan-put";
const QUICK_GREEKS = ["vanilla", "basket", "swaption"];
const LINK = "#request=";
const COPIED_MILLISECONDS = 2000;
let editor;
let originals; // by name, the body of each example and of each link opened in this tab

/** An example also asks for the exercise if it has one to report, and for the Greeks if they come quickly. */
function withOutputs(example) {
  const { type, exercise, calls, inventory } = example.contract ?? {};
  if (inventory || exercise?.rights) return example;
  const isQuick = QUICK_GREEKS.includes(type) && example.model.type !== "market_model";
  const more = [isQuick && "greeks", (exercise || calls) && "exercise"];
  const outputs = [...new Set([...more.filter(Boolean), ...(example.outputs ?? [])])];
  return outputs.length ? { ...example, outputs } : example;
}

/** One text for one request, whatever the order of its fields. */
function canonical(body) {
  const sorted = (_, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return slipIn(body) ? body : JSON.stringify(JSON.parse(body), sorted);
}

/** A price must not be taken for that of a request edited since. */
function compare() {
  const body = canonical(editor.body);
  const differs = (other) => canonical(other) !== body || isUnread(editor.form.aside["/options"]);
  if (!job.isFromFiles()) results.markStale(job.pricedBody() !== undefined && differs(job.pricedBody()));
  $("#reset").hidden = !differs(originals[$("#example").value]);
}

function edited(pointer) {
  mend(pointer);
  keep(`draft ${$("#example").value}`, editor.draft);
  compare();
}

/** Each example keeps its own edits. */
function open(name) {
  $("#example").replaceChildren(
    ...Object.keys(originals)
      .sort()
      .map((each) => new Option(words(each).replace("Hull white", "Hull-White"), each, false, each === name)),
  );
  keep("example", name);
  editor.load(recall(`draft ${name}`) ?? { body: originals[name] });
  compare();
}

/** A link's request joins the examples, and leaves the address, so that a reload keeps the edits made to it. */
function openLink() {
  if (!location.hash.startsWith(LINK)) return;
  const links = recall("links") ?? {};
  const name = `link-${Object.keys(links).length + 1}`;
  originals[name] = links[name] = new URLSearchParams(location.hash.slice(1)).get("request");
  keep("links", links);
  history.replaceState(null, "", location.pathname + location.search);
  open(name);
}

/** Over plain HTTP to another machine a browser keeps its clipboard shut, so `otherwise` lets the user copy. */
function copier(button, text, otherwise) {
  const label = button.textContent;
  button.onclick = showingProblems(async () => {
    const copy = await text();
    try {
      await navigator.clipboard.writeText(copy);
    } catch {
      return otherwise(copy);
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), COPIED_MILLISECONDS);
  });
}

async function track(working) {
  compare();
  await working.finally(compare);
}

/** Its problems are about files, so they go in its own card, and mark nothing in the form. */
async function pricePortfolio(event) {
  event.preventDefault();
  say("#portfolio .notice", "");
  try {
    await track(job.price(await portfolio.check()));
  } catch (problem) {
    const lines = (problem.errors ?? []).map(({ pointer, detail }) => (pointer ? `${spoken(pointer)}: ${detail}` : detail));
    say("#portfolio .notice", lines.join("\n") || problem.message);
    if (problem.status === 401) showProblem(problem);
  }
}

function takeDrops() {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  addEventListener("drop", async (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    const files = [...event.dataTransfer.files];
    if (!(await portfolio.take(files))) book.take(files);
  });
}

const resume = () => track(Promise.all([job.resume(), book.resume()]));

async function start() {
  const tell = () => showProblem(new Problem({ detail: SILENT }));
  const [
    {
      components: { schemas },
    },
    examples,
  ] = await Promise.all(["/openapi.json", "/examples.json"].map((path) => patiently(() => read(path), tell)));
  editor = new Editor(schemas, edited);
  results.describeWith((name) => new Schema(schemas, schemas[name]));
  const bodies = Object.entries(examples).map(([name, example]) => [name, JSON.stringify(withOutputs(example))]);
  originals = { ...Object.fromEntries(bodies), ...recall("links") };

  $("#example").onchange = showingProblems(() => open($("#example").value));
  $("#reset").onclick = showingProblems(() => {
    keep(`draft ${$("#example").value}`);
    open($("#example").value);
    $("#example").focus();
  });
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.onclick = showingProblems(() => editor.switchTo(tab.dataset.view));
  }
  $("#request").onsubmit = showingProblems(async () => track(job.price(await editor.check())));
  $("#solve").onclick = ({ target }) => editor.solveFor(target.value, results.priceOnShow());
  $("#portfolio-form").onsubmit = pricePortfolio;
  $("#portfolio").addEventListener("change", () => job.isFromFiles() && results.markStale(true));
  takeDrops();
  $("#cancel").onclick = job.cancel;
  $("#key").oninput = () => editor.showSnippet();
  $("#key").onchange = () => resume().catch(showProblem);
  copier(
    $("#copy"),
    () => $("#snippet").textContent,
    () => getSelection().selectAllChildren($("#snippet")),
  );
  const link = async () => new URL(LINK + encodeURIComponent((await editor.check()).body), location).href;
  copier($("#share"), link, (text) => {
    Object.assign($("#link"), { value: text, hidden: false, onblur: ({ target }) => (target.hidden = true) }).select();
    $("#link").focus();
  });
  addEventListener("hashchange", showingProblems(openLink));

  open(recall("example") in originals ? recall("example") : FIRST_EXAMPLE);
  openLink();
  await resume();
}

showingProblems(start)();
