// Elements are built from nodes and strings, never from HTML, so a user's text stays text.

export const $ = (selector) => document.querySelector(selector);

/** A child that is false or undefined is left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** A small button within the form. `name` is for screen readers. */
export const action = (text, name, onclick) =>
  element("button", { type: "button", className: "quiet", ariaLabel: name, onclick }, text);

/** Shows the text, or hides the element if there is none. */
export const say = (selector, textContent) => Object.assign($(selector), { textContent, hidden: !textContent });

/** A table that scrolls sideways if it must. Each row starts with its heading. */
export function table(headings, rows, className = "") {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const line = ([name, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", {}, cell)));
  const whole = element("table", { className }, element("thead", {}, head), element("tbody", {}, ...rows.map(line)));
  return element("div", { className: "scroll", tabIndex: 0 }, whole);
}

/** The first rows of `count`, under a name that says so. */
export const excerpt = (name, count, headings, rows, className, button) =>
  element(
    "div",
    { hidden: !rows.length },
    element("h3", {}, rows.length < count ? `${name}: the first ${rows.length} of ${count}` : name, button),
    table(headings, rows, className),
  );

/** Each fact is a name, a value and any notes. One that is false is left out. */
export const tiles = (facts) =>
  facts
    .filter(Boolean)
    .map(([name, value, ...notes]) =>
      element("div", {}, element("dt", {}, name), element("dd", {}, value, ...notes.map((note) => element("small", {}, note)))),
    );

/** Focuses a control, unfolding whatever hides it. */
export function reveal(control) {
  for (let fold = control?.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
  control?.focus();
}
