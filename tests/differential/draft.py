"""A program while it is being written: its text, its parameters and its one seeded fault."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from random import Random
from typing import NamedTuple, TypeVar

from choreo_dialect.arithmetic import round_float
from choreo_dialect.types import SCALARS

from .programs import Call, Memory, Program, Span

T = TypeVar("T")

Size = int | str
"""A constant, or a sum of products of `int` parameters that both Choreo and Python can read."""
Shape = list[Size]

INTEGERS = ("u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64")
ELEMENTS = (*INTEGERS, "f16", "bf16", "f32", "f64")
LIMITS = (
    -(2**31),
    -(2**31) + 1,
    -65536,
    -1,
    0,
    1,
    46341,
    65536,
    2**21,
    2**30,
    2**31 - 2,
    2**31 - 1,
)
MARGIN = 2
"""Elements on either side of an argument, which must keep their values."""


def times(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return a if b == 1 else b if a == 1 else f"{grouped(a)} * {grouped(b)}"


def plus(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return a if b == 0 else b if a == 0 else f"{a} + {b}".replace("+ -", "- ")


def grouped(size: Size) -> str:
    return f"({size})" if "+" in str(size) or "-" in str(size) else str(size)


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


class Index(NamedTuple):
    """A bounded variable that is in scope."""

    name: str
    bound: Size
    is_parallel: bool = False


class Parameter(NamedTuple):
    name: str
    element: str
    shape: Shape
    declared: list[str]
    is_extreme: bool = False
    """Whether it holds the limits of its type in an `extreme` call."""


class Draft:
    def __init__(self, random: Random, faulty: bool, small: bool) -> None:
        self.random = random
        self.element = self.pick(["f32", "s32", *ELEMENTS])
        self.is_small = small
        self.is_symbolic = self.chance(0.25 if small else 0.4)
        self.wants_fault = faulty
        self.fault: str | None = None
        self.lines: list[str] = []
        self.depth = 1
        self.names = 0
        self.buffers: list[Parameter] = []
        self.integers: dict[str, tuple[int, int]] = {}
        """Each `int` parameter's value in the main call, and in the resized one."""
        self.extents: set[str] = set()
        """The integers that a buffer parameter names as an extent, instead."""
        self.wild_values: dict[str, Sequence[int]] = {}
        """For an integer that no shape depends on, what it may be in an `extreme` call."""
        self.indices: list[Index] = []
        self.may_reorder_sums = False
        self.wants_eager = False
        """Whether the program is of no interest unless the cost thresholds are lowered."""
        self.host_functions: dict[str, str] = {}

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def chance(self, probability: float) -> bool:
        """Hypothesis shrinks this towards False."""
        return self.between(0, 99) >= 100 * (1 - probability)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.between(0, len(rest) - 1)) for _ in items]

    def seeds(self, code: str, probability: float = 0.25) -> bool:
        """Whether to put the program's fault here."""
        if self.wants_fault and self.fault is None and self.chance(probability):
            self.fault = code
            return True
        return False

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def body(self, header: str, *indices: Index, when: bool = True) -> Iterator[None]:
        if not when:
            yield
            return
        self.line(f"{header} {{".lstrip())
        outer, self.indices = self.indices, [*self.indices, *indices]
        self.depth += 1
        yield
        self.depth -= 1
        self.indices = outer
        self.line("}")

    @property
    def parallel_indices(self) -> list[Index]:
        return [index for index in self.indices if index.is_parallel]

    def integer(self, main: int, resized: int) -> str:
        name = self.name("n")
        self.integers[name] = main, resized
        return name

    def wild(self, usual: int, others: Sequence[int]) -> str:
        name = self.integer(usual, usual)
        self.wild_values[name] = others
        return name

    def _disguised(self, value: int) -> str:
        """A size that is constant only after algebra."""
        n = self.integer(self.between(1, 9), self.between(1, 9))
        forms = ("({0} + ({1} - {0}))", "({0} + {1} - {0})", "(({0} + 1) * {1} - {1} * {0})")
        return self.pick(forms).format(n, value)

    def size(self, low: int, high: int) -> Size:
        value = self.between(low, high)
        if self.is_symbolic and len(self.integers) < 3 - self.is_small and self.chance(0.35):
            if self.chance(0.25):
                return self._disguised(value)
            return self.integer(value, self.between(low, high))
        return value

    def shape(self, most_rank: int = 3) -> Shape:
        rank = min(self.pick([1, 2, 2, 3]), most_rank)
        largest = (7, 4, 3)[rank - 1] if len(self.indices) < 2 else (4, 2, 2)[rank - 1]
        return [self.size(1, largest) for _ in range(rank)]

    def parameter(
        self,
        shape: Shape,
        *,
        element: str = "",
        declared: Sequence[str] = (),
        hidden: bool = False,
        extreme: bool = False,
    ) -> str:
        """A new buffer parameter. A `hidden` one does not declare its constant extents."""
        name = self.name("x")
        declared = declared or [self._declared(size, hidden) for size in shape]
        self.buffers.append(
            Parameter(name, element or self.element, shape, list(declared), extreme)
        )
        return name

    def _declared(self, size: Size, hidden: bool) -> str:
        if size in self.integers and self.chance(0.7):
            self.extents.add(size)
        elif hidden or isinstance(size, str):
            return self.pick(["?", self.name("D")])
        return str(size)

    def _functions(self, parameters: list[str]) -> list[str]:
        """One body in five goes into a helper, unless it returns early."""
        kernel, body = f"__co__ auto kernel({listed(parameters)}) {{", "\n".join(self.lines)
        result = re.search(r"\n *return [^;]+;\Z", body)
        if len(body) % 5 or body.count("return") > bool(result):
            return [kernel, body, "}\n"]
        use = f"work({listed(parameter.split()[-1] for parameter in parameters)});"
        helper = f"__co_inline__ auto work({listed(parameters)}) {{"
        return [helper, body, "}", f"{kernel} {'return ' * bool(result)}{use} }}\n"]

    def finish(self) -> Program:
        parameters = [f"{p.element} [{listed(p.declared)}] {p.name}" for p in self.buffers]
        parameters += [f"int {name}" for name in self.integers if name not in self.extents]
        source = "\n".join([*self.host_functions.values(), *self._functions(parameters)])
        kinds = ["main"]
        if self.fault is None:
            kinds += ["resized"] if self.integers.keys() - self.wild_values else []
            kinds += ["misfit"] if self.is_symbolic and self.buffers else []
            kinds += ["overlapping"] if len(self.buffers) > 1 and self.chance(0.7) else []
            is_wild = self.wild_values or any(p.is_extreme for p in self.buffers)
            kinds += ["extreme"] * 4 if is_wild else []
        # The data needs no shrinking, so it comes from a plain generator.
        data = Random(self.between(0, 999))
        calls = [self._call(kind, data) for kind in kinds]
        return Program(source, calls, self.fault, self.chance(0.5) or self.wants_eager)

    def _call(self, kind: str, data: Random) -> Call:
        integers = {name: values[kind == "resized"] for name, values in self.integers.items()}
        integers |= {name: max(integers[name], 1) for name in self.extents}
        if kind == "extreme":
            integers |= {name: data.choice(values) for name, values in self.wild_values.items()}
        shapes = [[max(eval(str(s), {}, integers), 1) for s in p.shape] for p in self.buffers]
        if kind == "misfit":
            shape = data.choice(shapes)
            axis = data.randrange(len(shape))
            shape[axis] = max(shape[axis] + data.choice([-2, -1, 1]), 1)
        spans = [Span(n, MARGIN, tuple(shape)) for n, shape in enumerate(shapes)]
        if kind == "overlapping":
            a, b = data.sample(range(len(spans)), 2)
            if self.buffers[a].element == self.buffers[b].element:
                spans[b] = spans[b]._replace(memory=a, start=MARGIN + data.choice([0, 0, 1, 2, 3]))
        memories = []
        for n, parameter in enumerate(self.buffers):
            end = max((s.start + prod(s.shape) for s in spans if s.memory == n), default=0)
            low = 0 if parameter.element.startswith("u") else -40
            values = data.choices(range(low, low + 100), k=end + MARGIN)
            if parameter.is_extreme and kind == "extreme":
                least, most = SCALARS[parameter.element].limits
                near = (least, least + 1, most // 2, most // 2 + 1, most - 1, most, low, 1)
                values = data.choices(near, k=len(values))
            # Fractions show a float sum that is reordered, and whole numbers hide it.
            if "f" in parameter.element and not self.may_reorder_sums:
                values = [round_float(value / 7, parameter.element) for value in values]
            memories.append(Memory(parameter.element, values))
        numbers = [value for name, value in integers.items() if name not in self.extents]
        return Call(kind, memories, [*spans, *numbers])
