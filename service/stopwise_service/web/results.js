// The right-hand side: the price so far, then the whole result.

import { calendarOf } from "./calendar.js";
import { $, element, say, table, tiles } from "./dom.js";
import { offer, saveReport } from "./downloads.js";
import { showingProblems } from "./errors.js";
import { FINEST, ends, figure, halfWidth, layOut, percent, rough, spoken, withError, words } from "./format.js";
import { showGreeks } from "./greeks.js";
import { showCalibration, showChain } from "./market.js";
import { plotBudget, plotExposure, plotNarrowing, plotProbabilities, plotRegion, plotVolumes } from "./plots.js";
import { showPortfolio } from "./risk.js";
import { methodOf, showTheory } from "./theory.js";

const STD_ERRORS = 2; // in a tile's ±
const CHOICES = ["exercise", "issuer", "calls", "puts", "conversion_ratio"]; // a contract with none is its own European
const KINDS = { boundary: "bound", grid: "estimate" }; // for the intervals that earlier releases stored without one
let steps = [];
let schemaOf; // by its name in the OpenAPI document
let shown; // the `request`, its `result` and their `kind`

/** Each fills its card in index.html and unhides it, if the result has its part. A new output adds a card and a line. */
const CARDS = [
  (result, request, calendar) => plotExercise("", sides(result, request).holder, request, calendar),
  (result, request, calendar) => plotExercise("issuer-", sides(result, request).issuer, request, calendar),
  ({ inventory }, _, calendar) => inventory?.volumes.length && plotVolumes("volumes", inventory.volumes, calendar),
  ({ inventory }, _, calendar) => inventory?.forward_deltas.length && plotVolumes("hedge", inventory.forward_deltas, calendar),
  ({ exposure }, _, calendar) => exposure && plotExposure("exposure", exposure, calendar),
  showCashFlows,
  showGreeks,
  plotBudget,
  (result) => showTheory(result, schemaOf("Theory")),
];

/** The exercise report of each side that has dates. Where only the issuer may stop, the report is the issuer's. */
function sides({ exercise }, { contract }) {
  const onlyCalls = contract.type === "callable_bond" && !contract.puts?.length;
  const byIssuer = !exercise?.issuer && (contract.by === "issuer" || contract.type === "callable_note" || onlyCalls);
  const [holder, issuer] = (byIssuer ? [null, exercise] : [exercise, exercise?.issuer]).map((side) => side?.dates.length && side);
  return { holder, issuer };
}

function plotExercise(prefix, side, request, calendar) {
  if (!side) return;
  plotRegion(`${prefix}region`, side, request, calendar);
  plotProbabilities(`${prefix}probabilities`, side, calendar);
}

function showCashFlows({ cash_flows: flows }, _, { axis, when, stamp }) {
  if (!flows?.length) return;
  const cell = ({ value, std_error: error }, scale = 1) =>
    error ? withError(scale * value, scale * error) : rough(scale * value, 7);
  const rows = flows.map((flow) => [
    when(flow.time),
    cell(flow.amount),
    cell(flow.present_value),
    cell(flow.end_probability, 100),
  ]);
  $("#cash-flows div").replaceChildren(table([axis, "Amount", "Present value", "Chance of ending, %"], rows));
  offer("cash-flows", () => flows.map((flow) => ({ ...stamp(flow.time), ...flow })));
  $("#cash-flows").hidden = false;
}

export const describeWith = (schemas) => (schemaOf = schemas);

export const priceOnShow = () => (shown?.kind === "price" ? Number(rough(shown.result.price, 6)) : undefined);

$("#report").onclick = showingProblems(() => saveReport(shown));

export function showStatus(text, good = false) {
  if (text !== $("#status").textContent) say("#status", text).classList.toggle("good", good);
}

const notices = (texts) => texts.map((text) => element("p", { className: "notice" }, text));

/** `remarks` are the form's, about the request that is being priced. */
export function clear({ kind, remarks = [] }) {
  $("#summary h2").textContent = words(kind);
  markStale(false);
  [steps, shown, $("#report").hidden] = [[], undefined, true];
  for (const card of document.querySelectorAll("#results > :not(#summary)")) card.hidden = true;
  for (const part of ["#interval", "#facts"]) $(part).replaceChildren();
  $("#warnings").replaceChildren(...notices(remarks));
  $("#value").textContent = "–";
}

export function markStale(stale) {
  if (stale === $("#results").classList.contains("stale")) return;
  $("#results").classList.toggle("stale", stale);
  say("#stale", stale ? "The request has changed. This job is for the earlier one; press Price to price the new one." : "");
}

export function showResult(result, request, kind) {
  const converged = { price: showPrice, chain: showChain, calibration: showCalibration, portfolio: showPortfolio }[kind](
    result,
    request,
  );
  showStatus(
    `Tolerance ${converged ? "met" : "not met"}, in ${result.seconds.toFixed(result.seconds < 0.1 ? 3 : 2)} s`,
    converged,
  );
  $("#warnings").append(...notices(result.warnings));
  // Laying out every trade in every scenario would hold up the page.
  $("#raw pre").textContent = kind === "portfolio" ? JSON.stringify(result) : layOut(result, { width: 100 });
  $("#raw").hidden = $("#report").hidden = false;
  shown = { kind, request, result };
}

function showPrice(result, request) {
  showInterval({ ...result, interval: { kind: KINDS[result.solver.method] ?? "confidence", ...result.interval } });
  $("#summary h2").append(element("small", {}, `${methodOf(result)} method`));
  $("#facts").replaceChildren(...tiles(facts(result, request)));
  if (result.solution) showSolution(result, request);
  const calendar = calendarOf(request, result.year_fractions);
  for (const fill of CARDS) fill(result, request, calendar);
  return result.converged;
}

/** What was solved for is the answer, so it takes the price's place, with the schema's words for its unit and period. */
function showSolution({ solution: { value, low, high } }, request) {
  const steps = request.solve.for.split("/").slice(1);
  const field = schemaOf("Request").at(steps, request);
  const [scale, unit] = field?.isShare ? [100, "%"] : [1, ""];
  const doubt = scale * Math.max(high - value, value - low);
  $("#summary h2").firstChild.replaceWith(spoken(steps.slice(steps.length > 1).join("/")));
  $("#value").replaceChildren(
    `${figure(scale * value, doubt)}${unit} `,
    element("small", {}, `± ${figure(doubt, doubt)}${unit}`),
  );
  const meaning = field?.description.replaceAll("`", "") ?? "";
  $("#interval").textContent = `${meaning} It gives a price of ${request.solve.price}. ${$("#interval").textContent}`;
}

/** The price need not be the interval's midpoint. */
const reach = ({ price, interval }) => Math.max(price - interval.low, interval.high - price);

export function showInterval({ price, interval, seconds }) {
  const error = halfWidth(interval);
  const [low, high] = ends(interval);
  const held = interval.covers === "price" ? "true price" : "fitted policy's value";
  $("#value").replaceChildren(`${figure(price, error)} `, element("small", {}, `± ${figure(reach({ price, interval }), error)}`));
  const range = `between ${low} and ${high}`;
  $("#interval").textContent = {
    confidence: `The ${held} is ${range}, with ${percent(interval.confidence)} confidence.`,
    bound: `The ${held} is ${range}. This is a bound, not a statistical interval.`,
    estimate: `The ${held} should be ${range}, by an estimate of the numerical error.`,
  }[interval.kind ?? "confidence"];
  steps.push({ price, interval, seconds });
  if (halfWidth(steps[0].interval) > error) plotNarrowing(steps);
}

/** The tiles under the price: each is a name, a value and any notes. */
function facts(result, { contract }) {
  const { price, exercise, inventory, accrued, clean_price: clean, solution, surfaces = [] } = result;
  const hasChoice = contract.exercise?.style !== "european" && CHOICES.some((name) => contract[name]);
  const european = hasChoice && result.european;
  const { holder, issuer } = sides(result, { contract });
  const misfit = Math.max(...surfaces.map((fit) => Math.abs(fit.worst_error)));
  const within = (value, spread) => {
    const error = Math.max(spread, FINEST * Math.abs(price));
    return [figure(value, error), `± ${figure(error, error)}`];
  };
  const noise = STD_ERRORS * (european?.std_error ?? 0);
  const [premium, premiumError] = [price - european?.value, reach(result) + noise];
  const [premiumText, premiumNote] = european ? within(premium, premiumError) : [];
  return [
    solution && ["Price", ...within(price, reach(result)), "at this solution"],
    clean != null && ["Clean price", ...within(clean, reach(result))],
    accrued != null && ["Accrued", within(accrued, reach(result))[0]],
    result.yield_to_maturity != null && ["Yield to maturity", `${(100 * result.yield_to_maturity).toFixed(3)}%`],
    result.yield_to_worst < result.yield_to_maturity && ["Yield to worst", `${(100 * result.yield_to_worst).toFixed(3)}%`],
    result.unsettled && ["Unsettled", within(result.unsettled, reach(result))[0], "fixed and not yet paid"],
    ...Object.entries(result.state ?? {}).map(([name, held]) => [
      words(name),
      [held]
        .flat()
        .map((each) => rough(each, 7))
        .join(", "),
      "today's state",
    ]),
    european && ["European value", ...within(european.value, noise), "last date only"],
    european && ["Early exercise adds", Math.abs(premium) > premiumError ? premiumText : "Within noise", premiumNote],
    inventory?.intrinsic != null && ["Intrinsic value", within(inventory.intrinsic, reach(result))[0], "on today's forwards"],
    inventory?.extrinsic != null && ["Extrinsic value", ...within(inventory.extrinsic, reach(result))],
    inventory?.volume_today != null && ["Best volume today", rough(inventory.volume_today, 6)],
    holder && ["Exercise now?", holder.exercise_now ? "Yes" : "No"],
    holder && ["Ever exercised", `${(100 * holder.probability).toFixed(1)}%`],
    issuer && ["Ever called", `${(100 * issuer.probability).toFixed(1)}%`],
    exercise?.expected_life != null && ["Expected life", `${exercise.expected_life.toFixed(2)} years`],
    surfaces.length && ["Surface fit", `${rough(misfit * 10_000, 2)} bp`, "at the worst quote"],
  ];
}
