"""Matrix products, convolutions and pooling: a row of outputs, each a sum over inner loops."""

from contextlib import ExitStack

from .draft import Draft, listed, plus, times
from .transfers import storage


def contraction(draft: Draft) -> None:
    if not draft.buffers and draft.chance(0.5):
        draft.element = draft.pick(["f32", "f64"])  # only sums of floats are jammed by rows
    _Contraction(draft).write()


class _Contraction:
    """y[r, c] combines a[r, k] and b[k, stride * c + w], over all k and w."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.stride = draft, draft.pick([1, 1, 2])
        self.r, self.c, self.k, self.w = (draft.name(stem) for stem in "rckw")
        columns = draft.pick([8, 16, draft.size(7, 19)])
        rows = draft.size(4, 6) if columns in (8, 9, 10, 11) or draft.chance(0.2) else 1
        depth, window = draft.pick([(2, 1), (3, 1), (1, 3), (2, 2), (draft.size(1, 3), 1)])
        self.bounds = {self.r: rows, self.c: columns, self.k: depth, self.w: window}
        self.is_padded = window > 1 and draft.chance(0.4)
        self.width = plus(times(columns, self.stride), window - self.stride - self.is_padded)
        self.a = draft.parameter([rows, depth])
        self.b = draft.parameter([depth, self.width])
        self.y = draft.parameter([rows, columns])

    def write(self) -> None:
        draft, output = self.draft, self.y
        if draft.chance(0.25):
            future = draft.name("g")
            draft.line(f"{future} = dma.copy {self.b} => {storage(draft)};")
            self.b = f"{future}.data"
        if draft.chance(0.3):
            self.y = draft.name("t")
            draft.line(f"local {draft.element} [{output}.span] {self.y} {{0}};")
        if draft.chance(0.7):
            self._sum_in_a_scalar()
        else:
            order = draft.shuffled(list(self.bounds))
            self._accumulate(order, f"{self.y}.at({self.r}, {self.c})", is_parallel=False)
        if self.y != output:
            draft.line(f"dma.copy {self.y} => {output};")

    def _sum_in_a_scalar(self) -> None:
        draft, total, target = self.draft, self.draft.name("a"), f"{self.y}.at({self.r}, {self.c})"
        regions = draft.pick([0, 0, 0, 1, 2])
        is_carried = not regions and draft.chance(0.1)
        if is_carried:
            draft.line(f"{draft.element} {total} = 1;")
        with ExitStack() as bodies:
            for number, name in enumerate([self.r, self.c][:: draft.pick([1, 1, -1])]):
                header = "parallel {} by {}" if number < regions else "foreach {} in [{}]"
                bodies.enter_context(draft.body(header.format(name, self.bounds[name])))
            if draft.chance(0.25):
                test = draft.pick([f">= {draft.size(5, 9)}", "< 2", "% 3 == 1"])
                draft.line(f"if ({self.c} {test}) {'yield' if regions == 2 else 'continue'};")
            if not is_carried:
                start = draft.pick(["0", "0", "3", target, f"{self.a}.at({self.r}, 0)"])
                draft.line(f"{draft.element} {total} = {start};")
            self._accumulate(draft.shuffled([self.k, self.w]), total, is_parallel=regions > 0)
            value = draft.pick(["{}", "{}", "__max({}, 0)", "{} / 2", "{0} > 9 ? {0} : 1"])
            draft.line(f"{target} {draft.pick(['=', '=', '+='])} {value.format(total)};")

    def _accumulate(self, loops: list[str], total: str, is_parallel: bool) -> None:
        draft, c = self.draft, self.c
        column = plus(f"{times(self.stride, c)} + {self.w}", -self.is_padded)
        value = f"{self.b}.at({self.k}, {column})"
        if draft.chance(0.6):
            value = f"{self.a}.at({self.r}, {self.k}) * {value}"
        if not is_parallel and draft.chance(0.12):  # a dependence between the outputs
            row, other = draft.pick([(self.r, f"{c} / 2"), ("0", c), (self.r, f"#{c} - 1 - {c}")])
            value = f"__min({self.y}.at({row}, {other}), 9) + {value}"
        update = draft.pick([*["{0} += {1};"] * 3, "{0} = __max({0}, {1});"]).format(total, value)
        guard = f"if ({column} >= 0 && {column} < {self.width}) " * self.is_padded
        bounds = listed([self.bounds[name] for name in loops])
        draft.line(f"foreach {{{listed(loops)}}} in [{bounds}] {guard}{update}")
