// A request as a form. Each control writes straight into the request, and the service judges what was typed.

import { element } from "./dom.js";
import { isObject, layOut, parseJson, words } from "./format.js";
import { Schema } from "./schema.js";

const ALWAYS_SHOWN = new Set(["/solver", "/solver/tolerance", "/outputs"]);
// Characters that fit in a third of the form, and in all of it.
const NARROW = 11;
const WIDE = 40;

export class Form {
  constructor(root, schema, onEdit) {
    Object.assign(this, { root, schema, onEdit });
  }

  show(request) {
    this.request = request;
    const place = { pointer: "", value: request, set() {} };
    const parts = this.#parts(this.schema, place);
    const groups = parts.filter((part) => part.tagName === "FIELDSET");
    const rest = parts.filter((part) => !groups.includes(part));
    this.root.replaceChildren(...groups, element("fieldset", {}, element("legend", {}, "Options"), ...rest));
  }

  /** Puts each error beside its field, or the nearest one above it. Returns those that have neither. */
  showErrors(errors) {
    for (const old of this.root.querySelectorAll(".error")) old.remove();
    for (const control of this.root.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
    const homes = [...this.root.querySelectorAll("[data-pointer]")];
    return errors.filter(({ pointer, detail }) => {
      const home = homes.findLast((each) => `${pointer}/`.startsWith(`${each.dataset.pointer}/`));
      if (!home) return true;
      const within = pointer.slice(home.dataset.pointer.length + 1);
      const message = element("p", { className: "error" }, within ? `${within}: ${detail}` : detail);
      if (home.tagName === "FIELDSET") {
        home.firstChild.after(message);
      } else {
        home.append(message);
        home.querySelector("input, select, textarea").setAttribute("aria-invalid", "true");
      }
      for (const fold of this.root.querySelectorAll("details")) fold.open ||= fold.contains(home);
      return false;
    });
  }

  /** The fields of one object: those in use, then the rest folded away. */
  #parts(schema, place) {
    const object = place.value;
    const fields = schema.fields(object);
    for (const name of Object.keys(object)) if (!fields.has(name)) fields.set(name, new Schema({}));
    const shown = [];
    const folded = [];
    for (const [name, field] of fields) {
      const pointer = `${place.pointer}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      const set = (value) => {
        if (value === undefined) delete object[name];
        else object[name] = value;
        if (name === schema.tag) this.#keepFieldsOfType(schema, object);
        place.set(Object.keys(object).length ? object : undefined);
        if (name === schema.tag) this.#rebuild(pointer);
      };
      const inUse = field.required || name in object || ALWAYS_SHOWN.has(pointer);
      (inUse ? shown : folded).push(this.#part(name, field, { pointer, value: object[name], set }));
    }
    if (!folded.length) return shown;
    const summary = element("summary", {}, words(folded.map((part) => part.dataset.pointer.split("/").pop()).join(", ")));
    return [...shown, element("details", {}, summary, element("div", { className: "grid" }, ...folded))];
  }

  #part(name, schema, place) {
    const value = place.value ?? (schema.isObject ? {} : undefined);
    const part =
      isObject(value) && schema.fields(value)
        ? element("fieldset", {}, element("legend", {}, words(name)), ...this.#parts(schema, { ...place, value }))
        : this.#field(name, schema, place);
    part.dataset.pointer = place.pointer;
    return part;
  }

  #field(name, schema, { pointer, value, set }) {
    const edit = (edited) => {
      set(edited);
      this.onEdit();
    };
    const control = (schema.entryChoices ? checkboxes : schema.choices ? menu : textBox)(schema, value, edit);
    control.id = pointer;
    const length = schema.entryChoices ? Infinity : (control.selectedOptions?.[0].text ?? control.value).length;
    const size = length > 2 * NARROW ? "long" : length > NARROW ? "double" : "";
    const label = element("label", { htmlFor: pointer }, words(name));
    return element("div", { className: `field ${size}`, title: schema.description }, label, control);
  }

  #keepFieldsOfType(schema, object) {
    const fields = schema.fields(object);
    for (const name of Object.keys(object)) if (!fields.has(name)) delete object[name];
  }

  #rebuild(focused) {
    this.show(this.request);
    document.getElementById(focused)?.focus();
  }
}

function menu(schema, value, edit) {
  const values = [...new Set([...(schema.required ? [] : [undefined]), ...schema.choices, value])];
  const unset = schema.default == null ? "" : `${schema.default} (default)`;
  const options = values.map((each) => new Option(each === undefined ? unset : `${each}`, undefined, false, each === value));
  return element("select", { onchange: ({ target }) => edit(values[target.selectedIndex]) }, ...options);
}

function checkboxes(schema, value, edit) {
  const chosen = (choice) => Array.isArray(value) && value.includes(choice);
  const onchange = () => edit(boxes.filter((box) => box.checked).map((box) => box.value));
  const boxes = schema.entryChoices.map((each) =>
    element("input", { type: "checkbox", value: each, checked: chosen(each), onchange }),
  );
  return element("div", { className: "choices" }, ...boxes.map((box) => element("label", {}, box, words(box.value))));
}

function textBox(schema, value, edit) {
  const written = (each, width) => (each == null ? "" : typeof each === "string" ? each : layOut(each, { width }));
  const nested = typeof value === "object" && Object.values(value ?? {}).some((item) => typeof item === "object");
  const text = written(value, nested ? WIDE : Infinity);
  const isLong = text.length > WIDE || text.includes("\n");
  const rows = Math.min(Math.max(text.split("\n").length, Math.ceil(text.length / WIDE)), 8);
  return element(isLong ? "textarea" : "input", {
    ...(isLong && { rows }),
    value: text,
    placeholder: written(schema.default, Infinity) || (schema.required ? "" : "optional"),
    spellcheck: false,
    autocapitalize: "off",
    oninput: ({ target }) => edit(typed(target.value.trim(), schema)),
  });
}

/** What is not JSON goes as text: a date is right that way, and anything else gets the service's error. */
function typed(text, schema) {
  if (text === "") return undefined;
  try {
    return schema.isText ? text : parseJson(text.replace(/^(-?)\./, "$10."));
  } catch {
    return text;
  }
}
