// Puts the page together: one function at a time.

const MOST_PICTURES_AT_ONCE = 12;
let tiling; // of the function that is shown

function bytesText(count) {
  const power = count < 10000 && count % 1024 ? 0 : clamp(Math.floor(Math.log2(count) / 10), 0, 6);
  return `${+(count / 1024 ** power).toFixed(2)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** The totals, for the sizes that the inputs have now. */
function summary(report, sizes) {
  const card = (title, ...lines) => element("div.card", element("h3", title), lines.map((line) => element("div", line)));
  const figure = ({ text, value, exact }, what) => {
    const now = value === null ? text : (exact ? "" : "at most ") + bytesText(compile(value)(scopeOf(sizes))[0]);
    return [Object.assign(element("b", now), { title: text }), ` ${what}`];
  };
  const traffic = report.traffic.map(([storage, read, written]) =>
    card(`DMA traffic, ${storage}`, figure(read, "read"), figure(written, "written")));
  const elided = report.transfers.filter((transfer) => transfer.elided).length;
  const failing = report.checks.filter((check) => check[4] === "fails").length;
  return [...traffic,
    card("Scratchpad peak", ...report.peaks.map(([storage, peak, owner]) => figure(peak, `${storage} ${owner}`))),
    card("Statements",
      [element("b", counted(report.transfers.length, "DMA")), `, ${elided || "none"} elided`],
      [element("b", counted(report.checks.length, "check")), " left for run time",
        failing > 0 && element("span.bad", `, ${failing} failing`)])];
}

function numberInput(label, value, low, high, change) {
  const input = Object.assign(element("input"), { type: "number", min: low, max: high, value, required: true });
  input.setAttribute("aria-label", label);
  input.style.width = `${String(high).length + 4}ch`;
  input.oninput = () => input.checkValidity() && change(+input.value);
  return input;
}

/** The pictures, and the inputs for the sizes and loop variables that they share. */
class Tiling {
  constructor(report) {
    this.sizes = new Map(Object.entries(report.sizes));
    this.sliders = new Map();
    this.pictures = report.pictures.map((picture) => new Picture(picture, this));
    this.summary = element("div.summary", summary(report, this.sizes));
    this.rows = new Map();
    this.sliderArea = element("span");
    this.sliderArea.style.display = "contents";
    const fixed = Object.entries(report.fixed).map(([name, value]) =>
      element("label", element("code", `${name} = ${value}`)));
    const free = [...this.sizes].map(([name, value]) =>
      element("label", element("code", name), numberInput(name, value, 0, 2 ** 31 - 1, (size) => {
        this.sizes.set(name, size);
        this.summary.replaceChildren(...summary(report, this.sizes));
        this.makeSliders();
        this.draw();
      })));
    this.controls = element("div.card.controls", fixed, free, this.sliderArea);
    this.makeSliders();
    // In a long list, a picture is only drawn while it is on the screen.
    this.visible = new Set(this.pictures.slice(0, MOST_PICTURES_AT_ONCE));
    for (const picture of this.pictures.slice(MOST_PICTURES_AT_ONCE)) {
      new IntersectionObserver((entries) => {
        if (!entries.at(-1).isIntersecting) return this.visible.delete(picture);
        this.visible.add(picture);
        picture.draw();
      }).observe(picture.node);
    }
  }

  /** Loops of one name share a slider, which spans all their ranges. */
  makeSliders() {
    const ranges = new Map();
    for (const access of this.pictures.flatMap((picture) => picture.accesses)) {
      const scope = access.ranges(this.sizes);
      for (const { name, level, step, matters } of scope ? access.variables : []) {
        const [low, high] = scope.get(name), known = ranges.get(name) ?? { low, high, level, step };
        ranges.set(name, {
          low: Math.min(low, known.low), high: Math.max(high, known.high), level: known.level,
          step: step === known.step && (low - known.low) % step === 0 ? step : 1,
          matters: matters || known.matters || access.pinned.includes(name) || level === access.level && level,
        });
      }
    }
    this.rows.clear();
    for (const [name, { low, high, level, step, matters }] of ranges) {
      this.sliders.set(name, clamp(this.sliders.get(name) ?? low, low, high));
      if (!matters || low === high) continue;
      const value = this.sliders.get(name), choose = (chosen) => this.choose([[name, chosen]]);
      const slider = Object.assign(element("input"), { type: "range", name, min: low, max: high, step, value });
      slider.oninput = () => choose(+slider.value);
      const number = Object.assign(numberInput(name, value, low, high, choose), { step });
      this.rows.set(name, element("label", element("code", name), element("span.tag", level ?? "loop"), slider, number));
    }
    this.sliderArea.replaceChildren(...this.rows.values());
    this.controls.hidden = !this.controls.querySelector("label");
  }

  choose(values) {
    for (const [name, value] of values.filter(([, value]) => value !== null)) {
      this.sliders.set(name, value);
      for (const input of this.rows.get(name)?.querySelectorAll("input") ?? []) input.value = value;
    }
    this.draw();
  }

  draw() {
    for (const picture of this.visible) picture.draw();
  }
}

function transferRows({ line, statement, tile, source, destination, times, variables, runner, elided, remark }) {
  const side = ({ storage, buffer, shape, strides, run }) =>
    [element("div", `${storage} ${buffer} ${shape}`), element("div.faint", `strides ${strides}`), element("div.faint", `contiguous ${run}`)];
  const heading = element("td", statement,
    element(`span.tag.${runner.startsWith("collective") ? "collective" : ""}`, runner),
    elided && element("span.tag.elided", "elided"), remark && element("div.faint", `${elided ? "Elided" : "Kept"}: ${remark}`));
  heading.colSpan = 5;
  const traffic = [[source, "reads"], [destination, "writes"]].map(([s, verb]) => element("div", element("span.faint", `${verb} `), s.traffic));
  return [
    element("tr.statement", element("td", line), heading),
    ["", tile.split(/(?<=\]), /).map((part) => element("div", part)), side(source), side(destination), [element("div", times), element("div.faint", variables)], traffic],
  ];
}

function checkRows({ checks, argumentChecks }) {
  const verdictOf = (verdict) => element(`span.${verdict === "passes" ? "" : "bad"}`, verdict);
  const rows = checks.map(([line, place, code, message, verdict]) => [line, place, code, verdict === "passes" ? "" : message, verdictOf(verdict)]);
  const entry = ["", "on entry", "", `${counted(argumentChecks, "check")} on the shapes of the arguments`, ""];
  return argumentChecks ? [entry, ...rows] : rows;
}

function show(report) {
  const section = (title, note, content) => element("section", element("h2", title, element("small", note)), content);
  const checks = checkRows(report);
  tiling = new Tiling(report);
  document.querySelector("main").replaceChildren(element("div",
    tiling.summary,
    report.rings.length > 0 && section("Rings", "Time runs to the right, and durations are only for show.", report.rings.map(ringCard)),
    element("section", tiling.controls, tiling.pictures.length > 0 && legend(),
      element("div.pictures", tiling.pictures.map((picture) => picture.node))),
    section("Lifetimes and copies in flight", "A bar is a live buffer. A copy starts at ● and is waited for at ○.", timeline(report)),
    report.transfers.length > 0 && section("DMAs", "Strides are in elements.",
      table(["Line", "Tile", "From", "To", "Count", "Traffic"], report.transfers.flatMap(transferRows))),
    report.products.length > 0 && section("Products", "", table(["Line", "Shape", "Operands", "Count", "Work"], report.products)),
    report.arithmetic.length > 0 && section("Arithmetic", "", table(["Of", "Amount"], report.arithmetic)),
    report.sharedMemory.length > 0 && section("Shared memory", "", table(["Buffer", "Size"], report.sharedMemory)),
    report.traffic.length > 0 && section("DMA traffic", "", table(["Memory", "Read", "Written"],
      report.traffic.map(([storage, read, written]) => [storage, read.text, written.text]))),
    report.trafficKept.length > 0 && section("DMA traffic without the elided copies", "", table(["Memory", "Read", "Written"], report.trafficKept)),
    checks.length > 0 && section("Checks left for run time", "",
      table(["Line", "When", "Code", "Message if it fails", Object.keys(report.fixed).length ? "With these sizes" : ""], checks)),
    section("Names", "", table(["Line", "Name", "Kind", "Shape", "Size"], report.names))));
  tiling.draw();
}

function start() {
  const reports = JSON.parse(document.getElementById("functions").textContent);
  const buttons = reports.map((report) => element("button", report.name));
  buttons.forEach((button, index) => {
    button.onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      show(reports[index]);
    };
  });
  document.querySelector("nav").append(...buttons);
  window.onresize = () => tiling?.draw();
  if (buttons.length) buttons[0].click();
  else document.querySelector("main").append(element("p", "No Choreo function is defined."));
}

start();
