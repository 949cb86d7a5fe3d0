// Calls to the service that served this page.

export const server = new URL(".", document.baseURI).href.replace(/\/$/, "");
const RECONNECT_MILLISECONDS = 1000;

/** A problem document, or a fault put in the same form. */
export class Problem extends Error {
  constructor({ detail, status, errors = [] }) {
    super(detail);
    Object.assign(this, { status, errors });
  }
}

export async function call(path, { key, body, method = body === undefined ? "GET" : "POST" } = {}) {
  if (/[^ -~]/.test(key ?? "")) throw new Problem({ status: 401, detail: "An API key has only plain characters." });
  const headers = { ...(key && { Authorization: `Bearer ${key}` }), "Content-Type": "application/json" };
  const keepalive = method === "POST" && body === undefined; // a cancel must outlive a closing page
  const response = await fetch(server + path, { method, headers, body, keepalive }).catch(() => {
    throw new Problem({ detail: "The server cannot be reached." });
  });
  if (response.ok) return response;
  throw new Problem(await response.json().catch(() => ({ detail: `The server answered ${response.status}.` })));
}

/** Reports each step of a job, and returns the job once it has ended. */
export async function follow(id, key, onProgress) {
  for (;;) {
    for await (const { event, data } of events(await call(`/v1/jobs/${id}/events`, { key }))) {
      if (event === "done") return JSON.parse(data);
      if (event === "progress") onProgress(JSON.parse(data));
    }
    await new Promise((resume) => setTimeout(resume, RECONNECT_MILLISECONDS));
  }
}

/** Server-sent events, each with one line of data. EventSource would do this, but it cannot send a key. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const blocks = (pending + value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      yield Object.fromEntries(block.split("\n").map((line) => line.split(/: ?(.*)/s, 2)));
    }
  }
}
