"""The C++ compiler's flags decide what CPU code is tuned for."""

import platform

import pytest
from choreo.targets.processor import Processor
from choreo.tools.driver import Compilation
from choreo.tools.options import Options

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's flags")

SUM = b"""__co__ f32 total(f32 [4096] x) {
  f32 sum = 0;
  foreach i in [4096] : vectorize(i, 8) sum += x.at(i);
  return sum;
}"""


@pytest.mark.parametrize("product", ["source", "program"])
@pytest.mark.parametrize(
    ("flags", "width", "registers"),
    [
        ("-march=x86-64", 16, 16),
        ("-march=haswell", 32, 16),
        ("-march=skylake-avx512", 32, 32),
        ("-march=skylake-avx512 -mprefer-vector-width=512", 64, 32),
        ("-march=icelake-server -mprefer-vector-width=256", 32, 32),
    ],
)
def test_vectors_follow_the_flags(product, flags, width, registers, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", flags)
    compilation = Compilation(SUM, "total.co", Options(product=product))
    assert compilation.processor[:2] == (width, registers)
    assert f"[{width}]".encode() in compilation.translate()  # four vectors of partial sums


def test_a_translation_without_flags_is_the_same_everywhere(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-g")
    assert Compilation(SUM, "total.co").processor == Processor()
