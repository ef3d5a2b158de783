// One tensor's reads or writes: a plane of it, or for a large one a window and an overview.

const WINDOW_BUDGET = 30000, WHOLE_BUDGET = 80000;
const MOST_ROWS = 32, LEAST_TILE_WIDTH = 14, WINDOW_TILES = [8, 12], STRIP_TILES = 16;

class Picture {
  /** `state` has the Maps `sizes` and `sliders`, and `choose(values)` to move the sliders. */
  constructor(data, state) {
    Object.assign(this, data, { state, memory: {}, accesses: data.accesses.map((a) => new Access(a)) });
    this.canvas = element("canvas.tiles");
    this.overview = element("canvas.overview");
    this.overview.title = "The whole tensor. Click to look elsewhere.";
    this.caption = element("figcaption");
    this.shapeText = element("code", this.type);
    const verb = this.writes ? "written" : "read";
    this.axes = this.accesses.length ? this.busiestAxes() : [];
    this.node = element("figure.card",
      element("h3", this.name, this.shapeText, this.reshaped && element("span.tag", "reshaped"), element(`span.tag.${verb}`, verb)),
      this.accesses[0]?.shape.length > 2 && this.axisChooser(),
      this.canvas, element("div.below", this.overview, this.caption));
    this.canvas.onmousemove = (event) => showTooltip(event, this.describe(this.plot.elementAt(event)));
    this.canvas.onmouseleave = (event) => showTooltip(event, null);
    this.canvas.onclick = (event) => {
      const tile = this.tilesAt(this.plot.elementAt(event)).at(-1);
      if (tile) state.choose(tile.access.variables.map((c, k) => [c.name, tile.values[k]]));
    };
    this.overview.onclick = (event) => this.draw(this.overviewPlot.elementNear(event));
  }

  /** The two axes along which threads and loops move the tiles most. A vector has no row axis. */
  busiestAxes() {
    const scope = scopeOf(this.state.sizes), shape = this.accesses[0].shape;
    const weight = (access, axis) => access.variables.filter((c) => access.movers[axis].has(c.name))
      .map((c) => (access.instance.includes(c) ? 3 : 2));
    const score = (axis) =>
      Math.max(+(shape[axis](scope)[0] > 1), ...this.accesses.flatMap((a) => weight(a, axis)));
    const best = [...shape.keys()].sort((a, b) => score(b) - score(a) || b - a).slice(0, 2).sort();
    return best.length > 1 ? best : [-1, 0];
  }

  axisChooser() {
    const selects = this.axes.map((chosen, side) => {
      const select = element("select", [...this.accesses[0].shape.keys()].map((a) => new Option(`axis ${a}`, a)));
      select.value = chosen;
      select.onchange = () => {
        if (+select.value === this.axes[1 - side]) this.axes[1 - side] = this.axes[side];
        this.axes[side] = +select.value;
        selects[1 - side].value = this.axes[1 - side];
        this.draw();
      };
      return select;
    });
    return element("div.faint", element("label", "rows", selects[0]), element("label", "columns", selects[1]));
  }

  plane(items, missing) {
    return this.axes.map((axis) => (axis < 0 ? missing : items[axis]));
  }

  pins(access) {
    return new Map(access.pinned.filter(Boolean).map((name) => [name, this.state.sliders.get(name)]));
  }

  /** A window of the plane, as a box in the tensor. */
  boxOf(window) {
    return this.slice.map((at, axis) => window[this.axes.indexOf(axis)] ?? [at, at + 1]);
  }

  /** The distinct tiles that meet a box; null if there are too many. */
  tilesIn(box, limit, pins = (access) => this.pins(access)) {
    const tiles = new Map(), budget = { left: limit };
    for (const access of this.accesses) {
      const finished = access.search(this.state.sizes, pins(access), box, budget, (box, values, repeats) => {
        const tile = { access, box, values, repeats, area: this.plane(box, [0, 1]) }, key = box.join();
        const same = tiles.get(key);
        if (same) tile.repeats = same.repeats += repeats;
        if (!same || this.distance(tile) < this.distance(same)) tiles.set(key, tile);
      });
      if (!finished) return null;
    }
    return [...tiles.values()];
  }

  /** The tiles that meet a window of the plane, with their coverage; null if too many. */
  survey(window, limit) {
    const tiles = this.tilesIn(this.boxOf(window), limit);
    const found = tiles && coverage(tiles.map((tile) => tile.area), window);
    return found && { tiles, ...found };
  }

  /** The same for all planes at once. */
  surveyTensor() {
    const whole = this.shape.map((extent) => [0, extent]), tiles = this.tilesIn(whole, WHOLE_BUDGET);
    const found = tiles && coverage(tiles.map((tile) => tile.box), whole);
    return found && { tiles, ...found };
  }

  /** The result of `compute`, which is kept while `inputs`, the sizes and the pins stay the same. */
  remembered(name, inputs, compute) {
    const key = JSON.stringify([inputs, [...this.state.sizes], this.accesses.map((a) => [...this.pins(a)])]);
    if (this.memory[name]?.key !== key) this.memory[name] = { key, result: compute() };
    return this.memory[name].result;
  }

  /** How far a tile is from the sliders: below 1 if only another thread moves it at the same step. */
  distance({ access, values }) {
    const differing = access.variables.filter((c, k) => values[k] !== null && values[k] !== this.state.sliders.get(c.name));
    return differing.reduce((sum, c) => sum + (access.instance.includes(c) && !access.collective ? 0.01 : 1), 0);
  }

  instanceOf({ access, values }) {
    return access.instance.map((c) => values[access.variables.indexOf(c)] ?? this.state.sliders.get(c.name));
  }

  /** For each access that runs at the sliders' values, a box around what it touches. */
  currentBoxes() {
    return this.accesses.flatMap((access) => {
      const scope = access.ranges(this.state.sizes, this.state.sliders);
      const box = scope && access.reach(scope);
      return box && box.every(([begin, end]) => begin < end) ? [{ access, box }] : [];
    });
  }

  draw(focus = null) {
    const running = this.accesses.map((a) => [a, a.ranges(this.state.sizes, this.pins(a))]).filter(([, scope]) => scope);
    this.canvas.hidden = this.overview.hidden = true;
    if (!running.length) {
      const idle = this.accesses.length ? [element("div", "Nothing runs with these values.")] : [];
      return this.caption.replaceChildren(...idle, ...this.caveats());
    }
    this.shape = running[0][0].shape.map((extent) => Math.max(1, extent(running[0][1])[1]));
    this.shapeText.textContent = `${this.type} [${this.shape.join(", ")}]`;
    const current = this.currentBoxes(), reaches = running.map(([access, scope]) => access.reach(scope));
    this.slice = (current.at(-1)?.box ?? reaches[0]).map(([begin], axis) => clamp(begin, 0, this.shape[axis] - 1));
    const extents = this.plane(this.shape, 1), whole = extents.map((extent) => [0, extent]);
    const largest = this.shape.map((extent, axis) =>
      clamp(Math.max(...running.map(([access, scope]) => access.sizes[axis](scope)[1])), 1, extent));
    const unit = this.plane(largest, 1);

    this.zoom(extents, unit, focus ?? this.plane(this.slice, 0));
    const isZoomed = this.window.join() !== whole.join();
    const all = isZoomed ? this.remembered("plane", [this.axes, this.boxOf(whole)], () => this.survey(whole, WHOLE_BUDGET)) : this.shown;
    const hull = whole.map(([, end], i) => {
      const ranges = reaches.map((box) => this.plane(box, [0, 1])[i]);
      return [Math.max(0, Math.min(...ranges.map((r) => r[0]))), Math.min(end, Math.max(...ranges.map((r) => r[1])))];
    });
    const outside = coverage([hull], whole);
    this.paint(unit, current);
    if (isZoomed) this.paintOverview(whole, all ?? outside);
    this.caption.replaceChildren(...this.summary(current, isZoomed, all, outside), ...this.caveats());
  }

  /** Chooses the largest window around `focus` that is legible and within the budget. */
  zoom(extents, unit, focus) {
    const isStrip = extents[0] === unit[0];
    const most = [MOST_ROWS, Math.max(STRIP_TILES, this.node.clientWidth / LEAST_TILE_WIDTH)];
    let spans = extents.map((extent, i) =>
      (extent <= unit[i] * most[i] ? extent : unit[i] * (isStrip ? STRIP_TILES : WINDOW_TILES[i])));
    for (;;) {
      this.window = spans.map((span, i) => {
        const begin = Math.min(Math.floor(focus[i] / span) * span, extents[i] - span);
        // A remainder just past the window would be easy to miss.
        return [begin, extents[i] - begin - span < unit[i] ? extents[i] : begin + span];
      });
      this.shown = this.survey(this.window, WINDOW_BUDGET);
      if (this.shown || spans.every((span, i) => span <= unit[i])) return;
      spans = spans.map((span, i) => Math.min(span, Math.ceil(span / unit[i] / 2) * unit[i]));
    }
  }

  paint(unit, current) {
    const digits = this.window.map(([, end]) => String(end).length);
    const margin = [20, this.axes[0] < 0 ? 3.5 * digits[1] + 4 : 7 * digits[0] + 10].map(Math.round);
    const spare = 4 * digits[1] + 4, width = Math.max(120, this.node.clientWidth - 28 - margin[1] - spare);
    const spans = this.window.map(([begin, end]) => end - begin), most = [288, width];
    const least = spans.map((span, i) => clamp((span / unit[i]) * [24, 44][i], [44, 200][i], most[i]));
    const plot = (this.plot = new Plot(this.canvas, this.window, fitted(spans, most, least), margin, spare));
    this.canvas.hidden = false;
    plot.fill(this.window, "#e8ecf3");
    // Large tiles first and the current step last, so that neither is hidden.
    const volume = ({ area }) => (area[0][1] - area[0][0]) * (area[1][1] - area[1][0]);
    const tiles = this.shown?.tiles ?? [], scopes = new Map(this.accesses.map((a) => [a, a.ranges(this.state.sizes)]));
    for (const tile of tiles) tile.isNow = this.distance(tile) < 1;
    tiles.sort((a, b) => a.isNow - b.isNow || volume(b) - volume(a));
    for (const tile of tiles) {
      const counts = tile.access.instance.map((c) => scopes.get(tile.access).get(c.name)[1] + 1);
      const number = this.instanceOf(tile).reduce((n, value, k) => n * counts[k] + value, 0);
      plot.fill(tile.area, instanceColour(number, tile.isNow));
    }
    plot.elementGrid();
    for (const tile of tiles) if (Math.min(...plot.area(tile.area).slice(2)) > 3) plot.outline(tile.area, "#fff", 1);
    if (this.shown) plot.hatch(this.undrawn.length ? { ...this.shown, unvisited: { areas: [] } } : this.shown);
    for (const tile of tiles) {
      if (tile.isNow || !this.shown.overlap.count) plot.label(tile.area, this.instanceOf(tile).join(), tile.isNow ? INK : "#1b233090");
    }
    plot.outline(this.window, "#aab3c2", 1);
    const pinAll = (access) => new Map(access.variables.map((c) => [c.name, this.state.sliders.get(c.name)]));
    for (const tile of (current.length && this.tilesIn(this.boxOf(this.window), WINDOW_BUDGET, pinAll)) || []) {
      plot.outline(tile.area, INK, 2, 2);
    }
    if (this.axes[0] >= 0) plot.ticks(0, unit[0]);
    plot.ticks(1, unit[1]);
  }

  paintOverview(whole, found) {
    const size = fitted(whole.map(([, end]) => end), [84, 110], [22, 22]);
    const plot = (this.overviewPlot = new Plot(this.overview, whole, size, [2, 2]));
    this.overview.hidden = false;
    plot.fill(whole, "#dbe3f1");
    if (!this.undrawn.length) plot.hatch(found);
    plot.outline(whole, "#aab3c2", 1);
    plot.outline(this.window, "#2456c9", 2, 4);
  }

  summary(current, isZoomed, all, outside) {
    const lines = current.slice(-3).map(({ access, box }) =>
      element("div", element("span.faint", `line ${access.line} ${access.isScattered ? "within " : ""}`), element("code", this.boxText(box))));
    const owners = this.accesses.filter((a) => a.level).map((a) => `${a.level} ${a.instance.map((c) => c.name).join(", ")}`);
    const isSliced = this.shape.some((extent, axis) => extent > 1 && !this.axes.includes(axis));
    const plane = this.slice.map((at, axis) => (this.axes.includes(axis) ? ":" : at)).join(", ");
    const found = all ?? this.shown, tensor = isSliced && this.remembered("tensor", [], () => this.surveyTensor());
    const facts = [found
      ? this.findings(!all ? "In this window: " : isSliced ? `In [${plane}]: ` : "", found)
      : element("div", "Too many tiles meet here to draw.")];
    if (tensor) facts.push(this.findings("In all: ", tensor));
    else if (!all && outside.unvisited.count && !this.undrawn.length) {
      const least = counted(outside.unvisited.count, "element");
      facts.push(element("div.bad", `In the whole ${isSliced ? "plane" : "tensor"}: at least ${least} unvisited.`));
    }
    const notes = [
      owners.length ? `Coloured by ${[...new Set(owners)].join(" and ")}. ` : "",
      isZoomed ? `Zoomed to ${this.boxText(this.boxOf(this.window))}.` : "",
    ];
    return [...lines, ...facts, element("div.faint", notes)];
  }

  findings(where, { tiles, overlap, unvisited }) {
    const repeats = tiles.reduce((most, tile) => Math.max(most, tile.repeats), 0);
    const same = tiles.every((tile) => tile.repeats === repeats), verb = this.writes ? "written" : "read";
    const often = repeats > 1 ? `, each ${verb} ${same ? "" : "up to "}${grouped(repeats)} times` : "";
    return element("div", `${where}${counted(tiles.length, "tile")}${often}. `,
      overlap.count > 0 && element("b", `${counted(overlap.count, "element")} in overlaps. `),
      unvisited.count > 0 && !this.undrawn.length && element("span.bad", `${counted(unvisited.count, "element")} unvisited. `),
      !overlap.count && !unvisited.count && "No overlaps, no gaps.");
  }

  caveats() {
    const lines = (numbers) => [...new Set(numbers)].join(", ");
    const unsure = this.accesses.filter((access) => !access.certain).map((access) => access.line);
    return [
      this.undrawn.length && `Not drawn, because the data decides where: line ${lines(this.undrawn)}.`,
      unsure.length && `Drawn as if it always ran, which the data decides: line ${lines(unsure)}.`,
    ].filter(Boolean).map((text) => element("div.faint", text));
  }

  boxText(box) {
    return `${this.name}[${box.map(([begin, end]) => (end - begin > 1 ? `${begin}:${end}` : begin)).join(", ")}]`;
  }

  tilesAt(point) {
    return point && this.shown ? this.shown.tiles.filter((tile) => contains(tile.area, point)) : [];
  }

  describe(point) {
    if (!point) return null;
    const index = this.slice.map((at, axis) => point[this.axes.indexOf(axis)] ?? at), tiles = this.tilesAt(point);
    const lines = tiles.slice(-6).map(({ access, box, values }) => {
      const bindings = access.variables.map((c, k) => `${c.name} = ${values[k] ?? "any"}`);
      return `line ${access.line}: ${this.boxText(box)}  ${bindings.join(", ")}`;
    });
    return [`${this.name}[${index.join(", ")}] is in ${counted(tiles.length, "tile")}`, ...lines];
  }
}

function legend() {
  const swatch = (paint, text) => {
    const canvas = element("canvas"), pen = drawingOn(canvas, 24, 13);
    paint(pen, (style, x = 0, width = 24) => Object.assign(pen, { fillStyle: style }).fillRect(x, 0, width, 13));
    return element("span", canvas, text);
  };
  const threads = (strong) => (_, fill) => [0, 1, 2].forEach((n) => fill(instanceColour(n, strong), 8 * n, 8));
  return element("div.legend",
    swatch((pen) => Object.assign(pen, { strokeStyle: INK, lineWidth: 4 }).strokeRect(0, 0, 24, 13), "at the sliders"),
    swatch(threads(true), "all threads at this step"),
    swatch(threads(false), "other steps and blocks"),
    swatch((pen, fill) => fill(hatching(pen, "overlap")), "overlap"),
    swatch((pen, fill) => fill(hatching(pen, "unvisited")), "unvisited"),
    element("span", "Click a tile to go to it."));
}
