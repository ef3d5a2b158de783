"""The benchmark kernels are right at small, awkward sizes, and the report judges correctly."""

import math
import os
from functools import partial
from itertools import groupby

import numpy as np
import pytest
from choreo import jit
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.options import Options

from benchmarks import report
from benchmarks.families import FAMILIES, KERNELS, basics
from benchmarks.processes import long_program
from benchmarks.settings import Setting
from benchmarks.suite import FOLDER, SHAPES, WrongResult
from benchmarks.targets import cost_of_checks
from benchmarks.timing import interleaved


def _case(family, shapes):
    is_quick = shapes == "symbolic" and family is basics.FAMILY
    marks = [] if is_quick else [pytest.mark.slow]
    return pytest.param(family, shapes, marks=marks, id=f"{family.name}-{shapes}")


@pytest.mark.parametrize(("family", "shapes"), [_case(f, s) for f in FAMILIES for s in SHAPES])
def test_kernels_agree_with_numpy(family, shapes):
    sizes = family.small if shapes == "static" else {}
    kernels = [kernel for kernel in family.kernels if shapes in kernel.shapes]
    for defines, group in groupby(kernels, lambda kernel: kernel.defines):
        sharing = list(group)
        source = "".join(path.read_text() for path in dict.fromkeys(k.path for k in sharing))
        module = jit.compile(source, defines={**sizes, **defines})
        for kernel in sharing:
            arguments = kernel.arguments(family.small)
            expected = kernel.expected(arguments)
            kernel.verify("Choreo", kernel.call_in(module, arguments), arguments[-1], expected)


def test_every_kernel_file_is_measured_and_names_are_unique():
    assert set((FOLDER / "kernels").glob("*.co")) == {kernel.path for kernel in KERNELS.values()}
    assert len(KERNELS) == sum(len(family.kernels) for family in FAMILIES)


def test_numpy_gelu_agrees_with_erf():
    x = np.linspace(-6, 6, 400, dtype=np.float32).reshape(40, 10)
    y = np.empty_like(x)
    basics.gelu(x, y)
    exact = [v * (1 + math.erf(v / math.sqrt(2))) / 2 for v in x.ravel().tolist()]
    np.testing.assert_allclose(y.ravel(), exact, atol=2e-6)


@pytest.mark.parametrize("name", ["add", "softmax"])
def test_an_unwritten_element_is_a_wrong_result(name):
    kernel = KERNELS[name]
    arguments = kernel.arguments(basics.FAMILY.small)
    output, expected = arguments[-1], kernel.expected(arguments)
    output[...] = expected  # as an earlier contestant leaves it

    def all_but_the_last():
        output.flat[:-1] = expected.flat[:-1]

    with pytest.raises(WrongResult, match=r"gives nan at \(69, 1100\)"):
        kernel.verify("Choreo", all_but_the_last, output, expected)


def test_the_translated_programs_have_their_stated_lengths_and_no_warnings():
    fifty, long = (FOLDER / "programs" / "fifty_lines.co").read_text(), long_program(30)
    assert fifty.count("\n") == 50
    assert sum(long.count(word) for word in (";", "if (", "parallel", "foreach")) == 31
    for source in (fifty, long):
        assert compile_with(source.encode(), "a.co", Options(), Compilation.check)[1] == ""


def test_ratios_take_the_faster_peer_and_misses_are_bold():
    add = {"static": 1, "symbolic": 2, "unchecked": 1.9, "Halide": 8, "NumPy": 4, "memcpy": 1}
    results = {Setting("avx2", 2): {KERNELS["add"]: add}}
    _, _, *lines = report.family_table(basics.FAMILY, results).splitlines()
    cells = [line.split("|")[-2].strip() for line in lines]
    del cells[1]
    assert cells == ["AVX2, 2 threads", "4.00 / 2.00", "1.00 / **0.50**", "2.83"]
    (checks,) = cost_of_checks(results)
    assert checks.measured.startswith("1.05x") and "missed" in report.target_table([checks])


def test_a_setting_reaches_the_libraries_of_its_processes(monkeypatch):
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "512")
    with Setting("avx2", 3).processes() as pool:
        names = ("OMP_NUM_THREADS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
        assert list(pool.map(os.getenv, names)) == ["3", "Haswell", None]
    assert os.environ["OPENBLAS_L2_SIZE"] == "512"


def test_contestants_take_turns_at_going_first():
    order = []
    interleaved({name: partial(order.append, name) for name in "abc"}, rounds=2)
    assert "".join(name for name, _ in groupby(order)) == "abcbca"


def test_only_the_text_between_the_markers_is_rewritten():
    page = (FOLDER.parent / "docs" / "performance.md").read_text()
    written = report.between_markers(page, "new")
    assert written.startswith(page.partition(report.BEGIN)[0])
    assert written.endswith(f"{report.BEGIN}\nnew\n{report.END}{page.partition(report.END)[2]}")
    with pytest.raises(ValueError, match="needs the lines"):
        report.between_markers("no markers", "new")
