// The source, with a bar beside it for each live buffer and each copy in flight.

const MOST_TIMELINE_CELLS = 40000;

function laneCell(lane, line) {
  const span = lane.spans.find(([first, last]) => first <= line && line <= last);
  const bar = span ? element(`span.bar.${span[0] === line ? "first" : ""}.${span[1] === line ? "last" : ""}`) : null;
  const mark = lane.issues.includes(line) ? "issue" : lane.waits.includes(line) && "wait";
  return element(`td.lane.${lane.kind}`, bar, mark && element(`span.mark.${mark}`));
}

function timeline({ lanes, source, firstLine, transfers }) {
  const shown = lanes.slice(0, Math.max(4, MOST_TIMELINE_CELLS / source.length));
  const moves = new Set(transfers.map((transfer) => transfer.line));
  const headings = shown.map((lane) => element(`th.lane.${lane.kind}`, lane.name,
    element("small", lane.kind === "copy" ? "in flight" : lane.kind), element("small", rounded(lane.size))));
  const rows = source.map((text, index) => element(`tr.${moves.has(firstLine + index) ? "moves" : ""}`,
    shown.map((lane) => laneCell(lane, firstLine + index)),
    element("td.number", firstLine + index), element("td.source", text)));
  return element("div.card",
    element("table.timeline", element("thead", element("tr", headings)), element("tbody", rows)),
    shown.length < lanes.length && element("p.faint", `${counted(lanes.length - shown.length, "more bar")} left out.`));
}

/** A size without the exact number of bytes that follows a rounded one. */
function rounded(size) {
  return size.replace(/(iB) \(\d+ B\)$/, "$1");
}
