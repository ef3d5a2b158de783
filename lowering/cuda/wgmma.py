"""The inline PTX of one `wgmma`, which must spell out every register of its sums."""

from typing import NamedTuple

from choreo_dialect.scalar_table import ROWS

_PTX_TYPES = {"f32": "tf32", "f8_e4m3": "e4m3", "f8_e5m2": "e5m2"}


class Wgmma(NamedTuple):
    """Types go by their Choreo names. An operand is `across` if its rows run across K."""

    n: int
    a: str
    b: str
    takes_registers: bool
    a_across: bool
    b_across: bool
    is_sparse: bool

    @property
    def name(self) -> str:
        form = ("r" if self.takes_registers else "t" if self.a_across else "n") + "nt"[
            self.b_across
        ]
        return f"co_wgmma_n{self.n}_{self.a}_{self.b}_{form}{'_sparse' * self.is_sparse}"

    def definition(self) -> list[str]:
        row, count = ROWS[self.a], self.n // 2
        sum, constraint = ("float", "+f") if row.format else ("int", "+r")
        types = ".".join(_PTX_TYPES.get(name, name) for name in (self.a, self.b))
        depth = (64 if self.is_sparse else 32) // row.bytes
        shape = f"m64n{self.n}k{depth}.{'f32' if row.format else 's32'}.{types}"
        inputs = [f'"r"(a[{n}])' for n in range(4)] if self.takes_registers else ['"l"(a)']
        a = ", ".join(f"%{count + n}" for n in range(len(inputs)))
        operands = [f"{{{a}}}" if self.takes_registers else a, f"%{count + len(inputs)}"]
        operands += [f"%{count + len(inputs) + 1}", "0"] * self.is_sparse + ["adds"]
        inputs += ['"l"(b)', *['"r"(positions)'] * self.is_sparse, '"r"(adds)']
        last = count + len(inputs) - 1
        operands += ["1", "1"] if row.format else []  # the signs of A and B
        if row.bytes == 2:
            majors = (self.a_across, self.b_across)[self.takes_registers :]
            operands += (str(int(across)) for across in majors)
        parameter = "const unsigned (&a)[4]" if self.takes_registers else "unsigned long long a"
        sums = _in_lines([f"%{n}" for n in range(count)], 16)
        outputs = _in_lines([f'"{constraint}"(d[{n}])' for n in range(count)], 8)
        return [
            f"struct {self.name} {{",
            f"  static constexpr int columns = {self.n};",
            f"  static constexpr bool takes_registers = {str(self.takes_registers).lower()};",
            f"  static CHOREO_DEVICE void run(int adds, {sum}* d, {parameter},",
            f"      unsigned long long b{', unsigned positions' * self.is_sparse}) {{",
            f'    asm volatile("{{ .reg .pred adds; setp.ne.b32 adds, %{last}, 0;"',
            f'      " wgmma.mma_async{".sp" * self.is_sparse}.sync.aligned.{shape} {{"',
            *(f'      "{line}"' for line in sums),
            f'      "}}, {", ".join(operands)}; }}" :',
            *(f"      {line}" for line in outputs),
            f'      : {", ".join(inputs)} : "memory");',
            "  }",
            "};",
        ]


def _in_lines(items: list[str], each: int) -> list[str]:
    lines = [", ".join(items[start : start + each]) for start in range(0, len(items), each)]
    return [*(line + "," for line in lines[:-1]), lines[-1]]
