// The control for one value: checkboxes, a menu or a box. Each calls `edit` with what it now holds.

import { element } from "./dom.js";
import { percent, words } from "./format.js";
import { awaited, respell } from "./spelling.js";
import { doubt, isUnspelt, typed, written } from "./typing.js";

// Characters that fit in a third of the form, and in all of it.
const NARROW = 11;
const WIDE = 40;

/** The control with its label and unit. `tools` stand beside the label. */
export function field(label, schema, { pointer, value }, edit, tools) {
  const unit = element("span", { className: "unit", id: `${pointer}:unit` });
  const question = element("p", { className: "doubt", id: `${pointer}:doubt` });
  const remark = (now) => {
    unit.textContent = `${schema.isShare && typeof now === "number" ? percent(now) : ""} ${schema.unit}`.trim();
    question.textContent = doubt(now, schema);
    return now;
  };
  const control = (schema.items?.choices ? checkboxes : schema.choices ? menu : box)(schema, remark(value), (now) =>
    edit(remark(now)),
  );
  control.id = pointer;
  control.setAttribute("aria-describedby", `${unit.id} ${question.id}`);
  const length = schema.items?.choices ? Infinity : (control.selectedOptions?.[0].text ?? control.value).length;
  const size = length > 2 * NARROW ? "long" : length > NARROW || tools.firstChild ? "double" : "";
  const heading = element("div", { className: "caption" }, element("label", { htmlFor: pointer }, label), tools);
  return element("div", { className: `field ${size}` }, heading, control, unit, question);
}

const said = (choice) => (choice === true ? "yes" : choice === false ? "no" : `${choice}`);

function menu(schema, value, edit) {
  const values = [...new Set([...(schema.required ? [] : [undefined]), ...schema.choices, value])];
  const unset = schema.default == null ? "" : `${said(schema.default)} (default)`;
  const options = values.map((each) => new Option(each === undefined ? unset : said(each), undefined, false, each === value));
  return element("select", { onchange: ({ target }) => edit(values[target.selectedIndex]) }, ...options);
}

function checkboxes(schema, value, edit) {
  const chosen = (choice) => Array.isArray(value) && value.includes(choice);
  const onchange = () => edit(boxes.filter((each) => each.checked).map((each) => each.value));
  const boxes = schema.items.choices.map((each) =>
    element("input", { type: "checkbox", id: `choice-${each}`, value: each, checked: chosen(each), onchange }),
  );
  return element("div", { className: "choices" }, ...boxes.map((each) => element("label", {}, each, words(each.value))));
}

export function box(schema, value, edit) {
  const text = written(value, schema);
  const isLong = text.length > WIDE || text.includes("\n");
  const rows = Math.min(Math.max(text.split("\n").length, Math.ceil(text.length / WIDE)), 8);
  const hint = schema.members[0].type === "object" ? '{"name": …}' : written(schema.default, schema);
  const control = element(isLong ? "textarea" : "input", {
    ...(isLong && { rows }),
    className: schema.isText ? "" : "value-box", // one that may hold JSON
    value: text,
    placeholder: hint || (schema.required ? "" : "optional"),
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
    oninput: ({ target }) => edit(typed(target.value, schema)),
    onchange: () => control.settle().catch(() => {}), // it is tried again before the request is sent
  });
  /** Rewrites what was typed as it is read, so that the user sees it. Returns why it cannot be read, if it is ambiguous. */
  control.settle = async () => {
    const text = control.value;
    if (!isUnspelt(typed(text, schema), schema)) return;
    const [plain] = await awaited(respell([text], undefined, Boolean(schema.items)));
    if (plain.text && control.value === text) edit(typed((control.value = plain.text), schema));
    const parts = text.trim().split(/[, ]/);
    if (!plain.error || !schema.items || parts.length < 2) return;
    const one = "Write one number without commas or spaces, such as 5310.5";
    return `“${text}” may be one number or a list. ${one}, or a list as ${parts.join(", ")}.`;
  };
  return control;
}
