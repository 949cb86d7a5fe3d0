// A result's years as dates, where the request gave dates.

import { rough } from "./format.js";

const DAY_MILLISECONDS = 86_400_000;
const DAYS_PER_YEAR = { "ACT/365F": 365, "ACT/360": 360 };
const MEAN_YEAR = 365.25;
const isDate = (value) => typeof value === "string" && /^\d{4}-\d\d-\d\d/.test(value);

/** The part of a request at a JSON pointer. */
export const valueAt = (request, pointer) =>
  pointer
    .split("/")
    .slice(1)
    .reduce((part, step) => part?.[step], request);

/** `when` writes a time for people, `stamp` gives it as fields for CSV, and `axis` names it. */
export function calendarOf(request, fractions = {}) {
  const { valuation_date: today, day_count: dayCount = "ACT/365F", ...rest } = request;
  if (!isDate(today) || !/"\d{4}-\d\d-\d\d/.test(JSON.stringify(rest))) {
    return { axis: "Years from now", when: (years) => `${rough(years)} years`, stamp: (time) => ({ time }) };
  }
  // Other day counts do not turn back into days exactly, so the dates that the request gave are looked up.
  const given = new Map();
  for (const [pointer, times] of Object.entries(fractions)) {
    const dates = [valueAt(request, pointer)].flat();
    if (dates.length === times.length) times.forEach((time, index) => isDate(dates[index]) && given.set(time, dates[index]));
  }
  const days = (years) => Math.round(years * (DAYS_PER_YEAR[dayCount] ?? MEAN_YEAR));
  const when = (years) =>
    given.get(years) ?? new Date(Date.parse(today.slice(0, 10)) + days(years) * DAY_MILLISECONDS).toISOString().slice(0, 10);
  return { axis: "Date", when, tick: when, stamp: (time) => ({ date: when(time), time }) };
}
