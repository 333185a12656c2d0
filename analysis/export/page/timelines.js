// What the charts draw: bytes over time, added up over processes.
import {momentAt} from "./figures.js";

/**
 * @typedef {import("./figures.js").Figures} Figures
 * @typedef {{name: string, bytes: number[], most: number}} Band
 */

const mostTimes = 500;

/** The times at which any of the processes was measured, thinned but with every peak. */
export function commonTimes(/** @type {Process[]} */ processes) {
  const all =
    processes.flatMap(({start, times, outlasts}) => times.map(
                        (time, at) => start + time - +(!outlasts && at === times.length - 1)));
  all.sort(d3.ascending);
  const step = Math.ceil(all.length / mostTimes);
  const peaks =
    processes.flatMap(({start, times, peaks}) => peaks.map(([, at]) => start + times[at]));
  const kept = all.filter((_, at) => (all.length - 1 - at) % step === 0);
  return [...new Set([...kept, ...peaks.slice(0, mostTimes).filter(time => time >= 0)])].sort(
    d3.ascending);
}

/** @type {WeakMap<Uint32Array, Float64Array[]>} */
const timelinesOfRows = new WeakMap();

/**
 * By group and moment, of the rows that the search and the zoom leave.
 * @param {Figures} figures
 */
function groupTimelines({model, rows}) {
  const {facts, rowGroups, firstSamples, sampleMoments, sampleBytes} = model;
  const known = timelinesOfRows.get(rows);
  if (known) return known;
  const timelines =
    facts.groups.map(group => new Float64Array(facts.processes[group.process].times.length));
  for (let at = 0; at < rows.length; ++at) {
    const row = rows[at];
    const steps = timelines[rowGroups[row]];
    for (let sample = firstSamples[row], last = 0; sample < firstSamples[row + 1]; ++sample) {
      steps[sampleMoments[sample]] += sampleBytes[sample] - last;
      last = sampleBytes[sample];
    }
  }
  for (const steps of timelines)
    for (let at = 1; at < steps.length; ++at) steps[at] += steps[at - 1];
  timelinesOfRows.set(rows, timelines);
  return timelines;
}

/**
 * Adds up series of the same name, and leaves out the empty ones.
 * @param {[string, Process, ArrayLike<number>][]} series @param {number[]} times @returns {Band[]}
 */
function bandsOf(series, times) {
  /** @type {Map<string, number[]>} */
  const sums = new Map();
  /** @type {Map<Process, number[]>} */
  const moments = new Map();
  for (const [name, process, bytes] of series) {
    const own = moments.get(process) || times.map(time => momentAt(process, time));
    const sum = sums.get(name) || times.map(() => 0);
    moments.set(process, own);
    sums.set(name, sum);
    for (let at = 0; at < own.length; ++at)
      if (own[at] >= 0) sum[at] += bytes[own[at]];
  }
  return [...sums]
    .map(([name, bytes]) => ({name, bytes, most: Math.max(...bytes)}))
    .filter(band => band.most > 0);
}

/**
 * @param {Figures} figures
 * @param {Process[]} processes
 * @param {string} heap
 * @param {number[]} times
 */
export function scopeBands(figures, processes, heap, times) {
  const {groups, processes: all} = figures.model.facts;
  const timelines = groupTimelines(figures);
  const chosen = new Set(processes);
  return bandsOf(groups.flatMap((group, number) => {
           const process = all[group.process];
           return group.heap === heap && chosen.has(process)
             ? [[group.scope, process, timelines[number]]]
             : [];
         }),
                 times)
    .sort((a, b) => b.most - a.most);
}

/** @param {Process[]} processes @param {number[]} times */
export function residentBands(processes, times) {
  return bandsOf(processes.flatMap(process => {
    const {parts} = process;
    const rest =
      process.resident.map((bytes, at) => parts.some(part => part.bytes[at] > 0) ? 0 : bytes);
    return [...parts, {label: "not itemised", bytes: rest}].map(
      ({label, bytes}) => /** @type {[string, Process, number[]]} */ ([label, process, bytes]));
  }),
                 times);
}
