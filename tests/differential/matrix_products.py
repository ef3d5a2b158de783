"""Matrix products and convolutions as people write them, and near misses of both."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .draft import Draft, Size, listed, plus, times

_TYPES = (
    *[("f32", "f32")] * 6,
    *(("f16", "f32"), ("bf16", "f32"), ("f16", "f16"), ("f64", "f64"), ("f32", "f64")),
    *(("s8", "s32"), ("s32", "s32"), ("u8", "u8"), ("s8", "f32")),
)


def matrix_product(draft: Draft) -> None:
    draft.wants_eager = True
    draft.pick([_ByElements, _Tiled, _Tiled, _Cooperative, _Convolution])(draft).write()


class _Sums:
    """What all forms share: the types, the update, and what precedes and follows it."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.factor, self.sum = draft.pick(_TYPES)
        self.result = self.sum if draft.chance(0.8) else draft.pick(["f32", "f64"])

    def update(self, total: str, a: str, b: str) -> str:
        draft = self.draft
        a, b = draft.shuffled([a, b])
        if draft.chance(0.15):
            a, b = (f"__to<{self.sum}>({factor})" for factor in (a, b))
        a, b = self.computed(a), self.computed(b)
        if draft.chance(0.06):
            return f"{total} -= {a} * {b};"
        forms = ("{0} += {1} * {2};", "{0} = {0} + {1} * {2};", "{0} = {1} * {2} + {0};")
        return draft.pick(forms).format(total, a, b)

    def computed(self, element: str) -> str:
        forms = ("({0} + 1)", "(2 * {0})", "(-{0})", "__max({0}, 2)", "({0} * {0})", "({0} / 2)")
        forms += ("({0} > 2)", "({0} > 2 ? 1 : 3)")
        forms += ("__to<f16>({0})",) * ("f" in self.sum)
        forms += ("__to<s8>({0})",) * ("f" not in self.factor)
        return self.draft.pick(forms).format(element) if self.draft.chance(0.15) else element

    def constant(self) -> str:
        return self.draft.pick(["0", "0", "0", "3", "-0.0f" if "f" in self.sum else "1"])

    def finished(self, total: str, other: str) -> str:
        forms = ("{0}", "{0}", "{0}", "{0} > 9 ? {0} : 1", "{0} + {1}")
        return self.draft.pick(forms).format(total, other)

    @contextmanager
    def over(self, bounds: dict[str, Size], *, may_be_parallel: bool = False) -> Iterator[None]:
        """Loops and regions in any order, or one flat index."""
        draft, names = self.draft, self.draft.shuffled(list(bounds))
        with ExitStack() as bodies:
            regions = draft.pick([0, 1, 1, 2]) if may_be_parallel else 0
            if len(names) == 2 and draft.chance(0.15):
                (high, low), flat = names, draft.name("z")
                header = "parallel {} by {}" if regions else "foreach {} in [{}]"
                count, names = times(bounds[high], bounds[low]), []
                bodies.enter_context(draft.body(header.format(flat, count)))
                draft.line(
                    f"int {high} = {flat} / ({bounds[low]}), {low} = {flat} % ({bounds[low]});"
                )
            while names:
                taken, names = names[: (count := draft.between(1, len(names)))], names[count:]
                is_region = regions > 0 and draft.chance(0.8)
                regions -= is_region
                header = "parallel {{{}}} by [{}]" if is_region else "foreach {{{}}} in [{}]"
                extents = listed([bounds[name] for name in taken])
                bodies.enter_context(draft.body(header.format(listed(taken), extents)))
            yield

    @contextmanager
    def summing_into(self, target: str, bias: str) -> Iterator[str]:
        """Gives the variable or element that holds the sum."""
        draft = self.draft
        converts = self.result == self.sum or "f" in self.sum  # A float may not fit an integer.
        start = draft.pick([self.constant(), self.constant(), bias, *[target] * converts])
        if self.result == self.sum and draft.chance(0.3):
            if start != target:
                draft.line(f"{target} = {start};")
            yield target
            if draft.chance(0.4):
                draft.line(f"{target} = {self.finished(target, bias)};")
        else:
            total = draft.name("a")
            draft.line(f"{self.sum} {total} = {start};")
            yield total
            draft.line(
                f"{target} {draft.pick(['=', '=', '=', '+='])} {self.finished(total, bias)};"
            )


class _ByElements(_Sums):
    def write(self) -> None:
        draft = self.draft
        p, i, j, k = (draft.name(stem) for stem in "pijk")
        bounds = {p: draft.pick([1, 1, 2]), i: draft.size(1, 7), j: draft.size(1, 7)}
        is_triangle, is_causal = draft.chance(0.15), draft.chance(0.1)
        bounds[j] = bounds[i] if is_triangle else bounds[j]
        bounds[k] = bounds[i] if is_causal else draft.size(1, 5)

        def buffer(names: list[str], element: str) -> str:
            names = draft.shuffled(names) if draft.chance(0.4) else names
            name = draft.parameter([bounds[each] for each in names], element=element)
            return f"{name}.at({listed(names)})"

        a, b = buffer([p, i, k], self.factor), buffer([p, k, j][draft.chance(0.3) :], self.factor)
        c, bias = buffer([p, i, j], self.result), buffer([draft.pick([i, j])], self.sum)
        if draft.chance(0.2):
            a = f"({a} - {buffer(draft.pick([[i], [k], [i, k], [p], [j]]), self.factor)})"
        tests = [f"{i} < 3", f"{j} > 0", f"{j} <= {i}", f"{i} + {j} < 5", f"{i} % 2 == 0"]
        with ExitStack() as bodies:
            outer = (p, i) if is_triangle else (p, i, j)
            bodies.enter_context(self.over({n: bounds[n] for n in outer}, may_be_parallel=True))
            if is_triangle:
                bodies.enter_context(draft.body(f"foreach {j} in [{self._end(i, bounds)}]"))
            bodies.enter_context(draft.body(f"if ({draft.pick(tests)})", when=draft.chance(0.2)))
            total = bodies.enter_context(self.summing_into(c, bias))
            with draft.body(f"if ({draft.pick(tests)})", when=draft.chance(0.2)):
                steps = draft.pick(["", "", "", "(1:)", "(::2)", "(:-1:)"])
                tests = [f"{k} < 2", f"{k} <= {i}", f"{j} < 2", f"{k} + {j} > 1"]
                guard = f"if ({draft.pick(tests)}) " * draft.chance(0.25)
                end = self._end(i, bounds) if is_causal else bounds[k]
                update = self.update(total, a, b)
                draft.line(f"with {k} in [{end}] foreach {k}{steps} {guard}{update}")
                draft.line(f"{total} += 1;" * draft.chance(0.15))

    def _end(self, row: str, bounds: dict[str, Size]) -> str:
        return self.draft.pick(
            [f"{row} + 1", f"{row} + 1", f"{row} / 2 + 1", f"{bounds[row]} - {row}"]
        )


class _Matrices(_Sums):
    """c = a b in tiles, which `m`, `n` and `k` count and `i`, `j` and `l` index."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.m, self.n, self.k, self.i, self.j, self.l = (draft.name(stem) for stem in "mnkijl")
        self.inner = {self.m: self.i, self.n: self.j, self.k: self.l}
        self.tile = {name: draft.pick([1, 2, 2, 3, 4]) for name in self.inner}
        self.is_ragged = draft.chance(0.6)
        self.extent: dict[str, Size] = {}
        self.count: dict[str, Size] = {}
        for name, size in self.tile.items():
            count = draft.size(1, 3)
            self.extent[name] = draft.size(1, 7) if self.is_ragged else times(count, size)
            self.count[name] = f"cdiv({self.extent[name]}, {size})" if self.is_ragged else count
        self.b_axes = draft.pick([(self.k, self.n), (self.n, self.k)])
        self.a, self.b = (
            self.matrix(axes, self.factor) for axes in ((self.m, self.k), self.b_axes)
        )
        self.c = self.matrix((self.m, self.n), self.result)

    def matrix(self, axes: tuple[str, ...], element: str) -> str:
        return self.draft.parameter([self.extent[axis] for axis in axes], element=element)

    def shape(self, axes: tuple[str, ...]) -> str:
        return listed([self.tile[axis] for axis in axes])

    def view(self, buffer: str, axes: tuple[str, ...], k: str = "") -> str:
        at = listed([k if k and axis == self.k else axis for axis in axes])
        return f"{buffer}.subspan({self.shape(axes)}).at({at})"

    def element(self, tile: str, axes: tuple[str, ...]) -> str:
        return f"{tile}.at({listed([self.inner[axis] for axis in axes])})"

    def position(self, axis: str, index: str = "") -> str:
        return f"{axis} * {self.tile[axis]} + {index or self.inner[axis]}"

    def guarded(
        self, buffer: str, axes: tuple[str, ...], indices: tuple[str, ...]
    ) -> tuple[str, str]:
        """When an element of a tile exists, and that element."""
        at = list(map(self.position, axes, indices))
        tests = (f"{each} < {self.extent[axis]}" for each, axis in zip(at, axes, strict=True))
        return " && ".join(tests), f"{buffer}.at({listed(at)})"

    def fill(self, target: str, test: str, value: str) -> str:
        forms = (
            "{0} = {1} ? {2} : 0;",
            "if ({1}) {0} = {2}; else {0} = 0;",
            "{0} = 0; if ({1}) {0} = {2};",
        )
        return "{ " + self.draft.pick(forms).format(target, test, self.computed(value)) + " }"


class _Tiled(_Matrices):
    def write(self) -> None:
        draft, m, n, k = self.draft, self.m, self.n, self.k
        self.storage = draft.pick(["local", "local", "shared"])
        outer = {axis: self.count[axis] for axis in (m, n)}
        self.has_threads = draft.chance(0.25)
        self.is_collective = self.has_threads and self.storage == "shared" and draft.chance(0.6)
        if self.has_threads:
            loops = draft.body(f"parallel {{{m}, {n}}} by [{listed(list(outer.values()))}] : block")
        else:
            self.storage, loops = "local", self.over(outer, may_be_parallel=True)
        with loops:
            if self.sum == self.result and not self.has_threads and draft.chance(0.2):
                self._through_the_result()
                return
            sums = self._start()
            with draft.body(self._threads(), when=self.is_collective):
                if draft.chance(0.25 + self.is_collective / 4):
                    self._double_buffered(sums)
                else:
                    with draft.body(f"foreach {k} in [{self.count[k]}]"):
                        a, b = self._staged(self.a, (m, k)), self._staged(self.b, self.b_axes)
                        self._multiply(sums, a, b)
            self._finish(sums)

    def _through_the_result(self) -> None:
        """Each step takes the sums out of the result, and puts them back."""
        draft, sums, view = self.draft, self.draft.name("g"), self.view(self.c, (self.m, self.n))
        with draft.body(f"foreach {self.k} in [{self.count[self.k]}]"):
            draft.line(f"{sums} = dma.copy {view} => local;")
            a, b = self._staged(self.a, (self.m, self.k)), self._staged(self.b, self.b_axes)
            self._multiply(f"{sums}.data", a, b)
            draft.line(f"dma.copy {sums}.data => {view};")

    def _threads(self) -> str:
        return f"parallel {self.i} by {self.tile[self.m]} : thread"

    def _each(self, *axes: str) -> str:
        names = listed([self.inner[axis] for axis in axes])
        return f"foreach {{{names}}} in [{self.shape(axes)}]"

    def _start(self) -> str:
        draft, sums, axes = self.draft, self.draft.name("t"), (self.m, self.n)
        declared = f"{self.storage} {self.sum} [{self.shape(axes)}] {sums}"
        if draft.chance(0.6):
            draft.line(f"{declared} {{{self.constant()}}};")
        elif self.sum == self.result and draft.chance(0.5):
            draft.line(f"{declared}; dma.copy {self.view(self.c, axes)} => {sums};")
        else:
            value = draft.pick([self.constant(), self.j])
            draft.line(f"{declared}; {self._each(*axes)} {self.element(sums, axes)} = {value};")
        return sums

    def _staged(self, buffer: str, axes: tuple[str, ...]) -> str:
        draft, name, view = self.draft, self.draft.name("g"), self.view(buffer, axes)
        declared = f"{self.storage} {self.factor} [{self.shape(axes)}] {name};"
        match draft.pick(
            ["copy", "copy", "async", "transp", "own", "twice", "loops", "digits", "none"]
        ):
            case "async":
                draft.line(f"{name} = dma.copy.async {view} => {self.storage}; wait {name};")
            case "transp":
                draft.line(f"{name} = dma.transp<1, 0> {view} => {self.storage};")
                axes = axes[::-1]
            case "own":
                draft.line(f"{declared} dma.copy {view} => {name};")
                return self.element(name, axes)
            case "twice":
                draft.line(f"{name}_ = dma.copy {view} => {self.storage};")
                draft.line(f"{name} = dma.copy {name}_.data => {self.storage};")
            case "loops" if not self.is_collective:
                source = self.guarded(buffer, axes, ("", ""))
                draft.line(
                    f"{declared} {self._each(*axes)} {self.fill(self.element(name, axes), *source)}"
                )
                return self.element(name, axes)
            case "digits" if not self.is_collective:
                (outer, inner), (h, e) = axes, (draft.name("h"), draft.name("e"))
                counts = [2, 2] if self.tile[inner] == 4 else draft.shuffled([1, self.tile[inner]])
                index = draft.pick([f"({h} # {e})"] * 4 + [f"({e} # {h})"])
                target = f"{name}.at({self.inner[outer]}, {h} # {e})"
                loops = f"{self._each(outer)} foreach {{{h}, {e}}} in [{listed(counts)}]"
                filling = self.fill(target, *self.guarded(buffer, axes, ("", index)))
                draft.line(f"{declared} {loops} {filling}")
                return self.element(name, axes)
            case "none" if not self.is_ragged:
                return self.guarded(buffer, axes, ("", ""))[1]
            case _:
                draft.line(f"{name} = dma.copy {view} => {self.storage};")
        return self.element(f"{name}.data", axes)

    def _double_buffered(self, sums: str) -> None:
        """The next tiles are fetched under a guard, or the last product is peeled off."""
        draft, k = self.draft, self.k
        sides = [(draft.name("g"), self.a, (self.m, k)), (draft.name("g"), self.b, self.b_axes)]
        factors = [self.element(f"{name}.data", axes) for name, _, axes in sides]
        waits = f"wait {listed([name for name, _, _ in sides])};"

        def fetch(suffix: str, index: str) -> str:
            copies = (
                f"{n}{suffix} = dma.copy.async {self.view(x, axes, index)}" for n, x, axes in sides
            )
            return " ".join(f"{copy} => {self.storage};" for copy in copies)

        draft.line(fetch("", draft.pick(["0"] * 9 + [f"{self.count[k]} - 1"])))
        draft.line(" ".join(f"{name}_ = dma.any;" for name, _, _ in sides))
        is_peeled = draft.chance(0.5)
        if not is_peeled:  # With no iteration, nothing would wait for the first tiles.
            draft.lines.insert(0, f'  assert({self.count[k]} > 0, "no tiles");')
        with draft.body(f"with {k} in [{self.count[k]}] foreach {k}{'(1:)' * is_peeled}"):
            following = draft.pick([k if is_peeled else f"{k} + 1"] * 9 + ["0"])
            draft.line(f"if ({k} + 1 < #{k}) " * (not is_peeled) + f"{{ {fetch('_', following)} }}")
            draft.line(waits)
            self._multiply(sums, *factors)
            draft.line(" ".join(f"swap({name}, {name}_);" for name, _, _ in sides))
        if is_peeled:
            draft.line(waits)
            self._multiply(sums, *factors)

    def _multiply(self, sums: str, a: str, b: str) -> None:
        draft, bounds = self.draft, {self.inner[axis]: size for axis, size in self.tile.items()}
        if self.has_threads:
            del bounds[self.i]
        threads = draft.body(self._threads(), when=self.has_threads and not self.is_collective)
        with threads, self.over(bounds):
            draft.line(self.update(self.element(sums, (self.m, self.n)), a, b))

    def _finish(self, sums: str) -> None:
        draft, axes = self.draft, (self.m, self.n)
        total = self.element(sums, axes)
        if self.sum != self.result or draft.chance(0.25):
            test, target = self.guarded(self.c, axes, ("", ""))
            value = self.finished(total, self.element(sums, axes).replace(self.j, "0"))
            draft.line(f"{self._each(*axes)} if ({test}) {target} = {value};")
            return
        if draft.chance(0.35):
            draft.line(f"{self._each(*axes)} {total} = {self.finished(total, self.i)};")
        draft.line(f"dma.copy {sums} => {self.view(self.c, axes)};")


class _Cooperative(_Matrices):
    """One thread for each sum, with tiles that a block's threads load together."""

    def write(self) -> None:
        draft, m, n, k, i, j = self.draft, self.m, self.n, self.k, self.i, self.j
        is_by_hand = len(set(self.tile.values())) == 1 or draft.chance(0.3)
        if is_by_hand:
            self.tile = dict.fromkeys(self.tile, self.tile[m])
            self.count = {axis: f"cdiv({self.extent[axis]}, {self.tile[m]})" for axis in self.tile}
        blocks = f"parallel {{{m}, {n}}} by [{self.count[m]}, {self.count[n]}] : block"
        with draft.body(blocks), draft.body(f"parallel {{{i}, {j}}} by [{self.shape((m, n))}]"):
            total, factors = draft.name("a"), []
            draft.line(f"{self.sum} {total} = {draft.pick([self.constant(), self.constant(), j])};")
            with draft.body(f"foreach {k} in [{self.count[k]}]"):
                for buffer, axes in ((self.a, (m, k)), (self.b, self.b_axes)):
                    tile = draft.name("t")
                    draft.line(f"shared {self.factor} [{self.shape(axes)}] {tile};")
                    if is_by_hand:
                        own = tuple(draft.shuffled([i, j]))
                        draft.line(
                            self.fill(f"{tile}.at({listed(own)})", *self.guarded(buffer, axes, own))
                        )
                    else:
                        draft.line(f"dma.copy {self.view(buffer, axes)} => {tile};")
                    factors.append(self.element(tile, axes))
                draft.line("sync.shared;" * is_by_hand)
                draft.line(f"foreach {self.l} in [{self.tile[k]}] {self.update(total, *factors)}")
                draft.line("sync.shared;" * is_by_hand)
            test, target = self.guarded(self.c, (m, n), (i, j))
            draft.line(f"if ({test}) {target} = {self.finished(total, i)};")


class _Convolution(_Sums):
    """Along one dimension, with a stride, a dilation, groups, and padding in several ways."""

    def write(self) -> None:
        draft = self.draft
        f, o, c, r = (draft.name(stem) for stem in "focr")
        stride, dilation, pad = draft.pick([1, 1, 2]), draft.pick([1, 1, 2]), draft.between(0, 2)
        taps, groups, share = draft.between(1, 3), draft.pick([1, 1, 2]), draft.between(1, 3)
        channels, outputs = draft.size(1, 2), draft.size(pad + 2, 7)
        width = plus(times(outputs, stride), max((taps - 1) * dilation + 1 - stride - pad, -1))
        is_planar = draft.chance(0.5)
        order = 1 if is_planar else -1
        x = draft.parameter([times(groups, channels), width][::order], element=self.factor)
        w = draft.parameter([groups * share, channels, taps][::order], element=self.factor)
        y = draft.parameter([groups * share, outputs][::order], element=self.result)
        bias = draft.parameter([groups * share], element=self.sum)
        way = draft.pick(["if", "continue", "choice", "variable", "dma"])
        channel, column = (
            f"{f} / {share} * ({channels}) + {c}",
            f"{o} * {stride} + {r} * {dilation} - {pad}",
        )
        inside = f"{column} >= 0 && {column} < {width}"
        with self.over({f: groups * share, o: outputs}, may_be_parallel=True):
            if way == "dma":
                amounts = "{" + listed([0, pad][::order]) + "}, {" + listed([0, 2][::order]) + "}"
                value, name = draft.pick(["0", "0", "0", "1"]), draft.name("g")
                draft.line(f"{name} = dma.pad<{amounts}, {{0, 0}}, {value}> {x} => local;")
                x, column = f"{name}.data", f"{column} + {pad}"
            pixel = f"{x}.at({listed([channel, column][::order])})"
            weight, target = (
                f"{w}.at({listed([f, c, r][::order])})",
                f"{y}.at({listed([f, o][::order])})",
            )
            with (
                self.summing_into(target, f"{bias}.at({f})") as total,
                self.over({c: channels, r: taps}),
            ):
                if way == "continue":
                    draft.line(f"if (!({inside})) continue;")
                elif way == "choice":
                    pixel = f"({inside} ? {pixel} : 0)"
                elif way == "variable":
                    draft.line(f"{self.factor} v = 0; if ({inside}) v = {pixel};")
                    pixel = "v"
                draft.line(f"if ({inside}) " * (way == "if") + self.update(total, pixel, weight))
