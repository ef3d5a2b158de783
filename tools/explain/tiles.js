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
 * Which elements of `window` (rows, columns) lie in no rectangle and which in several: their
 * counts, and rectangles that cover them. Null if the rectangles are too irregular.
 */
function coverage(rectangles, window) {
  const clipped = rectangles.map((r) => r.map((range, i) => range.map((v) => clamp(v, ...window[i]))));
  const [ys, xs] = [0, 1].map((axis) =>
    [...new Set([...window[axis], ...clipped.flatMap((r) => r[axis])])].sort((a, b) => a - b));
  if (ys.length * xs.length > MOST_CELLS) return null;
  const [row, column] = [ys, xs].map((edges) => new Map(edges.map((edge, index) => [edge, index])));
  const changes = new Int32Array(ys.length * xs.length);
  for (const [[top, bottom], [left, right]] of clipped) {
    for (const [y, sign] of [[top, 1], [bottom, -1]]) {
      changes[row.get(y) * xs.length + column.get(left)] += sign;
      changes[row.get(y) * xs.length + column.get(right)] -= sign;
    }
  }
  const result = { unvisited: { count: 0, areas: [] }, overlap: { count: 0, areas: [] } };
  const above = new Int32Array(xs.length);
  for (let i = 0; i + 1 < ys.length; ++i) {
    let depth = 0, previous = null;
    for (let j = 0; j + 1 < xs.length; ++j) {
      depth += above[j] += changes[i * xs.length + j];
      const kind = depth === 0 ? result.unvisited : depth > 1 ? result.overlap : null;
      if (kind) {
        kind.count += (ys[i + 1] - ys[i]) * (xs[j + 1] - xs[j]);
        if (kind === previous) kind.areas.at(-1)[1][1] = xs[j + 1];
        else kind.areas.push([[ys[i], ys[i + 1]], [xs[j], xs[j + 1]]]);
      }
      previous = kind;
    }
  }
  return result;
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}
