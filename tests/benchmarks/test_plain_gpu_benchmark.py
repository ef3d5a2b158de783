"""The benchmark of plain GPU kernels, on CPU tensors and with a clock that is made up."""

import choreo.jit
import pytest

pytest.importorskip("torch")

from benchmarks.gpu import plain


def test_each_kernel_agrees_with_its_peer():
    kernels = choreo.jit.load(plain.KERNELS, optimize=False)
    jobs = list(plain.jobs(side=70, inner=40, device="cpu"))
    assert [job.name for job in jobs] == list(kernels)
    for job in jobs:
        found = plain.contestants(job, kernels[job.name], with_triton=False)
        assert ("cudaMemcpy" in found) == job.streams


def test_a_wrong_result_is_not_timed():
    with pytest.raises(AssertionError):
        plain.contestants(next(plain.jobs(8, 8, "cpu")), lambda *_: None, with_triton=False)


def test_the_best_setting_of_a_peer_counts():
    calls = {
        "Choreo": [lambda: 0.004],
        "PyTorch": [lambda: 0.005],
        "Triton": [lambda: 1, lambda: 0.002],
    }
    seconds = plain.measure(calls, timer=lambda call: call, runs=3)
    assert (
        plain.row(next(plain.jobs(1, 1, "cpu")), seconds)
        == "| add | 4.000 | 1.25 | 0.50 (below 0.9) |  |"
    )
