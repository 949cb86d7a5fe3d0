// The right-hand side: the price so far, then the whole result.

import { $, element } from "./dom.js";
import { ends, figure, halfWidth, layOut, percent, words } from "./format.js";
import { plotBudget, plotNarrowing, plotProbabilities, plotRegion, plotSensitivity } from "./plots.js";

const STAGES = { fitting: "Fitting the policy…", certifying: "Narrowing the interval…", outputs: "Computing the outputs…" };
let steps = [];

export function showStatus(text, good = false) {
  Object.assign($("#status"), { textContent: text, hidden: !text, className: good ? "badge good" : "badge" });
}

export function clear() {
  steps = [];
  $("#results").classList.remove("stale");
  for (const card of document.querySelectorAll("#results > :not(#summary)")) card.hidden = true;
  for (const part of ["#interval", "#facts", "#warnings"]) $(part).replaceChildren();
  $("#value").textContent = "–";
}

/** A price must not be taken for that of a request edited since. */
export function markStale() {
  if (!steps.length) return;
  $("#results").classList.add("stale");
  showStatus("The request has changed");
}

export function showProgress(progress) {
  showStatus(STAGES[progress.stage]);
  if (progress.interval) showInterval(progress);
}

export function showResult(result, request) {
  showStatus(`Tolerance ${result.converged ? "met" : "not met"}, in ${result.seconds.toFixed(2)} s`, result.converged);
  showInterval(result);
  const tile = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  $("#facts").replaceChildren(...facts(result).map(tile));
  $("#warnings").replaceChildren(...result.warnings.map((text) => element("p", { className: "notice" }, text)));
  plotBudget(result);
  if (result.exercise) {
    plotRegion(result.exercise);
    plotProbabilities(result.exercise);
  }
  if (result.greeks) {
    showGreeks(result.greeks);
    plotSensitivity(result.greeks, request.model.spot);
  }
  $("#raw pre").textContent = layOut(result, { width: 100 });
  $("#raw").hidden = false;
}

function showInterval({ price, interval, seconds }) {
  const error = halfWidth(interval);
  const [low, high] = ends(interval);
  const held = interval.covers === "price" ? "true price" : "fitted policy's value";
  const reach = Math.max(price - interval.low, interval.high - price); // the price need not be the midpoint
  $("#value").replaceChildren(`${figure(price, error)} `, element("small", {}, `± ${figure(reach, error)}`));
  $("#interval").textContent = `The ${held} is between ${low} and ${high}, with ${percent(interval.confidence)} confidence.`;
  steps.push({ price, interval, seconds });
  plotNarrowing(steps);
}

function facts({ price, interval, european, exercise }) {
  const error = Math.max(halfWidth(interval), european?.std_error ?? 0);
  return [
    european && ["European value", figure(european.value, error)],
    european && ["Early exercise adds", figure(price - european.value, error)],
    exercise && ["Exercise now?", exercise.exercise_now ? "Yes" : "No"],
    exercise && ["Ever exercised", `${(100 * exercise.probability).toFixed(1)}%`],
    exercise?.expected_life != null && ["Expected life", `${exercise.expected_life.toFixed(2)} years`],
  ].filter(Boolean);
}

function showGreeks(greeks) {
  const rows = Object.entries(greeks).flatMap(([name, estimates]) =>
    [estimates ?? []].flat().map(({ value, std_error: error }, index, all) => {
      const cells = [words(name) + (all.length > 1 ? ` [${index}]` : ""), figure(value, error), figure(error, error)];
      return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
    }),
  );
  $("#greeks tbody").replaceChildren(...rows);
  $("#greeks").hidden = false;
}
