// Joins the editor, the service and the results.

import { Problem, call, follow } from "./api.js";
import { $ } from "./dom.js";
import { Editor } from "./editor.js";
import { words } from "./format.js";
import * as results from "./results.js";
import { Schema } from "./schema.js";

const FIRST_EXAMPLE = "bermudan-put";
const key = () => $("#key").value.trim();
let editor;
let running; // the job on show; any other has been cancelled, and its news is dropped

function showProblem(problem) {
  const errors = problem?.errors ?? [];
  const homeless = editor?.showErrors(errors) ?? [];
  const lines = homeless.map(({ pointer, detail }) => (pointer ? `${pointer}: ${detail}` : detail));
  if (homeless.length < errors.length) lines.push("Please correct the marked fields.");
  const needsKey = problem?.status === 401;
  $("#key").ariaInvalid = needsKey;
  if (needsKey) {
    lines.push(key() ? "The server does not know this API key." : "Enter your API key, at the top of the page.");
    $("#key").focus();
  } else if (problem && !errors.length) {
    lines.push(problem.message);
  }
  Object.assign($("#problem"), { textContent: lines.join("\n"), hidden: !problem });
}

const showingProblems = (action) => async (event) => {
  event?.preventDefault();
  showProblem();
  try {
    await action(event);
  } catch (problem) {
    showProblem(problem);
  }
};

function setRunning(job) {
  running = job;
  $("#cancel").hidden = !job;
}

function cancel() {
  const job = running;
  if (!job) return;
  setRunning();
  results.showStatus("Cancelled");
  // If this fails, the job still ends at its own time limit.
  job.accepted.then(({ id }) => call(`/v1/jobs/${id}/cancel`, { key: job.key, method: "POST" })).catch(() => {});
}

async function price() {
  cancel();
  const { body } = editor;
  const job = { key: key(), accepted: call("/v1/jobs", { key: key(), body }).then((response) => response.json()) };
  setRunning(job);
  results.clear();
  results.showStatus("Queued…");
  try {
    const { id } = await job.accepted;
    $("#summary").scrollIntoView({ block: "nearest" });
    const ended = await follow(id, job.key, (progress) => running === job && results.showProgress(progress));
    if (running !== job) return;
    if (!ended.result) throw new Problem(ended.error ?? { detail: "The job was cancelled elsewhere." });
    results.showResult(ended.result, JSON.parse(body));
  } catch (problem) {
    if (running !== job) return;
    results.clear();
    results.showStatus("Not priced");
    throw problem;
  } finally {
    if (running === job) setRunning();
  }
}

function edited() {
  cancel();
  results.markStale();
}

async function start() {
  const fetched = ["/openapi.json", "/examples.json"].map(async (path) => (await call(path)).json());
  const [{ components }, examples] = await Promise.all(fetched);
  editor = new Editor(new Schema(components.schemas, components.schemas.Request), edited);

  const names = Object.keys(examples);
  $("#example").append(...names.map((name) => new Option(words(name), name, false, name === FIRST_EXAMPLE)));
  $("#example").onchange = showingProblems(() => {
    const example = structuredClone(examples[$("#example").value]);
    const outputs = example.model.type === "paths" ? ["exercise"] : ["greeks", "exercise"];
    editor.load({ ...example, outputs });
    edited();
  });
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.onclick = showingProblems(() => editor.switchTo(tab.dataset.view));
  }
  $("#request").onsubmit = showingProblems(price);
  $("#cancel").onclick = cancel;
  $("#copy").onclick = () => editor.copy();
  addEventListener("pagehide", cancel);
  await $("#example").onchange();
}

showingProblems(start)();
