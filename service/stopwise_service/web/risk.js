// A portfolio's result: its totals, risk by name, scenarios and netting sets, for the whole, a group or one trade.

import { calendarOf } from "./calendar.js";
import { $, action, element, excerpt, tiles } from "./dom.js";
import { csvButton } from "./downloads.js";
import { figure, percent, rough, withError, words } from "./format.js";
import { plotExposure, plotProfits } from "./plots.js";

const MOST_ROWS = 200; // in a table; its CSV has them all
const BY_NAME = ["delta", "gamma", "vega", "rho", "dividend"];
const USUAL_QUANTILE = 0.99;

const shown = (estimate) => estimate && withError(estimate.value, estimate.std_error);
const reach = ({ value, low, high }) => Math.max(high - value, value - low);
const place = ({ factor, other, time }) => [factor, other, time && `${rough(time)}y`].filter(Boolean).join(", ");
const greekCells = (row) => [words(row.greek), place(row), shown(row)];
const causeOf = ({ errors, detail }) => errors.map((each) => each.detail).join(" ") || detail;

function part(title, name, headings, records, cells, className = "") {
  const rows = records.slice(0, MOST_ROWS).map(cells);
  return excerpt(
    title,
    records.length,
    headings,
    rows,
    className,
    csvButton(name, () => records),
  );
}

function riskParts(risk) {
  const greeks = BY_NAME.filter((greek) => Object.keys(risk[greek]).length);
  const factors = [...new Set(greeks.flatMap((greek) => Object.keys(risk[greek])))].sort();
  const byName = factors.map((factor) => ({
    factor,
    ...Object.fromEntries(greeks.map((greek) => [greek, risk[greek][factor]])),
  }));
  const others = Object.entries(risk).filter(([greek, held]) => held && !BY_NAME.includes(greek));
  const rest = others.flatMap(([greek, held]) => {
    if (greek === "theta") return { greek, ...held };
    return Object.entries(held).flatMap(([factor, inner]) =>
      Array.isArray(inner)
        ? inner.filter(({ time }) => time !== null).map((bucket) => ({ greek, factor, ...bucket }))
        : Object.keys(inner).flatMap((other) => (factor < other ? { greek, factor, other, ...inner[other] } : [])),
    );
  });
  return [
    part("Risk, for one unit of each factor", "risk", ["Factor", ...greeks.map(words)], byName, (row) => [
      row.factor,
      ...greeks.map((greek) => shown(row[greek])),
    ]),
    part("Theta, buckets and pairs", "buckets", ["Greek", "Of", "Value"], rest, greekCells),
  ];
}

/** A netting set's `cva_risk`, with a row for each input that moves. */
function cvaRiskPart(name, { delta = {}, rho = {}, curve = {}, hazard_rate: hazard }) {
  const records = [
    ...Object.entries({ delta, rho, curve }).flatMap(([greek, held]) =>
      Object.entries(held).flatMap(([factor, inner]) => [inner].flat().map((each) => ({ greek, factor, ...each }))),
    ),
    hazard && { greek: "hazard_rate", ...hazard },
  ].filter((row) => row && row.time !== null); // a flat curve's one bucket is its rho again
  return part(`The CVA of ${name}, for one unit of each input`, "cva-risk", ["Greek", "Of", "Value"], records, greekCells);
}

function nettingParts(result, request) {
  const sets = Object.entries(result.netting_sets ?? {});
  const shares = element("div");
  const choose = (name, set) => {
    plotExposure("netting", set.exposure, calendarOf(request));
    $("#netting h2 small").textContent = name;
    const records = Object.entries(set.cva_by_trade).map(([id, cva]) => ({ id, cva, incremental_cva: set.incremental_cva[id] }));
    const absent = Object.entries(set.left_out).map(([id, why]) => ({ id, why }));
    shares.replaceChildren(
      part(`The CVA of ${name}, by trade`, "cva", ["Id", "Share", "Incremental"], records, (row) => [
        row.id,
        shown(row.cva),
        shown(row.incremental_cva),
      ]),
      cvaRiskPart(name, set.cva_risk ?? {}),
      part(`Left out of ${name}`, "left-out-of-set", ["Id", "Why"], absent, ({ id, why }) => [id, why], "prose failed"),
    );
  };
  if (sets.length) choose(...sets[0]);
  const records = sets.map(([name, { value, cva, dva }]) => ({ name, value, cva, dva }));
  const cells = ({ name, value, cva, dva }) => [
    action(name, `Show the netting set ${name}`, () => choose(name, result.netting_sets[name])),
    ...[value, cva, dva].map(shown),
  ];
  return [part("Netting sets", "netting-sets", ["Set", "Value", "CVA", "DVA"], records, cells), shares];
}

/** One trade, in the form of a group's totals. */
const totalsOf = (trade, { scenarios }) => ({
  ...{ total: { value: trade.value, std_error: reach(trade) }, positions: 1, left_out: [], risk: trade.risk },
  attribution: trade.attribution,
  scenarios: trade.pnl.map((value, index) => ({
    id: scenarios[index].id,
    pnl: { value, std_error: trade.pnl_std_error[index] },
  })),
});

export function showPortfolio(result, request) {
  const quantile = percent(request.value_at_risk?.quantile ?? USUAL_QUANTILE);
  const netting = nettingParts(result, request);

  /** `trades` are those that `totals` adds up. */
  function show(title, totals, trades) {
    const { total, value_at_risk: atRisk, expected_shortfall: shortfall, left_out: absent, scenarios } = totals;
    const isTrade = totals !== result && !Object.values(result.groups).includes(totals);
    const back = totals !== result && action("Back to the whole", "Back to the whole", () => show("", result, result.trades));
    $("#summary h2").replaceChildren(element("span", {}, title || "Portfolio", " ", back));
    $("#value").replaceChildren(
      `${figure(total.value, total.std_error)} `,
      element("small", {}, `± ${figure(total.std_error, total.std_error)} ${result.currency}`),
    );
    const meaning = isTrade ? "The value's ± reaches the further end of its interval; each other" : "Each";
    const lack = absent.length ? ` ${absent.length} of ${trades.length} trades failed, and are in none of these figures.` : "";
    $("#interval").textContent = `${meaning} ± is one standard error, of the numerical methods alone.${lack}`;
    const tile = (name, { value, std_error: error }) => [name, figure(value, error), `± ${figure(error, error)}`];
    $("#facts").replaceChildren(
      ...tiles([
        ["Trades", `${totals.positions}`],
        scenarios.length && ["Scenarios", `${scenarios.length}`],
        atRisk && tile(`Value at risk, ${quantile}`, atRisk),
        shortfall && tile("Expected shortfall", shortfall),
      ]),
    );
    if (scenarios.length) plotProfits(scenarios, atRisk?.value);

    const opening = (name, label, ...shownThere) =>
      action(name, `Show ${label}`, () => (show(words(label), ...shownThere), $("#summary").focus()));
    const groups = totals === result ? Object.entries(result.groups) : [];
    const within = (name) => result.trades.filter(({ labels }) => `${labels[request.group_by] ?? ""}` === name);
    const sums = groups.map(([group, { positions, total, value_at_risk, expected_shortfall }]) => ({
      group,
      positions,
      total,
      value_at_risk,
      expected_shortfall,
    }));
    const priced = trades
      .filter((trade) => !trade.error)
      .map(({ risk, attribution, pnl, pnl_std_error, error, warnings, ...rest }) => ({ ...rest, warnings: warnings.join(" ") }));
    const failed = trades.filter((trade) => trade.error).map(({ id, error }) => ({ id, error: causeOf(error) }));
    const parts = Object.entries(totals.attribution ?? {}).map(([name, estimate]) => ({ part: name, ...estimate }));
    const byId = new Map(trades.map((trade) => [trade.id, trade]));
    const worst = scenarios.toSorted((a, b) => a.pnl.value - b.pnl.value);
    $("#rows div").replaceChildren(
      part("Failed trades", "failed", ["Id", "Why"], failed, ({ id, error }) => [id, error], "prose failed"),
      part(
        "Warnings",
        "warnings",
        ["Id", "Warning"],
        priced.filter((each) => each.warnings),
        (each) => [each.id, each.warnings],
        "prose warned",
      ),
      part(
        "Groups",
        "groups",
        [words(request.group_by ?? ""), "Trades", "Value", "Value at risk", "Expected shortfall"],
        sums,
        (row) => [
          opening(row.group || "(none)", `the group ${row.group}`, result.groups[row.group], within(row.group)),
          `${row.positions}`,
          ...[row.total, row.value_at_risk, row.expected_shortfall].map(shown),
        ],
      ),
      part("The profit since the previous market", "attribution", ["Part", "Value"], parts, (row) => [
        words(row.part),
        shown(row),
      ]),
      ...(totals.risk ? riskParts(totals.risk) : []),
      ...(totals === result ? netting : []),
      part("Trades", "trades", ["Id", "Method", "Price", "Value", "Tolerance"], priced, (row) => [
        opening(row.id, `the trade ${row.id}`, totalsOf(byId.get(row.id), result), [byId.get(row.id)]),
        row.method,
        `${rough(row.price, 7)} ${row.currency}`,
        withError(row.value, reach(row)),
        row.converged ? "met" : "not met",
      ]),
      part("Scenarios, from the worst", "scenarios", ["Scenario", "Profit"], worst, ({ id, pnl }) => [id, shown(pnl)]),
    );
    $("#rows").hidden = false;
  }

  show("", result, result.trades);
  return result.converged;
}
