// Paints rectangles, given as [rows, columns] in elements, on a canvas.

const INK = "#1b2330", ALARM = "#c2262e";

/** Hues a golden angle apart keep neighbours distinct for any number of threads. */
function instanceColour(number, strong) {
  const hue = (255 + number * 137.508) % 360;
  return strong ? `oklch(0.7 0.15 ${hue})` : `oklch(0.91 0.05 ${hue})`;
}

function hatching(pen, kind) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const brush = tile.getContext("2d");
  brush.fillStyle = kind === "unvisited" ? "#fff" : "#1b233030";
  brush.fillRect(0, 0, 6, 6);
  brush.fillStyle = kind === "unvisited" ? ALARM : "#1b233050";
  for (let i = 0; i < 6; ++i) brush.fillRect(kind === "unvisited" ? 5 - i : i, i, 1, 1);
  return pen.createPattern(tile, "repeat");
}

/** The tensor's proportions, as far as the shorter side stays legible. */
function fitted([rows, columns], most, least) {
  const scale = Math.min(most[0] / rows, most[1] / columns, 44);
  const side = (count, i) => Math.round(clamp(count * scale, Math.min(count * 36, least[i]), most[i]));
  return [rows, columns].map(side);
}

class Plot {
  /** `size` and `margin` are [vertical, horizontal] pixels. */
  constructor(canvas, window, size, margin, spare = 3) {
    Object.assign(this, { window, size, margin, labels: [] });
    this.pen = drawingOn(canvas, size[1] + margin[1] + spare, size[0] + margin[0] + 3);
    this.scale = window.map(([begin, end], axis) => size[axis] / (end - begin));
  }

  pixel(axis, index) {
    const [begin, end] = this.window[axis];
    return this.margin[axis] + Math.round((clamp(index, begin, end) - begin) * this.scale[axis]);
  }

  /** The element under the pointer, or null. */
  elementAt(event) {
    const at = [event.offsetY, event.offsetX].map((pixel, axis) =>
      this.window[axis][0] + Math.floor((pixel - this.margin[axis]) / this.scale[axis]));
    return contains(this.window, at) ? at : null;
  }

  /** The same, but the outermost pixels stand for the edges, where remainders are. */
  elementNear(event) {
    return [event.offsetY, event.offsetX].map((pixel, axis) => {
      const [begin, end] = this.window[axis], share = (pixel - this.margin[axis] - 4) / (this.size[axis] - 8);
      return clamp(begin + Math.floor(share * (end - begin)), begin, end - 1);
    });
  }

  /** [x, y, width, height], no thinner than `least`, so that one row in a million still shows. */
  area(rectangle, least = 1) {
    const [[y, height], [x, width]] = rectangle.map(([begin, end], axis) => {
      const length = Math.max(this.pixel(axis, end) - this.pixel(axis, begin), least);
      return [Math.min(this.pixel(axis, begin), this.margin[axis] + this.size[axis] - length), length];
    });
    return [x, y, width, height];
  }

  fill(rectangle, style) {
    this.pen.fillStyle = style;
    this.pen.fillRect(...this.area(rectangle));
  }

  outline(rectangle, style, width, least) {
    const [x, y, w, h] = this.area(rectangle, least), shift = (width % 2) / 2;
    Object.assign(this.pen, { strokeStyle: style, lineWidth: width });
    this.pen.strokeRect(x + shift, y + shift, w, h);
  }

  label(rectangle, text, style) {
    const [left, top, width, height] = this.area(rectangle), room = 7 * text.length + 4;
    const x = left + width / 2 + 0.5, y = top + height / 2 + 1;
    const collides = ([otherX, otherY]) => Math.abs(x - otherX) < room - 1 && Math.abs(y - otherY) < 12;
    if (height < 13 || width < room || this.labels.some(collides)) return;
    this.labels.push([x, y]);
    Object.assign(this.pen, { fillStyle: style, font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    this.pen.fillText(text, x, y);
  }

  /** Paints no pixel twice, since a translucent style would add up where rectangles are tiny. */
  fillAll(rectangles, style, least) {
    const areas = rectangles.map((rectangle) => this.area(rectangle, least));
    this.pen.beginPath();
    for (const area of new Map(areas.map((area) => [area.join(), area])).values()) this.pen.rect(...area);
    this.pen.fillStyle = style;
    this.pen.fill();
  }

  hatch({ overlap, unvisited }) {
    const least = unvisited.areas.length < 2000 ? 3 : 1, isThin = (area) => Math.min(...this.area(area).slice(2)) < 4;
    this.fillAll(overlap.areas, hatching(this.pen, "overlap"), 2);
    this.fillAll(unvisited.areas.filter((area) => !isThin(area)), hatching(this.pen, "unvisited"), least);
    this.fillAll(unvisited.areas.filter(isThin), ALARM, least);
  }

  elementGrid() {
    if (Math.min(...this.scale) < 7) return;
    this.pen.fillStyle = "#ffffff55";
    const [[top, bottom], [left, right]] = this.window;
    for (let y = top; y < bottom; ++y) this.pen.fillRect(this.margin[1], this.pixel(0, y), this.size[1], 1);
    for (let x = left; x < right; ++x) this.pen.fillRect(this.pixel(1, x), this.margin[0], 1, this.size[0]);
  }

  /** Ticks at multiples of `unit`, and at the far end. */
  ticks(axis, unit) {
    const [begin, end] = this.window[axis], room = axis ? 7 * String(end).length + 16 : 24;
    let step = unit;
    while (step * this.scale[axis] < room) step *= 2;
    const marks = [end];
    for (let at = Math.ceil(begin / step) * step; (end - at) * this.scale[axis] >= room; at += step) marks.push(at);
    if (marks.length === 1) marks.push(begin);
    Object.assign(this.pen, {
      fillStyle: "#5d6879", font: "10.5px system-ui, sans-serif",
      textAlign: axis ? "center" : "right", textBaseline: axis ? "bottom" : "middle",
    });
    for (const at of marks) {
      const [top, left] = this.margin, pixel = this.pixel(axis, at);
      if (axis) this.pen.fillRect(pixel, top - 4, 1, 4);
      else this.pen.fillRect(left - 4, pixel, 4, 1);
      if (axis) this.pen.fillText(at, pixel, top - 5);
      else this.pen.fillText(at, left - 6, Math.min(pixel, top + this.size[0] - 2));
    }
  }
}

function contains(box, point) {
  return box.every(([begin, end], axis) => begin <= point[axis] && point[axis] < end);
}
