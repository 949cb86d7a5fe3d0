// The Greeks as tables, whatever their names: single figures and lists in one, and a table for each matrix.

import { $, element, table } from "./dom.js";
import { valueAt } from "./calendar.js";
import { offer } from "./downloads.js";
import { figure, when, words } from "./format.js";
import { plotSensitivity } from "./plots.js";

/** What an estimate says of its place, such as its pillar's `time` and `asset`. */
const placeOf = ({ value, std_error, ...place }) => Object.entries(place).filter(([, at]) => at !== null);

export function showGreeks({ greeks, year_fractions: fractions }, request) {
  if (!greeks) return;
  const { model } = request;
  const given = (pointer) => [valueAt(request, pointer)].flat();
  const pillars = Object.entries(fractions).filter(([pointer]) => /^\/model\/.*times$/.test(pointer));
  const dates = new Map(pillars.flatMap(([pointer, times]) => times.map((time, index) => [time, given(pointer)[index]])));
  const pillar = (time) => when(dates.get(time) ?? time);
  const axis = (index) => ("spot" in model ? `S[${index}]` : `factor ${index + 1}`);
  const named = ([name, at]) =>
    name === "time" || name === "pillar" ? pillar(at) : name === "asset" ? axis(at) : `${name} ${at}`;
  const label = (name, estimate, index) =>
    placeOf(estimate)
      .filter(([field]) => field !== "asset" || greeks.vega.length !== 1)
      .map(named)
      .join(", ") || (name !== "curve" ? axis(index) : model.rate?.times ? pillar(model.rate.times[index]) : "flat");

  const rows = [];
  const matrices = [];
  const cell = (each) =>
    each &&
    element("span", {}, figure(each.value, each.std_error), element("small", {}, `± ${figure(each.std_error, each.std_error)}`));
  const matrix = (name, across, down, at) =>
    matrices.push(
      element("h3", {}, words(name)),
      table(
        ["", ...across],
        down.map((heading, row) => [heading, ...across.map((_, column) => cell(at(row, column)))]),
      ),
    );
  for (const [name, held] of Object.entries(greeks)) {
    const all = [held ?? []].flat();
    if (all.length === 1 && all[0].time === null) continue; // a flat input's one bucket is rho or vega again
    const varies = (field) => all.some((each) => each[field] !== all[0][field]);
    const side = all.every((each) => each.time != null) && ["strike", "strike_offset", "tenor", "asset"].find(varies); // the columns of a table of buckets
    if (Array.isArray(all[0])) {
      const assets = all.map((_, index) => axis(index));
      if (all.length > 1)
        matrix(name, assets, assets, (row, column) => (name !== "correlation" || row !== column) && all[row][column]);
    } else if (side) {
      const rowOf = ({ [side]: _, ...rest }) => label(name, rest);
      const columnOf = (each) => words(named([side, each[side]]));
      const [down, across] = [rowOf, columnOf].map((of) => [...new Set(all.map(of))]);
      const byPlace = new Map(all.map((each) => [`${rowOf(each)} ${columnOf(each)}`, each]));
      matrix(name, across, down, (row, column) => byPlace.get(`${down[row]} ${across[column]}`));
    } else {
      all.forEach((each, index) => {
        const where = all.length > 1 || placeOf(each).length ? `, ${label(name, each, index)}` : "";
        rows.push([words(name) + where, figure(each.value, each.std_error), figure(each.std_error, each.std_error)]);
      });
    }
  }
  $("#greeks div").replaceChildren(table(["Per unit of input", "Value", "Std error"], rows));
  $("#matrices div").replaceChildren(...matrices);
  const records = () =>
    Object.entries(greeks).flatMap(([greek, held]) =>
      [held ?? []]
        .flat()
        .flatMap((each, index) =>
          Array.isArray(each)
            ? each.map((pair, other) => ({ greek, of: `${axis(index)}, ${axis(other)}`, ...pair }))
            : { greek, of: Array.isArray(held) ? label(greek, each, index) : null, ...each },
        ),
    );
  for (const card of ["greeks", "matrices"]) offer(card, records, "greeks");
  $("#greeks").hidden = false;
  $("#matrices").hidden = !matrices.length;
  plotSensitivity(greeks, model, label);
}
