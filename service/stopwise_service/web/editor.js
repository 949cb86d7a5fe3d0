// One request in four views: a form and JSON to edit, curl and Python to copy.

import { Problem, server } from "./api.js";
import { $ } from "./dom.js";
import { Form } from "./form.js";
import { isObject, layOut, parseJson } from "./format.js";
import * as snippets from "./snippets.js";

export class Editor {
  #view = "form";

  constructor(schema, onEdit) {
    this.form = new Form($("#fields"), schema, onEdit);
    $("#json").oninput = onEdit;
  }

  /** In the JSON view, exactly what was typed. */
  get body() {
    return this.#view === "json" ? $("#json").value : JSON.stringify(this.form.request);
  }

  load(request, view = this.#view) {
    this.#view = view;
    this.form.show(request);
    $("#json").value = layOut(request);
    $("#snippet").textContent = snippets[view]?.(request, server, $("#key").value.trim() !== "") ?? "";
    $("#fields").hidden = view !== "form";
    $("#json").hidden = view !== "json";
    $("#snippet").hidden = $("#copy").hidden = !(view in snippets);
    $("#copy").textContent = "Copy";
    for (const tab of document.querySelectorAll("[data-view]")) tab.ariaPressed = tab.dataset.view === view;
  }

  /** Throws a Problem, and stays, if the JSON view does not hold an object. */
  switchTo(view) {
    let request;
    try {
      request = parseJson(this.body);
    } catch (error) {
      throw new Problem({ detail: `This JSON cannot be read: ${error.message}` });
    }
    if (!isObject(request)) throw new Problem({ detail: "A request is a JSON object." });
    this.load(request, view);
  }

  /** Returns the errors that could not be shown beside a field. */
  showErrors(errors) {
    if (this.#view !== "form") return errors;
    const homeless = this.form.showErrors(errors);
    $("#fields .error")?.parentNode.scrollIntoView({ block: "center" });
    return homeless;
  }

  async copy() {
    try {
      await navigator.clipboard.writeText($("#snippet").textContent);
      $("#copy").textContent = "Copied";
    } catch {
      getSelection().selectAllChildren($("#snippet")); // browsers allow no more over plain HTTP to another machine
      $("#copy").textContent = "Selected: copy it";
    }
  }
}
