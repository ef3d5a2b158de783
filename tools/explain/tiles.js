// Finds the tiles that meet a window by halving the ranges of the loops, so that the cost depends
// on the window and not on the tensor. A box is one [begin, end) for each axis.

const MOST_CELLS = 1 << 20;
const tripsOf = (low, end, step) => Math.max(0, Math.ceil((end - low) / step));

class Access {
  constructor(data) {
    Object.assign(this, data);
    for (const field of ["shape", "origin", "sizes"]) this[field] = data[field].map(compile);
    this.guard = compile(data.guard);
    this.movers = data.origin.map((axis) => new Set(variablesOf(axis)));
    // The other counters only repeat a tile, and are never run through.
    const bounds = data.counters.flatMap((counter) => [counter.low, counter.end]);
    const used = new Set([...data.origin, ...data.sizes, data.guard, ...bounds].flatMap(variablesOf));
    this.counters = data.counters.map((counter) => ({
      ...counter, low: compile(counter.low), end: compile(counter.end), matters: used.has(counter.name),
    }));
    this.variables = this.counters.filter((counter) => counter.level !== "run");
    this.isScattered = this.variables.length < this.counters.length;
    this.level = this.variables.findLast((counter) => counter.level)?.level;
    this.instance = this.variables.filter((counter) => this.level && counter.level === this.level);
  }

  /** Gives the counters from `first` on their whole ranges. False if one has no iterations. */
  widen(scope, first, pinned) {
    for (let k = first; k < this.counters.length; ++k) {
      const counter = this.counters[k], low = counter.low(scope), high = counter.end(scope)[1] - 1;
      const value = pinned.get(counter.name);
      const last = isPoint(low) ? high - ((high - low[0]) % counter.step) : high;
      if (high < low[0] || value < low[0] || value > last) return false;
      scope.set(counter.name, value === undefined ? [low[0], last] : [value, value]);
    }
    return true;
  }

  /** A box around every tile that `scope` allows. */
  reach(scope) {
    return this.origin.map((origin, axis) => {
      const [low, high] = origin(scope);
      return [low, high + this.sizes[axis](scope)[1]];
    });
  }

  /** Calls `found(box, values, repeats)` for each tile in `window`. False if the budget runs out. */
  search(sizes, pinned, window, budget, found) {
    const scope = scopeOf(sizes);
    const descend = (k, repeats) => {
      if (--budget.left < 0) return;
      if (!this.widen(scope, k, pinned) || !this.guard(scope)[1]) return;
      const box = this.reach(scope);
      if (box.some(([a, b], i) => Math.max(a, window[i][0]) >= Math.min(b, window[i][1]))) return;
      const range = k ? scope.get(this.counters[k - 1].name) : [0, 0];
      if (!isPoint(range)) halve(k - 1, ...range, repeats);
      else if (k < this.counters.length) enter(k, repeats);
      else found(box, this.variables.map((c) => (c.matters ? scope.get(c.name)[0] : null)), repeats);
    };
    const halve = (k, low, last, repeats) => {
      const { name, step } = this.counters[k];
      const middle = low + Math.floor((last - low) / step / 2) * step;
      for (const range of [[low, middle], [middle + step, last]]) {
        scope.set(name, range);
        descend(k + 1, repeats);
      }
    };
    const enter = (k, repeats) => {
      const counter = this.counters[k], [low, last] = scope.get(counter.name);
      if ((low - counter.low(scope)[0]) % counter.step) return;
      if (!counter.matters) scope.set(counter.name, [low, low]);
      descend(k + 1, counter.matters ? repeats : repeats * tripsOf(low, last + 1, counter.step));
    };
    descend(0, 1);
    return budget.left >= 0;
  }

  /** The range of each counter, or null if the access never runs. */
  ranges(sizes, pinned = new Map()) {
    const scope = scopeOf(sizes);
    return this.widen(scope, 0, pinned) && this.guard(scope)[1] ? scope : null;
  }
}

function scopeOf(values) {
  return new Map([...values].map(([name, value]) => [name, [value, value]]));
}

/**
 * Which elements of `window` lie in no box and which in several: their counts, and boxes that
 * cover them. Null if the boxes are too irregular.
 */
function coverage(boxes, window) {
  const clipped = boxes.map((box) => box.map((range, axis) => range.map((v) => clamp(v, ...window[axis]))));
  // The edges of all boxes cut the window into cells, each of which is covered evenly.
  const edges = window.map((range, axis) =>
    [...new Set([...range, ...clipped.flatMap((box) => box[axis])])].sort((a, b) => a - b));
  const cellsFrom = (axis) => edges.slice(axis).reduce((count, list) => count * list.length, 1);
  if (cellsFrom(0) > MOST_CELLS) return null;
  const strides = edges.map((_, axis) => cellsFrom(axis + 1)), depths = new Int32Array(cellsFrom(0));
  const offsets = edges.map((list, axis) => new Map(list.map((edge, i) => [edge, i * strides[axis]])));
  const markCorners = (box, axis, cell, sign) => {
    if (axis === box.length) return void (depths[cell] += sign);
    markCorners(box, axis + 1, cell + offsets[axis].get(box[axis][0]), sign);
    markCorners(box, axis + 1, cell + offsets[axis].get(box[axis][1]), -sign);
  };
  for (const box of clipped) markCorners(box, 0, 0, 1);
  strides.forEach((stride, axis) => {
    const length = cellsFrom(axis);
    for (let block = 0; block < depths.length; block += length) {
      for (let cell = block + stride; cell < block + length; ++cell) depths[cell] += depths[cell - stride];
    }
  });

  const result = { unvisited: { count: 0, areas: [] }, overlap: { count: 0, areas: [] } };
  const collect = (outer, volume, first) => {
    const axis = outer.length, list = edges[axis];
    for (let i = 0, previous = null; i + 1 < list.length; ++i) {
      const range = [list[i], list[i + 1]], part = volume * (range[1] - range[0]), cell = first + i * strides[axis];
      if (axis + 1 < edges.length) {
        collect([...outer, range], part, cell);
        continue;
      }
      const kind = depths[cell] === 0 ? result.unvisited : depths[cell] > 1 ? result.overlap : null;
      if (kind) kind.count += part;
      if (kind && kind === previous) kind.areas.at(-1)[axis][1] = range[1];
      else kind?.areas.push([...outer, range]);
      previous = kind;
    }
  };
  collect([], 1, 0);
  return result;
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}
