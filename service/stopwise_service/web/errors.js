// Problems, shown beside the fields that they are about, or else above the Price button.

import { SILENT, call, key } from "./api.js";
import { $, element, reveal, say } from "./dom.js";
import { homeOf } from "./form.js";
import { spoken } from "./format.js";

const CONTROLS = "input, textarea, select:not(.quiet)";
const marks = new Map(); // for each message in the form, its pointer and its control
let count = 0;
let shown;
const RETRY_MILLISECONDS = 3000;

// A message goes when its cause does.
addEventListener("answered", () => shown?.message === SILENT && showProblem());
$("#key").addEventListener("input", () => shown?.status === 401 && showProblem());
setInterval(() => shown?.message === SILENT && call("/healthz").catch(() => {}), RETRY_MILLISECONDS);

export function showProblem(problem) {
  mend("");
  shown = problem;
  const errors = problem?.errors ?? [];
  const homeless = errors.filter((error) => $("#fields").hidden || !mark(error));
  const lines = homeless.map(({ pointer, detail }) => (pointer ? `${spoken(pointer)}: ${detail}` : detail));
  if (marks.size) lines.push("Please correct the marked fields.");
  const needsKey = problem?.status === 401;
  $("#key").ariaInvalid = needsKey;
  if (needsKey) lines.push(key() ? "The server does not know this API key." : "Enter your API key, at the top of the page.");
  else if (problem && !errors.length) lines.push(problem.message);
  say("#problem", lines.join("\n").replaceAll("`", ""));
  for (const { control } of marks.values()) reveal(control);
  reveal(needsKey ? $("#key") : $("#fields [aria-invalid]"));
}

function mark({ pointer, detail }) {
  const home = homeOf($("#fields"), pointer);
  if (!home) return false;
  const isCell = home.matches(CONTROLS);
  const control = isCell ? home : (home.querySelector(CONTROLS) ?? home.querySelector("button"));
  const where = isCell ? home.ariaLabel : spoken(pointer.slice(home.dataset.pointer.length));
  const message = element(
    "p",
    { className: "error", id: `error-${count++}` },
    (where ? `${where}: ${detail}` : detail).replaceAll("`", ""),
  );
  if (home.tagName === "FIELDSET") home.firstChild.after(message);
  else home.closest(".field, fieldset").append(message);
  control.ariaInvalid = true;
  control.setAttribute("aria-describedby", `${message.id} ${control.getAttribute("aria-describedby") ?? ""}`);
  return marks.set(message, { pointer, control });
}

/** Takes away the errors that an edit at this pointer may have mended: those at it, within it and above it. */
export function mend(edited) {
  const within = (inner, outer) => `${inner}/`.startsWith(`${outer}/`);
  for (const [message, { pointer, control }] of marks) {
    if (message.isConnected && !within(pointer, edited) && !within(edited, pointer)) continue;
    message.remove();
    marks.delete(message);
    control.ariaInvalid = null;
    control.setAttribute("aria-describedby", control.getAttribute("aria-describedby").replace(`${message.id} `, ""));
  }
  if (!marks.size) say("#problem", "");
}

/** An event handler that shows whatever the action throws. */
export const showingProblems = (action) => async (event) => {
  event?.preventDefault();
  showProblem();
  try {
    await action(event);
  } catch (problem) {
    showProblem(problem);
  }
};
