// A ring as a timeline: a lane for each team, and below them one for each stage of each buffer.

const RING = { label: 150, team: 34, stage: 18, gap: 14, leastScale: 9, mostScale: 60 };

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The shapes of one bar, in a lane that is centred on `y`. */
function ringBar({ kind, start, end, stage, number, is_faulty }, x, y, height, isTeam) {
  const [left, right, half] = [x(start), x(end), height / 2];
  const box = (name, from, to, reach) =>
    shape("rect", { class: name, x: from, y: y - reach, width: Math.max(to - from - 1, 2), height: 2 * reach, rx: 2 });
  const tip = (points) => shape("polygon", { class: kind, points: points.join(" ") });
  const middle = (left + right) / 2, parts = [];
  if (kind === "trigger" || kind === "release") parts.push(tip([middle - 4, y + half, middle + 4, y + half, middle, y - half]));
  else if (kind === "wait") parts.push(box("idle", left, right, 1.5), shape("circle", { class: "wait", cx: right - 4, cy: y, r: 3.5 }));
  else parts.push(box(kind, left, right, half));
  if (isTeam && stage !== null && right - left > 11 && ["fill", "use"].includes(kind)) parts.push(shape("text", { class: "inside", x: middle, y }, stage));
  if (kind === "blocked") parts.push(shape("text", { class: "stuck", x: right - 6, y }, "waits for ever"));
  if (number !== null) {
    const at = kind === "wait" ? right - 4 : kind === "blocked" ? left + 8 : middle;
    parts.push(shape("circle", { class: "badge", cx: at, cy: y - half - 4, r: 7 }), shape("text", { class: "inside", x: at, y: y - half - 4 }, number));
  }
  return shape("g", { class: `step ${is_faulty ? "faulty" : ""}` }, ...parts);
}

function ringChart({ teams, stages, bars, arrows }) {
  const [first, last] = [Math.min(...bars.map((bar) => bar.start)), Math.max(...bars.map((bar) => bar.end))];
  const room = Math.min(document.body.clientWidth, 1640) - 100 - RING.label;
  const scale = clamp(room / (last - first), RING.leastScale, RING.mostScale);
  const x = (time) => RING.label + (time - first) * scale, width = x(last) + 10;
  const top = teams.length * RING.team + RING.gap;
  const centres = new Map([
    ...teams.map((lane, n) => [lane, (n + 0.6) * RING.team]),
    ...stages.map((lane, n) => [lane, top + (n + 0.5) * RING.stage])]);
  const chart = shape("svg", { class: "ring", width, height: top + stages.length * RING.stage + 2 });
  for (const [lane, y] of centres) {
    chart.append(shape("line", { class: "rule", x1: RING.label, x2: width, y1: y, y2: y }),
      shape("text", { class: teams.includes(lane) ? "team" : "stage", x: 0, y }, lane));
  }
  for (const [from, start, to, end] of arrows) {
    chart.append(shape("line", { class: "arrow", x1: x(start) - 2, y1: centres.get(from), x2: x(end), y2: centres.get(to) }));
  }
  for (const bar of [...bars].sort((a, b) => a.is_faulty - b.is_faulty || !!a.number - !!b.number)) {
    const isTeam = teams.includes(bar.lane);
    // A stage's filling is drawn above its use, so that both show where they overlap.
    const shift = isTeam || bar.kind === "release" ? 0 : bar.kind === "fill" ? -3 : 3;
    const node = ringBar(bar, x, centres.get(bar.lane) + shift, isTeam ? 16 : shift ? 7 : 12, isTeam);
    node.onmousemove = (event) => showTooltip(event, [`line ${bar.line}`, bar.text.replaceAll("`", "")]);
    node.onmouseleave = (event) => showTooltip(event, null);
    chart.append(node);
  }
  return chart;
}

function ringLegend() {
  const entries = { fill: "filling", use: "use", other: "global access", wait: "wait", trigger: "trigger", release: "release" };
  return element("div.legend", Object.entries(entries).map(([kind, meaning]) => {
    const sample = ringBar({ kind, start: 0, end: 18, stage: null, number: null }, (at) => at, 6, 10, false);
    return element("span", shape("svg", { class: "ring", width: 24, height: 12 }, sample), meaning);
  }));
}

function ringCard(ring) {
  const coded = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", part) : part));
  const title = ring.error ? element("span.bad", coded(ring.error), ` [${ring.code}]`) : ring.verdict;
  const shown = `${ring.error ? "The failing run" : "A run"}${ring.sizes ? ` with ${ring.sizes}` : ""}`;
  const cut = ring.isCut ? (ring.error ? "; its start is left out" : "; its end is left out") : "";
  return element("div.card.ring-card", element("div", element("b", `Line ${ring.line}: `), title),
    ring.bars?.length > 0 && [element("div.faint", `${shown}${cut}.`), ringLegend(), ringChart(ring)],
    ring.schedule?.length > 0 && element("ol", ring.schedule.map(([line, text]) =>
      element("li", coded(text), element("span.faint", ` line ${line}`)))));
}
