// The collector's page: its services and processes, and keeping a page current.
import {byId, element, fill} from "./dom.js";
import {formatTime} from "./format.js";
import {readModel} from "./model.js";
import {sortedTable} from "./table.js";

const liveColumns = [
  {title: "Outstanding", kind: "bytes"},
  {title: "Resident", kind: "bytes"},
  {title: "Growth", kind: "rate"},
  {title: "Findings", kind: "count"},
];
const silentAfterMs = 15000;

/** @param {Record<string, string>} filter @param {string} text */
function reportLink(filter, text) {
  return element("a", {href: `?${new URLSearchParams(filter)}`, "data-key": JSON.stringify(filter)},
                 text);
}

/**
 * Ended processes hold nothing now, but their findings stay.
 * @param {LiveProcess[]} processes
 */
function serviceCells(processes) {
  const running = processes.filter(process => process.ending === "");
  const sum = (/** @type {"outstanding" | "resident" | "growth"} */ figure) =>
    d3.sum(running, (/** @type {LiveProcess} */ process) => process[figure]);
  return [
    running.length, sum("outstanding"), sum("resident"),
    sum("growth") || (running.some(process => process.growth === null) ? null : 0),
    d3.sum(processes, (/** @type {LiveProcess} */ process) => process.findings)
  ];
}

/** @param {LiveProcess} process */
function stateOf({ending, endedWell, silentMs}) {
  if (ending)
    return element("span", {class: !endedWell && "bad"},
                   `${ending}, ${formatTime(silentMs * 1000)} ago`);
  return silentMs < silentAfterMs
    ? "running"
    : element("span", {class: "uncertain"}, `no report for ${formatTime(silentMs * 1000)}`);
}

/** @param {string} title @param {LiveProcess[]} processes */
function processTable(title, processes) {
  return processes.length === 0 ? [] : [
    element("h2", {}, title),
    sortedTable(title,
                [
                  {title: "Process", kind: "text"}, {title: "Service", kind: "text"},
                  {title: "Where", kind: "text"}, ...liveColumns, {title: "State", kind: "text"}
                ],
                processes.map(
                  process => ({
                    cells: [
                      reportLink({process: process.key}, `${process.program} (pid ${process.pid})`),
                      process.service, process.place, process.outstanding, process.resident,
                      process.growth, process.findings, stateOf(process)
                    ]
                  })))
  ];
}

/** @param {LiveProcess[]} processes The most urgent first. */
function liveVerdict(processes) {
  const named = (/** @type {string} */ phrase,
                 /** @type {(process: LiveProcess) => unknown} */ test) => {
    const names = processes.filter(test).map(({service, pid}) => `${service} (pid ${pid})`);
    return names.length === 0 ? [] : [`${phrase} ${names.slice(0, 3).join(", ")}${
                                       names.length > 3 ? ` and ${names.length - 3} more` : ""}.`];
  };
  const troubles = [
    ...named("Heap errors in", process => process.findings),
    ...named("Memory grows in", process => process.growth && !process.ending),
    ...named(
      "Ended badly or while growing:",
      process => process.ending && (process.growth || !process.endedWell && !process.findings))
  ];
  const running = processes.filter(process => !process.ending).length;
  return element("h1", {id: "verdict", class: troubles.length > 0 && "bad"},
                 troubles.join(" ") ||
                   `${running || "No"} ${running > 1 ? "processes are" : "process is"} connected.`);
}

/** @param {NonNullable<Facts["live"]>} live */
export function drawProcesses({view, message, address, processes: unsorted}) {
  const processes =
    [...unsorted].sort((a, b) => b.findings - a.findings || (b.growth || 0) - (a.growth || 0) ||
                         b.outstanding - a.outstanding);
  const [running, ended] = [false, true].map(
    hasEnded => processes.filter(process => hasEnded === (process.ending !== "")));
  if (view === "report") {
    return fill("live", [
      element("p", {}, element("a", {href: "?"}, "All services")), ...processTable("Ended", ended)
    ]);
  }
  const services = [...new Set(processes.map(process => process.service))];
  document.title = "heapledger: services";
  fill("head", [
    liveVerdict(processes),
    message !== "" && element("p", {class: "uncertain"}, message),
    running.length === 0 && element("p", {}, "To connect a program, start it like this:"),
    running.length === 0 &&
      element("pre", {}, `LD_PRELOAD=libheapledger.so HEAPLEDGER_COLLECTOR=${address} PROGRAM`),
  ]);
  fill("live", processes.length === 0 ? [] : [
    element("h2", {}, "Services"),
    sortedTable(
      "Services",
      [{title: "Service", kind: "text"}, {title: "Running", kind: "count"}, ...liveColumns],
      services.map(service => ({
                     cells: [
                       reportLink({service}, service),
                       ...serviceCells(processes.filter(process => process.service === service))
                     ]
                   }))),
    ...processTable("Running", running),
    ...processTable("Ended", ended),
    element("p", {}, reportLink({all: ""}, "One report on all of them")),
  ]);
}

/**
 * Fetches the model again and again, seldom enough to leave the collector nine tenths of its time.
 * @param {(model: import("./model.js").Model) => void} show
 */
export async function keepCurrent(show) {
  const address = new URL(location.href);
  address.searchParams.set("model", "");
  address.username = address.password = "";
  let [received, trouble] = [Date.now(), ""];
  const tellAge = () => {
    byId("age").textContent =
      `${trouble}These figures are ${Math.round((Date.now() - received) / 1000)} s old.`;
    byId("age").className = trouble ? "bad" : "hint";
  };
  tellAge();
  setInterval(tellAge, 1000);
  for (let took = 0;;) {
    await new Promise(resolve => setTimeout(resolve, Math.max(2000, 10 * took)));
    if (document.hidden) continue;
    const asked = Date.now();
    const response = await fetch(address).catch(() => null);
    const packed = response && response.ok && await response.blob().catch(() => null);
    took = packed ? Date.now() - asked : 0;
    trouble = packed ? ""
      : response     ? `The collector answers ${response.status}. `
                     : "The collector does not answer. ";
    if (packed) {
      received = Date.now();
      show(await readModel(packed));
    }
    tellAge();
  }
}
