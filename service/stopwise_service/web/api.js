// Calls to the service that served this page.

import { $ } from "./dom.js";

export const server = new URL(".", document.baseURI).href.replace(/\/$/, "");
export const key = () => $("#key").value.trim();

export const SILENT = "The server is not answering.";
const RETRY_MILLISECONDS = 1000;
const SILENCE_MILLISECONDS = 20_000; // a stream with no news still sends a ping every 15 seconds
const UPLOAD_MILLISECONDS = 300_000;
const UPLOAD_TRIES = 6;

/** A problem document, or a fault put in the same form. One with no status never reached the service. */
export class Problem extends Error {
  constructor({ detail, status, errors = [] }) {
    super(detail);
    Object.assign(this, { status, errors });
  }
}

export async function call(path, { headers, signal = AbortSignal.timeout(SILENCE_MILLISECONDS), ...options } = {}) {
  if (/[^ -~]/.test(key())) throw new Problem({ status: 401, detail: "An API key has only plain characters." });
  headers = { ...headers, ...(key() && { Authorization: `Bearer ${key()}` }) };
  const response = await fetch(server + path, { ...options, headers, signal }).catch(() => {
    throw new Problem({ detail: SILENT });
  });
  if (response.status < 500) dispatchEvent(new Event("answered"));
  if (response.ok) return response;
  const unexplained = { status: response.status, detail: `The server answered ${response.status}.` };
  throw new Problem({ ...unexplained, ...(await response.json().catch(() => ({}))) });
}

export const read = async (path, options) => (await call(path, options)).json();

/** Tries again while the network or the server is down, and tells `onTrouble` each time. */
export async function patiently(attempt, onTrouble, tries = Infinity) {
  for (;;) {
    try {
      return await attempt();
    } catch (problem) {
      if (problem.status <= 500 || --tries === 0) throw problem;
      onTrouble();
      await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
    }
  }
}

export const uniqueKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Queues a job or a book. However often it is sent with the same `once`, it is queued once. A form has no `type`. */
export function submit(path, body, type, onTrouble, once = uniqueKey()) {
  const headers = { ...(type && { "Content-Type": type }), "Idempotency-Key": once, Prefer: "wait=0" };
  const send = () => read(path, { method: "POST", body, headers, signal: AbortSignal.timeout(UPLOAD_MILLISECONDS) });
  return patiently(send, onTrouble, UPLOAD_TRIES);
}

/** Reports each step of a job, and returns the job once it has ended. EventSource would do, but it cannot send a key. */
export async function follow(id, onProgress) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), SILENCE_MILLISECONDS);
  let timer = watch();
  const { body } = await call(`/v1/jobs/${id}/events`, { signal: silence.signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  onProgress({});
  for (let pending = ""; ; timer = watch()) {
    const { value, done } = await reader.read();
    clearTimeout(timer);
    if (done) throw new Problem({ detail: "The server stopped reporting." });
    const blocks = (pending + value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      const { event, data } = Object.fromEntries(block.split("\n").map((line) => line.split(/: ?(.*)/s, 2)));
      if (event === "done") return JSON.parse(data);
      if (event === "progress") onProgress(JSON.parse(data));
    }
  }
}
