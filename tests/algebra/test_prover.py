"""The prover against brute force on small ranges, and on the tilings that it exists for."""

import itertools
import operator
import random

import pytest

from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.formula import TRUE, all_of, eq, ge, lt, ne, within
from choreo_dialect.algebra.poly import Poly, Symbol
from choreo_dialect.algebra.prover import find_witness, impossible, proves


def divide(a, b):
    return int(a / (b or 1))


TABLE = (4, -1, 2, 2)
OPERATORS = [
    *[(operator.add, operator.add), (operator.sub, operator.sub), (operator.mul, operator.mul)] * 2,
    (atoms.quotient, divide),
    (atoms.remainder, lambda a, b: a - (b or 1) * divide(a, b)),
    (atoms.minimum, min),
    (atoms.maximum, max),
    (lambda a, b: atoms.choice(lt(a, b), a * 2, b), lambda a, b: a * 2 if a < b else b),
    (lambda a, b: atoms.entry(TABLE, a) + b, lambda a, b: TABLE[min(max(a, 0), 3)] + b),
]
RELATIONS = [(ge, operator.ge), (lt, operator.lt), (eq, operator.eq), (ne, operator.ne)]


def expression(rng, symbols, depth):
    """A polynomial, and the same expression as a plain function of the symbols' values."""
    if depth == 0 or rng.random() < 0.2:
        if rng.random() < 0.35:
            number = rng.randint(-3, 6)
            return Poly.of(number), lambda values: number
        index = rng.randrange(len(symbols))
        return symbols[index].poly, lambda values: values[index]
    build, compute = rng.choice(OPERATORS)
    (a, left), (b, right) = (expression(rng, symbols, depth - 1) for _ in range(2))
    if build in (atoms.quotient, atoms.remainder) and b.interval[0] <= 0 <= b.interval[1]:
        # Programs never divide by zero: a check comes first.
        shift = 1 - b.interval[0]
        return build(a, b + shift), lambda values: compute(left(values), right(values) + shift)
    return build(a, b), lambda values: compute(left(values), right(values))


def condition(rng, symbols):
    build, compute = rng.choice(RELATIONS)
    (a, left), (b, right) = (expression(rng, symbols, 2) for _ in range(2))
    return build(a, b), lambda values: compute(left(values), right(values))


@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_enumeration(seed):
    rng = random.Random(seed)
    answers = {"proved": 0, "refuted": 0, "unknown": 0}
    for _ in range(400):
        ranges = [(low := rng.choice([0, 0, 1, -3]), low + rng.randint(1, 6)) for _ in range(3)]
        symbols = [Symbol(name, bounds) for name, bounds in zip("abc", ranges, strict=True)]
        formulas, tests = zip(*(condition(rng, symbols) for _ in range(3)), strict=True)
        points = itertools.product(*(range(low, high + 1) for low, high in ranges))
        solutions = {point for point in points if all(test(point) for test in tests)}
        if impossible(formulas):
            assert not solutions, formulas
            answers["proved"] += 1
        elif witness := find_witness(formulas):
            assert tuple(witness(symbol.poly) for symbol in symbols) in solutions, formulas
            answers["refuted"] += 1
        else:
            assert not solutions, formulas
            answers["unknown"] += 1
    assert answers["proved"] > 100 < answers["refuted"] and answers["unknown"] < 30


def counters(*ends):
    symbols = [
        Symbol(f"i{n}", (0, Poly.of(end).interval[1] - 1)).poly for n, end in enumerate(ends)
    ]
    return symbols, all_of(within(s, end) for s, end in zip(symbols, ends, strict=True))


def extent(name):
    return Symbol(name, (1, 2**31 - 1)).poly


def test_two_level_symbolic_tiling_is_in_bounds_and_disjoint():
    rows = extent("M")
    strip = atoms.quotient(rows, 4)
    tile = atoms.quotient(strip, 8)
    (b, q, i), first = counters(4, 8, tile)
    (c, r, j), second = counters(4, 8, tile)
    here, there = b * strip + q * tile + i, c * strip + r * tile + j
    assert proves([first], within(here, rows))
    assert proves([first, second, ne(b, c) | ne(q, r)], ne(here, there))


def test_symbolic_interleaving_is_disjoint():
    threads, steps = extent("P"), extent("K")
    (p, i), first = counters(threads, steps)
    (q, j), second = counters(threads, steps)
    assert proves([first, second, ne(p, q)], ne(i * threads + p, j * threads + q))


@pytest.mark.parametrize("seed", range(2))
def test_mixed_radix_sums_agree_with_enumeration(seed):
    """Digits that may or may not stay below a symbolic radix."""
    rng, proofs = random.Random(seed), 0
    for _ in range(60):
        radix, a, b, c, d = (Symbol(name, (int(name == "m"), 3)).poly for name in "mabcd")
        slack, shift, scale = rng.choice([0, 0, 1]), rng.choice([0, 0, 0, 1]), rng.randint(1, 2)
        formulas = [lt(b, radix + slack), lt(d, radix), rng.choice([ne(a, c), ne(b, d)])]
        formulas.append(eq(a * radix * scale + b + shift, c * radix + d))
        variables = [poly.atom for poly in (radix, a, b, c, d)]
        points = itertools.product(range(1, 4), *[range(4)] * 4)
        cases = (dict(zip(variables, map(Poly.of, point), strict=True)) for point in points)
        is_possible = any(all_of(formulas).substitute(case) is TRUE for case in cases)
        assert not (impossible(formulas) and is_possible), formulas
        proofs += impossible(formulas)
    assert proofs > 5


def test_a_flat_index_of_four_symbolic_digits_is_unique():
    sizes = [extent(name) for name in "ABCD"]
    (here, first), (there, second) = counters(*sizes), counters(*sizes)
    a, b = (((i * sizes[1] + j) * sizes[2] + k) * sizes[3] + n for i, j, k, n in (here, there))
    assert proves([first, second, eq(a, b)], all_of(map(eq, here, there)))


def test_a_rare_witness_in_a_huge_range_is_found():
    (block, i), ranges = counters(20_000, 4096)
    witness = find_witness([ranges, eq(block * 4096 + i, 51_234_567)])
    assert (witness(block), witness(i)) == divmod(51_234_567, 4096)


def test_table_elements_with_equal_indices_are_equal():
    table = Symbol("x", (-9, 9))
    (p, q), _ = counters(4, 4)
    differ = ne(atoms.lookup(table, [p]), atoms.lookup(table, [q]))
    assert find_witness([differ, eq(p, q)]) is None
    witness = find_witness([differ, TRUE])
    assert witness(p) != witness(q)
