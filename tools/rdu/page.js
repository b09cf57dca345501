// Draws an RDU report from the JSON in its page. Text from the report only ever becomes text nodes.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);
const source = document.getElementById("source");
const TERMS = {
  simd: ["#2f6fb7", "Its lanes issue one vector a cycle, so it needs more copies"],
  systolic: ["#7a4fb5", "The systolic arrays are busy, so it needs more PCUs"],
  recurrence: ["#b8437e", "A carried value must come round before the next can start"],
  banks: ["#c9790b", "Its lanes ask one bank for several words"],
  dram: ["#14866d", "DRAM is saturated, so only fewer bytes would help"],
  network: ["#6b7280", "A link on its routes is full"],
};
const SHALLOW = "A pinned depth runs out of credits";
const LOADS = [[0.25, "#9aa7b8", "under 25%"], [0.6, "#3f4c5f", "to 60%"], [0.9, "#e8890c", "to 90%"],
  [Infinity, "#d11a1a", "full"]];

// ---- Elements and numbers ----

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child != null) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
// The parser knows SVG's namespace, so the page need not spell an address.
const SVG = Object.assign(html("div"), { innerHTML: "<svg></svg>" }).firstChild.namespaceURI;
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: value < 1000 ? 2 : 0 });
const percent = (share) => `${(100 * share).toFixed(share && share < 0.1 ? 1 : 0)}%`;
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${number(+(count / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Compute stages take these in turn, and a stage's PMUs a paler tint. Loads and stores are grey.
const PALETTE = ["#2f6fb7", "#e07b1a", "#2e9a5b", "#8e55b8", "#c9a400", "#17a2b0", "#d4579b", "#8a5a3c", "#7f9c1f",
  "#39428f", "#e5735f", "#17655c"];
const isTransfer = (stage) => stage.op === "load" || stage.op === "store";
for (const { stages } of report.sections) {
  let next = 0;
  for (const stage of stages) stage.colour = isTransfer(stage) ? "#566070" : PALETTE[next++ % PALETTE.length];
}
const pale = (colour) => `#${colour.slice(1).replace(/../g, (hex) => Math.round(140 + 0.45 * parseInt(hex, 16)).toString(16))}`;
const swatch = (background) => html("span", { class: "swatch", style: `background:${background}` });
const figure = (section, name) => section.unit_model[name].value;
const unitsOf = (stage, kind) => stage.units.filter((unit) => unit.kind === kind).length;
const edgesOf = (section) => [...section.credit_depths, ...section.carried];

// ---- The summary ----

function headline(section, position) {
  const { stage: row, term } = section.bottleneck, stage = section.stages[row], { loop } = section;
  const facts = [`The pipeline fires ${plural(section.firings, "time")}${loop ? ` in each of ${plural(loop.trips, "trip")}` +
    ` of the loop at line ${loop.line}, which stays on the chip` : ""}.`];
  const step = section.bottleneck.slowest_step;
  if (step) facts.unshift(`The slowest step on the way is ${step.term} at ${section.stages[step.stage].name}, ` +
    `${percent(step.cycles / section.pipeline_ii)} of the II.`);
  if (section.runs > 1) facts.push(`It runs ${number(section.runs)} times.`);
  if (section.cut_reason) facts.push(`Cut because ${section.cut_reason}.`);
  if (section.simulation) facts.push(`The simulator reaches II ${number(section.simulation.ii)}.`);
  return [
    html("h2", {}, report.sections.length > 1 ? `Section ${position + 1}. ` : "",
      `Bottleneck: ${term} at ${stage.name}, line ${stage.line}`),
    html("p", {}, `${TERMS[term]?.[1] ?? SHALLOW}. `, facts.join(" ")),
  ];
}

function cards(section) {
  const card = (label, value, ...rest) => html("div", { class: "card" }, label, html("b", {}, value), rest);
  const meter = (label, share) =>
    card(label, percent(share), html("div", { class: "meter" }, html("div", { style: `width:${100 * share}%` })));
  const used = section.utilisation;
  return html("div", { class: "cards" },
    card("Pipeline II", number(section.pipeline_ii), "cycles a firing"),
    card("Cycles", number(section.cycles), `${percent(section.steady_cycles / section.cycles)} steady`),
    card("DRAM", bytes(section.dram_bytes), `${percent(section.dram_cycles / section.cycles)} busy`),
    meter("PCUs", used.pcu), meter("PMUs", used.pmu), meter("AGs", used.ag), meter("SRAM", used.sram),
    meter("Links", used.links));
}

// ---- The floor plan ----

function shape(letter, x, y, attributes, ...children) {
  if (letter === "M") return svg("circle", { cx: x, cy: y, r: 0.31, ...attributes }, children);
  if (letter === "A") return svg("path", { d: `M${x - 0.38} ${y}l.38 -.38 .38 .38 -.38 .38z`, ...attributes }, children);
  return svg("rect", { x: x - 0.31, y: y - 0.31, width: 0.62, height: 0.62, rx: 0.07, ...attributes }, children);
}

// Each direction keeps to its own side of the channel.
function segment([x, y, toX, toY]) {
  const dx = (y - toY) * 0.09, dy = (toX - x) * 0.09;
  return `M${x + dx} ${y + dy}L${toX + dx} ${toY + dy}`;
}

function linkLoads(section) {
  const links = new Map();
  for (const hop of section.routes.flatMap((route) => route.path)) {
    const key = hop.slice(0, 4).join(), link = links.get(key) ?? { hop, nets: 0, bytes: 0 };
    links.set(key, { hop, nets: link.nets + 1, bytes: link.bytes + hop[4] });
  }
  const capacity = figure(section, "links") * figure(section, "lanes") * figure(section, "word_bytes") *
    section.pipeline_ii;
  return [...links.values()].map((link) => ({ ...link, load: link.bytes / capacity })).sort((a, b) => a.load - b.load);
}

function floorPlan(section) {
  const owners = new Map(section.stages.flatMap((stage, row) => stage.units.map(({ x, y }) => [`${x},${y}`, row])));
  const ownerOf = ({ x, y }) => owners.get(`${x},${y}`);
  const sites = section.layout.flatMap((letters, y) => [...letters].map((letter, x) => ({ letter, x: x - 1, y: y - 1 })))
    .filter((site) => site.letter !== ".");
  const free = sites.filter((site) => ownerOf(site) === undefined)
    .map(({ letter, x, y }) => shape(letter, x, y, { class: "free" }));
  const units = sites.filter((site) => ownerOf(site) !== undefined).map((site) => {
    const { letter, x, y } = site, row = ownerOf(site), { name, colour } = section.stages[row];
    return shape(letter, x, y, { class: "unit", "data-stage": row, fill: letter === "M" ? pale(colour) : colour },
      svg("title", {}, `${name}: ${{ C: "PCU", M: "PMU", A: "AG" }[letter]} (${x}, ${y})`));
  });
  const loads = linkLoads(section);
  const links = loads.map(({ hop, nets, load }) => svg("path", {
    class: "link", d: segment(hop), stroke: LOADS.find(([limit]) => load < limit)[1], style: `--width:${0.05 + 0.1 * load}px`,
  }, svg("title", {}, `(${hop[0]}, ${hop[1]}) to (${hop[2]}, ${hop[3]}): ${percent(load)} load, ${plural(nets, "net")}`)));
  const nets = section.routes.map((route) => svg("path", {
    class: "net", "data-touches": [...new Set([route.hub, ...route.ends].map(ownerOf))].join(" "),
    d: route.path.map(segment).join(""),
  }));
  const width = section.layout[0].length, height = section.layout.length;
  const toggle = (label, style) => {
    const input = html("input", { type: "checkbox", name: style });
    input.addEventListener("change", () => input.closest(".floor").classList.toggle(style, input.checked));
    return html("label", {}, input, label);
  };
  return html("div", {}, html("h3", {}, `Floor plan, ${width - 2} × ${height - 2}`,
    html("span", { class: "views" }, toggle("Links only", "traffic"), toggle("Enlarge", "enlarged"))),
    svg("svg", { class: "plan", viewBox: `-1.5 -1.5 ${width} ${height}`, role: "img", "aria-label": "Floor plan" },
      free, links, nets, units),
    html("div", { class: "legend" }, html("span", {}, "■ PCU ● PMU ◆ AG"), html("span", {}, "Link load:"),
      LOADS.map(([, tint, label]) => html("span", {}, swatch(tint), label)),
      html("span", {}, `Busiest: ${percent(loads.at(-1)?.load ?? 0)}`),
      html("span", {}, `Wire: ${number(section.wire.annealed)}, from ${number(section.wire.greedy)} before annealing; ` +
        `none has under ${number(section.wire.lower_bound)}`)));
}

function sidePanel(section) {
  return html("div", {}, html("h3", {}, "Stages"),
    html("div", { class: "chips" }, section.stages.map((stage, row) =>
      html("button", { "data-stage": row }, swatch(stage.colour), stage.name))),
    html("div", { class: "detail", "aria-live": "polite" }), html("div", { class: "listing" }));
}

// ---- The dataflow graph ----

// A stage's column is its longest path from an input; a load then moves up to its first reader.
function columnsOf(section) {
  const columns = section.stages.map(() => 0);
  for (const { from, to } of section.credit_depths) columns[to] = Math.max(columns[to], columns[from] + 1);
  section.stages.forEach((stage, row) => {
    const readers = section.credit_depths.filter((edge) => edge.from === row).map((edge) => columns[edge.to]);
    if (stage.op === "load") columns[row] = Math.min(...readers) - 1;
  });
  return columns;
}

// An edge that skips columns takes a thin slot in each, so that it passes between the boxes.
function arrange(section, box) {
  const columns = columnsOf(section), slots = [];
  const add = (column, slot) => (slots[column] ??= []).push(slot) && slot;
  const nodes = columns.map((column) => add(column, { column, height: box.height + 12, before: [] }));
  const trails = section.credit_depths.map(({ from, to }) => {
    const trail = [nodes[from]];
    for (let column = columns[from] + 1; column < columns[to]; column++)
      trail.push(add(column, { column, height: 10, before: [trail.at(-1)] }));
    nodes[to].before.push(trail.at(-1));
    return [...trail, nodes[to]];
  });
  const heightOf = (list) => list.reduce((sum, slot) => sum + slot.height, 0);
  const height = Math.max(...slots.map(heightOf));
  const pull = ({ before }) => (before.length ? before.reduce((sum, slot) => sum + slot.y, 0) / before.length : height);
  for (const list of slots) {
    let top = (height - heightOf(list)) / 2;
    for (const slot of list.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(slot, { x: slot.column * box.pitch + 2, y: top + slot.height / 2 });
      top += slot.height;
    }
  }
  return { nodes, trails, height, width: (slots.length - 1) * box.pitch + box.width + 4 };
}

function dataflow(section) {
  const box = { width: 112, height: 40, pitch: 154 };
  const { nodes, trails, width, height } = arrange(section, box);
  const arrow = (end) => `M${end.x - 6} ${end.y - 3}l6 3 -6 3`;
  const flows = section.credit_depths.map((edge, n) => {
    const trail = trails[n], end = trail.at(-1), bend = (box.pitch - box.width) / 2;
    const curves = trail.slice(1).map((slot, step) =>
      `H${trail[step].x + box.width}C${slot.x - bend} ${trail[step].y} ${slot.x - bend} ${slot.y} ${slot.x} ${slot.y}`);
    return svg("path", {
      class: "flow", "data-touches": `${edge.from} ${edge.to}`,
      d: `M${trail[0].x + box.width} ${trail[0].y}${curves.join("")}${arrow(end)}`,
    }, svg("title", {}, `depth ${edge.depth}, slack ${edge.slack}, ${plural(edge.hops, "hop")}`));
  });
  const returns = section.carried.map(({ from, to }, n) => svg("path", {
    class: "flow carried", "data-touches": `${from} ${to}`,
    d: `M${nodes[from].x + box.width} ${nodes[from].y + 10}h8V${height + 4 + 5 * n}H${nodes[to].x - 12}` +
      `V${nodes[to].y + 10}h12${arrow({ x: nodes[to].x, y: nodes[to].y + 10 })}`,
  }));
  const boxes = section.stages.map((stage, row) => svg("g", {
    class: row === section.bottleneck.stage ? "binds" : "", "data-stage": row,
    transform: `translate(${nodes[row].x} ${nodes[row].y - box.height / 2})`,
  }, svg("title", {}, stage.name), svg("rect", { class: "box", width: box.width, height: box.height, rx: 4 }),
  svg("rect", { x: 3, y: 4, width: 4, height: box.height - 8, fill: stage.colour }),
  svg("text", { x: 12, y: 17, "font-weight": 600 }, shorten(stage.name, 13)),
  svg("text", { x: 12, y: 32, class: "small" }, shorten(`${stage.op} ×${stage.copies}`, 16))));
  const full = height + 8 + 5 * returns.length;
  // A graph shrinks a little to fit the page, and past that scrolls.
  return [html("h3", {}, "Dataflow graph"), html("div", { class: "scroll" },
    svg("svg", { viewBox: `0 0 ${width + 12} ${full}`, style: `width:clamp(${0.7 * width}px,100%,${width + 12}px)` },
      flows, returns, boxes)),
  returns.length ? html("p", { class: "quiet" }, "Dashed edges carry values to the next trip of the loop.") : null];
}

// ---- The II chart ----

function chart(section) {
  const left = 150, length = 880, pitch = 19, top = 20, height = top + pitch * section.stages.length;
  const scale = length / section.pipeline_ii;
  const rows = section.stages.map((stage, row) => svg("g", { "data-stage": row, transform: `translate(0 ${top + row * pitch})` },
    svg("rect", { class: "stripe", width: 1200, height: pitch }),
    svg("text", { x: left - 8, y: 13.5, "text-anchor": "end" }, shorten(stage.name, 20)),
    svg("rect", { x: left, y: 3, width: Math.max(1, stage.ii * scale), height: pitch - 6, fill: TERMS[stage.bound_by][0] }),
    svg("text", { x: left + length + 8, y: 13.5, class: "small" }, `${number(stage.ii)} ${stage.bound_by}`)));
  const bound = new Set(section.stages.map((stage) => stage.bound_by));
  return [html("h3", {}, "II of each stage, by the term that binds it"),
    html("div", { class: "scroll" }, svg("svg", { viewBox: `0 0 1200 ${height}`, style: "width:100%;min-width:720px" }, rows,
      svg("path", { d: `M${left + length} 15V${height}`, stroke: "#b3261e", "stroke-dasharray": "4 3" }),
      svg("text", { x: left + length, y: 11, "text-anchor": "middle" }, `pipeline II ${number(section.pipeline_ii)}`))),
    html("div", { class: "legend" }, [...bound].map((term) => html("span", {}, swatch(TERMS[term][0]), term)))];
}

// ---- Tables ----

// A column is a heading and a function of the row, which gives a number, text or a whole cell.
function table(title, rows, attributesOf, columns) {
  const isText = columns.map(([, value]) => rows.length && typeof value(rows[0], 0) === "string");
  const cell = (value, column) => (value instanceof Node ? value : html("td", { class: isText[column] ? "left" : "" },
    typeof value === "number" ? number(value) : value ?? "–"));
  return [html("h3", {}, title), html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading], n) => html("th", { class: isText[n] ? "left" : "" }, heading)))),
    html("tbody", {}, rows.map((row, n) =>
      html("tr", attributesOf(row, n), columns.map(([, value], column) => cell(value(row, n), column)))))))];
}

function tables(section) {
  const term = (name) => [name, (stage) =>
    html("td", { class: stage.bound_by === name ? "binds" : "" }, stage[name] ? number(stage[name]) : "–")];
  const count = (kind) => [`${kind.toUpperCase()}s`, (stage) => unitsOf(stage, kind) || null];
  const field = (key, heading = key) => [heading, (row) => row[key]];
  const name = (edge) => `${section.stages[edge.from].name} → ${section.stages[edge.to].name}` +
    (edge.pinned ? " (pinned)" : "depth" in edge ? "" : " (next trip)");
  return [
    table("Stages", section.stages, (_, row) => ({ "data-stage": row }), [field("name", "stage"), field("op"),
      field("line"), field("ii", "II"), ...Object.keys(TERMS).map(term), field("latency"), field("copies"),
      count("pcu"), count("pmu"), count("ag")]),
    table(`Buffers and credits, ${section.credit_declared ? "with declared latencies" : "by hops alone (a lower bound)"}`,
      edgesOf(section), (edge) => ({ "data-touches": `${edge.from} ${edge.to}` }), [["edge", name], field("hops"),
        field("forward_latency", "forward"), field("backward_latency", "backward"), field("slack"), field("depth"),
        field("banking"), field("bank_conflict", "conflict"), ["holds", (edge) => html("td", {}, bytes(edge.bytes))],
        ["PMUs", (edge) => edge.pmus || null]]),
  ];
}

function assumptions() {
  const all = (key) => [...new Set(report.sections.flatMap((section) => section[key]))];
  const used = all("assumed");
  return html("footer", {}, html("h3", {}, "Chip figures"),
    html("p", {}, report.chip_source ? `Source: ${report.chip_source}. ` : "", "Those in red are assumed, and this report uses them."),
    html("div", { class: "figures" }, Object.entries(report.sections[0].unit_model).map(([name, { value, grade }]) =>
      html("div", { class: used.includes(name) ? "assumed" : "" }, name, html("b", {}, number(value)), html("i", {}, grade)))),
    all("assumptions").length ? [html("h3", {}, "Assumed about the program"),
      html("ul", {}, all("assumptions").map((text) => html("li", {}, text)))] : null);
}

// ---- Choosing ----

const panels = report.sections.map((section, position) => html("section", {}, headline(section, position), cards(section),
  html("div", { class: "floor" }, floorPlan(section), sidePanel(section)), dataflow(section), chart(section), tables(section)));
const tabs = report.sections.map((section, position) => html("button", { style: `flex-grow:${100 * section.cycles / report.total_cycles}` },
  html("b", {}, `Section ${position + 1}`), `${percent(section.cycles / report.total_cycles)}, ${section.bottleneck.term}`));
const listing = html("div", {}, html("h3", {}, "Source"));
let shown = 0, chosen = null;

function describe(stage) {
  const units = ["pcu", "pmu", "ag"].filter((kind) => unitsOf(stage, kind))
    .map((kind) => plural(unitsOf(stage, kind), kind.toUpperCase()));
  return [html("b", {}, stage.name), `, line ${stage.line}${stage.file ? ` of ${stage.file}` : ""}: II ${number(stage.ii)}, ` +
    `bound by ${stage.bound_by}. ${plural(stage.elements, "element")} a firing on ${units.join(" and ")}. ` +
    `Latency ${number(stage.latency)}; starts at cycle ${number(stage.start)}.`];
}

function choose(row) {
  const panel = panels[shown], stage = report.sections[shown].stages[row];
  chosen = row;
  for (const node of document.querySelectorAll(".lit")) node.classList.remove("lit");
  for (const other of panels) other.classList.toggle("choosing", other === panel && row !== null);
  panel.querySelector(".detail").replaceChildren(...(stage ? describe(stage) :
    ["Choose a stage, here or in any drawing or table, to light up its units, its routes and its source line."]));
  if (!stage) return;
  for (const node of panel.querySelectorAll(`[data-stage="${row}"], [data-touches~="${row}"]`)) node.classList.add("lit");
  const line = stage.file ? null : source.children[stage.line - 1];
  line?.classList.add("lit");
  if (line) source.scrollTop = line.offsetTop - source.clientHeight / 2;
}

function show(position) {
  shown = position;
  panels.forEach((panel, n) => panel.classList.toggle("away", n !== position));
  tabs.forEach((tab, n) => tab.setAttribute("aria-pressed", n === position));
  panels[position].querySelector(".listing").append(listing);
  choose(null);
}

function start() {
  const { baseline } = report, cycles = report.sections.map((section) => section.cycles);
  listing.append(source);
  fill(document.querySelector("main"), {}, [
    baseline && html("details", { open: "" }, html("summary", {}, `Against the baseline: ${baseline.summary}`),
      html("ul", {}, baseline.changes.map((text) => html("li", {}, text)))),
    tabs.length > 1 ? html("nav", { "aria-label": "Sections, by their share of the time" }, tabs) : null, panels, assumptions()]);
  tabs.forEach((tab, n) => tab.addEventListener("click", () => show(n)));
  show(cycles.indexOf(Math.max(...cycles)));
  document.addEventListener("keydown", (event) => event.key === "Escape" && choose(null));
  document.addEventListener("click", ({ target }) => {
    const marked = target.closest("[data-stage]"), line = [...source.children].indexOf(target) + 1;
    const row = marked ? Number(marked.dataset.stage) : report.sections[shown].stages
      .findIndex((stage) => stage.line === line && !stage.file && stage.op !== "load");
    if (row >= 0) choose(row === chosen ? null : row);
  });
}

if (report.sections.length) start();
