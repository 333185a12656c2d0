// What does not follow the selection: the verdict, the findings and the small tables.
import {byId, element, fill} from "./dom.js";
import {formatBytes} from "./format.js";
import {choose} from "./selection.js";
import {stackTable} from "./stack.js";
import {sortedTable} from "./table.js";

/**
 * The block, and below it where it was hit.
 * @param {[number, number, number]} block
 */
function blockPicture([size, offset, extent]) {
  const end = offset + Math.max(extent, 1);
  const x = d3.scaleLinear().domain([Math.min(0, offset), Math.max(size, end, 1)]).range([0, 99]);
  const bar = (/** @type {string} */ name, /** @type {number} */ from, /** @type {number} */ to) =>
    element(
      "div",
      {class: name, style: `margin-left: ${x(from)}%; width: ${Math.max(1, x(to) - x(from))}%`});
  return element("figure", {}, bar("block", 0, size), bar("damage", offset, end),
                 element("figcaption", {class: "hint"},
                         `The block of ${formatBytes(size)}; ${
                           extent ? `${formatBytes(extent)} from ` : ""}offset ${offset}`));
}

/** @param {Card} card @param {import("./model.js").Model} model */
function findingCard({headline, sentences, block, stacks, advice, command}, model) {
  return element(
    "article", {class: "card"},
    element("h3", {class: headline.startsWith("gone") ? "clean" : "bad"}, headline),
    ...sentences.map(sentence => element("p", {}, sentence)),
    block !== undefined && (block[1] !== 0 || block[2] !== 0) && blockPicture(block),
    advice !== "" && element("p", {}, advice), command !== "" && element("pre", {}, command),
    ...stacks.map(([label, node]) =>
                    stackTable(label, model.stackAt(node).filter(frame => frame.scope !== ""))));
}

/** @param {Facts["tables"][number]} table */
function factTable({title, columns, rows}) {
  return element("section", {}, element("h2", {}, title),
                 sortedTable(title, columns.map(([title, kind]) => ({title, kind})),
                             rows.map(({cells, selects}, at) => ({
                                        cells,
                                        key: `${title}${at}`,
                                        click: selects && (() => {
                                                 choose(selects);
                                                 byId("flame-section").scrollIntoView();
                                               })
                                      }))));
}

/** @param {import("./model.js").Model} model */
export function drawHead(model) {
  const {verdict, health, runs, notes, gates, cards, tables, closing} = model.facts;
  document.title = `heapledger: ${verdict}`;
  fill("head", [
    element("h1", {id: "verdict", class: health}, verdict),
    element("div", {id: "runs"}, ...runs.map(run => element("div", {}, run))),
    element("ul", {id: "notes"}, ...notes.map(note => element("li", {}, note)),
            ...gates.map(({name, passed, message}) =>
                           element("li", {class: passed ? "clean" : "bad"},
                                   `Gate ${name} ${passed ? "passed" : "failed"}: ${message}`))),
  ]);
  fill("cards", cards.map(card => findingCard(card, model)));
  fill("facts", [
    ...tables.map(factTable),
    ...closing.filter(Boolean).map(text => element("pre", {class: "prose"}, text.trim()))
  ]);
}
