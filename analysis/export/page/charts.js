// Memory over time: a chart for each heap, so that none dwarfs another, and one of resident memory.
import {button, byId, colourOf, element, fill, palette, swatch} from "./dom.js";
import {formatBytes, formatTime, numberFormats} from "./format.js";
import {choose, isChosen, toggle} from "./selection.js";
import {commonTimes, residentBands, scopeBands} from "./timelines.js";

/**
 * @typedef {import("./figures.js").Figures} Figures
 * @typedef {import("./timelines.js").Band} Band
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} heap Empty for resident memory.
 * @property {Process[]} processes
 * @property {number[]} times
 * @property {Band[]} bands Those in the legend.
 * @property {any[]} layers Those that are drawn, from d3.stack.
 */

const mostBands = 8;
const plot = {
  left: 64,
  right: 24,
  top: 8,
  bottom: 150,
  height: 172
};

const partColour = d3.scaleOrdinal([...palette].reverse());

/** @param {string} heap @param {string} name @returns {string} */
function bandColour(heap, name) { return heap ? colourOf(name) : partColour(name); }

/** @param {string} heap @param {string} name */
function bandKey(heap, name) { return `${name} (${heap || "resident"})`; }

/** @param {Figures} figures @param {string} side @param {string} heap @returns {Chart} */
function chartOf(figures, side, heap) {
  const processes = figures.chosenProcesses().filter(process => process.side === side);
  const times = commonTimes(processes);
  const all = heap ? scopeBands(figures, processes, heap, times) : residentBands(processes, times);
  const hidden = figures.choice.hidden.split("\n");
  const isHidden = (/** @type {Band} */ band) => hidden.includes(bandKey(heap, band.name));
  const rest = all.filter(band => !isHidden(band))
                 .slice(mostBands)
                 .filter(band => band.name !== figures.choice.scope);
  const bands = all.filter(band => !rest.includes(band));
  if (rest.length > 0)
    bands.push({
      name: "others",
      bytes: times.map((_, at) => d3.sum(rest, (/** @type {Band} */ band) => band.bytes[at])),
      most: 1
    });
  const layers = d3.stack()
                   .keys(bands.filter(band => !isHidden(band)))
                   .value((/** @type {number} */ at, /** @type {Band} */ band) =>
                            band.bytes[at])(d3.range(times.length));
  return {
    title: `${heap || "resident memory"}${side && `, ${side}`}`,
    heap,
    processes,
    times,
    bands,
    layers
  };
}

/** @param {Chart} chart @returns {number} */
function highestOf({layers}) {
  return layers.length === 0
    ? 0
    : d3.max(layers[layers.length - 1], (/** @type {number[]} */ point) => point[1]);
}

/** @param {any} parent @param {string} tag @param {Record<string, any>} attributes */
function appendShape(parent, tag, attributes) {
  const shape = parent.append(tag);
  for (const [name, value] of Object.entries(attributes)) shape.attr(name, value);
  return shape;
}

/**
 * The program's marks, and the chosen moment or range.
 * @param {Figures} figures @param {Chart} chart @param {any} svg @param {any} x
 */
function drawMoments(figures, chart, svg, x) {
  const line = (/** @type {number} */ time, /** @type {string} */ name) => appendShape(
    svg, "line", {class: name, x1: x(time), x2: x(time), y1: plot.top, y2: plot.bottom});
  let lastLabel = -Infinity;
  const marks = chart.processes.flatMap(
    ({start, marks}) => marks.map(([time, name]) => ({time: start + time, name})));
  for (const {time, name} of marks.sort((a, b) => a.time - b.time)) {
    if (x(time) < lastLabel + 14) continue;
    lastLabel = x(time);
    line(time, "mark");
    appendShape(svg, "text", {
      class: "mark",
      transform: `translate(${x(time) + 3},${plot.top}) rotate(90)`
    }).text(name.slice(0, 22));
  }
  const [from] = figures.timesOf(figures.choice.from);
  const ats = figures.timesOf(figures.choice.at);
  for (const time of ats) line(time, "chosen");
  const [left, right] = [x(from), ats.length > 0 ? x(ats[0]) : x.range()[1]].sort(d3.ascending);
  return appendShape(svg, "rect", {
    class: "range",
    y: plot.top,
    height: plot.bottom - plot.top,
    x: left || 0,
    width: right - left || 0
  });
}

/**
 * A click chooses a band at that moment, and a drag a range. Pointing tells the figures.
 * @param {Figures} figures @param {Chart} chart @param {SVGElement} svg @param {any} x
 * @param {any} range @param {HTMLElement} readout
 */
function followPointer(figures, {heap, times, layers}, svg, x, range, readout) {
  const placeOf = (/** @type {MouseEvent} */ event) =>
    event.clientX - svg.getBoundingClientRect().left;
  const indexAt = (/** @type {number} */ place) =>
    Math.min(times.length - 1, d3.bisectLeft(times, x.invert(place)));
  const bandOf = (/** @type {Event} */ event) =>
    /** @type {Element} */ (event.target).getAttribute("data-band");
  const isDiff = figures.model.facts.diff !== undefined;
  /** @type {number | null} */
  let start = null;
  svg.addEventListener("pointerdown", event => {
    start = placeOf(event);
  });
  svg.addEventListener("pointermove", event => {
    const [place, name] = [placeOf(event), bandOf(event)];
    const at = indexAt(place);
    const layer = layers.find(each => each.key.name === name);
    readout.textContent =
      `${formatTime(times[at])}: ${
        formatBytes(d3.sum(layers, (/** @type {any} */ each) => each.key.bytes[at]))}` +
      (layer ? `; ${name} ${formatBytes(layer.key.bytes[at])}` : "");
    if (start !== null && event.buttons && !isDiff)
      range.attr("x", Math.min(start, place)).attr("width", Math.abs(start - place));
  });
  svg.addEventListener("pointerup", event => {
    if (start === null) return;
    const [first, last] = [start, placeOf(event)].sort(d3.ascending);
    const name = bandOf(event);
    const scope = heap && name && name !== "others" ? name : "";
    const [from, at] = [first, last].map(place => String(times[indexAt(place)]));
    start = null;
    if (isDiff)
      choose({heap, scope});
    else if (last - first < 5)
      choose({heap, scope, measure: "outstanding", from: "", at});
    else
      choose({heap, scope: "", measure: "outstanding", from, at});
  });
}

/** @param {Figures} figures @param {Chart} chart */
function legendOf(figures, {heap, bands, title}) {
  const {choice} = figures;
  const hidden = choice.hidden.split("\n").filter(Boolean);
  return element("div", {class: "legend"}, ...bands.map(({name}) => {
    const key = bandKey(heap, name);
    const isHidden = hidden.includes(key);
    const growth = heap && !figures.model.facts.diff
      ? figures.sum("growth", figures.groupsOf({...choice, heap, scope: name}))
      : 0;
    return element(
      "span", {class: isHidden && "is-hidden", "data-band": name}, swatch(bandColour(heap, name)),
      !heap || name === "others" ? name : button(name, () => toggle(choice, {heap, scope: name}), {
        class: "link",
        "data-key": title + name,
        "aria-pressed": String(isChosen(choice, {heap, scope: name}))
      }),
      growth > 0 && element("span", {class: "more"}, ` +${numberFormats.rate(growth)}`),
      button(
        isHidden ? "show" : "\u00d7",
        () => choose(
          {hidden: (isHidden ? hidden.filter(each => each !== key) : [...hidden, key]).join("\n")}),
        {
          class: "link hide",
          "data-key": `hide ${title}${name}`,
          "aria-label": `${isHidden ? "Show" : "Hide"} ${key}`
        }));
  }));
}

/** @param {Figures} figures @param {Chart} chart @param {number} width @param {number} highest */
function drawChart(figures, chart, width, highest) {
  const {heap, times, layers, title} = chart;
  const {choice} = figures;
  const x = d3.scaleLinear()
              .domain([0, times[times.length - 1]])
              .range([plot.left, width - plot.right])
              .clamp(true);
  const y = d3.scaleLinear().domain([0, highest * 1.05 || 1]).range([plot.bottom, plot.top]);
  const readout = element("span", {class: "hint"});
  const parent = element("div", {class: "chart", style: `width: ${width}px`, "data-heap": heap},
                         element("div", {class: "bar"}, element("h3", {}, title), readout));
  const svg =
    appendShape(d3.select(parent), "svg",
                {width, height: plot.height, role: "img", "aria-label": `Over time: ${title}`});
  const area = d3.area()
                 .x((/** @type {any} */ point) => x(times[point.data]))
                 .y0((/** @type {number[]} */ point) => y(point[0]))
                 .y1((/** @type {number[]} */ point) => y(point[1]));
  for (const layer of layers) {
    const {name} = layer.key;
    const isLeftOut =
      heap !== "" && !isChosen(choice, {heap: choice.heap && heap, scope: choice.scope && name});
    appendShape(svg, "path", {
      d: area(layer),
      fill: bandColour(heap, name),
      "data-band": name,
      opacity: isLeftOut ? 0.3 : 1
    });
  }
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(y.domain()[1] / 5)));
  appendShape(svg, "g", {class: "axis", transform: `translate(${plot.left},0)`})
    .call(d3.axisLeft(y).tickFormat(formatBytes).tickValues(d3.range(0, y.domain()[1], step)));
  appendShape(svg, "g", {class: "axis", transform: `translate(0,${plot.bottom})`})
    .call(d3.axisBottom(x).ticks(width / 100).tickFormat(formatTime));
  followPointer(figures, chart, svg.node(), x, drawMoments(figures, chart, svg, x), readout);
  parent.append(legendOf(figures, chart));
  return parent;
}

/**
 * @param {Figures} figures
 * @param {Figures} whole With nothing chosen.
 * @param {number} room In pixels.
 */
export function drawCharts(figures, whole, room) {
  const {groups, diff} = figures.model.facts;
  const growing = new Set(whole.countedAmong(whole.groups, "growth")
                            .filter(group => whole.sum("growth", [group]) > 0)
                            .map(group => groups[group].heap));
  const heaps = [
    ...new Set([...whole.chosenProcesses().flatMap(({peaks}) => peaks.map(([heap]) => heap)), ""])
  ].sort((a, b) => +growing.has(b) - +growing.has(a));
  const across = room < 800 ? 1 : 2;
  const width = Math.floor((room - 20 * (across - 1)) / across);
  // A diff has the timelines of scopes alone, which no search can narrow.
  const source = diff ? Object.assign(Object.create(figures), {rows: whole.rows}) : figures;
  fill("charts", heaps.flatMap(heap => {
    const peers = (diff ? ["old", "new"] : [""])
                    .map(side => chartOf(source, side, heap))
                    .filter(chart => chart.times.length > 2);
    const highest = Math.max(...peers.map(highestOf));
    return peers.some(chart => chart.bands.length > 0)
      ? peers.map(chart => drawChart(figures, chart, width, highest))
      : [];
  }));
  byId("chart-section").hidden = byId("charts").hidden;
}
