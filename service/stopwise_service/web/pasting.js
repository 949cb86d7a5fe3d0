// What a paste from a spreadsheet does to a grid's rows.

const isHeading = (cells) => cells.some(Boolean) && !cells.some((cell) => /\d|^#/.test(cell));

/** The clipboard's cells, blank ones included, or nothing for text that is no spreadsheet's. Each row ends a line. */
export function blockOf(text, hasHeadings) {
  if (!/[\t\n]/.test(text)) return undefined;
  const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const block = lines.map((line) => line.split("\t").map((cell) => cell.trim()));
  const firstNumber = block.findIndex((cells) => /\d/.test(cells));
  return hasHeadings ? block.slice(block.slice(0, Math.max(firstNumber, 0)).findLastIndex(isHeading) + 1) : block;
}

/**
 * Writes the block into the rows at `top` and `left`. A column that is pasted from its first cell takes the place of the
 * whole old one, and so does a row of a matrix, or the old tail would be priced. `first` is where values start.
 */
export function pasteInto(rows, block, top, left, { first, isMatrix }) {
  const width = block.reduce((most, cells) => Math.max(most, cells.length), 0);
  if (block.length > 1 && top <= first) for (const cells of rows.slice(top)) cells.fill(undefined, left, left + width);
  if (isMatrix && width > 1 && left <= first)
    for (const cells of rows.slice(top, top + block.length)) cells.fill(undefined, left);
  if (isMatrix && block.length > 1 && width > 1 && !top && !left) rows.length = 0;
  block.forEach((cells, down) => {
    for (let across = 0; across < width; across++) (rows[top + down] ??= [])[left + across] = cells[across];
  });
}
