// The figures of a selection. Every view takes its own from here, so they cannot disagree.
import {formatBytes, formatChange, formatTime, numberFormats} from "./format.js";

/**
 * @typedef {import("./model.js").Model} Model
 * @typedef {{title: string, kind: string, old?: string, nests?: boolean, doubt?: string}} Measure
 */

/**
 * `old` is the figure of a diff's old run. With `nests`, a pool's blocks are not added to its
 * chunks. Where the figure `doubt` is not 0, a 0 means unknown.
 * @type {Record<string, Measure>}
 */
export const measures = {
  outstanding: {title: "Outstanding", kind: "bytes", old: "oldOutstanding", nests: true},
  blocks: {title: "Blocks", kind: "count", nests: true},
  growth: {title: "Growth", kind: "rate", old: "oldGrowth", nests: true, doubt: "unknownTrends"},
  lost: {title: "Lost", kind: "bytes", old: "oldLost", doubt: "unscanned"},
  possiblyLost: {title: "Possibly lost", kind: "bytes"},
  suppressed: {title: "Suppressed", kind: "bytes"},
  allocated: {title: "Allocated", kind: "bytes"},
  allocations: {title: "Allocations", kind: "count"},
  held: {
    title: "Outstanding, or the most that growth reached",
    kind: "bytes",
    old: "oldHeld",
    nests: true
  },
};

/**
 * Those that the model can show.
 * @param {Model} model
 */
export function measuresOf({facts, figures}) {
  return Object.keys(measures).filter(name => {
    const {old} = measures[name];
    if (name === "outstanding") return true;
    return facts.diff ? old && (figures[name] || figures[old]) : name === "blocks" || figures[name];
  });
}

/**
 * The moment that --at takes for a time; -1 if the process held nothing then.
 * @param {Process} process @param {number} time
 */
export function momentAt({start, times, outlasts}, time) {
  const after = d3.bisectRight(times, time - start);
  return after === times.length && !outlasts ? -1 : after - 1;
}

/** @param {Process} process @param {string} heap Empty for the main one. */
export function momentOfPeak({peaks}, heap) {
  const peak = peaks.find(([title]) => heap === "" || title === heap);
  return peak ? peak[1] : -1;
}

/** The rows under a node whose stack, scope or heap has the text. */
function matchingRows(/** @type {Model} */ model, /** @type {number} */ root,
                      /** @type {string} */ wanted, /** @type {Uint8Array | null} */ frameMatches) {
  const {rowNodes, rowGroups, nodeFrames, nodeEnds, nodeCallers} = model;
  const [first, end] = [model.firstRow(root), model.firstRow(nodeEnds[root])];
  const rows = new Uint32Array(end - first);
  // A heap only by its whole name, or "alloc" would find all of the malloc heap.
  const groupMatches =
    Uint8Array.from(model.facts.groups,
                    ({scope, heap}) => +(scope.toLowerCase().includes(wanted) ||
                                         `${heap} `.toLowerCase().startsWith(`${wanted} `) ||
                                         `${scope} (${heap})`.toLowerCase() === wanted));
  let matchEnd = frameMatches ? 0 : nodeEnds[0];  // Nodes before this lie under a match.
  for (let node = root; frameMatches && node !== 0; node = nodeCallers[node])
    if (frameMatches[nodeFrames[node]]) matchEnd = nodeEnds[0];
  let count = 0;
  for (let row = first, node = root; row < end; ++row) {
    const own = rowNodes[row];
    if (frameMatches && own >= matchEnd) {
      for (node = Math.max(node, matchEnd); node <= own && matchEnd <= own;) {
        if (frameMatches[nodeFrames[node]])
          node = matchEnd = nodeEnds[node];
        else
          ++node;
      }
    }
    if (own < matchEnd || groupMatches[rowGroups[row]]) rows[count++] = row;
  }
  return rows.subarray(0, count);
}

/**
 * What each row held at its process's moment.
 * @param {Model} model @param {number[]} moments
 */
function heldAt(model, moments) {
  const {rowGroups, firstSamples, sampleMoments} = model;
  const byGroup = Int32Array.from(model.facts.groups, group => moments[group.process]);
  const [outstanding, blocks, variance] = [0, 1, 2].map(() => new Float64Array(rowGroups.length));
  for (let row = 0; row < rowGroups.length; ++row) {
    let sample = firstSamples[row + 1] - 1;
    while (sample >= firstSamples[row] && sampleMoments[sample] > byGroup[rowGroups[row]]) --sample;
    if (sample < firstSamples[row]) continue;
    outstanding[row] = model.sampleBytes[sample];
    blocks[row] = model.sampleBlocks[sample];
    variance[row] = model.sampleErrors[sample] ** 2;
  }
  return {outstanding, blocks, variance};
}

export class Figures {
  /**
   * @param {Model} model @param {Choice} choice @param {Figures} [last] May lend what still holds.
   */
  constructor(model, choice, last) {
    const {diff} = model.facts;
    /** @type {Model} */
    this.model = model;
    this.choice = choice;
    this.measure = measuresOf(model).includes(choice.measure) ? choice.measure : "outstanding";
    /** @type {number} */
    this.root = model.nodeOf(choice.zoom);
    /** @type {Figures | null} */
    const earlier = last && last.model === model ? last : null;

    /** @type {string} */
    this.wanted = choice.search.trim().toLowerCase();
    const hasSameRows = earlier && earlier.wanted === this.wanted && earlier.root === this.root;
    /** @type {Uint8Array | null} */
    this.frameMatches = hasSameRows ? earlier.frameMatches
      : this.wanted                 ? model.framesMatching(this.wanted)
                                    : null;
    /** @type {Uint32Array} Those that the search and the zoom leave, of any group. */
    this.rows =
      hasSameRows ? earlier.rows : matchingRows(model, this.root, this.wanted, this.frameMatches);

    /** @type {string} */
    this.moments = `${choice.from} ${choice.at} ${choice.at === "peak" ? choice.heap : ""}`;
    /** @type {Record<string, Float64Array | undefined>} By row. */
    this.byRow = earlier && earlier.moments === this.moments ? earlier.byRow : this.figuresByRow();
    /** @type {Map<string, Float64Array>} */
    this.byGroup = hasSameRows && earlier.byRow === this.byRow ? earlier.byGroup : new Map();

    const isRange =
      choice.from !== "" && (this.measure === "outstanding" || this.measure === "blocks");
    /** The figure that the measure is compared with; or empty. */
    this.before = diff ? measures[this.measure].old || "" : isRange ? `${this.measure}Before` : "";
    const isWeighted = diff && this.measure !== "growth";
    this.weights = isWeighted ? [diff.oldWeight, diff.newWeight] : [1, 1];
    this.per = isWeighted ? diff.per : "";
    this.groups = this.groupsOf(choice);
    this.counted = this.countedAmong(this.groups, this.measure);
  }

  figuresByRow() {
    const {model, choice: {at, from, heap}} = this;
    const held = (/** @type {string} */ when) =>
      heldAt(model,
             model.facts.processes.map(process => when === "peak" ? momentOfPeak(process, heap)
                                                                  : momentAt(process, +when)));
    if (model.facts.diff) return model.figures;
    const before = from === "" ? null : held(from);
    return {
      ...model.figures,
      ...at !== "" && held(at),
      ...before && { outstandingBefore: before.outstanding, blocksBefore: before.blocks }
    };
  }

  /**
   * The numbers of the groups with that process, heap and scope.
   * @param {Choice} choice
   */
  groupsOf({process, heap, scope}) {
    const {groups, processes} = this.model.facts;
    return [...groups.keys()].filter(number => {
      const group = groups[number];
      return !group.forCharts && (process === "" || processes[group.process].key === process) &&
        (heap === "" || group.heap === heap) && (scope === "" || group.scope === scope);
    });
  }

  /** @param {string} figure @param {number[]} groups */
  sum(figure, groups) {
    let sums = this.byGroup.get(figure);
    if (!sums) {
      const {rows, model: {rowGroups, facts}, byRow: {[figure]: values}} = this;
      this.byGroup.set(figure, sums = new Float64Array(facts.groups.length));
      for (let at = 0; values && at < rows.length; ++at)
        sums[rowGroups[rows[at]]] += values[rows[at]];
    }
    let total = 0;
    for (const group of groups) total += sums[group];
    return total;
  }

  /**
   * Of heaps that lie within one another, the one with the larger figure counts, as in the
   * command's totals. For growth a pool counts from half, since its blocks say more than its
   * chunks.
   * @param {number[]} groups @param {string} measure
   */
  countedAmong(groups, measure) {
    if (!measures[measure].nests) return groups;
    const all = this.model.facts.groups;
    const decider = measure === "blocks" ? "outstanding" : measure;
    const old = this.model.facts.diff ? measures[decider].old || "" : `${decider}Before`;
    /** @type {Map<string, number[][]>} */
    const families = new Map();
    for (const group of groups) {
      const {outermost, depth} = all[group];
      const levels = families.get(outermost) || [];
      families.set(outermost, levels);
      (levels[depth] = levels[depth] || []).push(group);
    }
    const size = (/** @type {number[]} */ level) => this.sum(decider, level) + this.sum(old, level);
    const share = measure === "growth" ? 0.5 : 1;
    return [...families.values()].flatMap(
      levels => levels.reduce((outer, inner) => size(inner) > size(outer) * share ? inner : outer));
  }

  /**
   * A measure of some groups; null if it is unknown.
   * @param {string} measure @param {number[]} groups
   */
  total(measure, groups) {
    const {doubt} = measures[measure];
    const value = this.sum(measure, this.countedAmong(groups, measure));
    return value === 0 && doubt && this.sum(doubt, groups) > 0 ? null : value;
  }

  /** @param {number} before @param {number} now */
  change(before, now) { return now * this.weights[1] - before * this.weights[0]; }

  /**
   * A figure in the chosen measure.
   * @param {number} before @param {number} now
   */
  phrase(before, now) {
    const {kind} = measures[this.measure];
    const format = numberFormats[kind];
    if (!this.before) return format(now);
    return `${formatChange(this.change(before, now), kind)}${this.per} (${format(before)} \u2192 ${
      format(now)})`;
  }

  /** One standard error of what is outstanding, if that is an estimate. */
  errorPhrase() {
    const variance = this.measure === "outstanding" ? this.sum("variance", this.counted) : 0;
    return variance < 1 ? "" : ` \u00b1 ${formatBytes(Math.round(Math.sqrt(variance)))}`;
  }

  chosenProcesses() {
    const {process} = this.choice;
    return this.model.facts.processes.filter(({key}) => process === "" || key === process);
  }

  /**
   * The times that `at` or `from` means: none for the end, one for each peak.
   * @param {string} when
   */
  timesOf(when) {
    if (when !== "peak") return when === "" ? [] : [+when];
    return this.chosenProcesses().flatMap(process => {
      const time = process.times[momentOfPeak(process, this.choice.heap)];
      return time === undefined ? [] : [process.start + time];
    });
  }

  /** When what is outstanding was so. */
  momentPhrase() {
    const {choice: {at, from, heap}, model: {facts: {diff, processes, live}}} = this;
    if (diff) {
      return diff.oldMoment === diff.newMoment
        ? diff.newMoment
        : `${diff.oldMoment} in the old run and ${diff.newMoment} in the new`;
    }
    const name = (/** @type {string} */ when) => {
      if (when === "") return live ? "the latest report" : "the end";
      const times = this.timesOf(when);
      if (when !== "peak") return formatTime(times[0]);
      const title = heap || processes[0].peaks[0][0];
      return times.length === 1 ? `the peak of the ${title} (${formatTime(times[0])})`
                                : `each process's peak of the ${title}`;
    };
    return from === "" ? `at ${name(at)}` : `from ${name(from)} to ${name(at)}`;
  }
}
