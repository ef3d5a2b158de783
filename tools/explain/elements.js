// Small builders. Text only ever enters the page as text nodes, so it needs no escaping.

/** `element("td.number", 12)`. Null and false children are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(2)) if (child !== null && child !== false) node.append(child);
  return node;
}

function table(headings, rows) {
  const head = element("thead", element("tr", headings.map((heading) => element("th", heading))));
  const row = (cells) => (cells instanceof Node ? cells : element("tr", cells.map((c) => element("td", c))));
  return element("div.card", element("table.facts", head, element("tbody", rows.map(row))));
}

const grouped = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Clears a canvas and sizes it in CSS pixels, sharp on any screen. */
function drawingOn(canvas, width, height) {
  const ratio = window.devicePixelRatio || 1;
  Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  return pen;
}

function showTooltip(event, lines) {
  const tooltip = document.getElementById("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.textContent = lines.join("\n");
  tooltip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${clamp(event.clientY + 16, 0, innerHeight - tooltip.offsetHeight - 4)}px`;
}
