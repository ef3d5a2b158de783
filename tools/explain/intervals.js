// Evaluates the expressions of pictures.py on intervals [low, high]. A point is [v, v].

function corners(a, b, operate) {
  const p = operate(a[0], b[0]), q = operate(a[0], b[1]);
  const r = operate(a[1], b[0]), s = operate(a[1], b[1]);
  return [Math.min(p, q, r, s), Math.max(p, q, r, s)];
}

const isPoint = (a) => a[0] === a[1];
const magnitude = (a) => Math.max(-a[0], a[1]);
const truncated = (a, b) => (b === 0 ? a : Math.trunc(a / b));
const times = (a, b) => a * b;

function bitwise(operate) {
  return (a, b) => {
    if (isPoint(a) && isPoint(b)) {
      const value = Number(operate(BigInt(a[0]), BigInt(b[0])));
      return [value, value];
    }
    const reach = 2 * Math.max(magnitude(a), magnitude(b));
    return [a[0] < 0 || b[0] < 0 ? -reach : 0, reach];
  };
}

const BINARY = {
  "+": (a, b) => [a[0] + b[0], a[1] + b[1]],
  "*": (a, b) => corners(a, b, times),
  min: (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1])],
  max: (a, b) => [Math.max(a[0], b[0]), Math.max(a[1], b[1])],
  "/": (a, b) => (b[0] >= 0 || isPoint(b) ? corners(a, b, truncated) : [-magnitude(a), magnitude(a)]),
  "%": (a, b) => {
    if (b[0] === 0 && b[1] === 0) return [0, 0];
    if (isPoint(b) && isPoint(corners(a, b, truncated))) return [a[0] % b[0], a[1] % b[0]];
    const most = magnitude(b) - 1;
    return [a[0] < 0 ? -most : 0, a[1] > 0 ? most : 0];
  },
  and: bitwise((a, b) => a & b),
  or: bitwise((a, b) => a | b),
  xor: bitwise((a, b) => a ^ b),
};

/** A function from a Map of variables' intervals to the expression's. Conditions are 0 or 1. */
function compile(expression) {
  if (typeof expression === "number") {
    const constant = [expression, expression];
    return () => constant;
  }
  if (typeof expression === "string") return (scope) => scope.get(expression);
  const operator = expression[0], operands = expression.slice(1).map(compile);
  if (operator in BINARY) {
    const operate = BINARY[operator];
    return operands.reduce((left, right) => (scope) => operate(left(scope), right(scope)));
  }
  return (scope) => {
    const [low, high] = operands[0](scope);
    if (operator === ">=0") return [+(low >= 0), +(high >= 0)];
    if (operator === "==0") return [+(low === 0 && high === 0), +(low <= 0 && high >= 0)];
    if (low === high) return operands[low ? 1 : 2](scope);
    const a = operands[1](scope), b = operands[2](scope);
    return [Math.min(a[0], b[0]), Math.max(a[1], b[1])];
  };
}

function variablesOf(expression) {
  if (typeof expression === "string") return [expression];
  return Array.isArray(expression) ? expression.slice(1).flatMap(variablesOf) : [];
}
