// What the service's OpenAPI document says of a value, so that the form knows no field by name.

import { isObject, isPlain, words } from "./format.js";

const LARGEST_SHARE = 100; // as in books: rates, volatilities and levels are capped at this or less, and amounts far above
const UNITS = /currency(?= units)|per √?year|^years|(?<=share )of the \w+/i;
const isScalar = (member) => !["array", "object"].includes(member.type);

export class Schema {
  constructor(definitions, schema = {}) {
    this.definitions = definitions;
    this.members = this.#flatten(schema).filter((member) => member.type !== "null");
    this.takesNull = this.#flatten(schema).length > this.members.length;
    this.description = schema.description ?? "";
    this.default = schema["x-default"];
    /** The field that says which member of a union applies, such as `type`. */
    this.tag = [schema, ...(schema.anyOf ?? [])].find((each) => each.discriminator)?.discriminator.propertyName;
  }

  #flatten(schema) {
    if (schema.$ref) return this.#flatten(this.definitions[schema.$ref.split("/").pop()]);
    return (schema.anyOf ?? schema.oneOf)?.flatMap((member) => this.#flatten(member)) ?? [schema];
  }

  #like(schema) {
    const { description, required } = this;
    return Object.assign(new Schema(this.definitions, { description, "x-default": this.default, ...schema }), { required });
  }

  /** Of a list's entries. */
  get items() {
    const list = this.members.find((member) => member.type === "array");
    return list && this.#like({ ...list.items, "x-default": undefined });
  }

  /** Of the values of an object whose names are the user's own. */
  get entry() {
    const { patternProperties = {}, additionalProperties } = this.members[0];
    const [values = additionalProperties] = Object.values(patternProperties);
    return isObject(values) ? this.#like(values) : undefined;
  }

  /** Rates by tenor as a list, as their sheet shows them. */
  get asRecords() {
    const value = { anyOf: this.entry.members, description: this.description };
    const properties = { tenor: { type: "string" }, quote: value };
    return this.#like({ type: "array", items: { type: "object", properties, required: Object.keys(properties) } });
  }

  /** Without the members that are lists or objects. */
  get scalar() {
    return this.#like({ anyOf: this.members.filter(isScalar) });
  }

  get isScalar() {
    return this.members.every(isScalar);
  }

  get isText() {
    return this.members.every((member) => member.type === "string");
  }

  get takesSpellings() {
    return this.members.some(({ type, format }) => ["number", "integer"].includes(type) || format === "date");
  }

  get takesPercent() {
    return this.members.some((member) => member.type === "number" && (member.maximum <= LARGEST_SHARE || member["x-share"]));
  }

  /** Whether people think of it as a percentage. */
  get isShare() {
    return this.takesPercent && !/(^|: )years|variance/i.test(this.description);
  }

  /** Of the part of `value` at these steps. */
  at([step, ...rest], value) {
    if (step === undefined) return this;
    return (Array.isArray(value) ? this.items : this.fields(value ?? {}).get(step))?.at(rest, value?.[step]);
  }

  get unit() {
    if (this.members.some(({ format }) => format === "date")) return this.isText ? "YYYY-MM-DD" : "years or date";
    return this.isText || this.choices ? "" : (this.description.match(UNITS)?.[0].toLowerCase() ?? "");
  }

  /** Every value that the field can take, if they are few. */
  get choices() {
    const lists = this.members.map((member) =>
      member.type === "boolean" ? [true, false] : "const" in member ? [member.const] : member.enum,
    );
    return lists.every(Boolean) ? lists.flat() : undefined;
  }

  /** The ways to write the value, such as flat or as a curve. Numbers and lists of them share one box. */
  get shapes() {
    if (this.tag) return [this];
    const each = this.members.map((member) => this.#like({ anyOf: [member] })).flatMap((shape) => [...shape.#grids(), shape]);
    if (!this.members.some(isScalar)) return each;
    const boxed = each.filter((shape) => shape.isScalar || shape.items?.members.some(isScalar));
    const box = this.#like({ anyOf: boxed.flatMap((shape) => shape.members) });
    return [box, ...each.filter((shape) => !shape.isScalar && !shape.items?.isScalar)];
  }

  /** A surface whose columns are headed by one of several lists, such as strikes or moneyness, is a grid for each. */
  #grids() {
    if (this.#outline !== "column,matrix") return [];
    const { properties, required } = this.members[0];
    const axes = [...this.fields({})].filter(([, field]) => !field.required && field.items);
    const rest = Object.fromEntries(Object.entries(properties).filter(([name]) => !axes.some(([axis]) => axis === name)));
    return axes.map(([axis, { description, members }]) => {
      const own = { ...rest, [axis]: { ...members[0], description } };
      return this.#like({ type: "object", title: `By ${axis}`, properties: own, required: [required[0], axis, required[1]] });
    });
  }

  /** An object's required fields, in the schema's order. Those of a curve or a surface make up its sheet. */
  get core() {
    const fields = this.fields({});
    return (this.members[0].required ?? []).map((name) => [name, fields.get(name)]);
  }

  get #outline() {
    return this.members[0].properties && !this.tag ? this.core.map(([, field]) => field.kind).join() : "";
  }

  /** How a shape is drawn: as a `box`, an `object`, a `list` of anything, or one of the tables. */
  get kind() {
    const { items } = this;
    if (this.members.some(isScalar) || items?.choices) return "box";
    if (items?.isScalar) return "column";
    if (items?.members.length > 1) return "list";
    if (items?.kind === "column") return "matrix";
    if (items)
      return items.kind === "object" && [...items.fields({}).values()].every((each) => each.isScalar) ? "records" : "list";
    if (!this.members[0].properties) return this.required && this.entry?.takesPercent ? "quotes" : "box";
    // The two lists of a swaption cube head its rows and its columns, and so are not the pairs of a curve.
    if (this.#outline === "column,column")
      return [...this.fields({}).values()].some((each) => each.items?.items) ? "object" : "curve";
    return { "column,list": "series", "column,column,matrix": "surface" }[this.#outline] ?? "object";
  }

  get name() {
    const title = this.members[0].title?.replace(/(?<=.)(?=[A-Z])/g, " ").toLowerCase();
    return { box: "Flat", column: "List", records: "List", matrix: "Matrix", list: "One each" }[this.kind] ?? words(title ?? "");
  }

  /** Whether the value has this shape, be it right or wrong in its details. */
  fits(value) {
    if (this.kind === "box") return this.members[0].type === "object" || [value].flat().every(isPlain);
    if (this.items) return Array.isArray(value);
    if (this.kind === "quotes") return isObject(value);
    if (!isObject(value) || this.tag) return isObject(value);
    if (this.kind === "surface" && Array.isArray(value[this.core[1][0]]?.[0])) return false; // each row has its own strikes
    return Object.keys(value).every((name) => name in this.members[0].properties);
  }

  /** The fields of the member that this object is, by name. */
  fields(value) {
    const objects = this.members.filter((member) => member.properties);
    const member = objects.find((each) => !this.tag || each.properties[this.tag].const === value[this.tag]) ?? {};
    const tags = this.tag && {
      [this.tag]: { enum: objects.map((each) => each.properties[this.tag].const), description: member.description },
    };
    const required = [this.tag, ...(member.required ?? [])];
    // The tag comes first, wherever the schema has it.
    return new Map(
      Object.entries({ ...tags, ...member.properties, ...tags }).map(([name, schema]) => [
        name,
        Object.assign(new Schema(this.definitions, schema), { required: required.includes(name) }),
      ]),
    );
  }
}
