// The selection by process, heap and scope. Each table keeps the rows that its own choice leaves
// out.
import {colourOf, element, fill, swatch} from "./dom.js";
import {measures, measuresOf} from "./figures.js";
import {changeKind} from "./format.js";
import {isChosen, toggle} from "./selection.js";
import {sortedTable} from "./table.js";

/** @typedef {import("./figures.js").Figures} Figures */

/**
 * The columns of figures, each with the measure or the figure that it shows.
 * @param {Figures} figures
 */
export function figureColumns({model, measure, before, per}) {
  const {kind} = measures[measure];
  if (!before) {
    return measuresOf(model)
      .filter(name => name !== "allocations" || name === measure)
      .map(name => ({...measures[name], figure: name, isKept: name === measure}));
  }
  const [first, second] = model.facts.diff ? ["Old", "New"] : ["Before", "After"];
  return [
    {title: first, kind, figure: before}, {title: second, kind, figure: measure},
    {title: `Change${per}`, kind: changeKind(kind), figure: ""}
  ].map(column => ({...column, isKept: true}));
}

/** @param {string} text */
function aside(text) { return element("span", {class: "aside"}, ` ${text}`); }

/** @param {Figures} figures @param {number[]} groups */
function figureCells(figures, groups) {
  if (!figures.before)
    return figureColumns(figures).map(({figure}) => figures.total(figure, groups));
  const counted = figures.countedAmong(groups, figures.measure);
  const [before, now] =
    [figures.sum(figures.before, counted), figures.sum(figures.measure, counted)];
  const isUnknown = figures.total(figures.measure, groups) === null && before === 0;
  return isUnknown ? [null, null, null] : [before, now, figures.change(before, now)];
}

/**
 * @param {Figures} figures @param {string} title @param {Partial<Choice>} ignored
 * @param {(group: Group) => Partial<Choice>} choiceOf What a click on a group's row chooses.
 * @param {(group: Group) => (Node | string | false)[]} labelOf
 */
function breakdownTable(figures, title, ignored, choiceOf, labelOf) {
  const {choice, measure, model: {facts: {groups}}} = figures;
  const all = figures.groupsOf({...choice, ...ignored});
  /** @type {Map<string, number[]>} */
  const members = new Map();
  for (const number of all) {
    const key = JSON.stringify(choiceOf(groups[number]));
    const known = members.get(key);
    if (known)
      known.push(number);
    else
      members.set(key, [number]);
  }
  const columns = figureColumns(figures);
  const deciding = columns.findIndex(({figure}) => figure === (figures.before ? "" : measure));
  const counted = new Set(figures.countedAmong(all, measure));
  const rows =
    [...members]
      .map(([key, own]) => {
        const chosen = choiceOf(groups[own[0]]);
        const values = figureCells(figures, own);
        const isLeftOut = Boolean(values[deciding]) && !own.some(group => counted.has(group));
        return {
          cells:
            [element("span", {}, ...labelOf(groups[own[0]]), isLeftOut && aside("*")), ...values],
          isLeftOut,
          key,
          values,
          click: () => toggle(choice, chosen),
          attributes: {"aria-selected": String(isChosen(choice, chosen))},
        };
      })
      .filter(({values}) => values.some(value => value !== 0));
  const weight = (/** @type {typeof rows[0]} */ {values}) => Math.abs(values[deciding] || 0);
  rows.sort((a, b) => weight(b) - weight(a) || (b.values[0] || 0) - (a.values[0] || 0));
  return [
    element("h2", {}, title),
    element("div", {class: "scrolls"},
            sortedTable(title, [{title: "Name", kind: "text"}, ...columns], rows,
                        {cells: ["Total", ...figureCells(figures, all)]})),
    rows.some(row => row.isLeftOut) &&
      element("p", {class: "hint"},
              "* Not in the total: a pool's blocks and its chunks are the same bytes.")
  ];
}

/** @param {Figures} figures */
export function drawBreakdown(figures) {
  const {processes, groups, diff} = figures.model.facts;
  const hasHeaps = new Set(groups.map(group => group.heap)).size > 1;
  fill(
    "processes",
    diff || processes.length < 2
      ? []
      : breakdownTable(
          figures, "Processes", {process: ""}, group => ({process: processes[group.process].key}),
          group => [processes[group.process].label, aside(processes[group.process].ending)]));
  fill("heaps",
       !hasHeaps ? []
                 : breakdownTable(
                     figures, "Heaps", {heap: "", scope: ""}, ({heap}) => ({heap}),
                     ({heap,
                       depth,
                       outermost}) => [heap, depth > 0 && aside(`within the ${outermost} heap`)]));
  fill("scopes",
       breakdownTable(
         figures, "Scopes", figures.choice.scope ? {scope: "", heap: ""} : {},
         ({scope, heap}) => ({scope, heap}),
         ({scope, heap}) => [swatch(colourOf(scope)), scope, hasHeaps && aside(`(${heap})`)]));
}
