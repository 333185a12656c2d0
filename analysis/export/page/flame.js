// The flame graph. Only frames wide enough to see are made, but their sums are over all rows.
import {button, byId, colourOf, element, fill} from "./dom.js";
import {measures, measuresOf} from "./figures.js";
import {choose} from "./selection.js";
import {frameText} from "./stack.js";

/**
 * @typedef {import("./figures.js").Figures} Figures
 * @typedef {Record<"node" | "caller" | "depth" | "left" | "width" | "first" | "end", number>} Box
 */

const rowHeight = 18;
const mostBoxes = 700;
const changeColour = d3.scaleLinear().domain([-1, 0, 1]).range(["#7db2f7", "#d9dadd", "#f88b84"]);

/** The chosen rows that have a figure, with running sums. Those under a node lie side by side. */
export class Weights {
  /** @param {Figures} figures */
  constructor(figures) {
    const {
      model: {rowGroups, facts},
      rows: all,
      byRow: {[figures.measure]: now, [figures.before]: before}
    } = figures;
    const isCounted = new Uint8Array(facts.groups.length);
    for (const group of figures.counted) isCounted[group] = 1;
    const rows = new Uint32Array(all.length);
    let count = 0;
    for (let at = 0; at < all.length; ++at) {
      const row = all[at];
      if (isCounted[rowGroups[row]] && ((now && now[row]) || (before && before[row])))
        rows[count++] = row;
    }
    this.model = figures.model;
    this.rows = rows.subarray(0, count);
    const runningSum = (/** @type {Float64Array | undefined} */ values) => {
      const sums = new Float64Array(count + 1);
      for (let at = 0; values && at < count; ++at) sums[at + 1] = sums[at] + values[rows[at]];
      return sums;
    };
    this.now = runningSum(now);
    this.before = runningSum(before);
    /** In a comparison, a row is as wide as its change. */
    this.widths = figures.before ? new Float64Array(count + 1) : this.now;
    for (let at = 0; figures.before && at < count; ++at) {
      this.widths[at + 1] = this.widths[at] +
        Math.abs(figures.change(before ? before[rows[at]] : 0, now ? now[rows[at]] : 0));
    }
  }

  /** The first position from `low` on whose node is not before this one. */
  positionOf(/** @type {number} */ node, low = 0, high = this.rows.length) {
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.model.rowNodes[this.rows[middle]] < node)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  /**
   * Those of a node's callees that have weight, the widest first.
   * @param {number} node @param {number} first @param {number} end
   */
  callees(node, first, end) {
    const {nodeEnds, rowNodes} = this.model;
    const found = [];
    let callee = node + 1;
    for (let at = this.positionOf(callee, first, end); at < end;) {
      while (nodeEnds[callee] <= rowNodes[this.rows[at]]) callee = nodeEnds[callee];
      const next = this.positionOf(nodeEnds[callee], at, end);
      found.push({node: callee, first: at, end: next, weight: this.widths[next] - this.widths[at]});
      at = next;
    }
    return found.sort((a, b) => b.weight - a.weight);
  }
}

/**
 * Left and width are shares of the whole. Frames that reports leave out are left out here too,
 * unless stacks part or end in them, or they match the search.
 * @param {Figures} figures @param {Weights} weights @param {number} room
 */
function layOut({model, root, frameMatches}, weights, room) {
  const isPlumbing = (/** @type {number} */ node) => {
    const frame = model.nodeFrames[node];
    return model.frameScopes[frame] < 2 && !(frameMatches && frameMatches[frame]);
  };
  const path = [root];
  for (let node = root; node !== 0;) {
    node = model.nodeCallers[node];
    if (node === 0 || !isPlumbing(node)) path.unshift(node);
  }
  const end = weights.rows.length;
  const whole = weights.widths[end];
  /** @type {Box[]} */
  const boxes = path.map(
    (node, depth) => ({node, caller: path[depth - 1], depth, left: 0, width: 1, first: 0, end}));
  for (let at = boxes.length - 1; at < boxes.length; ++at) {
    const caller = boxes[at];
    let left = caller.left;
    for (let {node, first, end, weight} of weights.callees(caller.node, caller.first, caller.end)) {
      if (weight / whole * room < 3) break;
      for (let next; isPlumbing(node) && (next = weights.callees(node, first, end)[0]) &&
           next.end - next.first === end - first;)
        node = next.node;
      boxes.push({
        node,
        caller: caller.node,
        depth: caller.depth + 1,
        left,
        width: weight / whole,
        first,
        end
      });
      left += weight / whole;
    }
  }
  const narrowest =
    boxes.length > mostBoxes ? boxes.map(box => box.width).sort(d3.descending)[mostBoxes] : 0;
  return boxes.filter(box => box.width > narrowest || box.width === 1);
}

/**
 * The outermost frames that match the search, the widest first.
 * @param {Figures} figures @param {Weights} weights
 */
export function matchingNodes({model, frameMatches}, weights) {
  const found = [];
  const waiting = [{node: 0, first: 0, end: weights.rows.length, weight: 0}];
  for (let next; frameMatches && (next = waiting.pop());) {
    if (frameMatches[model.nodeFrames[next.node]])
      found.push(next);
    else
      for (const callee of weights.callees(next.node, next.first, next.end)) waiting.push(callee);
  }
  return found.sort((a, b) => b.weight - a.weight).map(match => match.node);
}

/** @param {number} node */
export function focusFrame(node) {
  const frame = byId("flame").querySelector(`[data-key="${node}"]`);
  if (!(frame instanceof HTMLElement)) return;
  frame.focus({preventScroll: true});
  frame.scrollIntoView({block: "nearest"});
}

/** @param {Figures} figures @param {number} node */
export function zoomTo({model}, node) { choose({zoom: model.keyOf(node)}); }

/** @param {Figures} figures @param {Box[]} boxes @param {Box} box @param {KeyboardEvent} event */
function pressOnFrame(figures, boxes, box, event) {
  const row = boxes.filter(other => other.depth === box.depth).sort((a, b) => a.left - b.left);
  /** @type {Record<string, Box | undefined>} */
  const targets = {
    ArrowUp: boxes.find(other => other.node === box.caller),
    ArrowDown: boxes.find(other => other.caller === box.node),
    ArrowLeft: row[row.indexOf(box) - 1],
    ArrowRight: row[row.indexOf(box) + 1],
    Enter: box,
    Escape: boxes[0],
  };
  const target = targets[event.key];
  if (event.key in targets) event.preventDefault();
  if (target && !event.key.startsWith("Arrow")) zoomTo(figures, target.node);
  if (target) focusFrame(target.node);
}

/** @param {Figures} figures */
function nothingToDraw(figures) {
  const others = figures.model.facts.diff
    ? []
    : measuresOf(figures.model)
        .filter(name => measures[name].kind !== "count" && figures.total(name, figures.groups));
  return element(
    "p", {}, figures.before ? "Nothing changed in this selection. " : "Nothing in this selection. ",
    ...others.filter(measure => measure !== figures.measure)
      .map(measure =>
             button(`Show ${measures[measure].title.toLowerCase()}`, () => choose({measure}))));
}

/** @param {Figures} figures @param {Weights} weights @param {number} room In pixels. */
export function drawFlame(figures, weights, room) {
  const {model, frameMatches} = figures;
  const tell = (/** @type {string} */ text) => {
    byId("details").textContent = text;
  };
  tell("");
  if (weights.widths[weights.rows.length] === 0) return fill("flame", [nothingToDraw(figures)]);
  const boxes = layOut(figures, weights, room);
  const sumsOf = (/** @type {Box} */ {first, end}) =>
    /** @type {[number, number]} */ (
      [weights.before, weights.now].map(sums => sums[end] - sums[first]));
  const describe = (/** @type {Box} */ box) => {
    const frame = model.frameAt(box.node);
    return [`${figures.phrase(...sumsOf(box))}: ${frameText(frame)}`, frame.module, frame.scope]
      .filter(Boolean)
      .join(", ");
  };
  const graph = element(
    "div",
    {style: `height: ${(d3.max(boxes, (/** @type {Box} */ box) => box.depth) + 1) * rowHeight}px`});
  for (const box of boxes) {
    const frame = model.frameAt(box.node);
    const colour = figures.before
      ? changeColour(figures.change(...sumsOf(box)) /
                     (weights.widths[box.end] - weights.widths[box.first]))
      : colourOf(frame.scope);
    graph.append(element("div", {
      class: frameMatches && frameMatches[model.nodeFrames[box.node]] ? "frame match" : "frame",
      role: "button",
      tabindex: box.node === figures.root ? 0 : -1,
      "data-key": box.node,
      "aria-label": describe(box),
      style: `left:${box.left * 100}%;width:${box.width * 100}%;top:${
        box.depth * rowHeight}px;background:${colour}`,
    },
                         box.width * room > 24 && frameText(frame)));
  }
  const onFrame = (/** @type {string} */ type, /** @type {(box: Box, event: any) => void} */ act) =>
    graph.addEventListener(type, event => {
      const box = boxes[[...graph.children].indexOf(/** @type {Element} */ (event.target))];
      if (box) act(box, event);
    });
  onFrame("click", box => zoomTo(figures, box.node));
  onFrame("keydown", (box, event) => pressOnFrame(figures, boxes, box, event));
  onFrame("mouseover", box => tell(describe(box)));
  onFrame("focusin", box => tell(describe(box)));
  fill("flame", [graph]);
  tell(describe(boxes[0]));
}
