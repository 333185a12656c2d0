// Draws the page from the data of write_html. Text from the data is only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

function attributes(selection, values) {
  for (const [name, value] of Object.entries(values)) selection.attr(name, value);
}

// Formatting

function formatBytes(bytes) {
  if (bytes < 10240) return `${bytes.toLocaleString("en", {maximumFractionDigits: 2})} B`;
  const unit = Math.min(4, Math.floor(Math.log2(bytes * 1.024) / 10));
  const value = bytes / 1024 ** unit;
  return `${value.toFixed(value < 10 ? 2 : 1)} ${" KMGT"[unit]}iB`;
}

function formatChange(bytes) {
  return (bytes < 0 ? "\u2212" : "+") + formatBytes(Math.abs(bytes));
}

const numberFormats = {
  bytes: formatBytes,
  count: count => count.toLocaleString("en"),
  rate: bytes => `${formatBytes(bytes)}/s`,
  error: bytes => `\u00b1 ${formatBytes(bytes)}`,
  change: formatChange,
  time: microseconds => `${+(microseconds / 1e6).toPrecision(3)} s`,
};

const palette = d3.scaleOrdinal([
  "#f2a65a", "#7fc8a9", "#c3a6e8", "#f08fa0", "#e3d26f", "#6fcfdd", "#c9a98a", "#a9cf6e", "#e79ad8",
]);

function colourOf(label) {
  const scope = label.replace(/( \(inferred\))?( \(.+ heap( on device \d+)?\))?$/, "");
  if (scope === "app") return "#86b6f0";
  return ["system", "unknown", "others", ""].includes(scope) ? "#b4b8be" : palette(scope);
}

function appendScope(parent, label) {
  parent.append("span").attr("class", "swatch").style("background", colourOf(label));
  parent.append("span").text(label);
}

// Tables and stacks

function appendStack(parent, frames) {
  const table = parent.append("table").attr("class", "stack");
  const user = frames.find(frame => frame[2] === "app");
  for (const frame of frames) {
    const row = table.append("tr").classed("plumbing", frame[2] === "").classed("user", frame === user);
    frame.forEach(text => row.append("td").text(text));
  }
}

function appendCell(row, value, kind) {
  const cell = row.append("td");
  if (kind === "scope") {
    appendScope(cell, value);
  } else if (kind in numberFormats) {
    const text = value === null ? "unknown" : value === 0 ? "\u2013" : numberFormats[kind](value);
    cell.text(text).classed("number", true)
        .classed("more", kind === "change" && value > 0).classed("less", kind === "change" && value < 0);
  } else {
    cell.call(attributes, {class: kind, title: value}).text(value);
  }
}

// A row with frames opens to show them.
function appendRow(body, entry, columns) {
  const row = body.append("tr");
  columns.forEach(column => appendCell(row, entry.cells[column.index], column.kind));
  if (!entry.frames) return;
  let opened = null;
  const toggle = () => {
    if (opened) {
      opened.remove();
      opened = null;
    } else {
      opened = body.insert("tr", () => row.node().nextSibling).attr("class", "opened");
      const cell = opened.append("td").attr("colspan", columns.length);
      if (entry.held_by) cell.append("p").text(entry.held_by);
      appendStack(cell, entry.frames);
    }
    row.attr("aria-expanded", opened !== null);
  };
  row.call(attributes, {tabindex: 0, "aria-expanded": false}).on("click", toggle).on("keydown", () => {
    if (d3.event.key !== "Enter" && d3.event.key !== " ") return;
    d3.event.preventDefault();
    toggle();
  });
}

// Returns a function that narrows the table to the rows that pass a test.
function drawTable(section, source) {
  if (!source || source.rows.length === 0) {
    section.remove();
    return () => {};
  }
  const columns = source.columns.map(([title, kind], index) => ({title, kind, index}))
      .filter(column => source.rows.some(row => row.cells[column.index]) || column.title === "Resident");
  const table = section.append("table");
  const titles = table.append("thead").append("tr").selectAll("th").data(columns).enter()
      .append("th").attr("scope", "col").classed("number", column => column.kind in numberFormats);
  const body = table.append("tbody");
  let isShown = () => true;
  const fill = () => {
    body.html("");
    source.rows.filter(isShown).forEach(row => appendRow(body, row, columns));
  };
  titles.append("button").text(column => column.title).on("click", function (column) {
    const previous = this.parentNode.getAttribute("aria-sort");
    const descends = previous ? previous === "ascending" : column.kind in numberFormats;
    const order = descends ? "descending" : "ascending";
    titles.attr("aria-sort", other => (other === column ? order : null));
    source.rows.sort((a, b) => d3[order](a.cells[column.index], b.cells[column.index]));
    fill();
  });
  fill();
  return test => {
    isShown = test;
    fill();
  };
}

// Findings

function drawBlock(parent, finding) {
  const [size, offset, extent] = finding.block;
  const isDamage = ["overflow", "underflow", "use_after_free"].includes(finding.kind);
  const isMarked = isDamage || finding.kind === "crash" || finding.kind === "invalid_free";
  const end = offset + Math.max(extent, 1);
  const last = Math.max(size, end, ...finding.victims.map(([at, bytes]) => at + bytes), 1);
  const x = d3.scaleLinear().domain([Math.min(0, offset), last]).range([8, 704]);
  const svg = parent.append("svg")
      .call(attributes, {viewBox: "0 0 720 76", role: "img", "aria-label": finding.headline});
  const bar = (name, from, to, y, height) => svg.append("rect").call(attributes, {
    class: name, x: Math.min(x(from), 701), y, height, rx: 2,
    width: Math.max(3, x(to) - x(from) - 1),
  });
  const label = (text, at, y) => svg.append("text").text(text)
      .call(attributes, {x: x(at), y, "text-anchor": x(at) > 480 ? "end" : "start"});
  const isFreed = ["use_after_free", "double_free"].includes(finding.kind);
  bar(isFreed ? "freed" : "block", 0, size, 20, 24);
  label(`the ${isFreed ? "freed " : ""}block: ${formatBytes(size)}`, 0, 14);
  for (const [at, bytes] of finding.victims) {
    bar("victim", at, at + bytes, 20, 24).append("title").text(`a neighbour at offset ${at}`);
  }
  if (!isMarked) return;
  bar("damage", offset, end, 32, 24);
  label(extent ? `${formatBytes(extent)} damaged from offset ${offset}` : `offset ${offset}`,
        offset, 70);
}

function drawFindings(section, findings) {
  if (findings.length === 0) section.remove();
  const prefixes = {"": "", new: "New. ", gone: "Gone. ", same: "In both runs. "};
  for (const finding of findings) {
    const card = section.append("article").attr("class", "finding");
    card.append("h3").attr("class", finding.change === "gone" ? "clean" : "bad")
        .text(prefixes[finding.change] + finding.headline);
    card.append("p").text(finding.when);
    if (finding.block) drawBlock(card, finding);
    for (const stack of finding.stacks) {
      card.append("h4").text(stack.label);
      appendStack(card, stack.frames);
    }
    if (finding.command) {
      card.append("h4").text("To stop at the instruction that did it");
      card.append("pre").text(finding.command);
    }
  }
}

// Timelines

function layersOf(timeline) {
  const mostLayers = 8;
  const layers = timeline.series
      .map(([name, isOwnHeap, bytes]) => ({name, isPale: !isOwnHeap, bytes}))
      .sort((a, b) => d3.max(b.bytes) - d3.max(a.bytes));
  const rest = layers.splice(mostLayers);
  if (rest.length) {
    const bytes = timeline.moments.map((_, at) => d3.sum(rest, layer => layer.bytes[at]));
    layers.push({name: "others", bytes});
  }
  const stack = d3.stack().keys(layers).value((at, layer) => layer.bytes[at]);
  for (const series of stack(d3.range(timeline.moments.length))) {
    series.key.points = series.map(([y0, y1], at) => ({x: timeline.moments[at][0] / 1e6, y0, y1}));
  }
  return layers;
}

function byteAxis(scale, makeAxis) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(scale.domain()[1] / 5)));
  return makeAxis(scale).tickFormat(formatBytes).tickValues(d3.range(0, scale.domain()[1], step));
}

// Resident memory has an axis of its own: it is often many times the heap.
function drawTimeline(parent, timeline, mostBytes, mostResident) {
  const width = parent.node().clientWidth;
  const [left, right, top, bottom] = [70, width - 70, 10, 180];
  const x = d3.scaleLinear().domain([0, timeline.moments.at(-1)[0] / 1e6]).range([left, right]);
  const y = d3.scaleLinear().domain([0, mostBytes * 1.1]).range([bottom, top]);
  const resident = d3.scaleLinear().domain([0, mostResident * 1.05]).range([bottom, top]);
  parent.append("h3").text(timeline.title);
  const svg = parent.append("svg").call(attributes, {
    viewBox: `0 0 ${width} 205`, role: "img", "aria-label": `Memory by scope: ${timeline.title}`,
  });
  const area = d3.area().x(p => x(p.x)).y0(p => y(p.y0)).y1(p => y(p.y1));
  const legend = parent.append("div").attr("class", "legend");
  for (const layer of timeline.layers) {
    svg.append("path").attr("d", area([{x: 0, y0: 0, y1: 0}, ...layer.points]))
        .attr("fill", colourOf(layer.name)).attr("opacity", layer.isPale ? 0.55 : 1)
        .append("title").text(`${layer.name}: at most ${formatBytes(d3.max(layer.bytes))}`);
    appendScope(legend.append("span"), layer.name);
  }
  let lastLabel = -Infinity;
  for (const [time, name] of timeline.marks) {
    const at = Math.min(x(time / 1e6), right);
    const mark = svg.append("g").attr("class", "mark");
    mark.append("line").call(attributes, {x1: at, x2: at, y1: top, y2: bottom}).append("title").text(name);
    if (at < lastLabel + 12) continue;
    mark.append("text").attr("transform", `translate(${at + 3},${top}) rotate(90)`).text(name.slice(0, 26));
    lastLabel = at;
  }
  const axis = (dx, dy, draw) =>
    svg.append("g").attr("class", "axis").attr("transform", `translate(${dx},${dy})`).call(draw)
        .call(attributes, {"font-size": null, "font-family": null});
  axis(0, bottom, d3.axisBottom(x).ticks(6).tickFormat(s => `${+s.toPrecision(6)} s`));
  axis(left, 0, byteAxis(y, d3.axisLeft));
  const known = timeline.moments.filter(moment => moment[1] > 0);
  if (known.length < 2) return;
  const line = d3.line().x(moment => x(moment[0] / 1e6)).y(moment => resident(moment[1]));
  svg.append("path").call(attributes, {class: "resident", d: line(known)});
  axis(right, 0, byteAxis(resident, d3.axisRight));
  legend.append("span").text("- - resident memory (right axis)");
}

function drawTimelines(section) {
  const timelines = data.timelines.filter(timeline => timeline.moments.length > 2);
  if (timelines.length === 0) section.remove();
  timelines.forEach(timeline => { timeline.layers = layersOf(timeline); });
  const parents = timelines.map(() => section.select(".charts").append("div"));
  timelines.forEach((timeline, at) => {
    // The old and the new run of a heap share their axes.
    const peers = timelines.filter(other => other.heap === timeline.heap);
    const tops = peers.flatMap(t => t.layers.flatMap(l => l.points.map(p => p.y1)));
    const residents = peers.flatMap(t => t.moments.map(moment => moment[1]));
    drawTimeline(parents[at], timeline, d3.max(tops) || 1, d3.max(residents) || 1);
  });
}

// The flame graph

class FlameGraph {
  static rowHeight = 18;
  static changeColour = d3.scaleLinear().domain([-1, 0, 1])
      .range(["#6ea8f5", "#d4d4d0", "#f5766e"]).interpolate(d3.interpolateLab);

  constructor(svg) {
    this.svg = svg;
    this.nodes = data.flame.map(([, name, scope, values]) => ({name, scope, values, callees: []}));
    data.flame.slice(1).forEach(([parent], at) => this.nodes[parent].callees.push(this.nodes[at + 1]));
    this.root = this.nodes[0];
    this.isMatch = null;
  }

  // Gives each node its bytes, its row and its span of the width, which is 1.
  show(metric) {
    this.metric = metric;
    const calleesOf = node => node.callees.filter(callee => callee.values[metric] > 0);
    const bytesOf = node => node.values[metric];
    const tree = d3.hierarchy(this.root, calleesOf)
        .sum(node => bytesOf(node) - d3.sum(calleesOf(node), bytesOf)).sort((a, b) => b.value - a.value);
    this.laidOut = d3.partition()(tree).descendants().map(({data: node, parent, value, depth, x0, x1}) =>
      Object.assign(node, {parent: parent?.data, value, depth, x: x0, dx: x1 - x0}));
    this.zoom(this.root);
  }

  zoom(target, focused = null) {
    this.target = target;
    const width = this.svg.node().parentNode.clientWidth;
    const x = d3.scaleLinear().domain([target.x, target.x + target.dx]).range([0, width]).clamp(true);
    const widthOf = node => x(node.x + node.dx) - x(node.x);
    this.visible = this.laidOut.filter(node => node.value > 0 && widthOf(node) >= 1.5);
    const rows = (d3.max(this.visible, node => node.depth) ?? 0) + 1;
    this.svg.attr("viewBox", `0 0 ${width} ${rows * FlameGraph.rowHeight}`).selectAll("g").remove();
    this.frames = this.svg.selectAll("g").data(this.visible).enter().append("g").call(attributes, {
      class: "frame", role: "button", "aria-label": node => this.describe(node),
      tabindex: node => (node === target ? 0 : -1),
      transform: node => `translate(${x(node.x)},${node.depth * FlameGraph.rowHeight})`,
    });
    this.frames.append("rect")
        .call(attributes, {width: widthOf, height: FlameGraph.rowHeight, fill: node => this.colour(node)});
    this.frames.filter(node => widthOf(node) > 30).append("text").call(attributes, {x: 4, y: 13}).text(node => {
      const room = Math.floor((widthOf(node) - 8) / 6.6);
      return node.name.length <= room ? node.name : `\u2026${node.name.slice(1 - room)}`;
    });
    const tell = node => d3.select("#details").text(this.describe(node));
    this.frames.on("mouseover focus", tell).on("click", node => this.zoom(node, node))
        .on("keydown", node => this.press(node, d3.event));
    tell(target);
    this.highlight(this.isMatch);
    if (focused) this.focus(focused);
  }

  focus(node) {
    this.frames.filter(other => other === node).node()?.focus({preventScroll: false});
  }

  press(node, event) {
    const row = this.visible.filter(other => other.depth === node.depth).sort((a, b) => a.x - b.x);
    const actions = {
      ArrowUp: () => this.focus(node.parent),
      ArrowDown: () => this.focus(this.visible.find(other => other.parent === node)),
      ArrowLeft: () => this.focus(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.focus(row[row.indexOf(node) + 1]),
      Enter: () => this.zoom(node, node),
      Escape: () => this.zoom(this.root, this.root),
    };
    if (!(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  }

  highlight(isMatch) {
    this.isMatch = isMatch;
    const matches = node => isMatch(node.name) || isMatch(node.scope);
    const matched = node => (matches(node) ? node.values[this.metric] : d3.sum(node.callees, matched));
    this.frames.classed("faded", node => isMatch !== null && !matches(node));
    d3.select("#matches").text(isMatch ? `${this.share(matched(this.root))} under matching frames` : "");
  }

  share(bytes) {
    return `${formatBytes(bytes)} (${(100 * bytes / (this.root.value || 1)).toFixed(1)}%)`;
  }

  // In a diff, a node's last two values are what the old and the new run held.
  colour(node) {
    if (!data.is_diff) return colourOf(node.scope);
    const change = (node.values[3] - node.values[2]) / node.values[this.metric];
    return FlameGraph.changeColour(Math.sign(change) * Math.sqrt(Math.min(1, Math.abs(change))));
  }

  describe(node) {
    const [, , before, after] = node.values;
    const amount = data.is_diff
      ? `${formatBytes(before)} \u2192 ${formatBytes(after)} (${formatChange(after - before)})`
      : this.share(node.values[this.metric]);
    return `${amount}: ${node.name}${node.scope ? `, in ${node.scope}` : ""}`;
  }
}

// The page

function drawHead() {
  const root = document.documentElement;
  root.dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  d3.select("#theme").on("click", () => {
    root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  });
  document.title = `heapledger: ${data.verdict}`;
  d3.select("#verdict").attr("class", data.health).text(data.verdict);
  data.runs.forEach(run => d3.select("#runs").append("div").text(run));
  data.notes.forEach(note => d3.select("#notes").append("li").text(note));
  for (const gate of data.gates) {
    d3.select("#notes").append("li").attr("class", gate.passed ? "clean" : "bad")
        .text(`Gate ${gate.name} ${gate.passed ? "passed" : "failed"}: ${gate.message}`);
  }
}

function drawStacks() {
  const graph = new FlameGraph(d3.select("#flame svg"));
  const metrics = d3.range(data.metrics.length).filter(metric => graph.root.values[metric] > 0);
  const mostUrgent = data.is_diff ? [] : [2, 1].filter(metric => metrics.includes(metric));
  const menu = d3.select("#metric").on("change", () => graph.show(+menu.property("value")));
  metrics.forEach(metric => menu.append("option").attr("value", metric).text(data.metrics[metric]));
  const first = [...mostUrgent, ...metrics, 0][0];
  menu.property("value", first);
  graph.show(first);
  d3.select("#colours").text(data.is_diff ? " Red grew, blue shrank." : " Colours are scopes.");
  d3.select("#reset").on("click", () => graph.zoom(graph.root));
  addEventListener("resize", () => graph.zoom(graph.target));

  const listed = data.sites.rows.length;
  d3.select("#sites .hint").text(
      (listed < data.site_count ? `The first ${listed} of ${numberFormats.count(data.site_count)}. ` : "") +
      "A row opens to show its stack. The search above applies here too.");
  const narrowSites = drawTable(d3.select("#sites"), data.sites);
  const search = d3.select("#search").on("input", () => {
    const wanted = search.property("value").trim().toLowerCase();
    const isMatch = text => text.toLowerCase().includes(wanted);
    graph.highlight(wanted ? isMatch : null);
    narrowSites(row => !wanted || row.frames.some(frame => frame.some(isMatch)));
  });
  addEventListener("keydown", event => {
    if (event.key !== "/" || event.target === search.node()) return;
    event.preventDefault();
    search.node().focus();
  });
}

drawHead();
drawFindings(d3.select("#shortages"), data.shortages ?? []);
drawFindings(d3.select("#findings"), data.findings);
if (data.heaps) data.heaps.rows = data.heaps.rows.filter(row => row.cells.slice(2).some(Boolean));
drawTable(d3.select("#heaps"), data.heaps);
data.scopes.rows = data.scopes.rows.filter(row => row.cells.slice(1).some(Boolean));
drawTable(d3.select("#scopes"), data.scopes);
drawTable(d3.select("#pools"), data.pools);
drawTable(d3.select("#peaks"), data.peaks);
drawTable(d3.select("#peak-owners"), data.peak_owners);
drawTable(d3.select("#marks"), data.marks);
drawTimelines(d3.select("#timelines"));
drawStacks();
drawTable(d3.select("#modules"), data.modules);
