// One request in four views: a form and JSON to edit, curl and Python to copy.

import { Problem, key, server } from "./api.js";
import { $ } from "./dom.js";
import { Form } from "./form.js";
import { isObject, layOut } from "./format.js";
import { KINDS, kindOf } from "./kinds.js";
import { Schema } from "./schema.js";
import { allRead } from "./spelling.js";
import * as snippets from "./snippets.js";
import { slipIn } from "./typing.js";

const faultIn = (text) => slipIn(text) || (isObject(JSON.parse(text)) ? "" : "A request is a JSON object.");

export class Editor {
  #view = "form";

  constructor(schemas, onEdit) {
    this.schemas = schemas;
    this.form = new Form($("#fields"), onEdit);
    $("#json").oninput = () => onEdit("");
    $("#fields").addEventListener("focusin", ({ target }) => {
      $("#help").textContent = target.closest("[data-help]:not([data-help=''])")?.dataset.help.replaceAll("`", "") ?? "";
      const isNumber =
        this.kind === "price" && /^\/(model|contract|discount_spread)/.test(target.id) && target.matches(".value-box");
      const name = target.ariaLabel ?? target.labels?.[0]?.textContent;
      Object.assign($("#solve"), { disabled: !isNumber, value: target.id, title: isNumber ? `Solve for ${name}` : "" });
    });
  }

  /** In the JSON view, exactly what was typed. */
  get body() {
    return this.#view === "json" ? $("#json").value : JSON.stringify(this.form.request);
  }

  /** All that is needed to go on editing later. */
  get draft() {
    return { body: this.body, aside: this.form.aside, kind: this.kind };
  }

  /** Text that the form cannot hold opens in the JSON view. */
  load({ body, aside = {}, kind = "price" }, view = this.#view, asTyped = false) {
    const fault = faultIn(body);
    const request = fault ? {} : JSON.parse(body);
    this.#view = view = fault ? "json" : view;
    this.kind = kindOf(request) ?? kind;
    this.form.show(request, aside, new Schema(this.schemas, this.schemas[KINDS[this.kind].schema]));
    $("#price").textContent = this.kind === "calibration" ? "Calibrate" : "Price";
    $("#price").disabled = false;
    if (!asTyped) $("#json").value = fault ? body : layOut(request);
    this.showSnippet();
    $("#fields").hidden = $("#help").hidden = view !== "form";
    $("#json").hidden = view !== "json";
    Object.assign($("#solve"), { hidden: view !== "form" || this.kind !== "price", disabled: true });
    $("#snippet").hidden = $("#copy").hidden = !(view in snippets);
    for (const tab of document.querySelectorAll("[data-view]")) tab.ariaPressed = tab.dataset.view === view;
  }

  showSnippet() {
    $("#snippet").textContent = snippets[this.#view]?.(this.form.request, KINDS[this.kind], server, key() !== "") ?? "";
  }

  /** Brings the request up to date with whatever the service has yet to read. Returns the errors of what is ambiguous. */
  async #settle() {
    await allRead();
    if (this.#view !== "form") return [];
    const errors = [];
    for (const control of document.querySelectorAll("#fields :is(input, textarea)")) {
      errors.push({ pointer: control.id, detail: await control.settle?.() });
    }
    return errors;
  }

  /** Has the number at this pointer solved for. The price to reach starts as the one on show. */
  solveFor(pointer, price) {
    const { request, aside } = this.form;
    request.solve = { price, ...request.solve, for: pointer };
    this.form.show(request, aside);
    document.getElementById("/solve/price").select();
    this.form.onEdit("/solve");
  }

  /** Throws a Problem, and stays, if the JSON view does not hold an object. */
  async switchTo(view) {
    await this.#settle();
    const detail = faultIn(this.body);
    if (detail) throw new Problem({ detail });
    this.load(this.draft, view);
  }

  /** The body to send, and what the form would have the user know about it. Throws if a box holds broken JSON or is ambiguous. */
  async check() {
    if (this.#view === "json") this.load(this.draft, "json", true);
    const ambiguous = await this.#settle();
    const errors = [...document.querySelectorAll("#fields .value-box")]
      .map(({ id, value }) => ({ pointer: id, detail: /^\s*[[{]/.test(value) && slipIn(value) }))
      .concat(ambiguous)
      .filter(({ detail }) => detail);
    if (errors.length) throw new Problem({ errors });
    const remarks = [...document.querySelectorAll("#fields :is(.doubt, .aside):not(:empty)")];
    return {
      body: this.body,
      kind: this.kind,
      remarks: remarks.map((each) => `${each.closest("[data-label]").dataset.label}: ${each.textContent}`),
    };
  }
}
