"""The one table of scalar types. It needs no xDSL, so that a cached kernel loads without it."""

from typing import NamedTuple


class FloatFormat(NamedTuple):
    """A format that `saturates` converts all beyond its largest value to that value."""

    precision: int
    least_exponent: int
    largest: float
    saturates: bool = False


class ScalarRow(NamedTuple):
    """`cpp` is empty where C++ has no such type of its own, and `choreo.h` supplies it."""

    name: str
    mlir: str
    bytes: int
    numpy: str
    dlpack_code: int
    format: FloatFormat | None = None
    cpp: str = ""
    aliases: tuple[str, ...] = ()


def _integer(bits: int, *, signed: bool, cpp: str = "", aliases: tuple[str, ...] = ()) -> ScalarRow:
    sign, numpy = ("s", "int") if signed else ("u", "uint")
    names = f"{sign}{bits}", f"{sign}i{bits}"
    return ScalarRow(*names, bits // 8, f"{numpy}{bits}", int(not signed), None, cpp, aliases)


_E4M3 = FloatFormat(4, -6, 448.0, saturates=True)
_E5M2 = FloatFormat(3, -14, 57344.0, saturates=True)
_HALF = FloatFormat(11, -14, 65504.0)
_BRAIN = FloatFormat(8, -126, (2 - 2.0**-7) * 2.0**127)
_SINGLE = FloatFormat(24, -126, (2 - 2.0**-23) * 2.0**127)
_DOUBLE = FloatFormat(53, -1022, (2 - 2.0**-52) * 2.0**1023)

ROWS = {
    row.name: row
    for row in (
        ScalarRow("bool", "i1", 1, "bool", 6, cpp="bool"),
        _integer(8, signed=False),
        _integer(16, signed=False),
        _integer(32, signed=False, cpp="unsigned"),
        _integer(64, signed=False),
        _integer(8, signed=True),
        _integer(16, signed=True),
        _integer(32, signed=True, cpp="int", aliases=("int",)),
        _integer(64, signed=True),
        ScalarRow("f8_e4m3", "f8E4M3FN", 1, "float8_e4m3fn", 10, _E4M3, aliases=("f8",)),
        ScalarRow("f8_e5m2", "f8E5M2", 1, "float8_e5m2", 12, _E5M2),
        ScalarRow("f16", "f16", 2, "float16", 2, _HALF, aliases=("half",)),
        ScalarRow("bf16", "bf16", 2, "bfloat16", 4, _BRAIN, aliases=("bfp16",)),
        ScalarRow("f32", "f32", 4, "float32", 2, _SINGLE, "float", ("float", "tf32")),
        ScalarRow("f64", "f64", 8, "float64", 2, _DOUBLE, "double", ("double",)),
    )
}
