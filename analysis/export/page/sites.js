// The table of sites: the first of all that are chosen, in any order.
import {figureColumns} from "./breakdown.js";
import {button, colourOf, element, fill, swatch} from "./dom.js";
import {formatCount} from "./format.js";
import {frameLabel, stackTable, usersFrame} from "./stack.js";
import {plainTable} from "./table.js";

/** @typedef {import("./figures.js").Figures} Figures */

/** @type {import("./table.js").Order | undefined} */
let siteOrder;
let siteLimit = 30;
/** @type {Set<string>} */
const openedSites = new Set();

/**
 * The rows with the highest keys.
 * @param {Uint32Array} rows @param {(row: number) => any} keyOf @param {number} sign
 */
function firstSites(rows, keyOf, sign) {
  /** @type {{row: number, key: any}[]} */
  let best = [];
  /** @type {any} */
  let bound;
  const trim = () => best.sort((a, b) => sign * d3.descending(a.key, b.key)).slice(0, siteLimit);
  for (let at = 0; at < rows.length; ++at) {
    const key = keyOf(rows[at]);
    if (bound !== undefined && (sign > 0 ? key <= bound : key >= bound)) continue;
    if (best.push({row: rows[at], key}) < 2 * siteLimit) continue;
    best = trim();
    bound = best[siteLimit - 1].key;
  }
  return trim().map(entry => entry.row);
}

/** @param {import("./model.js").Model} model @param {number} row */
function framesOfSite(model, row) {
  const frames = model.stackAt(model.rowNodes[row]);
  const thread = model.stackAt(model.rowThreads[row]);
  const allocating = frames.find(frame => frame.scope !== "" && !frame.isAllocator) || frames[0];
  return {frames, thread, allocating, users: usersFrame(frames) || usersFrame(thread)};
}

/** @param {Figures} figures @param {Uint32Array} rows */
export function drawSites(figures, rows) {
  const {model, byRow} = figures;
  const {groups, processes, texts, diff} = model.facts;
  const valuesOf = (/** @type {string} */ figure) => {
    const {[figure || figures.measure]: now, [figures.before]: before} = byRow;
    if (figure) return (/** @type {number} */ row) => now ? now[row] : 0;
    return (/** @type {number} */ row) =>
             figures.change(before ? before[row] : 0, now ? now[row] : 0);
  };
  const numbers =
    figureColumns(figures).map(column => ({...column, keyOf: valuesOf(column.figure)}));
  const nameOf = (/** @type {"allocating" | "users"} */ part) => (/** @type {number} */ row) =>
    (framesOfSite(model, row)[part] || {name: ""}).name;
  const columns = [
    {
      title: "Scope",
      kind: "text",
      keyOf: (/** @type {number} */ row) => groups[model.rowGroups[row]].scope
    },
    ...numbers,
    {title: "Allocated in", kind: "code", keyOf: nameOf("allocating")},
    {title: "Your code", kind: "code", keyOf: nameOf("users")},
  ];
  const sorted = columns.find(column => siteOrder && column.title === siteOrder.title);
  const measured = valuesOf(figures.before ? "" : figures.measure);
  const listed = firstSites(rows, sorted ? sorted.keyOf : row => Math.abs(measured(row)),
                            sorted && siteOrder && !siteOrder.descends ? -1 : 1);
  const redraw = () => drawSites(figures, rows);
  const table = plainTable(columns, listed.map(row => {
    const {scope, heap, process} = groups[model.rowGroups[row]];
    const {frames, thread, allocating, users} = framesOfSite(model, row);
    const key = [model.keyOf(model.rowNodes[row]), processes[process].key, heap, scope].join();
    const isOpen = openedSites.has(key);
    const about = [
      heap, !diff && processes.length > 1 && processes[process].label, texts[model.rowRemarks[row]]
    ];
    return {
      key,
      attributes: {"aria-expanded": String(isOpen)},
      cells: [
        element("span", {title: heap}, swatch(colourOf(scope)), scope),
        ...numbers.map(column => column.keyOf(row)), frameLabel(allocating), frameLabel(users)
      ],
      details: isOpen &&
        element("div", {}, element("p", {}, `In the ${about.filter(Boolean).join("; ")}.`),
                stackTable("Allocated at", frames),
                thread.length > 0 && stackTable("On a thread created at", thread)),
      click() {
        if (!openedSites.delete(key)) openedSites.add(key);
        redraw();
      },
    };
  }),
                           siteOrder, order => {
                             siteOrder = order;
                             redraw();
                           });
  fill("sites", rows.length === 0 ? [] : [
    element("h2", {}, "Sites"),
    table,
    element("p", {class: "hint"},
            `${formatCount(listed.length)} of ${
              formatCount(rows.length)}. A row opens to show its stack. `,
            listed.length < rows.length &&
              button("Show more",
                     () => {
                       siteLimit *= 3;
                       redraw();
                     })),
  ]);
}
