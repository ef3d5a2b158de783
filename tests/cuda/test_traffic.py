"""Plain kernels give NumPy's results, and cost on the oracle about the least that they could."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from choreo.tools.options import Options
from differential.native import Translation
from differential.programs import Call, Memory, Span

from .emulation import translated
from .generated import run_on_oracle
from .programs import ROOT

_FILES = (ROOT / "benchmarks/gpu/plain.co", Path(__file__).with_name("spellings.co"))
_SOURCES = {
    found[1]: found[0]
    for path in _FILES
    for found in re.finditer(r"^__co__ void (\w+).*?^}\n", path.read_text(), re.M | re.S)
}
_SIDE = 256
_MATRIX, _ROW = (_SIDE // 2, _SIDE), (_SIDE,)


class Case(NamedTuple):
    """`reads` is how often each sector must be fetched on average, as blocks share no loads."""

    name: str
    shapes: list[tuple[int, ...]]
    expected: Callable[..., np.ndarray]
    reads: float = 1
    is_in_place: bool = False


def _softmax(x: np.ndarray) -> np.ndarray:
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def _rms_norm(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * weight


_CASES = [
    Case("add", [_MATRIX] * 2, np.add),
    Case("add", [(99, 101)] * 2, np.add),
    Case("add", [_MATRIX] * 2, np.add, is_in_place=True),
    Case("add_by_columns", [_MATRIX] * 2, np.add),
    Case("add_as_in_cuda", [(10001,)] * 2, np.add),
    Case("add_in_two_blocks", [_MATRIX] * 2, np.add),
    Case("bias_relu", [_MATRIX, _ROW], lambda x, bias: np.maximum(x + bias, 0), reads=1.5),
    Case("transpose", [_MATRIX], np.transpose),
    Case("transpose", [(136, 200)], np.transpose),
    Case("transpose_by_tiles", [_MATRIX], np.transpose),
    Case("channels_last", [(2, 64, 8, 16)], lambda x: x.transpose(0, 2, 3, 1)),
    Case("softmax", [(8, 4096)], _softmax),
    Case("softmax", [_MATRIX], _softmax, is_in_place=True),
    Case("softmax_through_result", [(24, 512)], _softmax),
    Case("rms_norm", [(8, 2048), (2048,)], _rms_norm, reads=1.42),
    Case("row_sums", [(64, 512)], lambda x: x.sum(1)),
    Case("row_sums_any_order", [(8, 4096)], lambda x: x.sum(1)),
    Case("row_sums_in_result", [(64, 512)], lambda x: x.sum(1)),
    Case("column_sums", [(512, 64)], lambda x: x.sum(0)),
    Case("running_sums", [_MATRIX], lambda x: x.cumsum(1)),
    Case("arg_max", [_MATRIX], lambda x: x.argmax(1)),
    Case("tiled_matmul", [(64, 256), (256, 64)], np.matmul, reads=1.9),
    Case("naive_matmul", [(64, 256), (256, 64)], np.matmul),
    Case("matmul_by_threads", [(64, 256), (256, 64)], np.matmul),
    Case("linear", [(64, 256), (64, 256)], lambda a, w: a @ w.T),
    Case("tiled_linear", [(64, 256), (64, 256)], lambda a, w: a @ w.T),
]


class Outcome(NamedTuple):
    expected: np.ndarray
    actual: np.ndarray
    traffic: dict[str, int]


def _call(case: Case) -> tuple[Call, np.ndarray]:
    """Eighths add up exactly, also in f16."""
    random, elements = np.random.default_rng(0), re.findall(r"(\w+) \[", _SOURCES[case.name])
    inputs = [random.integers(-16, 16, shape) / 8 for shape in case.shapes]
    expected = case.expected(*inputs)
    arrays = [*inputs, np.zeros_like(expected)]
    memories = [Memory(e, a.ravel().tolist()) for e, a in zip(elements, arrays, strict=False)]
    spans = [Span(number, 0, array.shape) for number, array in enumerate(arrays)]
    if case.is_in_place:
        spans[-1] = spans[0]
    return Call("plain", memories, spans), expected


@pytest.fixture(scope="module")
def outcomes(nvcc: str, tmp_path_factory: pytest.TempPathFactory) -> list[Outcome]:
    made, options = list(map(_call, _CASES)), Options(target="cuda", arch="sm_90")
    translations = [
        Translation(
            translated(_SOURCES[name].replace(name, "kernel", 1).encode(), "f.co", options)[0],
            [call for case, (call, _) in zip(_CASES, made, strict=True) if case.name == name],
            None,
        )
        for name in dict.fromkeys(case.name for case in _CASES)
    ]
    log = tmp_path_factory.mktemp("traffic") / "launches.json"
    with patch.dict(os.environ, ORACLE_TRAFFIC=str(log)):
        effects = [each for calls in run_on_oracle(translations, "sm_90") for each in calls]
    assert [each.failure for each in effects] == [None] * len(made)
    launches = map(json.loads, log.read_text().splitlines())
    return [
        Outcome(expected, np.reshape(done.memories[call.arguments[-1].memory], expected.shape), t)
        for (call, expected), done, t in zip(made, effects, launches, strict=True)
    ]


def test_plain_kernels(outcomes: list[Outcome], subtests: pytest.Subtests) -> None:
    for case, (expected, actual, traffic) in zip(_CASES, outcomes, strict=True):
        with subtests.test(case.name, shape=case.shapes[0], in_place=case.is_in_place):
            np.testing.assert_allclose(actual, expected, rtol=1e-5)
            assert traffic["sectors"] <= 1.1 * case.reads * traffic["least_sectors"]
            assert traffic["wide_bytes"] >= 0.95 * traffic["global_bytes"]
            assert traffic["bank_conflicts"] == traffic["local_bytes"] == 0
