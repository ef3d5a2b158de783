"""The benchmark kernels are right at small, awkward sizes, and the report judges correctly."""

import math
from functools import partial
from itertools import groupby

import numpy as np
import pytest
from choreo import jit
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.options import Options

from benchmarks import numpy_peers, report
from benchmarks.processes import long_program
from benchmarks.suite import FOLDER, KERNELS, WrongResult
from benchmarks.targets import Result, kernel_targets
from benchmarks.timing import interleaved

BY_NAME = {kernel.name: kernel for kernel in KERNELS}
# No tile divides these, and most exceed one tile.
SMALL = {"M": 70, "N": 1101, "K": 530, "V": 9, "B": 2, "C": 5, "H": 9, "W": 21, "F": 67}
SMALL |= {"C2": 10, "PH": 11, "PW": 23, "QH": 4, "QW": 10, "OH": 7, "OW": 19}


@pytest.mark.parametrize("defines", [SMALL, {}], ids=["static", "symbolic"])
def test_kernels_agree_with_numpy(defines):
    module = jit.compile("".join(kernel.path.read_text() for kernel in KERNELS), defines=defines)
    for kernel in KERNELS:
        function, arguments = getattr(module, kernel.name), kernel.arguments(SMALL)
        expected = kernel.expected(arguments)
        kernel.verify("Choreo", partial(function, *arguments), arguments[-1], expected)


def test_every_kernel_file_is_measured():
    assert {path.stem for path in (FOLDER / "kernels").glob("*.co")} == set(BY_NAME)


def test_numpy_gelu_agrees_with_erf():
    x = np.linspace(-6, 6, 400, dtype=np.float32).reshape(40, 10)
    y = np.empty_like(x)
    numpy_peers.gelu(x, y)
    exact = [v * (1 + math.erf(v / math.sqrt(2))) / 2 for v in x.ravel().tolist()]
    np.testing.assert_allclose(y.ravel(), exact, atol=2e-6)


@pytest.mark.parametrize("name", ["add", "softmax"])
def test_an_unwritten_element_is_a_wrong_result(name):
    kernel = BY_NAME[name]
    arguments = kernel.arguments(SMALL)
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


def test_targets_take_the_worse_shapes_and_the_faster_peer():
    add = {"static": 1, "symbolic": 2, "unchecked": 1.9, "Halide": 8, "NumPy": 4, "memcpy": 1}
    sgemm = {"static": 1, "symbolic": 1, "NumPy": 0.92}
    targets = list(kernel_targets([Result(BY_NAME["add"], add), Result(BY_NAME["sgemm"], sgemm)]))
    assert [(target.measured.split(" (")[0], target.met) for target in targets] == [
        ("add 0.50x", False),
        ("add 2.00x", True),
        ("2.83x", True),
        ("sgemm 0.92x", True),
        ("1.05x", False),
    ]
    assert report.target_table(targets).count("| missed |") == 2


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
