// Tables that sort. In a narrow window their rows wrap, and each figure carries its title.
import {button, element} from "./dom.js";
import {numberFormats} from "./format.js";

/**
 * @typedef {string | number | null | Node} Cell A null is unknown.
 * @typedef {{title: string, kind: string, isKept?: boolean}} TableColumn
 * @typedef {object} TableRow
 * @property {Cell[]} cells
 * @property {string} [key]
 * @property {() => void} [click]
 * @property {Record<string, any>} [attributes]
 * @property {Node | false} [details] Shown below it.
 * @typedef {{title: string, descends: boolean}} Order
 */

/** @param {Cell} value @param {TableColumn} column */
function tableCell(value, {title, kind}) {
  if (!(kind in numberFormats)) return element("td", {class: kind}, /** @type {Node} */ (value));
  const number = /** @type {number | null} */ (value);
  const sign = /change/i.test(kind) && number ? number > 0 ? "more" : "less" : "";
  return element(
    "td",
    {class: `number ${number === 0 ? "none" : sign}`, "data-title": title, "data-value": number},
    number === null  ? "unknown"
      : number === 0 ? "\u2013"
                     : numberFormats[kind](number));
}

/** @param {TableRow} row @param {Node[]} cells */
function tableRow({key, click, attributes}, cells) {
  const keydown = (/** @type {KeyboardEvent} */ event) => {
    if (!click || (event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    click();
  };
  return element("tr", {...click && {tabindex: 0, "data-key": key, click, keydown}, ...attributes},
                 ...cells);
}

/**
 * Shows the rows as they come, and an empty column only if it `isKept`.
 * @param {TableColumn[]} columns @param {TableRow[]} rows @param {Order | undefined} order
 * @param {(order: Order) => void} reorder @param {TableRow} [total]
 */
export function plainTable(columns, rows, order, reorder, total) {
  const shown =
    [...columns.keys()].filter(at => at === 0 || columns[at].isKept ||
                                 rows.some(row => row.cells[at] !== 0 && row.cells[at] !== ""));
  const cellsOf = (/** @type {TableRow} */ row) =>
    shown.map(at => tableCell(row.cells[at], columns[at]));
  const titles = shown.map(at => {
    const {title, kind} = columns[at];
    const isSorted = order !== undefined && order.title === title;
    const descends = isSorted ? !order.descends : kind in numberFormats;
    return element("th", {
      scope: "col",
      class: kind in numberFormats && "number",
      "aria-sort": isSorted && (order.descends ? "descending" : "ascending")
    },
                   button(title, () => reorder({title, descends})));
  });
  const body = element("tbody");
  for (const row of rows) {
    body.append(tableRow(row, cellsOf(row)));
    if (row.details)
      body.append(
        element("tr", {class: "details"}, element("td", {colspan: shown.length}, row.details)));
  }
  return element("table", {}, element("thead", {}, element("tr", {}, ...titles)), body,
                 total !== undefined && element("tfoot", {}, tableRow(total, cellsOf(total))));
}

/** @type {Map<string, Order>} */
const tableOrders = new Map();

/**
 * Keeps the order that was chosen for a table of this name.
 * @param {string} name @param {TableColumn[]} columns @param {TableRow[]} rows
 * @param {TableRow} [total] @returns {HTMLElement}
 */
export function sortedTable(name, columns, rows, total) {
  const order = tableOrders.get(name);
  const at = columns.findIndex(column => order && column.title === order.title);
  const keyOf = (/** @type {TableRow} */ {cells: {[at]: cell}}) => cell instanceof Node
    ? cell.textContent
    : cell === null ? -1
                    : cell;
  const sorted = !order || at < 0
    ? rows
    : [...rows].sort((a, b) => (order.descends ? d3.descending : d3.ascending)(keyOf(a), keyOf(b)));
  const table = plainTable(columns, sorted, order, chosen => {
    tableOrders.set(name, chosen);
    const next = sortedTable(name, columns, rows, total);
    table.replaceWith(next);
    /** @type {HTMLElement} */ (next.querySelector("[aria-sort] button")).focus();
  }, total);
  return table;
}
