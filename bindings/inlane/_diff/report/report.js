// Draws the swim lanes. Users' text only reaches the page through textContent and fillText.
"use strict";

const GUTTER = 58; // for the lanes' numbers
const FOLD_WIDTH = 124;
const WIDEST_COLUMN = 420;
const ROW = 24;
const TALLEST = 280;
const MARK_COLOURS = { added: "added", removed: "removed", changed: "changed", "order lost": "changed", "order gained": "changed" };
const LEGEND = {
  node: "node", opens: "first on a new lane", added: "added", removed: "removed", changed: "changed", beside: "can run beside the selection",
};

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function prepare(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  return pen;
}

function reached(start, links) {
  const found = new Set([start]);
  for (const node of found) links[node].forEach((next) => found.add(next));
  return found;
}

// One graph: its nodes, and where they are drawn.
class Side {
  constructor(data, texts, scroller) {
    Object.assign(this, data, { texts, scroller, canvas: scroller.querySelector("canvas") });
    this.nodes = this.id.map((_, node) => node);
    this.children = this.nodes.map(() => []);
    this.parents.forEach((parents, node) => parents.forEach((parent) => this.children[parent].push(node)));
    this.extent = largest(this.nodes.map((node) => this.start[node] + this.length[node])) || 1;
    // Lanes are drawn in the order of their first use.
    const byStart = [...this.nodes].sort((a, b) => this.start[a] - this.start[b]);
    this.firstOn = new Map();
    for (const node of byStart) if (!this.firstOn.has(this.lane[node])) this.firstOn.set(this.lane[node], node);
    this.beside = new Set();
  }

  text(field, node) {
    return this.texts[this[field][node]];
  }

  describe(node) {
    return `${this.text("name", node)} (node ${[this.id[node], this.text("label", node)].filter((part) => part !== "").join(", ")})`;
  }

  colourOf(node) {
    const opens = this.firstOn.get(this.lane[node]) === node && this.start[node] > 0;
    return this.beside.has(node) ? "beside" : (MARK_COLOURS[this.text("mark", node)] ?? (opens ? "opens" : "node"));
  }

  findBeside(node) {
    const end = (one) => this.start[one] + this.length[one];
    if (this.traced) {
      return this.nodes.filter((other) => other !== node && this.start[other] < end(node) && this.start[node] < end(other));
    }
    const [before, after] = [reached(node, this.parents), reached(node, this.children)];
    return this.nodes.filter((other) => !before.has(other) && !after.has(other));
  }

  isFolded(node) {
    return this.active.some(([start, end]) => this.start[node] >= start && this.start[node] < end);
  }

  fold(on) {
    this.active = on ? this.folds : [];
    this.shown = this.nodes.filter((node) => !this.isFolded(node));
    this.columns = this.extent - this.active.reduce((sum, [start, end]) => sum + end - start, 0);
    // Each run of lanes that only folded layers use shares one row.
    const used = new Set(this.shown.map((node) => this.lane[node]));
    this.rows = [];
    this.rowOf = new Map();
    for (const lane of this.firstOn.keys()) {
      if (used.has(lane)) this.rowOf.set(lane, this.rows.push({ lane }) - 1);
      else if (this.rows.at(-1)?.hidden) this.rows.at(-1).hidden += 1;
      else this.rows.push({ hidden: 1 });
    }
    this.row = Math.max(Math.min(ROW, TALLEST / this.rows.length), Math.min(3, 2000 / this.rows.length));
  }

  // The width of a column at which all fits.
  fit() {
    return Math.max(this.scroller.clientWidth - GUTTER - 8 - FOLD_WIDTH * this.active.length, 200) / this.columns;
  }

  x(column) {
    const passed = this.active.filter(([, end]) => end <= column);
    return GUTTER + passed.reduce((x, [start, end]) => x + FOLD_WIDTH - (end - start) * this.scale, column * this.scale);
  }

  box(node) {
    const gap = this.traced ? 0 : Math.min(this.scale * 0.22, 14);
    const inset = this.row > 10 ? 3 : 0;
    return {
      x: this.x(this.start[node]) - this.scroller.scrollLeft,
      y: this.rowOf.get(this.lane[node]) * this.row + inset,
      width: Math.max(this.length[node] * this.scale - gap, 1),
      height: this.row - 2 * inset,
    };
  }

  resize(scale) {
    this.scale = scale;
    this.scroller.firstElementChild.style.width = `${Math.floor(this.x(this.extent))}px`;
  }

  // The scroll position that puts the selection in the middle.
  centre() {
    const box = this.box(this.selected);
    return box.x + box.width / 2 + this.scroller.scrollLeft - this.scroller.clientWidth / 2;
  }

  nodeAt(x, y) {
    const distance = (box) => (y < box.y - 3 || y > box.y + box.height + 3 ? Infinity : Math.max(box.x - x, x - box.x - box.width, 0));
    const near = this.shown.map((node) => [distance(this.box(node)), node]).filter(([far]) => far <= 4);
    return near.sort((a, b) => a[0] - b[0])[0]?.[1];
  }

  drawOverview(canvas, mostLanes) {
    const { clientWidth: width, clientHeight: height } = canvas;
    const pen = prepare(canvas, width, height);
    const row = Math.min(height / mostLanes, 22);
    const rows = new Map([...this.firstOn.keys()].map((lane, index) => [lane, index]));
    pen.fillStyle = colour("stripe");
    pen.fillRect(0, 0, width, height);
    const fills = Object.fromEntries(Object.keys(LEGEND).map((name) => [name, colour(name)]));
    for (const plain of [true, false]) {
      for (const node of this.nodes.filter((one) => (this.colourOf(one) === "node") === plain)) {
        pen.fillStyle = fills[this.colourOf(node)];
        const length = Math.max((this.length[node] / this.extent) * width, plain ? 1 : 2);
        pen.fillRect((this.start[node] / this.extent) * width, rows.get(this.lane[node]) * row, length, Math.max(row * 0.8, 2.5));
      }
    }
  }

  draw(matches) {
    const [width, height] = [this.scroller.clientWidth, Math.max(Math.ceil(this.rows.length * this.row), 2 * ROW)];
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = prepare(this.canvas, width, height);
    pen.fillStyle = colour("stripe");
    this.rows.forEach((_, row) => row % 2 && pen.fillRect(0, row * this.row, width, this.row));
    const boxes = new Map(this.shown.map((node) => [node, this.box(node)]));
    if (this.scale > 5) this.drawEdges(pen, boxes, width);
    this.drawNodes(pen, boxes, width, matches);
    this.drawFolds(pen, height);
    this.drawGutter(pen, height);
  }

  drawEdges(pen, boxes, width) {
    Object.assign(pen, { strokeStyle: colour("quiet"), globalAlpha: 0.55 });
    pen.beginPath();
    for (const [node, to] of boxes) {
      for (const from of this.parents[node].map((parent) => boxes.get(parent))) {
        if (!from || to.x < 0 || from.x > width) continue;
        const bend = Math.max(from.x + from.width, to.x - this.scale * 0.6);
        pen.moveTo(from.x + from.width, from.y + from.height / 2);
        pen.lineTo(bend, from.y + from.height / 2);
        pen.lineTo(to.x, to.y + to.height / 2);
      }
    }
    pen.stroke();
    pen.globalAlpha = 1;
  }

  drawNodes(pen, boxes, width, matches) {
    const fills = Object.fromEntries([...Object.keys(LEGEND), "text"].map((name) => [name, colour(name)]));
    for (const [node, box] of boxes) {
      if (box.x > width || box.x + box.width < 0) continue;
      Object.assign(pen, { globalAlpha: !matches || matches.has(node) ? 1 : 0.2, fillStyle: fills[this.colourOf(node)] });
      pen.fillRect(box.x, box.y, box.width, box.height);
      if (box.width > 30 && box.height > 11) {
        pen.save();
        pen.beginPath();
        pen.rect(box.x, box.y, box.width - 2, box.height);
        pen.clip();
        pen.fillStyle = this.beside.has(node) ? "#000" : "#fff";
        pen.fillText(this.text("name", node).replace(/^(\w*elementwise_kernel<(\d+, )*)?(\w+::)*/, ""), box.x + 3, box.y + box.height / 2 + 1);
        pen.restore();
      }
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: fills.text, lineWidth: 2 });
    const chosen = boxes.get(this.selected);
    if (chosen) pen.strokeRect(chosen.x - 1, chosen.y - 1, chosen.width + 2, chosen.height + 2);
  }

  drawFolds(pen, height) {
    pen.textAlign = "center";
    for (const [start, end, repeats] of this.active) {
      const x = this.x(start) - this.scroller.scrollLeft;
      const opened = [...this.firstOn.values()].filter((node) => this.start[node] >= start && this.start[node] < end).length;
      pen.fillStyle = colour("line");
      pen.fillRect(x + 2, 0, FOLD_WIDTH - 8, height);
      pen.fillStyle = colour("text");
      pen.fillText(counted(repeats, "more repeat"), x + FOLD_WIDTH / 2 - 2, height / 2 - 8);
      pen.fillStyle = colour(opened ? "opens" : "quiet");
      pen.fillText(opened ? counted(opened, "more lane") : "no new lane", x + FOLD_WIDTH / 2 - 2, height / 2 + 8);
    }
    pen.textAlign = "left";
  }

  drawGutter(pen, height) {
    pen.fillStyle = colour("card");
    pen.fillRect(0, 0, GUTTER - 4, height);
    pen.fillStyle = colour("quiet");
    const every = Math.ceil(13 / this.row);
    this.rows.forEach(({ lane, hidden }, row) => {
      if (row % every === 0) pen.fillText(hidden ? `+ ${hidden}` : `lane ${lane}`, 4, row * this.row + Math.max(this.row / 2, 6));
    });
  }
}

// One pair of graphs, with the controls that they share.
class View {
  constructor(section) {
    const data = JSON.parse(section.querySelector("script").textContent);
    const find = (selector) => section.querySelector(selector);
    const scrollers = section.querySelectorAll(".scroller");
    this.sides = data.sides.map((side, index) => new Side(side, data.texts, scrollers[index]));
    this.partners = [new Map(data.partners), new Map(data.partners.map(([a, b]) => [b, a]))];
    Object.assign(this, { section, zoom: 1, folding: find("[type=checkbox]"), search: find("[type=search]"), count: find("output"), details: find(".details") });

    const used = new Set(["node", "beside", ...this.sides.flatMap((side) => side.nodes.map((node) => side.colourOf(node)))]);
    for (const [name, meaning] of Object.entries(LEGEND).filter(([one]) => used.has(one))) {
      const swatch = element("i", "");
      swatch.style.background = `var(--${name})`;
      find(".legend").append(swatch, meaning);
    }
    this.folding.disabled = this.sides.every((side) => side.folds.length === 0);
    this.folding.onchange = () => this.layOut();
    this.search.oninput = () => this.find();
    this.search.addEventListener("keydown", (event) => event.key === "Enter" && this.nextMatch());
    for (const button of section.querySelectorAll("[data-zoom]")) button.onclick = () => this.zoomBy(Number(button.dataset.zoom));
    this.sides.forEach((side, index) => this.listenTo(side, index));
  }

  listenTo(side, index) {
    side.canvas.onclick = (event) => this.select(index, side.nodeAt(event.offsetX, event.offsetY));
    side.canvas.onmousemove = (event) => {
      const node = side.nodeAt(event.offsetX, event.offsetY);
      side.canvas.title = node === undefined ? "" : side.describe(node);
    };
    side.canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.25 : 0.8, event.offsetX);
    };
    side.scroller.onscroll = () => {
      if (side.scroller.scrollLeft === side.placedAt) return;
      this.scrollTo(() => side.scroller.scrollLeft);
    };
  }

  scrollTo(place) {
    const places = this.sides.map(place);
    this.sides.forEach((side, index) => {
      side.scroller.scrollLeft = places[index];
      side.placedAt = side.scroller.scrollLeft;
      side.draw(this.matches?.[index]);
    });
  }

  layOut(place = (side) => side.scroller.scrollLeft) {
    this.sides.forEach((side) => side.fold(this.folding.checked));
    // Two graphs share a scale, unless one counts in columns and the other in time.
    const fits = this.sides.map((side) => Math.min(...this.sides.filter((other) => other.traced === side.traced).map((other) => other.fit())));
    const widest = Math.max(...this.sides.map((side, index) => (side.traced ? 4000 : WIDEST_COLUMN / fits[index])));
    this.zoom = Math.max(1, Math.min(this.zoom, widest));
    this.sides.forEach((side, index) => side.resize(side.traced ? fits[index] * this.zoom : Math.min(fits[index] * this.zoom, WIDEST_COLUMN)));
    this.scrollTo(place);
  }

  show() {
    const mostLanes = largest(this.sides.map((side) => side.lanes));
    this.section.querySelectorAll(".overview").forEach((canvas, index) => this.sides[index].drawOverview(canvas, mostLanes));
    this.layOut();
  }

  zoomBy(factor, around = this.sides[0].scroller.clientWidth / 2) {
    const shares = new Map(this.sides.map((side) => [side, (side.scroller.scrollLeft + around) / side.x(side.extent)]));
    this.zoom *= factor;
    this.layOut((side) => shares.get(side) * side.x(side.extent) - around);
  }

  find() {
    const wanted = this.search.value.trim().toLowerCase();
    const hits = this.sides[0].texts.map((text) => text.toLowerCase().includes(wanted));
    const matching = (side) => new Set(side.nodes.filter((node) => ["name", "symbol", "label"].some((field) => hits[side[field][node]])));
    this.matches = wanted ? this.sides.map(matching) : undefined;
    this.matchSide = this.matches?.findLastIndex((found) => found.size > 0) ?? -1;
    this.turn = -1;
    this.count.textContent = wanted ? counted(this.matches[this.matchSide]?.size ?? 0, "node") : "";
    this.layOut();
  }

  nextMatch() {
    if (!(this.matchSide >= 0)) return;
    const found = [...this.matches[this.matchSide]];
    this.turn = (this.turn + 1) % found.length;
    this.count.textContent = `${this.turn + 1} of ${found.length}`;
    this.select(this.matchSide, found[this.turn]);
    if (this.sides.some((side) => side.selected !== undefined && side.isFolded(side.selected))) this.folding.checked = false;
    this.layOut();
    const side = this.sides[this.matchSide];
    this.zoom *= Math.max(1, 40 / (side.scale * (side.length[side.selected] || 1)));
    this.layOut((one) => (one.selected === undefined ? side : one).centre());
  }

  select(index, node) {
    this.sides.forEach((side, which) => {
      side.selected = which === index ? node : this.partners[index].get(node);
      side.beside = new Set(side.selected === undefined ? [] : side.findBeside(side.selected));
    });
    this.details.replaceChildren(...(node === undefined ? [] : this.describe(this.sides[index], node)));
    this.layOut();
  }

  describe(side, node) {
    const list = (nodes) => [...nodes.slice(0, 50).map((one) => side.describe(one)), ...(nodes.length > 50 ? [`and ${nodes.length - 50} more`] : [])].join("\n");
    const rows = {
      Lane: this.sides.filter((one) => one.selected !== undefined).map((one) => one.lane[one.selected]).join(" \u2192 "),
      "Capture stream": side.stream[node] ?? "",
      Launch: side.text("shape", node),
      Time: side.traced ? `${side.length[node]} \u00b5s, from ${side.start[node]} \u00b5s` : "",
      Difference: side.text("mark", node),
      "Launched at": side.text("site", node),
      "Waits for": list(side.parents[node]),
      [side.traced ? "Ran beside" : "Can run beside"]: list([...side.beside]) || "nothing",
      Symbol: side.text("symbol", node),
    };
    const table = element("dl", "");
    for (const [name, value] of Object.entries(rows)) if (value !== "") table.append(element("dt", name), element("dd", value));
    return [element("strong", side.describe(node)), table];
  }
}

const sections = [...document.querySelectorAll("section")];
const chooser = document.getElementById("graph");
const views = [];

function showChosen() {
  const chosen = chooser?.selectedIndex ?? 0;
  sections.forEach((section, index) => (section.hidden = index !== chosen));
  (views[chosen] ??= new View(sections[chosen])).show();
}

chooser?.addEventListener("change", showChosen);
addEventListener("resize", showChosen);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showChosen);
showChosen();
