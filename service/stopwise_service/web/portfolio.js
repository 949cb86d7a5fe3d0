// A portfolio's files, dropped on the page or chosen from disk, and what to ask of them.

import { Problem } from "./api.js";
import { $, say } from "./dom.js";
import { isObject } from "./format.js";
import { queryOf } from "./spelling.js";
import { slipIn, typed } from "./typing.js";

const SLOTS = ["market", "trades", "scenarios"];
const HEAD_BYTES = 1 << 16;
const slot = (name) => $(`#portfolio-${name}`);
const isJson = (file) => /\.json$/i.test(file.name);

export function open() {
  $("#portfolio").hidden = false;
  $("#portfolio").scrollIntoView({ block: "nearest" });
}

/** A workbook cannot be looked into here, so its name decides. The card shows where each file went. */
async function slotOf(file) {
  if (isJson(file)) return /"market"\s*:/.test(await file.text()) ? "market" : undefined;
  if (/\.xlsx$/i.test(file.name)) return /scenario|history/i.test(file.name) ? "scenarios" : "trades";
  return /contract\./i.test(await file.slice(0, HEAD_BYTES).text()) ? "trades" : "scenarios";
}

/** Takes the files if they are a portfolio's: a market is among them, or its card is open. Otherwise they are a book. */
export async function take(files) {
  const slots = await Promise.all(files.map(slotOf));
  if (slots.includes(undefined) || (!slots.includes("market") && $("#portfolio").hidden)) return false;
  open();
  if (new Set(slots).size < slots.length) say("#portfolio .notice", "Two of these files are of one kind; choose each below.");
  else {
    files.forEach((file, index) => {
      const holder = new DataTransfer();
      holder.items.add(file);
      slot(slots[index]).files = holder.files;
      slot(slots[index]).dispatchEvent(new Event("change", { bubbles: true }));
    });
  }
  return true;
}

/** The job to send. The boxes take the place of the market file's own settings, where they are filled in. */
export async function check() {
  const [market, trades, scenarios] = SLOTS.map((name) => slot(name).files[0]);
  if (!market) throw new Problem({ detail: "Choose the market: a portfolio's JSON, with its trades or without." });
  const text = await market.text();
  const detail = slipIn(text) || (!isObject(JSON.parse(text)) && "It should be a JSON object.");
  if (detail) throw new Problem({ detail: `${market.name}: ${detail}` });
  const request = JSON.parse(text);
  const [label, quantile] = [slot("group").value.trim(), typed(slot("quantile").value, { takesPercent: true })];
  if (label) request.group_by = label;
  if (quantile !== undefined) request.value_at_risk = { quantile };
  else if (scenarios || request.scenarios?.length) request.value_at_risk ??= {};
  if (slot("risk").checked) request.outputs = [...new Set([...(request.outputs ?? []), "greeks"])];
  const reading = {};
  for (const [name, text] of queryOf(slot("reading"))) {
    reading[name] = /^(columns|units)$/.test(name) ? [...(reading[name] ?? []), text] : text;
  }
  const form = new FormData();
  if (trades) form.append("trades", trades);
  if (scenarios) form.append("scenarios", scenarios);
  const body = JSON.stringify({ ...request, ...(Object.keys(reading).length && { reading }) });
  form.append("request", body);
  return { kind: "portfolio", body, hasFiles: true, form: trades || scenarios ? form : undefined };
}

// How one file is spelt says nothing of the next.
for (const name of ["trades", "scenarios"]) slot(name).onchange = () => slot("reading").reset();
slot("reading").append(...[...$("#spellings").querySelectorAll("label")].map((label) => label.cloneNode(true)));
slot("reading").onsubmit = (event) => event.preventDefault();
$("#open-portfolio").onclick = open;
$("#close-portfolio").onclick = () => {
  for (const form of $("#portfolio").querySelectorAll("form")) form.reset();
  $("#portfolio").hidden = true;
  $("#open-portfolio").focus();
};
