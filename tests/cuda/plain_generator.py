"""Plain kernels that are large enough for the GPU's mapping passes to take them on.

`python -m cuda.plain_generator FIRST END`, in `tests/`, holds them to the CPU's -O0 build, bit
for bit. Only sums under `vectorize` may be reordered, so those add whole numbers.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable
from math import prod
from random import Random

from choreo.tools.driver import Compilation
from choreo.tools.options import Options
from choreo.tools.toolchain import Build
from differential.compare import difference
from differential.native import Translation, run_all
from differential.programs import Call, Memory, Program, Span

from choreo_dialect.module import verify

from .generated import run_on_oracle

_LENGTHS = (1, 3, 16, 20, 32, 33, 48, 64, 67, 96, 130, 256, 300)
_BATCH = 20


class _Kernel:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.element = random.choice(("f32", "f32", "f32", "s32", "f16", "u8", "f64"))
        self.sum = {"f16": "f32", "u8": "s32"}.get(self.element, self.element)
        self.is_whole = "f" not in self.element or random.random() < 0.4
        self.parameters: dict[str, tuple[str, tuple[str, ...]]] = {}
        self.may_be_in_place = False
        self.most = {"M": 130, "N": 300, "K": 67}

    def pick(self, *options: str) -> str:
        return self.random.choice(options)

    def at(self, name: str, shape: str, indices: str, element: str | None = None) -> str:
        self.parameters.setdefault(name, (element or self.element, tuple(shape.split())))
        return f"{name}.at({indices})"

    def term(self) -> str:
        x = self.at("x", "M N", "i, j")
        others = [
            lambda: x,
            lambda: f"{x} * {x}",
            lambda: f"{x} + {self.at('v', 'N', 'j')}",
            lambda: f"{x} - {self.at('u', 'M', 'i')}",
            lambda: f"({x} > 2 ? {x} : {self.at('z', 'M N', 'i, j', self.sum)})",
            lambda: f"{x} + (i + 2 * j) % 5",
            lambda: f"{x} + {self.at('t', 'N M', 'j, i')}",
            lambda: f"{x} + x.at(i, {self.pick('0', 'N - 1 - j', 'j / 2', '__max(j - 1, 0)')})",
        ]
        return self.random.choice(others)()

    def rows(self, body: str) -> str:
        """The body for each `i`."""
        each = self.pick("8", "32", "128")
        return self.pick(
            f"parallel i by M {{ {body} }}",
            f"parallel i by M {{ {body} }}",
            f"parallel i by M : {self.pick('block', 'group')} {{ {body} }}",
            f"parallel by 1 : block foreach i in [M] {{ {body} }}",
            f"parallel p by cdiv(M, {each}), q by {each} {{ int i = p # q; "
            + self.pick(f"if (i < M) {{ {body} }} }}", f"if (i >= M) yield; {body} }}"),
            f"parallel p by 2 foreach r in [cdiv(M, 2)] "
            f"{{ int i = p # r; if (i < M) {{ {body} }} }}",
        )

    def plane(self, body: str) -> str:
        """The body for each `i` and `j`."""
        return self.pick(
            f"parallel {{i, j}} by [M, N] {{ {body} }}",
            f"parallel {{j, i}} by [N, M] {{ {body} }}",
            f"parallel j by N foreach i in [M] {{ {body} }}",
            self.rows(f"foreach j in [N] {{ {body} }}"),
            f"parallel i by M, j by N {{ {body} }}",
            "parallel {p, q} by [cdiv(M, 8), cdiv(N, 32)], {r, e} by [8, 32] "
            f"{{ int i = p # r, j = q # e; if (i < M && j < N) {{ {body} }} }}",
        )

    def elementwise(self) -> str:
        result = self.at("y", *self.random.choice((("M N", "i, j"), ("N M", "j, i"))))
        return self.plane(
            self.pick(
                f"{result} = {self.term()};",
                f"{result} += {self.term()};",
                f"if ({self.term()} > 3) {result} = 1; else {result} = {self.term()};",
                f"if ({self.term()} > 3) {result} = 1;",
                f"{result} = {self.term()}; {self.at('w', 'M N', 'i, j')} = {result} + 1;",
            )
        )

    def sweep(self) -> str:
        y, term = self.at("y", "M N", "i, j"), self.term()
        hint = " : vectorize(j, 4)" * (self.is_whole and self.random.random() < 0.6)
        loop = self.pick(*[f"foreach j in [N]{hint}"] * 5, "with j in [N] foreach j(1::2)")
        body = self.pick(
            f"s += {term};",
            f"s -= {term};",
            f"if ({term} > 1) s += {self.term()};",
            f"m = __max(m, {term});",
            f"m = __min(m, {term}); s = {self.term()} + s;",
            f"{y} = {term} - m;",
            f"{y} = {term}; s += {y};",
            f"{y} += m;",
            f"if ({term} > 2) {y} = m;",
            f"s += {term}; {y} = s;",
            f"if ({term} > m) {{ m = {term}; s = j; }}",
        )
        return f"{loop} {{ {body} }}"

    def row_wise(self) -> str:
        self.may_be_in_place = True
        self.most = {"M": 48, "N": 1100} if self.random.random() < 0.4 else self.most
        sweeps = "\n".join(self.sweep() for _ in range(self.random.randint(1, 3)))
        result = self.at("totals", "M", "i", self.sum)
        return self.rows(f"{self.sum} s = 1, m = 2;\n{sweeps}\n{result} = s + m;")

    def column_wise(self) -> str:
        self.most = {"M": 600, "N": 67}
        total = self.at("totals", "N", "j", self.sum)
        scan = self.pick("", "", f"{self.at('y', 'M N', 'i, j')} = s;")
        loop = f"foreach i in [M] {{ s += {self.term()}; {scan} }}"
        return self.pick(
            f"parallel j by N {{ {self.sum} s = 0; {loop} {total} = s; }}",
            f"parallel j by N foreach i in [M] {total} += {self.term()};",
            f"parallel by 1 : block foreach {{i, j}} in [M, N] {total} += {self.term()};",
        )

    def naive_product(self) -> str:
        self.most["N"] = 130
        a = self.at("a", *self.random.choice((("M K", "i, l"), ("K M", "l, i"))))
        b = self.at("b", *self.random.choice((("K N", "l, j"), ("N K", "j, l"))))
        c = self.at("c", "M N", "i, j", self.sum)
        first = self.pick("0", c, "j")
        term = self.pick(
            f"{a} * {b}", f"{a} * {b} * {self.at('v', 'K', 'l')}", f"__fabs({a} - {b})"
        )
        return self.plane(
            self.pick(
                f"{self.sum} s = {first}; foreach l in [K] s += {term}; {c} = s + i;",
                f"foreach l in [K] {c} += {term};",
                f"{self.sum} s = 0; with l in [K] foreach l(1:) s = __max(s, {term}); {c} = s;",
            )
        )

    def tiled_product(self) -> str:
        self.most["N"] = 130
        size = {name: self.random.choice((8, 16, 24, 32, 64)) for name in "ijl"}
        i, j, depth = size.values()
        order = self.random.sample("ijl", 3)
        self.at("a", "M K", ""), self.at("c", "M N", "", self.sum)
        is_turned = self.random.random() < 0.4
        self.at("b", "N K" if is_turned else "K N", "")
        tile = f"({j}, {depth}).at(n, k)" if is_turned else f"({depth}, {j}).at(k, n)"
        update = (
            f"sum.at(i, j) += lhs.data.at(i, l) * rhs.data.at({'j, l' if is_turned else 'l, j'});"
        )
        loops = f"foreach {{{', '.join(order)}}} in {[size[name] for name in order]}"
        level, storage = self.random.choice((("", "local"), (": block", "shared")))
        if level and self.random.random() < 0.5:
            loops = f"parallel {{j, i}} by [{j}, {i}] : thread foreach l in [{depth}]"
        is_async = self.random.random() < 0.3
        between = self.pick("", "", f"foreach i in [{i}] sum.at(i, 0) += 1;")
        after = self.pick("", f"foreach {{j, i}} in [{j}, {i}] sum.at(i, j) += j;")
        return f"""parallel {{m, n}} by [cdiv(M, {i}), cdiv(N, {j})] {level} {{
  {storage} {self.sum} [{i}, {j}] sum {{0}};
  foreach k in [cdiv(K, {depth})] {{
    lhs = dma.copy a.subspan({i}, {depth}).at(m, k) => {storage};
    rhs = dma.copy{".async" * is_async} b.subspan{tile} => {storage}; {"wait rhs;" * is_async}
    {loops} {update} {between}
  }}
  {after} dma.copy sum => c.subspan({i}, {j}).at(m, n);
}}"""

    def call(self, sizes: dict[str, int], *, in_place: bool) -> Call:
        memories, spans = [], {}
        for name, (element, dims) in self.parameters.items():
            shape = tuple(sizes[dim] for dim in dims)
            unit = 1 if self.is_whole or "f" not in element else 0.1
            values = [self.random.randrange(7) * unit for _ in range(prod(shape))]
            spans[name] = Span(len(memories), 0, shape)
            memories.append(Memory(element, values))
        if in_place and "y" in spans:
            spans["y"] = spans["x"]
        return Call("in place" if in_place else "main", memories, list(spans.values()))

    def sizes(self) -> dict[str, int]:
        return {
            name: self.random.choice([n for n in (*_LENGTHS, 600, 1024, 1100) if n <= most][-9:])
            if self.random.random() < 0.9
            else self.random.choice(_LENGTHS[:3])
            for name, most in self.most.items()
        }


def program_of(seed: int) -> Program:
    kernel = _Kernel(Random(seed))
    families = (kernel.elementwise, kernel.row_wise, kernel.naive_product, kernel.row_wise)
    body = (*families, kernel.tiled_product, kernel.column_wise)[seed % 6]()
    named = {name for name in kernel.parameters if re.search(rf"\b{name}\.", body)}
    kernel.parameters = {name: each for name, each in kernel.parameters.items() if name in named}
    declared = (f"{e} [{', '.join(dims)}] {name}" for name, (e, dims) in kernel.parameters.items())
    source = f"__co__ void kernel({', '.join(declared)}) {{\n{body}\n}}\n"
    fixed = {name: n for name, n in kernel.sizes().items() if kernel.random.random() < 0.4}
    source = re.sub(r"\b[MNK]\b", lambda name: str(fixed.get(name[0], name[0])), source)
    in_place = (False, False, kernel.may_be_in_place and "x" in named)
    return Program(
        source, [kernel.call(kernel.sizes() | fixed, in_place=n) for n in in_place], None
    )


def run_batch(seeds: Iterable[int]) -> tuple[Counter[str], list[str]]:
    """How many programs each GPU pass has changed, and the disagreements."""
    programs = {seed: program_of(seed) for seed in seeds}
    counts, on_cpu, on_gpu = Counter[str](), [], []
    for seed, (source, calls, *_) in programs.items():
        tuning = (("cached_row_bytes", 2048),) * (seed % 5 == 0)
        options = Options(target="cuda", arch="sm_90", remarks=True, tuning=tuning)
        try:
            plain = Compilation(source.encode(), "f.co", Options(optimize=False))
            on_cpu.append(Translation(plain.translate(), calls, None))
            mapped = Compilation(source.encode(), "f.co", options)
            on_gpu.append(Translation(mapped.translate(), calls, None))
            verify(mapped.module, mapped.diagnostics)
            mapped.diagnostics.raise_on_errors()
        except Exception as error:
            error.add_note(f"seed {seed}:{programs[seed]}")
            raise
        counts.update({d.code for d in mapped.diagnostics.reported if "gpu" in d.code})
    results = run_all(on_cpu, Build("batch", optimize=False)), run_on_oracle(on_gpu, "sm_90")
    return counts, [
        f"seed {seed}, {call.kind} call: {problem}{program}"
        for (seed, program), *effects in zip(programs.items(), *results, strict=True)
        for call, wanted, got in zip(program.calls, *effects, strict=True)
        if (problem := wanted.failure or difference(wanted, got, exact_code=True))
    ]


def main(first: int, end: int) -> int:
    total = Counter(disagreements=0)
    for start in range(first, end, _BATCH):
        counts, problems = run_batch(range(start, min(start + _BATCH, end)))
        total.update(counts, disagreements=len(problems))
        print(*problems, f"up to seed {start + _BATCH}: {dict(total)}", sep="\n", flush=True)
    return int(total["disagreements"] > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    sys.exit(main(**vars(parser.parse_args())))
