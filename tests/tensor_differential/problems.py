"""A matrix product to compute: its types, layouts and tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm, prod
from typing import NamedTuple, TypeVar

from .draft import Draft, size_of

T = TypeVar("T")

_TYPES = [
    *[("f16", "f16", "f32")] * 4,
    *[("f16", "f16", "f16")] * 2,
    *[("bf16", "bf16", "f32")] * 3,
    *[("f32", "f32", "f32")] * 2,
    ("f8_e4m3", "f8_e4m3", "f32"),
    ("f8_e5m2", "f8_e5m2", "f32"),
    ("f8_e4m3", "f8_e5m2", "f16"),
    ("f8_e5m2", "f8_e4m3", "f32"),
    ("s8", "s8", "s32"),
    ("u8", "u8", "s32"),
    ("s8", "u8", "s32"),
    ("u8", "s8", "s32"),
    ("f64", "f64", "f64"),
]
_WARP_SHAPES = [(16, 16), (16, 16), (32, 8), (8, 32), (16, 8), (8, 8)]
_WARPGROUP_COLUMNS = [8, 16, 24, 32, 32, 40, 48, 48, 64, 64, 96, 128, 152, 200, 256]
_REGISTER_FILE, _OTHER_REGISTERS = 65536, 56
_MOST_ELEMENTS_MOVED = 120_000
"""What the interpreter gets through in about a second."""


@dataclass
class Axis:
    """A block's tile is `groups` times `repeats` times the `unit` of one statement."""

    name: str
    unit: int
    repeats: int = 1
    groups: int = 1
    size: int = 0
    is_symbolic: bool = True

    @property
    def share(self) -> int:
        return self.unit * self.repeats

    @property
    def tile(self) -> int:
        return self.share * self.groups

    @property
    def tiles(self) -> int:
        return -(-self.size // self.tile)

    @property
    def is_ragged(self) -> bool:
        return self.size % self.tile != 0

    @property
    def extent(self) -> str:
        return self.name if self.is_symbolic else str(self.size)

    @property
    def count(self) -> str:
        return f"cdiv({self.name}, {self.tile})" if self.is_symbolic else str(self.tiles)


@dataclass
class Operand:
    name: str
    element: str
    layout: str
    outer: Axis
    depth: Axis

    def oriented(self, outer: T, depth: T) -> tuple[T, T]:
        return (outer, depth) if self.layout == "row" else (depth, outer)

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.oriented(self.outer, self.depth)

    @property
    def tile(self) -> tuple[int, int]:
        return self.oriented(self.outer.tile, self.depth.tile)


@dataclass
class Problem:
    is_warpgroup: bool
    m: Axis
    n: Axis
    k: Axis
    a: Operand
    b: Operand
    sums: str

    @property
    def level(self) -> str:
        return "group-4" if self.is_warpgroup else "group"

    @property
    def width(self) -> int:
        return 128 if self.is_warpgroup else 32

    @property
    def groups(self) -> int:
        return self.m.groups * self.n.groups

    @property
    def stage_bytes(self) -> int:
        return sum(prod(side.tile) * size_of(side.element) for side in (self.a, self.b))


class Limits(NamedTuple):
    """`rows` and `columns` are the counts of tiles to choose from."""

    trips: int
    rows: Sequence[int] = (1, 2, 2, 3)
    columns: Sequence[int] = (1, 1, 2, 3)
    stage_bytes: int = 36 << 10


def draw_problem(
    draft: Draft, is_warpgroup: bool, groups: int, idle_groups: int, limits: Limits
) -> Problem:
    a, b, sums = draft.pick(_TYPES)
    draft.features.add(f"types: {a} x {b} -> {sums}")
    layouts = draft.choose("layout", ["row.row", "row.row", "row.col", "col.row", "col.col"])
    while True:
        m, n, k = _tiles(draft, is_warpgroup, groups, size_of(a))
        sides = map(Operand, "ab", (a, b), layouts.split("."), (m, n), (k, k))
        problem = Problem(is_warpgroup, m, n, k, *sides, sums)
        threads = (groups + idle_groups) * problem.width
        room = min(_REGISTER_FILE // threads // 8 * 8, 216) - _OTHER_REGISTERS
        registers = m.share * n.share * max(size_of(sums), 4) // 4 // problem.width
        if registers <= room and problem.stage_bytes <= limits.stage_bytes:
            break
    _sizes(draft, problem, limits)
    draft.features.add(f"{problem.level}: {m.unit}x{n.unit}")
    if k.tile * size_of(a) > 128 and "row" in layouts:
        draft.features.add("rows wider than 128 bytes")
    return problem


def _tiles(draft: Draft, is_warpgroup: bool, groups: int, bytes: int) -> tuple[Axis, Axis, Axis]:
    if is_warpgroup:
        rows, columns = draft.pick([64] * 7 + [128]), draft.pick(_WARPGROUP_COLUMNS)
        depth = 32 // bytes * draft.pick([1, 1, 1, 2, 3, 4, 4, 8, 16])
    else:
        rows, columns = draft.pick(_WARP_SHAPES)
        depth = (16 if bytes == 1 else 4) * draft.pick(
            [1, 2, 2, 4] if bytes != 2 else [1, 2, 4, 4, 4, 8]
        )
    depth = min(depth, 256)
    steps = draft.pick([n for n in (1, 1, 2, 3, 4, 4, 8) if n * depth <= 256])
    down = draft.pick([n for n in range(1, groups + 1) if groups % n == 0] + [groups])
    repeats = draft.pick([(1, 1)] * 6 + [(2, 1), (1, 2), (2, 2), (1, 3)])
    m, n = Axis("M", rows, repeats[0], down), Axis("N", columns, repeats[1], groups // down)
    return m, n, Axis("K", depth, steps)


def _sizes(draft: Draft, problem: Problem, limits: Limits) -> None:
    m, n, k = axes = problem.m, problem.n, problem.k
    counts = [
        draft.pick(limits.rows),
        draft.pick(limits.columns),
        draft.random.randint(1, limits.trips),
    ]
    per_trip = (m.tile + n.tile) * k.tile + m.tile * n.tile * k.repeats // 4
    while prod(counts) * per_trip > _MOST_ELEMENTS_MOVED and max(counts) > 1:
        axis = draft.pick([i for i in (0, 0, 1, 1, 2) if counts[i] > 1])
        counts[axis] -= 1
    is_symbolic = draft.chance(0.7)
    # Most sizes suit `tma`, whose strides are multiples of 16 bytes.
    granule = draft.pick([16, 16, 16 // size_of(problem.a.element), 16, 1])
    for axis, count in zip(axes, counts, strict=True):
        axis.size = axis.tile * count
        ragged = range(granule, axis.size, granule)
        ragged = [size for size in ragged if size > axis.size - axis.tile]
        if ragged and (draft.chance(0.5) or lcm(axis.size, granule) != axis.size):
            axis.size = draft.pick(ragged)
            draft.features.add(f"ragged in {axis.name}")
        # A view that is past the edge every time it runs is an error, where that can be seen.
        axis.is_symbolic = is_symbolic or (axis.is_ragged and count == 1)
    if any(axis.size <= axis.tile * axis.tiles - axis.unit for axis in (m, n)):
        draft.features.add("tiles wholly past the edge")
