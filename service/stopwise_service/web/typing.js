// From what a user types to a request's values, and back.

import { isObject, isPlain, layOut, percent } from "./format.js";

const WIDE = 40; // characters that fit across the form
const NUMBER = /^([-+]?(?:\d+\.?\d*|\.\d+))(?:e([-+]?\d+))? ?(%?)$/i;
const SEPARATOR = /,\s+|\s*[;|\t\n]\s*/;
// Rates from 50% and other shares from 200% are likelier to be percentages without their sign.
const LARGE_RATE = 0.5;
const LARGE_SHARE = 2;

export function written(value, schema) {
  if (isPlain(value)) return `${value ?? ""}`;
  const isFlat = Object.values(value).every(isPlain);
  if (isFlat && !isObject(value) && value.length > 1 && schema.items) return value.join(", ");
  return layOut(value, { width: isFlat ? Infinity : WIDE });
}

/** Reads only plain numbers. The rest goes as text: an ISO date is right that way, and `respell` reads other spellings. */
export function typed(text, schema) {
  text = text.trim();
  if (text === "" || schema.isText) return text || undefined;
  if (/^[[{]|^(true|false)$/.test(text)) return slipIn(text) ? text : JSON.parse(text);
  if (schema.items && SEPARATOR.test(text)) return text.split(SEPARATOR).map((item) => typed(item, schema.items));
  const [, digits, exponent = 0, sign] = text.match(NUMBER) ?? [];
  const number = Number(`${digits}e${exponent - (sign ? 2 : 0)}`); // 7% is then the very number that 0.07 is
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER && (!sign || schema.takesPercent) ? number : text;
}

/** Whether the value is text that may be a number or a date in the user's own spelling. */
export const isUnspelt = (value, schema) =>
  typeof value === "string" && /\d/.test(value) && !/^\d{4}-\d\d-\d\d$|^[[{]/.test(value) && schema.takesSpellings;

/** A question about a number that is valid, but seldom meant. */
export function doubt(value, schema) {
  const large = /(?<!exchange )\b(rate|yield|zero curve)\b/i.test(schema.description) ? LARGE_RATE : LARGE_SHARE;
  const number = schema.isShare && [value].flat().find((each) => typeof each === "number" && Math.abs(each) >= large);
  return number ? `${number} means ${percent(number)}. If you meant ${number}%, type the % sign.` : "";
}

/** Why the form cannot take this JSON, if it cannot. */
export function slipIn(text) {
  let tooLarge = false; // JavaScript would quietly change such a number: a 19-digit seed, say
  try {
    JSON.parse(text, (_, value) => (tooLarge ||= typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER));
    return tooLarge ? "A number this large cannot be kept exactly in the form; send it from the JSON view." : "";
  } catch {
    const at = readable(text);
    const lines = text.slice(0, at).split("\n");
    const found = at < text.length ? `at “${text.slice(at, at + 12).split("\n")[0]}”` : "where it ends too soon";
    return `This JSON cannot be read at line ${lines.length}, column ${lines.at(-1).length + 1}, ${found}.`;
  }
}

/** How many characters are good JSON. Browsers' own messages do not always say. */
function readable(text) {
  let at = 0;
  const eat = (pattern) => {
    const sticky = Object.assign(new RegExp(`\\s*(?:${pattern.source})`, "y"), { lastIndex: at });
    return sticky.test(text) && ((at = sticky.lastIndex), true);
  };
  const string = () => eat(/"(?:[^"\\\n]|\\.)*"/);
  const leaf = () => string() || eat(/-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null/);
  const field = () => string() && eat(/:/) && value();
  const entries = (entry, close) => {
    if (eat(close)) return true;
    while (entry()) if (!eat(/,/)) return eat(close);
  };
  const value = () => (eat(/\[/) ? entries(value, /]/) : eat(/{/) ? entries(field, /}/) : leaf());
  value();
  eat(/\s*/);
  return at;
}
