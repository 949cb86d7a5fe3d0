// Lists, curves, fixings, matrices and surfaces as rows of cells, which take a paste from a spreadsheet.

import { box } from "./controls.js";
import { action, element } from "./dom.js";
import { isPlain, words } from "./format.js";
import { blockOf, pasteInto } from "./pasting.js";
import { awaited, respell } from "./spelling.js";
import { doubt, typed } from "./typing.js";

const MOST_CELLS = 3000; // beyond this the page would be slow, and the value is shown as JSON
const leaves = (value) =>
  isPlain(value) ? (value == null ? 0 : 1) : Object.values(value).reduce((sum, each) => sum + leaves(each), 0);
const longest = (lists) => lists.reduce((most, list) => Math.max(most, list?.length ?? 0), 0);
const range = (length) => Array.from({ length }, (_, index) => index);
const isFilled = (cell) => cell != null;

/** For each kind: its size, its fixed columns if it has them, and the path and the schema of a cell. */
function layout(schema, value, assets) {
  const { items, kind, description } = schema;
  const fields = kind === "records" ? [...items.fields({})] : items ? [] : schema.core;
  const [names, schemas] = [0, 1].map((side) => fields.map((field) => field[side]));
  const lists = names.map((name) => value[name]);
  const entries = schemas.map((each) => each.items?.items ?? each.items ?? each);
  if (!items) entries.at(-1).description = description; // the values are in the units of the field that holds them
  const inSurface = (row, column) =>
    row && column
      ? [[names[2], row - 1, column - 1], entries[2]]
      : row
        ? [[names[0], row - 1], entries[0]]
        : column
          ? [[names[1], column - 1], entries[1]]
          : [];
  return {
    column: () => ({ height: value.length, names: [""], cell: (row) => [[row], items] }),
    records: () => ({ height: value.length, names, cell: (row, column) => [[row, names[column]], entries[column]] }),
    curve: () => ({ height: longest(lists), names, cell: (row, column) => [[names[column], row], entries[column]] }),
    series: () => {
      const count = Math.max(assets, longest(lists[1] ?? []));
      const close = schemas[1].items.scalar;
      return {
        height: longest(lists),
        names: [names[0], ...range(count).map((asset) => (count > 1 ? `S[${asset}]` : names[1]))],
        cell: (row, column) =>
          column ? [[names[1], row, ...(count > 1 ? [column - 1] : [])], close] : [[names[0], row], entries[0]],
      };
    },
    matrix: () => ({ height: value.length, width: longest(value), cell: (row, column) => [[row, column], items.items] }),
    surface: () => ({
      height: longest([lists[0]]) + 1,
      width: longest([lists[1]]) + 1,
      corner: `${words(names[0])} down, ${names[1].replaceAll("_", " ")} across`,
      cell: inSurface,
    }),
  }[kind]();
}

/** Rates by tenor, as two columns. A tenor that comes twice, or not at all, is spoilt so that the service refuses it. */
export function quotesSheet(label, schema, place, edit) {
  const value = Object.entries(place.value ?? {}).map(([tenor, quote]) => ({ tenor, quote }));
  const byTenor = (rows) => {
    const quotes = {};
    rows.forEach((row, index) => {
      const { tenor = "(none)", quote = null } = row ?? {};
      quotes[tenor in quotes ? `${tenor} again in row ${index + 1}` : tenor] = quote;
    });
    return quotes;
  };
  return sheet(label, schema.asRecords, { ...place, value }, (rows) => edit(rows && byTenor(rows)));
}

/** The sheet, or nothing if the value is too large for one or has parts that no cell would show. */
export function sheet(label, schema, { pointer, assets = 1, value = schema.items ? [] : {} }, edit) {
  const { height, names, width = names.length, corner, cell } = layout(schema, value ?? [], assets);
  if (height * width > MOST_CELLS) return undefined;
  const valueAt = (row, column) => cell(row, column)[0]?.reduce((part, step) => part?.[step], value);
  const least = names ? 1 : 2;
  let rows = range(Math.max(height, least)).map((row) => range(Math.max(width, least)).map((column) => valueAt(row, column)));
  if (!rows.flat().every(isPlain) || leaves(rows) !== leaves(value)) return undefined;

  const root = element("div", { className: `sheet ${schema.kind}` });
  const question = element("p", { className: "doubt", role: "status" });
  const idOf = (row, column) => [pointer, ...(cell(row, column)[0] ?? ["corner"])].join("/");
  const doubts = () =>
    rows.flatMap((cells, row) => cells.map((held, column) => isFilled(held) && doubt(held, cell(row, column)[1])));
  const ask = () => (question.textContent = doubts().find(Boolean) ?? "");

  /** Empty rows and columns at the end are spare. Any other gap goes as null, for the service to point out. */
  function write(edited = pointer) {
    const lastRow = rows.findLastIndex((cells) => cells.some(isFilled));
    const lastColumn = names ? Infinity : rows.reduce((last, cells) => Math.max(last, cells.findLastIndex(isFilled)), 0);
    // A matrix's rows may differ in length, as a market model's factors do, unless an empty cell stands for a hole.
    const isRagged = schema.kind === "matrix" && !cell(0, 0)[1].takesNull;
    const end = (cells) => (isRagged ? Math.max(cells.findLastIndex(isFilled), 0) : lastColumn) + 1;
    const whole = schema.items ? [] : {};
    rows.slice(0, lastRow + 1).forEach((cells, row) =>
      cells.slice(0, end(cells)).forEach((held, column) => {
        const [path] = cell(row, column);
        if (!path) return;
        const within = (part, step, depth) => (part[step] ??= typeof path[depth + 1] === "number" ? [] : {});
        const part = path.slice(0, -1).reduce(within, whole);
        if (isFilled(held) || Array.isArray(part)) part[path.at(-1)] = held ?? null;
      }),
    );
    ask();
    edit(lastRow < 0 ? undefined : whole, edited);
  }

  function reshape(row, column, change) {
    change();
    const columns = names?.length ?? Math.max(longest(rows), least);
    rows = range(Math.max(rows.length, least)).map((each) => range(columns).map((index) => rows[each]?.[index]));
    draw();
    write();
    document.getElementById(idOf(Math.min(row, rows.length - 1), column))?.focus();
  }

  function paste(event, top, left) {
    let block = blockOf(event.clipboardData.getData("text"), names?.length > 1 || !cell(top, left)[1]?.isText);
    if (!block) return;
    event.preventDefault();
    if (names?.length === 1 && block.length === 1) block = block[0].map((each) => [each]);
    if (names) {
      const used = block.reduce((most, cells) => Math.max(most, cells.findLastIndex(Boolean) + 1), 1);
      block = block.map((cells) => cells.slice(0, Math.max(used, names.length - left)));
      if (left + used > names.length) {
        question.textContent = `Nothing was pasted: it has ${used} columns, and there is room for ${names.length - left}.`;
        return;
      }
    }
    // An empty row that runs across the whole grid holds no place.
    if (!left && longest(block) >= (names?.length ?? 2)) block = block.filter((cells) => cells.some(Boolean));
    awaited(fill(block, top, left));
  }

  /** The service reads the block as one table, so that its cells settle each other's spelling. */
  async function fill(block, top, left, dateOrder) {
    const texts = block.flat();
    const plain = await respell(texts, dateOrder).catch((problem) => texts.map(() => ({ error: problem.message })));
    const { error } = plain.find((each) => each.error) ?? {};
    if (error) {
      const order = (name, label) => action(label, `Paste with the ${label}`, () => awaited(fill(block, top, left, name)));
      const choices = !dateOrder && error.includes("dmy") ? [order("dmy", "day first"), order("mdy", "month first")] : [];
      return question.replaceChildren(`Nothing was pasted: ${error.replaceAll("`", "")} `, ...choices);
    }
    let next = 0;
    const read = (text, row, column) => {
      const [[, of], { text: spelt = text, missing }] = [cell(row, column), plain[next++]];
      const isHole = missing && corner && row && column;
      return of && !isHole ? typed(of.takesSpellings ? spelt : text, of) : undefined;
    };
    const values = block.map((cells, down) => cells.map((text, across) => read(text, top + down, left + across)));
    reshape(top, left, () => pasteInto(rows, values, top, left, { first: corner ? 1 : 0, isMatrix: !names }));
  }

  function input(row, column) {
    const [path, of] = cell(row, column);
    const id = idOf(row, column);
    const store = (held) => {
      rows[row][column] = held;
      write(id);
    };
    const control = path ? box(of, rows[row][column], store) : element("input", { oninput: () => (control.value = "") });
    const name = names
      ? `row ${row + 1}${names[column] && `, ${words(names[column]).toLowerCase()}`}`
      : `row ${row + 1}, column ${column + 1}`;
    Object.assign(control, {
      id,
      placeholder: path ? "" : "Paste here",
      ariaLabel: `${label}, ${name}`,
      onpaste: (event) => paste(event, row, column),
    });
    Object.assign(control.dataset, { pointer: id, ...(of && { help: of.description }) });
    return element("td", {}, control);
  }

  function draw() {
    const heading = (name, column) =>
      element("th", { scope: "col" }, words(name), element("span", { className: "unit" }, cell(0, column)[1].unit));
    const remover = (name, change, row = 0) =>
      element(
        "td",
        {},
        action("×", `Remove ${name} of ${label}`, () => reshape(row, 0, change)),
      );
    const columnRemover = (_, column) =>
      corner && !column ? element("td") : remover(`column ${column + 1}`, () => rows.forEach((cells) => cells.splice(column, 1)));
    const line = (cells, row) =>
      element(
        "tr",
        {},
        ...cells.map((_, column) => input(row, column)),
        !(corner && !row) && remover(`row ${row + 1}`, () => rows.splice(row, 1), row),
      );
    const lines = [
      names && element("tr", {}, ...names.map(heading)),
      ...rows.map(line),
      !names && element("tr", {}, ...rows[0].map(columnRemover)),
    ];
    const adders = [
      action("+ Row", `Add a row to ${label}`, () => reshape(rows.length, 0, () => rows.push([]))),
      !names && action("+ Column", `Add a column to ${label}`, () => reshape(0, rows[0].length, () => rows[0].push(undefined))),
      element("span", { className: "unit" }, corner ?? "or paste from a spreadsheet"),
    ];
    root.replaceChildren(
      element("div", { className: "scroll" }, element("table", {}, ...lines)),
      element("div", {}, ...adders),
      question,
    );
  }

  draw();
  ask();
  return root;
}
