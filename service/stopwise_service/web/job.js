// The job on show. It ends only when the service ends it or the user cancels it, and a reload picks it up again.

import { Problem, follow, patiently, read, submit, uniqueKey } from "./api.js";
import { $, say } from "./dom.js";
import { rough } from "./format.js";
import { keep, recall } from "./kept.js";
import { KINDS } from "./kinds.js";
import * as results from "./results.js";

const STAGES = { fitting: "Fitting the policy…", certifying: "Narrowing the interval…", outputs: "Computing the outputs…" };
let shown; // `body`, `kind`, `remarks`, `started`, `once` and `id`. News of any other job is dropped.
let accepted; // the promise of its id, until it has ended
let offered; // the body that is on its way to replace it

/** The body that the result on show belongs to. */
export const pricedBody = () => (shown?.hasFiles ? undefined : shown?.body);

export const isFromFiles = () => Boolean(shown?.hasFiles);

const send = (job) => {
  const { path, queue = path } = KINDS[job.kind];
  const sent = submit(queue, job.form ?? job.body, job.form ? undefined : "application/json", () => showTrouble(job), job.once);
  return sent.then((answer) => answer.job_id ?? answer.id); // a job, or already its result
};

export async function price(request) {
  if ((accepted && shown.body === request.body && !request.form) || offered === request.body) return;
  const replaced = accepted;
  const job = { ...request, started: Date.now(), once: uniqueKey() };
  const sent = send(job);
  if (replaced) {
    // The running job makes way only for one that the service has taken.
    offered = request.body;
    await sent.finally(() => (offered = undefined));
    const tell = (earlier) => earlier?.status === "cancelled" && say("#replaced", "The earlier job was cancelled.");
    stop(replaced, "The earlier job", "#replaced").then(tell);
  }
  await watch(job, sent);
}

/** Follows the job that this tab showed last, unless it is on show already. */
export async function resume() {
  const job = recall("job");
  if (job && !shown) await watch(job, job.id ? Promise.resolve(job.id) : send(job));
}

export async function cancel() {
  if (!accepted) return;
  say("#news", "Cancelling…");
  await stop(accepted, "The job", "#news");
}

/** Returns the job as it then stands, or says in `notice` why it could not be cancelled. */
async function stop(promisedId, name, notice) {
  try {
    return await read(`/v1/jobs/${await promisedId}/cancel`, { method: "POST" });
  } catch (problem) {
    say(notice, `${name} was not cancelled. ${problem.message}`);
  }
}

const showTrouble = (job) => job === shown && results.showStatus("The server is not answering. Trying again…");

async function watch(job, promisedId) {
  [shown, accepted] = [job, promisedId];
  let progress = {};
  const tick = () => {
    const goal = progress.tolerance ? `, working towards ± ${rough(progress.tolerance, 2)}` : "";
    if (job === shown) say("#clock", `${Math.round((Date.now() - job.started) / 1000)} s${goal}`);
  };
  const onProgress = (news) => {
    if (job !== shown) return;
    progress = { ...progress, ...news };
    const counted = progress.total && `${progress.done} of ${progress.total} ${progress.stage}…`;
    results.showStatus(counted || (STAGES[progress.stage] ?? (job.kind === "price" && !progress.stage ? "Queued…" : "Working…")));
    if (news.interval) results.showInterval(news);
    tick();
  };
  const clock = setInterval(tick, 1000);
  results.clear(job);
  results.showStatus("Sending…");
  for (const notice of ["#news", "#replaced"]) say(notice, "");
  $("#cancel").hidden = false;
  tick();
  try {
    const isNew = !job.id;
    keep("job", job.form ? undefined : job); // after a reload it is sent again, under the same key; files cannot be
    job.id = await promisedId;
    if (job !== shown) return;
    keep("job", { ...job, form: undefined });
    if (isNew) $("#summary").scrollIntoView({ block: matchMedia("(max-width: 800px)").matches ? "start" : "nearest" });
    const ended = await patiently(
      () => follow(job.id, onProgress),
      () => showTrouble(job),
    );
    if (job !== shown) return;
    if (ended.error) throw new Problem(ended.error);
    // A large result does not come with the last event.
    const { result, request } =
      ended.status === "succeeded" && !ended.result ? await read(`/v1/jobs/${job.id}`, { signal: null }) : ended;
    if (job !== shown) return;
    if (result) results.showResult(result, (job.hasFiles && request) || JSON.parse(job.body), job.kind);
    else results.showStatus("Cancelled");
  } catch (problem) {
    if (job !== shown) return;
    if (problem.status !== 401 || !job.id) keep("job"); // with the key, it can still be picked up
    results.clear({ kind: job.kind });
    results.showStatus("Not priced");
    shown = undefined;
    throw problem;
  } finally {
    clearInterval(clock);
    if (accepted === promisedId) {
      accepted = undefined;
      for (const part of ["#clock", "#news"]) say(part, "");
      if (document.activeElement === $("#cancel")) $("#summary").focus();
      $("#cancel").hidden = true;
    }
  }
}
