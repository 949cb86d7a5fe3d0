// One request in four views: a form and JSON to edit, curl and Python to copy.

import { Problem, key, server } from "./api.js";
import { $ } from "./dom.js";
import { Form } from "./form.js";
import { isObject, layOut } from "./format.js";
import * as snippets from "./snippets.js";
import { slipIn } from "./typing.js";

const faultIn = (text) => slipIn(text) || (isObject(JSON.parse(text)) ? "" : "A request is a JSON object.");

export class Editor {
  #view = "form";

  constructor(schema, onEdit) {
    this.form = new Form($("#fields"), schema, onEdit);
    $("#json").oninput = () => onEdit("");
    $("#fields").addEventListener("focusin", ({ target }) => {
      $("#help").textContent = target.closest("[data-help]:not([data-help=''])")?.dataset.help.replaceAll("`", "") ?? "";
    });
  }

  /** In the JSON view, exactly what was typed. */
  get body() {
    return this.#view === "json" ? $("#json").value : JSON.stringify(this.form.request);
  }

  /** All that is needed to go on editing later. */
  get draft() {
    return { body: this.body, aside: this.form.aside };
  }

  /** Text that the form cannot hold opens in the JSON view. */
  load({ body, aside = {} }, view = this.#view) {
    const fault = faultIn(body);
    const request = fault ? {} : JSON.parse(body);
    this.#view = view = fault ? "json" : view;
    this.form.show(request, aside);
    $("#json").value = fault ? body : layOut(request);
    this.showSnippet();
    $("#fields").hidden = $("#help").hidden = view !== "form";
    $("#json").hidden = view !== "json";
    $("#snippet").hidden = $("#copy").hidden = !(view in snippets);
    for (const tab of document.querySelectorAll("[data-view]")) tab.ariaPressed = tab.dataset.view === view;
  }

  showSnippet() {
    $("#snippet").textContent = snippets[this.#view]?.(this.form.request, server, key() !== "") ?? "";
  }

  /** Throws a Problem, and stays, if the JSON view does not hold an object. */
  switchTo(view) {
    const detail = faultIn(this.body);
    if (detail) throw new Problem({ detail });
    this.load(this.draft, view);
  }

  /** The body to send, and what the form would have the user know about it. Throws if a box holds broken JSON. */
  check() {
    if (this.#view === "json") this.form.show(faultIn(this.body) ? {} : JSON.parse(this.body), this.form.aside);
    const errors = [...document.querySelectorAll("#fields .value-box")]
      .map(({ id, value }) => ({ pointer: id, detail: /^\s*[[{]/.test(value) && slipIn(value) }))
      .filter(({ detail }) => detail);
    if (errors.length) throw new Problem({ errors });
    const remarks = [...document.querySelectorAll("#fields :is(.doubt, .aside):not(:empty)")];
    return {
      body: this.body,
      remarks: remarks.map((each) => `${each.closest("[data-label]").dataset.label}: ${each.textContent}`),
    };
  }
}
