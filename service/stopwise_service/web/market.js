// The results that answer market quotes: a chain and a calibration. Each says whether it met its tolerance.

import { calendarOf } from "./calendar.js";
import { $, element, excerpt } from "./dom.js";
import { csvButton } from "./downloads.js";
import { figure, layOut, rough, when, words } from "./format.js";
import { plotSmiles } from "./plots.js";

const MOST_ROWS = 500; // in a table; its CSV has them all
const SWAPTION = {
  ...{ type: "swaption", side: "payer", notional: 1_000_000, fixed_rate: 0.04, schedule: { start: 1, end: 6, count: 5 } },
  exercise: { style: "bermudan", dates: [1, 2, 3, 4, 5] },
};
const FINEST_GREEK = 1e-3; // of the column's largest
const FINEST = 1e-6; // no cell needs more digits than this

function showSummary(count, total, what, sentence) {
  $("#value").replaceChildren(`${count} of ${total} `, element("small", {}, what));
  $("#interval").textContent = sentence;
}

function showRows(...parts) {
  $("#rows div").replaceChildren(...parts);
  $("#rows").hidden = false;
}

const within = (value, error, unit = "") => `${figure(value, Math.max(error, FINEST))}${unit}`;
const spread = (value, low, high, scale = 1, unit = "") => {
  const error = scale * Math.max(value - low, high - value, FINEST);
  return `${within(scale * value, error, unit)} ± ${within(error, error)}`;
};

/** A link to a request with this model. Its contract is only a start, for the user to change. */
function modelPart(model, { valuation_date, day_count }) {
  const bare = JSON.parse(JSON.stringify(model, (_, value) => value ?? undefined));
  const contract =
    "spot" in model
      ? { type: "vanilla", right: "put", strike: [model.spot].flat()[0], exercise: { style: "american", expiry: 1 } }
      : SWAPTION;
  const href = `#request=${encodeURIComponent(JSON.stringify({ valuation_date: valuation_date?.slice(0, 10), day_count, model: bare, contract }))}`;
  return [
    element("h3", {}, "The model, ready for a request: ", element("a", { href }, "Price with this model")),
    element("pre", { tabIndex: 0 }, layOut(bare, { width: 80 })),
  ];
}

/** A table of whatever fields the records have. */
function recordsPart(title, name, records) {
  const names = Object.keys(records?.[0] ?? {});
  const cells = (record) => names.map((each) => (typeof record[each] === "number" ? rough(record[each], 7) : `${record[each]}`));
  return excerpt(
    title,
    records?.length,
    names.map(words),
    (records ?? []).slice(0, MOST_ROWS).map(cells),
    "",
    csvButton(name, () => records),
  );
}

export function showChain({ labels, warnings, forwards, unmet, model, ...result }, request) {
  const columns = Object.entries(result).filter(([, cells]) => Array.isArray(cells));
  const rows = result.error.map((_, index) => ({
    index,
    ...Object.fromEntries(columns.map(([name, cells]) => [name, cells[index]])),
  }));
  const [priced, failed] = [rows.filter((row) => !row.error), rows.filter((row) => row.error)];
  const implied = Boolean(result.volatility_low);
  const greeks = result.delta ? ["delta", "gamma", "vega", "rho", "theta"] : [];
  const largest = Object.fromEntries(greeks.map((name) => [name, result[name].reduce((a, b) => Math.max(a, Math.abs(b)), 0)]));
  const [label] = Object.entries(labels);
  const names = [label?.[0] ?? "Option", "Right", "Strike", "Expiry"];
  const terms = (row) =>
    [label?.[1][row.index] ?? row.index + 1, row.right, row.strike, row.expiry].map((cell) => `${cell ?? ""}`);
  const figures = (row) => [
    ...terms(row),
    implied ? rough(row.price, 10) : spread(row.price, row.low, row.high),
    implied && row.volatility !== null
      ? spread(row.volatility, row.volatility_low, row.volatility_high, 100, "%")
      : row.volatility !== null && `${rough(100 * row.volatility, 6)}%`,
    ...greeks.map(
      (name) => row[name] !== null && within(row[name], Math.max(row[`${name}_std_error`], FINEST_GREEK * largest[name])),
    ),
  ];
  const labelsOf = (index) =>
    Object.entries(labels).map(([name, cells]) => [name in result ? `label.${name}` : name, cells[index]]);
  const download = () =>
    csvButton("chain", () => rows.map(({ index, ...row }) => ({ ...Object.fromEntries(labelsOf(index)), ...row })));
  showRows(
    recordsPart("Forwards", "forwards", forwards),
    ...(model ? modelPart(model, request) : []),
    recordsPart("Quotes that the model does not meet", "unmet", unmet),
    excerpt(
      "Failed rows",
      failed.length,
      [...names, "Why"],
      failed.slice(0, MOST_ROWS).map((row) => [...terms(row), row.error]),
      "prose failed",
      !priced.length && download(),
    ),
    excerpt(
      "Priced rows",
      priced.length,
      [...names, "Price", "Volatility", ...greeks.map(words)],
      priced.slice(0, MOST_ROWS).map(figures),
      "",
      download(),
    ),
  );
  const known = priced.filter((row) => row.volatility !== null);
  plotSmiles(
    known.map((row) => ({
      series: when(row.expiry),
      x: row.strike,
      dot: row.volatility,
      right: row.right,
      open: row.right === "put",
    })),
    {
      across: "Strike",
      up: implied ? "Implied volatility" : "Volatility",
      note: "Calls have filled dots and a solid line, and puts open dots and a dashed one.",
    },
  );
  const wide = priced.filter((row) => !row.converged).length;
  const sentences = [
    `Each ± reaches the further end of an interval that holds the true ${implied ? "volatility" : "price"}.`,
    failed.length && `${failed.length} failed, for the reasons below.`,
    wide && `${wide} missed the tolerance.`,
  ];
  showSummary(
    priced.length,
    rows.length,
    implied ? "volatilities implied" : "options priced",
    sentences.filter(Boolean).join(" "),
  );
  return priced.length > 0 && !wide;
}

export function showCalibration({ model, quotes, converged, worst_error: worst, root_mean_square_error: typical }, request) {
  const [{ surface }, { tick }] = [request, calendarOf(request)];
  const dateOf = tick ?? when;
  const [scale, unit] = surface ? [100, "points"] : [10_000, "basis points"];
  const scaled = (share) => figure(scale * share, 0.01);
  // A cube's quote is known by its pointer: /swaptions/normal_volatility/expiry/tenor, and then perhaps its offset.
  const { tenors, strike_offsets: offsets } = request.swaptions ?? {};
  const nodeOf = ({ pointer }) => {
    const [tenor, offset] = pointer.split("/").slice(4);
    return tenors ? { tenor: when(tenors[tenor]), strike_offset: offsets?.[offset] } : {};
  };
  const line = ({ pointer, expiry, strike, quoted, fitted, error, met }) => [
    dateOf(expiry),
    ...(tenors ? [nodeOf({ pointer }).tenor] : []),
    rough(strike, 6),
    ...[quoted, fitted, error].map(scaled),
    met ? "Yes" : "No",
  ];
  showRows(
    ...modelPart(model, request),
    excerpt(
      `Volatilities, in ${unit}`,
      quotes.length,
      ["Expiry", ...(tenors ? ["Tenor"] : []), "Strike", "Quoted", "Fitted", "Error", "Met"],
      quotes.slice(0, MOST_ROWS).map(line),
      "",
      csvButton("quotes", () => quotes.map((quote) => ({ date: tick?.(quote.expiry), ...nodeOf(quote), ...quote }))),
    ),
  );
  const seriesOf = ({ tenor = "", strike_offset: offset }) => (offset ? `${tenor}, offset ${offset}` : tenor);
  const place = (quote) =>
    surface ? { series: dateOf(quote.expiry), x: quote.strike } : { series: seriesOf(nodeOf(quote)), x: quote.expiry };
  plotSmiles(
    quotes.map((quote) => ({ ...place(quote), dot: quote.quoted, line: quote.fitted })),
    {
      across: surface ? "Strike" : tick ? "Expiry" : "Expiry, in years",
      tick: surface ? undefined : tick,
      up: surface ? "Implied volatility" : "Normal volatility",
      note: "The dots are the quotes, and the lines the model.",
    },
  );
  const sentence = `The worst error is ${scaled(worst)} ${unit}, and the root mean square is ${scaled(typical)}.`;
  showSummary(quotes.filter((quote) => quote.met).length, quotes.length, "quotes met", sentence);
  return converged;
}
