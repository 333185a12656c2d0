// The bar that shows the selection and its total, and changes it.
import {button, byId, element, fill} from "./dom.js";
import {measures, measuresOf} from "./figures.js";
import {formatTime} from "./format.js";
import {choose, nothingChosen} from "./selection.js";

/** @typedef {import("./figures.js").Figures} Figures */

/**
 * A value that is none of the options, as from a chart or an old link, is shown as one more.
 * @param {string} title
 * @param {keyof Choice} name
 * @param {string} value
 * @param {string[][]} options
 * @param {Partial<Choice>} others What a change chooses too.
 */
function menu(title, name, value, options, others = {}) {
  const all = options.some(([key]) => key === value)
    ? options
    : [...options, [value, name === "at" || name === "from" ? formatTime(+value) : value]];
  const change = (/** @type {Event} */ event) =>
    choose({...others, [name]: /** @type {HTMLSelectElement} */ (event.target).value});
  return all.length > 1 &&
    element("label", {}, `${title} `,
            element("select", {id: name, "data-key": name, change},
                    ...all.map(([key, text]) =>
                                 element("option", {value: key, selected: key === value}, text))));
}

/** @param {Figures} figures */
function menus(figures) {
  const {model, choice, measure} = figures;
  const {groups, processes, diff, live} = model.facts;
  const among = (/** @type {string[][]} */ options) =>
    options.length > 1 ? [["", "all"], ...options] : [["", "all"]];
  const distinct = (/** @type {"heap" | "scope"} */ part) =>
    among([...new Set(groups.map(group => group[part]))].sort().map(name => [name, name]));
  const marks =
    figures.chosenProcesses()
      .flatMap(({start, marks}) => marks.map(
                 ([time, name]) => [String(start + time), `${name} (${formatTime(start + time)})`]))
      .slice(0, 200);
  const held = {measure: measure === "blocks" ? measure : "outstanding"};
  return [
    menu("Show", "measure", measure, measuresOf(model).map(name => [name, measures[name].title])),
    !diff &&
      menu("At", "at", choice.at,
           [["", live ? "the latest report" : "the end"], ["peak", "the peak"], ...marks], held),
    !diff && menu("Since", "from", choice.from, [["", "the start"], ...marks], held),
    !diff &&
      menu("Process", "process", choice.process,
           among(processes.map(({key, label}) => [key, label]))),
    menu("Heap", "heap", choice.heap, distinct("heap")),
    menu("Scope", "scope", choice.scope, distinct("scope")),
  ];
}

/**
 * Links to the heaps whose figures the total leaves out.
 * @param {Figures} figures
 */
function uncountedHeaps(figures) {
  const {groups} = figures.model.facts;
  const counted = new Set(figures.counted.map(group => groups[group].heap));
  return [...new Set(figures.groups.map(group => groups[group].heap))].flatMap(heap => {
    const own = figures.groupsOf({...figures.choice, heap});
    const [before, now] = [figures.sum(figures.before, own), figures.sum(figures.measure, own)];
    return counted.has(heap) || before + now === 0 ? [] : [
      " ", button(`${heap}: ${figures.phrase(before, now)}`, () => choose({heap}), {class: "link"})
    ];
  });
}

/** @param {Figures} figures */
export function drawControls(figures) {
  const {choice, measure, counted, model} = figures;
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  if (search.value !== choice.search) search.value = choice.search;
  fill("menus", menus(figures));
  const [before, now] = [figures.sum(figures.before, counted), figures.sum(measure, counted)];
  const isUnknown = before === 0 && figures.total(measure, figures.groups) === null;
  const isOfMoment = measure === "outstanding" || measure === "blocks";
  const uncounted = uncountedHeaps(figures);
  const isNarrowed =
    Object.entries(choice).some(([name, value]) => name !== "measure" && value !== "");
  fill("status", [
    element("span", {},
            `${measures[measure].title}${isOfMoment ? ` ${figures.momentPhrase()}` : ""}: `,
            element("b", {id: "total", "data-value": now, "data-before": before},
                    isUnknown ? "unknown" : figures.phrase(before, now) + figures.errorPhrase())),
    figures.root !== 0 &&
      button(`under ${model.frameAt(figures.root).name} \u00d7`, () => choose({zoom: ""}),
             {id: "unzoom"}),
    isNarrowed && button("Clear", () => choose({...nothingChosen, measure}), {id: "clear"}),
    uncounted.length > 0 &&
      element("span", {class: "hint"}, "Not added, as pools overlap their chunks:", ...uncounted),
  ]);
}
