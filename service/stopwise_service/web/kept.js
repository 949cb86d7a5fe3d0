// What outlives a reload: the edits, and the job and the book on show. It stays in this tab, and never holds the key.

import { server } from "./api.js";
import { say } from "./dom.js";

export const recall = (name) => JSON.parse(sessionStorage.getItem(`${server} ${name}`));

export function keep(name, value = null) {
  sessionStorage.removeItem(`${server} ${name}`);
  try {
    sessionStorage.setItem(`${server} ${name}`, JSON.stringify(value));
  } catch {
    say("#problem", "This request is too large for the browser to keep: a reload will lose it.");
  }
}
