// A request as a form. Each control writes straight into the request, and the service judges what was typed.

import { field } from "./controls.js";
import { action, element, reveal } from "./dom.js";
import { isObject, words } from "./format.js";
import { quotes } from "./quotes.js";
import { Schema } from "./schema.js";
import { reshaped } from "./shapes.js";
import { quotesSheet, sheet } from "./sheet.js";

const ALWAYS_SHOWN = new Set(["/solver", "/solver/tolerance", "/solver/method", "/outputs", "/style"]);

export class Form {
  #chosen = new Map(); // by pointer, the shape picked for a value that may not show it yet

  /** `onEdit` gets the pointer of what changed. */
  constructor(root, onEdit) {
    Object.assign(this, { root, onEdit });
  }

  /** `aside` holds, by pointer, the `fields` that the present type does not use and the value's other `shapes`. */
  show(request, aside, schema = this.schema) {
    if (aside !== this.aside) this.#chosen.clear();
    Object.assign(this, { request, aside, schema });
    const parts = this.#fields(this.schema, { pointer: "", value: request, set() {} });
    const groups = parts.filter((part) => part.tagName === "FIELDSET");
    const rest = parts.filter((part) => !groups.includes(part));
    this.root.replaceChildren(...groups, element("fieldset", {}, element("legend", {}, "Settings"), ...rest));
  }

  /** How many assets or factors the model has. */
  get #assets() {
    const { spot, mean_reversion: speeds } = this.request.model ?? {};
    return [spot ?? speeds].flat().length;
  }

  /** The fields of one object: those in use, then the rest folded away. */
  #fields(schema, place) {
    const object = place.value ?? {};
    const fields = schema.fields(object);
    for (const name of Object.keys(object)) if (!fields.has(name)) fields.set(name, new Schema({}));
    const store = () => place.set(Object.keys(object).length ? object : undefined);
    const shown = [];
    if (schema.kind !== "object") {
      const names = schema.core.map(([name]) => name);
      const core = Object.fromEntries(names.map((name) => [name, object[name]]));
      const cells = sheet(place.label, schema, { ...place, assets: this.#assets, value: core }, (edited, at) => {
        for (const name of names) delete object[name];
        store(Object.assign(object, edited));
        this.onEdit(at);
      });
      if (cells) {
        shown.push(cells);
        for (const name of names) fields.delete(name);
      }
    }
    const folded = new Map();
    for (const [name, of] of fields) {
      const pointer = `${place.pointer}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      if (pointer === "/reading" && !(name in object)) continue; // the table of options has its own boxes for this
      const set = (value) => {
        if (value === undefined) delete object[name];
        else object[name] = value;
        if (name === schema.tag) this.#retype(schema, object, place.pointer);
        store();
        if (name === schema.tag) this.#rebuild(pointer);
        if (pointer !== "/outputs") return;
        this.#fitSettingsToOutputs();
        this.#rebuild(document.activeElement.id);
      };
      const part = this.#part(words(name), of, { pointer, value: object[name], set });
      const isNeeded = of.required || (pointer === "/exposure" && [object.outputs].flat().includes(name));
      if (isNeeded || name in object || ALWAYS_SHOWN.has(pointer)) shown.push(part);
      else folded.set(name, part);
    }
    const unused = Object.keys(this.aside[place.pointer]?.fields ?? {})
      .filter((name) => !(name in object))
      .join(", ")
      .replaceAll("_", " ");
    if (unused && object[schema.tag]) {
      shown.push(
        element(
          "p",
          { className: "aside" },
          `Left out under ${object[schema.tag]}, and kept for when you switch back: ${unused}.`,
        ),
      );
    }
    if (!folded.size) return shown;
    const summary = element("summary", {}, words([...folded.keys()].join(", ")));
    return [...shown, element("details", {}, summary, element("div", { className: "grid" }, ...folded.values()))];
  }

  /** The settings of an output that is not asked for would be refused, so they wait until it is asked for again. */
  #fitSettingsToOutputs() {
    const waiting = (this.aside["/outputs"] ??= {});
    for (const name of ["greeks", "exposure"]) {
      const [from, to] = this.request.outputs?.includes(name) ? [waiting, this.request] : [this.request, waiting];
      if (name in from) to[name] = from[name];
      delete from[name];
    }
  }

  /** Sets aside the fields that the object's new type cannot use, and brings back those that it can. */
  #retype(schema, object, pointer) {
    const fields = schema.fields(object);
    const fits = ([name, value]) => fields.get(name)?.shapes.some((shape) => value === null || shape.fits(value));
    const aside = (this.aside[pointer] ??= {});
    const all = [aside.fields ?? {}, object].flatMap(Object.entries);
    aside.fields = Object.fromEntries(all.filter((entry) => !fits(entry)));
    for (const name of Object.keys(object)) delete object[name];
    Object.assign(object, Object.fromEntries(all.filter(fits)));
  }

  #part(label, schema, place) {
    const { pointer, value } = place;
    const { shapes } = schema;
    const chosen = shapes.filter((each) => each.name === this.#chosen.get(pointer));
    const shape =
      [...chosen, ...shapes].find((each) => value == null || each.fits(value)) ??
      (isObject(value) ? shapes.findLast((each) => each.kind !== "box" && !each.items) : undefined);
    const edit = (edited, at = pointer) => {
      place.set((place.value = edited));
      this.onEdit(at);
    };
    const switcher = shapes.length > 1 && this.#switcher(label, shapes, shape, place, edit);
    const content = shape && this.#content(label, shape, place, edit);
    const remove = () => {
      edit(undefined);
      place.remove?.();
      this.#rebuild(pointer);
    };
    const canGo = place.remove || (value !== undefined && !schema.required && !ALWAYS_SHOWN.has(pointer));
    const tools = [switcher, content && canGo && action("Remove", `Remove ${label}`, remove)];
    const part = content
      ? element(
          "fieldset",
          { ariaLabel: label },
          element("legend", { className: "caption" }, label, ...tools),
          ...[content].flat(),
        )
      : field(
          label,
          shape ?? schema,
          place,
          edit,
          element("span", {}, switcher, place.remove && action("×", `Remove ${label}`, remove)),
        );
    Object.assign(part.dataset, { pointer, label, help: schema.description });
    return part;
  }

  /** What a fieldset holds, or nothing for a value that takes one box. */
  #content(label, shape, place, edit) {
    const inner = { ...place, label, set: (edited) => place.set((place.value = edited)) };
    if (shape.kind === "box") return undefined;
    if (shape.members[0].title === "OptionColumns") return quotes(place, (this.aside[place.pointer] ??= {}), edit, this.request);
    if (shape.kind === "quotes") return quotesSheet(label, shape, place, edit);
    if (!shape.items) return this.#fields(shape, inner);
    return shape.kind === "list" ? this.#entries(label, shape.items, inner) : sheet(label, shape, place, edit);
  }

  /** A list whose entries are more than a row of cells each, such as a script's events. */
  #entries(label, schema, place) {
    const list = place.value ?? [];
    const blank = () => (schema.kind === "object" ? {} : null);
    const store = () => place.set(list.length ? list : undefined);
    const entry = (value, index) => {
      const set = (edited) => store((list[index] = edited ?? blank()));
      const remove = () => {
        store(list.splice(index, 1));
        this.onEdit(place.pointer);
      };
      return this.#part(`${label.replace(/s$/, "")} ${index + 1}`, schema, {
        pointer: `${place.pointer}/${index}`,
        value,
        set,
        remove,
      });
    };
    const add = () => {
      store(list.push(blank()));
      this.onEdit(place.pointer);
      this.#rebuild(`${place.pointer}/${list.length - 1}`);
    };
    return [...list.map(entry), element("div", { className: "sheet" }, action("+ Add", `Add to ${label}`, add))];
  }

  /** The menu of a value's shapes. A new shape starts from the value that was there, and an old one from what it last held. */
  #switcher(label, shapes, present, place, edit) {
    const id = `${place.pointer}:shape`;
    const onchange = ({ target }) => {
      const shape = shapes[target.selectedIndex];
      const kept = ((this.aside[place.pointer] ??= {}).shapes ??= {});
      // A curve or a matrix that was kept would undo a change made since to the flat value.
      const isChanged = JSON.stringify(kept[present?.name]) !== JSON.stringify(place.value);
      if (isChanged && present?.kind === "box") for (const name in kept) delete kept[name];
      kept[present?.name] = place.value;
      this.#chosen.set(place.pointer, shape.name);
      const isKept = kept[shape.name] !== undefined && !(place.value !== undefined && shape.fits(place.value));
      edit(isKept ? kept[shape.name] : reshaped(place.value, shape, this.#assets));
      kept[shape.name] = structuredClone(place.value);
      this.#rebuild(id);
    };
    const options = shapes.map((each) => new Option(each.name));
    const menu = element("select", { id, className: "quiet", ariaLabel: `${label}, given as`, onchange }, ...options);
    return Object.assign(menu, { selectedIndex: shapes.indexOf(present) });
  }

  /** Draws the form again, with the focus on that control, or else on the first one at or above that pointer. */
  #rebuild(focused) {
    this.show(this.request, this.aside);
    const home = homeOf(this.root, focused);
    reveal(document.getElementById(focused) ?? home?.querySelector("input, select, button"));
  }
}

/** The cell or field at a pointer, or the nearest one above it. */
export const homeOf = (root, pointer) =>
  [...root.querySelectorAll("[data-pointer]")].findLast((each) => `${pointer}/`.startsWith(`${each.dataset.pointer}/`));
