// What the service's OpenAPI document says of a request, so that the form knows no field by name.

export class Schema {
  constructor(definitions, schema = {}) {
    this.definitions = definitions;
    this.description = schema.description ?? "";
    this.default = schema.default;
    /** The field that says which member of a union applies, such as `type`. */
    this.tag = schema.discriminator?.propertyName;
    this.members = this.#flatten(schema).filter((member) => member.type !== "null");
  }

  #flatten(schema) {
    if (schema.$ref) return this.#flatten(this.definitions[schema.$ref.split("/").pop()]);
    return (schema.anyOf ?? schema.oneOf)?.flatMap((member) => this.#flatten(member)) ?? [schema];
  }

  get isObject() {
    return this.members.every((member) => member.properties);
  }

  get isText() {
    return this.members.every((member) => member.type === "string");
  }

  /** Every value that the field can take, if they are few. */
  get choices() {
    const lists = this.members.map((member) => (member.type === "boolean" ? [true, false] : member.enum));
    return lists.every(Boolean) ? lists.flat() : undefined;
  }

  /** Likewise for a list's entries. */
  get entryChoices() {
    return this.members[0].items?.enum;
  }

  /** The fields of the member that this object is, by name; undefined if the names are the user's own. */
  fields(value) {
    const objects = this.members.filter((member) => member.properties);
    if (!objects.length) return undefined;
    const fits = (member) =>
      this.tag
        ? member.properties[this.tag].const === value[this.tag]
        : Object.keys(value).every((name) => name in member.properties);
    const member = objects.find(fits) ?? (this.tag ? { properties: {} } : objects[0]);
    const tags = this.tag && { [this.tag]: { enum: objects.map((each) => each.properties[this.tag].const) } };
    const required = [this.tag, ...(member.required ?? [])];
    return new Map(
      Object.entries({ ...member.properties, ...tags }).map(([name, schema]) => [
        name,
        Object.assign(new Schema(this.definitions, schema), { required: required.includes(name) }),
      ]),
    );
  }
}
