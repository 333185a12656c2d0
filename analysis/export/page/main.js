// Starts the page, and draws every view again when the address or the model changes.
import {drawBreakdown} from "./breakdown.js";
import {drawCharts} from "./charts.js";
import {drawControls} from "./controls.js";
import {byId, colourOf} from "./dom.js";
import {Figures} from "./figures.js";
import {drawFlame, focusFrame, matchingNodes, Weights, zoomTo} from "./flame.js";
import {drawHead} from "./head.js";
import {drawProcesses, keepCurrent} from "./live.js";
import {readModel} from "./model.js";
import {choose, currentChoice, nothingChosen, openWith} from "./selection.js";
import {drawSites} from "./sites.js";

/** @type {{whole: Figures, chosen: Figures} | null} Null while there is no report. */
let shown = null;
let hasOpened = false;

function drawSelection() {
  if (!shown) return;
  const room = byId("report").clientWidth;
  const figures = shown.chosen = new Figures(shown.whole.model, currentChoice(), shown.chosen);
  const weights = new Weights(figures);
  drawControls(figures);
  drawBreakdown(figures);
  drawCharts(figures, shown.whole, room);
  drawFlame(figures, weights, room);
  drawSites(figures, weights.rows);
}

/** @param {Figures} whole */
function mostUrgentMeasure(whole) {
  const {first} = whole.model.facts;
  const urgent = ["growth", "lost", "outstanding", "allocated"];
  return !first.at && urgent.find(measure => whole.sum(measure, whole.groups) > 0) || "outstanding";
}

/** @param {import("./model.js").Model} model */
function showModel(model) {
  const {live, groups, first} = model.facts;
  byId("report").hidden = live !== undefined && live.view === "processes";
  if (live) drawProcesses(live);
  if (byId("report").hidden) {
    shown = null;
    return;
  }
  const whole = new Figures(model, nothingChosen);
  // The largest scopes get the colours that are easiest to tell apart.
  const size = (/** @type {number} */ group) =>
    whole.sum("allocated", [group]) + whole.sum("held", [group]);
  for (const group of [...whole.groups].sort((a, b) => size(b) - size(a)))
    colourOf(groups[group].scope);
  if (!hasOpened) openWith({measure: mostUrgentMeasure(whole), ...first});
  hasOpened = true;
  shown = {whole, chosen: whole};
  drawHead(model);
  drawSelection();
}

/** Zooms to the widest frame that matches, or from one that does to the next. */
function showNextMatch() {
  if (!shown) return;
  const {model, choice, root} = shown.chosen;
  const unzoomed = new Figures(model, {...choice, zoom: ""}, shown.chosen);
  const nodes = matchingNodes(unzoomed, new Weights(unzoomed));
  const node = nodes[(nodes.indexOf(root) + 1) % nodes.length];
  if (node === undefined) return byId("flame-section").scrollIntoView();
  zoomTo(unzoomed, node);
  focusFrame(node);
  byId("search").focus({preventScroll: true});
}

function listen() {
  const {dataset} = document.documentElement;
  dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  byId("theme").addEventListener("click", () => {
    dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  });
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  search.addEventListener(
    "input", () => choose({search: search.value, zoom: ""}, currentChoice().search !== ""));
  search.addEventListener("keydown", event => event.key === "Enter" && showNextMatch());
  addEventListener("keydown", event => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  addEventListener("hashchange", drawSelection);
  addEventListener("resize", drawSelection);
}

async function start() {
  listen();
  const packed = await fetch(`data:application/octet-stream;base64,${byId("model").textContent}`);
  const model = await readModel(await packed.blob());
  showModel(model);
  document.body.removeAttribute("aria-busy");
  if (model.facts.live) await keepCurrent(showModel);
}

start();
