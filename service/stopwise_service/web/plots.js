// The plots, drawn by Chart.js, each in the card with its name.

import { $ } from "./dom.js";
import { offer } from "./downloads.js";
import { figure, halfWidth, percent, rough, words } from "./format.js";

const style = getComputedStyle(document.body);
const [ACCENT, ACCENT_SOFT, SECOND, MUTED, LINE] = ["accent", "accent-soft", "second", "muted", "line"].map((name) =>
  style.getPropertyValue(`--${name}`).trim(),
);
const SERIES = [ACCENT, SECOND, "#1d4ed8", "#9d174d", "#4d7c0f", "#6d28d9", MUTED];
const MANY_DATES = 40;
const SPOT_MOVES = Array.from({ length: 21 }, (_, index) => (index - 10) / 250);

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: MUTED, borderColor: LINE });
Object.assign(Chart.defaults.font, { family: style.fontFamily, size: 11 });
Object.assign(Chart.defaults.plugins.legend.labels, { boxWidth: 10, boxHeight: 10 });
Chart.defaults.plugins.legend.display = false;

/** `records` gives the numbers behind the plot. */
function draw(name, records, type, data, options) {
  offer(name, records);
  const canvas = $(`#${name} canvas`);
  $(`#${name}`).hidden = false;
  Chart.getChart(canvas)?.destroy();
  new Chart(canvas, { type, data, options: { locale: "en-US", ...options } });
}

const axis = (text, more = {}) => ({ type: "linear", title: { display: true, text, padding: 0 }, ...more });
const inPercent = { callback: percent };
const noGrid = { grid: { display: false } };
const onDate =
  (calendar) =>
  ([{ parsed }]) =>
    calendar.when(parsed.x);
const timeAxis = (calendar, more) =>
  axis(calendar.axis, {
    ...noGrid,
    ...more,
    ticks: { includeBounds: false, maxRotation: 0, autoSkipPadding: 16, ...(calendar.tick && { callback: calendar.tick }) },
  });
const dated = (calendar, entries) => () => entries.map(({ time, ...rest }) => ({ ...calendar.stamp(time), ...rest }));
/** Chart.js alone would round every number to three decimals. */
const tooltip = (write, title) => ({
  tooltip: {
    callbacks: { title, label: (item) => [item.dataset.label, write(item.raw?.y ?? item.raw, item)].filter(Boolean).join(": ") },
  },
});
const withLegend = { legend: { display: true, align: "end" } };

/** `steps` each have `seconds`, `price` and `interval`. */
export function plotNarrowing(steps) {
  const series = (label, y, look) => ({ label, data: steps.map((step) => ({ x: step.seconds, y: y(step) })), ...look });
  const edge = { borderColor: ACCENT, backgroundColor: ACCENT_SOFT, borderWidth: 1, pointRadius: 1.5 };
  const datasets = [
    series("Price", (step) => step.price, { borderColor: ACCENT, backgroundColor: ACCENT, borderWidth: 2 }),
    series("High", (step) => step.interval.high, { ...edge, fill: "+1" }),
    series("Low", (step) => step.interval.low, edge),
  ];
  const scales = { x: axis("Seconds", { min: 0, ...noGrid }), y: axis("Price", { grace: "10%", ticks: { maxTicksLimit: 6 } }) };
  const plugins = tooltip(
    (y, { dataIndex }) => figure(y, halfWidth(steps[dataIndex].interval)),
    ([{ parsed }]) => `After ${rough(parsed.x, 2)} s`,
  );
  draw("narrowing", () => steps, "line", { datasets }, { scales, plugins, interaction: { mode: "index", intersect: false } });
}

export function plotBudget({ error_budget: budget, interval }) {
  if (!budget.sampling) return; // without sampling there is only one source
  const labels = Object.entries(budget).map(([name, part]) => [words(name), figure(part, halfWidth(interval))]);
  const datasets = [{ data: Object.values(budget), backgroundColor: ACCENT, borderRadius: 3, maxBarThickness: 26 }];
  const ticks = { maxTicksLimit: 4, callback: (value) => rough(value, 2) };
  const scales = { x: axis("Added to the half-width", { min: 0, ticks }), y: noGrid };
  draw(
    "budget",
    () => [budget],
    "bar",
    { labels, datasets },
    { indexAxis: "y", scales, plugins: tooltip((part) => rough(part, 2)) },
  );
}

/** Chart.js would size every bar by the closest two dates, which around a dividend are one instant. */
function barsByDate(dates, data) {
  const filled = dates.length > MANY_DATES ? 1 : 0.5;
  const barThickness = ({ chart }) => Math.max((filled * chart.width) / Math.max(dates.length, 8), 2);
  return { data, backgroundColor: ACCENT, grouped: false, barThickness };
}

/** From now to the last date, with room for its bar. */
function years(dates, calendar) {
  const [first, last] = [dates[0].time, dates.at(-1).time || 1];
  const room = (0.5 * last) / Math.max(dates.length, 8);
  const range = { min: first < room ? -room : 0, max: last + room };
  return timeAxis(calendar, { ...range, offset: false });
}

/** What the region's line through the market leaves unchanged, beyond what `variable` itself says. */
function heldFixed({ model, contract }) {
  const hasState =
    contract.type === "script" ? contract.state || contract.running : !/vanilla|basket|swaption|bond/.test(contract.type);
  const held = ["v0" in model && "the variance at today's", hasState && "any state of the contract at its median"].filter(
    Boolean,
  );
  return held.length ? ` Held fixed: ${held.join(", and ")}.` : "";
}

export function plotRegion(card, { dates, variable }, request, calendar) {
  const bands = dates.flatMap((date) => date.region);
  const edges = bands.flatMap(({ low, high }) => [low, high]).filter((end) => end !== null);
  const [name] = variable.split(",");
  const verdict = edges.length
    ? `Exercise where it is shaded; an end that fades is open.${name === variable ? "" : ` The axis is ${variable}.`}`
    : bands.length
      ? `On ${dates.filter((date) => date.region.length).length} of ${dates.length} dates, exercise pays at every level of ${variable}.`
      : `No region was found in ${variable}: along that line, waiting is always at least as good.`;
  $(`#${card} .note`).textContent = verdict + heldFixed(request);
  $(`#${card}`).hidden = false;
  $(`#${card} .plot`).hidden = !edges.length;
  if (!edges.length) return;

  const spot = name.startsWith("S") ? [request.model.spot].flat()[0] : undefined;
  const [least, most] = [Math.min, Math.max].map((pick) => edges.reduce((a, b) => pick(a, b), spot ?? edges[0]));
  const margin = 0.4 * (most - least) || 0.1 * Math.abs(most) || 1;
  const [min, max] = [least - margin, most + margin];
  // Only an open end reaches into the margin, so the margin fades.
  const backgroundColor = ({ chart: { ctx, chartArea } }) => {
    const fade = ctx.createLinearGradient(0, chartArea?.top ?? 0, 0, chartArea?.bottom ?? 1);
    const depth = margin / (max - min);
    for (const [at, color] of [
      [0, "white"],
      [depth, ACCENT],
      [1 - depth, ACCENT],
      [1, "white"],
    ])
      fade.addColorStop(at, color);
    return fade;
  };
  const x = years(dates, calendar);
  const line = {
    type: "line",
    borderColor: SECOND,
    backgroundColor: SECOND,
    borderWidth: 2,
    borderDash: [5, 4],
    pointRadius: 0,
    pointStyle: "line",
  };
  // An American report lists only some of the instants, and exercise is open between them too.
  const isContinuous = dates.length > 1 && request.contract.exercise?.style === "american";
  const datasets =
    spot === undefined ? [] : [{ label: "Today's spot", data: [x.min, x.max].map((time) => ({ x: time, y: spot })), ...line }];
  for (let index = 0; dates.some((date) => date.region[index]); index++) {
    const bars = dates.map(({ time, region: { [index]: band } }) => ({
      x: time,
      y: band ? [band.low ?? min, band.high ?? max] : null,
      band,
    }));
    const edge = (end, fill) => ({
      type: "line",
      data: bars.map((bar) => ({ ...bar, y: bar.y?.[end] ?? null })),
      ...{ fill, backgroundColor, borderWidth: 0, pointRadius: 0, pointHitRadius: 8, order: 1 },
    });
    // A lone instant, such as that before a dividend, spans no area, and keeps its bar.
    const isLone = (bar, at) => !isContinuous || (bar.y && !bars[at - 1]?.y && !bars[at + 1]?.y);
    const lone = bars.filter(isLone);
    if (isContinuous) datasets.push(edge(1, "+1"), edge(0, false));
    if (lone.length) datasets.push({ ...barsByDate(dates, lone), backgroundColor, hoverBackgroundColor: backgroundColor });
  }
  const span = ({ low, high }) =>
    [low !== null && `above ${rough(low, 6)}`, high !== null && `below ${rough(high, 6)}`].filter(Boolean).join(" and ") ||
    "at any level";
  const legend = {
    ...withLegend.legend,
    display: spot !== undefined,
    labels: { usePointStyle: true, filter: ({ text }) => text },
  };
  const plugins = { legend, ...tooltip((y, { raw }) => (raw.band ? `Exercise ${span(raw.band)}` : `${y}`), onDate(calendar)) };
  const y = axis(name === "S" ? "Spot, S" : words(name), { min, max, ticks: { includeBounds: false } });
  const bounds = dates.flatMap(({ time, region }) => region.map((band) => ({ time, ...band })));
  draw(card, dated(calendar, bounds), "bar", { datasets }, { scales: { x, y }, plugins });
}

export function plotProbabilities(card, { dates }, calendar) {
  let total = 0;
  const soFar = dates.map((date) => ({ x: date.time, y: (total += date.probability) }));
  const line = { type: "line", stepped: true, borderColor: SECOND, backgroundColor: SECOND, borderWidth: 2, pointRadius: 0 };
  const datasets = [
    { label: "By then", yAxisID: "total", data: soFar, ...line },
    {
      label: "On the date",
      ...barsByDate(
        dates,
        dates.map((date) => ({ x: date.time, y: date.probability })),
      ),
    },
  ];
  const share = (color) => ({ min: 0, ticks: { ...inPercent, color, maxTicksLimit: 6 } });
  const scales = { x: years(dates, calendar), y: share(ACCENT), total: { ...share(SECOND), ...noGrid, position: "right" } };
  const plugins = { ...withLegend, ...tooltip((y) => `${rough(100 * y, 3)}%`, onDate(calendar)) };
  const chances = dates.map(({ time, probability }, index) => ({ time, probability, by_then: soFar[index].y }));
  draw(card, dated(calendar, chances), "bar", { datasets }, { scales, plugins });
}

export function plotVolumes(card, volumes, calendar) {
  const data = volumes.map(({ time, value }) => ({ x: time, y: value }));
  const write = (y, { dataIndex }) => `${rough(y)} ± ${rough(volumes[dataIndex].std_error, 2)}`;
  const options = { scales: { x: years(volumes, calendar), y: axis("Volume") }, plugins: tooltip(write, onDate(calendar)) };
  draw(card, dated(calendar, volumes), "bar", { datasets: [barsByDate(volumes, data)] }, options);
}

const stroke = (color) => ({ borderColor: color, backgroundColor: color, borderWidth: 2 });

export function plotExposure(card, { dates, level }, calendar) {
  const series = (label, color, y) => ({
    label,
    data: dates.map((date) => ({ x: date.time, y: y(date) })),
    ...stroke(color),
    pointRadius: 1.5,
  });
  const datasets = [
    series("Positive, discounted", ACCENT, (date) => date.discounted_positive.value),
    series("Negative, discounted", MUTED, (date) => date.discounted_negative.value),
    series(`${percent(level)} quantile`, SECOND, (date) => date.quantile),
  ];
  const scales = { x: timeAxis(calendar, { min: 0 }), y: axis("Exposure") };
  const plugins = { ...withLegend, ...tooltip((y) => rough(y), onDate(calendar)) };
  draw(card, dated(calendar, dates), "line", { datasets }, { scales, plugins, interaction: { mode: "index", intersect: false } });
}

/** A histogram of the scenarios' profits, with a line at the value at risk. */
export function plotProfits(scenarios, atRisk) {
  const profits = scenarios.map(({ pnl }) => pnl.value);
  const [least, most] = [Math.min, Math.max].map((pick) => profits.reduce((a, b) => pick(a, b)));
  const count = Math.ceil(2 * Math.cbrt(profits.length)) + 4; // Rice's rule, with a few more for a handful of scenarios
  const width = (most - least) / count || 1;
  const bins = Array.from({ length: count }, (_, index) => ({
    from: least + index * width,
    to: least + (index + 1) * width,
    scenarios: 0,
  }));
  for (const profit of profits) bins[Math.min(Math.floor((profit - least) / width), count - 1)].scenarios++;
  const data = bins.map(({ from, scenarios: y }) => ({ x: from + width / 2, y }));
  const height = Math.max(...data.map(({ y }) => y));
  const line = {
    type: "line",
    label: "Value at risk",
    data: [0, height].map((y) => ({ x: -atRisk, y })),
    ...stroke(SECOND),
    pointRadius: 0,
  };
  const datasets = [
    ...(atRisk == null ? [] : [line]),
    { label: "Scenarios", data, backgroundColor: ACCENT, barPercentage: 0.95, categoryPercentage: 1 },
  ];
  const scales = {
    x: axis("Profit", {
      ...noGrid,
      offset: false,
      min: least - width / 2,
      max: least + (count + 0.5) * width,
      ticks: { includeBounds: false },
    }),
    y: axis("Scenarios", { ticks: { precision: 0 } }),
  };
  const plugins = {
    ...withLegend,
    ...tooltip(
      (y) => y,
      ([{ parsed }]) => `Around ${rough(parsed.x, 3)}`,
    ),
  };
  draw("histogram", () => bins, "bar", { datasets }, { scales, plugins });
}

/** Each point has its `series`, `x` and a `dot`, which may be `open`. A line follows `line`, or else the dots of one kind. */
export function plotSmiles(points, { across, up, note, tick }) {
  if (!points.length) return;
  const datasets = [...Map.groupBy(points, (point) => point.series)].flatMap(([label, group], index) => {
    const color = SERIES[index % SERIES.length];
    const trace = (y, some = group) =>
      some.toSorted((a, b) => a.x - b.x).map((point) => ({ x: point.x, y: point[y] ?? point.dot, open: point.open }));
    const pointBackgroundColor = ({ raw }) => (raw?.open ? "white" : color);
    return [
      { label, data: trace("dot"), ...stroke(color), borderWidth: 1.5, pointBackgroundColor, showLine: false },
      ...[false, true].map((open) => ({
        label,
        data: trace(
          "line",
          group.filter((point) => Boolean(point.open) === open),
        ),
        ...{ ...stroke(color), borderDash: open ? [4, 3] : [], pointRadius: 0, pointHitRadius: 0, order: 1 },
      })),
    ];
  });
  const legend = {
    ...withLegend.legend,
    onClick: null,
    labels: { filter: ({ text, datasetIndex }) => text && datasetIndex % 3 === 1 },
  };
  const plugins = { legend, ...tooltip(percent, ([{ parsed }]) => `${across}: ${tick?.(parsed.x) ?? rough(parsed.x, 6)}`) };
  const scales = {
    x: axis(across, { ...noGrid, grace: "2%", ...(tick && { ticks: { callback: tick } }) }),
    y: axis(up, { ticks: inPercent, grace: "5%" }),
  };
  $("#smile .note").textContent = note;
  const records = () =>
    points.map(({ series, x, dot, line, right }) => ({
      expiry: series || null,
      [across]: tick?.(x) ?? x,
      right,
      volatility: dot,
      fitted: line,
    }));
  draw("smile", records, "line", { datasets }, { scales, plugins });
}

/** For one spot, the curve that delta and gamma trace; otherwise what a small move in each input adds. */
export function plotSensitivity({ delta, gamma, vega, curve }, { spot, rate }, label) {
  const spots = [spot].flat();
  if (delta.length === 1 && gamma.length && spots[0] > 0) {
    const gain = (move) => delta[0].value * move + (gamma[0].value * move ** 2) / 2;
    const data = SPOT_MOVES.map((x) => ({ x, y: gain(x * spots[0]) }));
    const scales = {
      x: axis("Move in the spot, by delta and gamma", { ticks: inPercent, bounds: "data" }),
      y: axis("Change in price"),
    };
    const datasets = [{ data, borderColor: ACCENT, borderWidth: 2, pointRadius: 0 }];
    const plugins = tooltip(
      (y) => rough(y),
      ([{ parsed }]) => `Spot ${percent(parsed.x)}`,
    );
    return draw(
      "sensitivity",
      () => data.map(({ x, y }) => ({ spot_move: x, change_in_price: y })),
      "line",
      { datasets },
      { scales, plugins, interaction: { mode: "index", intersect: false } },
    );
  }
  const bars = (name, backgroundColor, data) => ({ label: name, data, backgroundColor, maxBarThickness: 28 });
  const byPillar = !delta.length && curve?.length;
  const datasets = byPillar
    ? [
        bars(
          `${rate?.swaps ? "Par quote" : "Zero rate"} up 1 basis point`,
          ACCENT,
          curve.map(({ value }) => value / 10_000),
        ),
      ]
    : [
        bars(
          "Spot up 1%",
          ACCENT,
          delta.map(({ value }, asset) => (value * (spots[asset] ?? spots[0])) / 100),
        ),
        bars(
          "Volatility up 1 point",
          SECOND,
          vega.map(({ value }) => value / 100),
        ),
      ].filter(({ data }) => data.length);
  if (!datasets.length || (byPillar && curve.length === 1)) return;
  const x = axis(byPillar ? "Pillar" : delta.length ? "Asset" : "Factor", { type: "category", ...noGrid });
  const labels = datasets[0].data.map((_, index) => label(byPillar ? "curve" : "delta", byPillar ? curve[index] : {}, index));
  const plugins = { ...withLegend, ...tooltip((y) => rough(y)) };
  const records = () =>
    labels.map((name, index) => ({ name, ...Object.fromEntries(datasets.map((each) => [each.label, each.data[index]])) }));
  draw("sensitivity", records, "bar", { labels, datasets }, { scales: { x, y: axis("Change in price") }, plugins });
}
