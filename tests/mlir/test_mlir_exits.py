"""Random nests of loops, branches and regions, with exits and buffers at every depth."""

from itertools import count
from random import Random

import pytest
from differential.programs import Memory

from .test_mlir_numbers import assert_agree, on


class Nest:
    """Each step folds a number of its own into `h`, so the result shows the path taken."""

    def __init__(self, random):
        self.random, self.numbers = random, count(1)

    def condition(self):
        return f"(h >> {self.random.randrange(3, 9)}) % {self.random.randrange(2, 5)} == 0"

    def body(self, depth, exits, buffer):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            n = next(self.numbers)
            lines.append(f"h = h * 31 + {n} + {buffer}.at(0);")
            if self.random.random() < 0.3:
                lines.append(f"u32 [2] b{n} {{h}};")
                buffer = f"b{n}"
            if depth:
                lines.append(self.compound(n, depth - 1, exits, buffer))
        return " ".join(lines)

    def arm(self, depth, exits, buffer):
        exit = self.random.choice([*exits, "", ""]).format(buffer)
        return f"{{ {self.body(depth, exits, buffer)} {exit} }}"

    def compound(self, n, depth, exits, buffer):
        kind = self.random.choice(["if", "if", "else", "else", "foreach", "while", "parallel"])
        if kind in ("foreach", "while"):
            body = self.body(depth, list(dict.fromkeys([*exits, "break;", "continue;"])), buffer)
            if kind == "while":
                return f"mutable int w{n}; while (w{n}++ < 3) {{ {body} }}"
            return f"foreach i{n} in [3] {{ {body} }}"
        if kind == "parallel" and "yield;" not in exits:
            body = self.body(depth, ["yield;"], buffer)
            region = f"parallel p by 2 {{ u32 h = x.at(p); {body} x.at(p) = h; }}"
            return f"{region} h += x.at(0) ^ x.at(1);"
        otherwise = f"else {self.arm(depth, exits, buffer)}" * (kind == "else")
        return f"if ({self.condition()}) {self.arm(depth, exits, buffer)} {otherwise}"


def program(seed):
    body = Nest(Random(seed)).body(3, ["{{ x.at(0) = h; return {}; }}"], "first")
    source = f"""__co__ auto kernel(u32 [2] x) {{
      u32 h = x.at(0); u32 [2] first {{7}}; {body} x.at(1) = h; return first;
    }}"""
    return source, [on(Memory("u32", [977 * n, n])) for n in range(6)]


@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 100), marks=pytest.mark.slow)])
def test_every_path_agrees_and_frees_its_buffers(seeds):
    assert_agree(map(program, seeds))
