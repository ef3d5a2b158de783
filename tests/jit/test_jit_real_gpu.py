"""For a machine with a GPU: `make test-gpu`. It has real PyTorch in place of the stand-ins."""

import numpy as np
import pytest
import torch
from choreo import jit
from torch.testing import assert_close

from .oracle_gpu import KERNELS
from .test_jit_gpu import QUEUED

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def k():
    return jit.load(KERNELS)


def as_tensor(values: np.ndarray) -> torch.Tensor:
    bits = torch.from_numpy(values.view(f"int{8 * values.itemsize}").copy())
    return bits.view(getattr(torch, values.dtype.name))


@pytest.mark.parametrize("name", QUEUED)
def test_a_call_and_its_replay_agree_with_the_cpu(k, name: str) -> None:
    on_cpu = list(map(as_tensor, QUEUED[name]))
    direct, captured = ([each.cuda() for each in on_cpu] for _ in range(2))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = k[name](*captured)
    graph.replay()
    wanted = k[name](*on_cpu)
    for arguments, result in ((captured, replayed), (direct, k[name](*direct))):
        assert_close(arguments, on_cpu, check_device=False)
        if wanted is not None:
            assert_close(result, as_tensor(wanted).cuda())
    jit.synchronize()


def test_a_failed_check_is_raised(k) -> None:
    k.positive(-torch.ones(1000, device="cuda"))
    with pytest.raises(jit.CheckError, match="not positive"):
        jit.synchronize()
    jit.synchronize()


def test_a_custom_op(k) -> None:
    op = jit.custom_op("choreo_tests::normalised", k.normalised)
    x = torch.rand(5, 70, device="cuda")
    torch.library.opcheck(op, (x,))
    assert_close(torch.compile(lambda x: op(x) + 1, fullgraph=True)(x), op(x) + 1)


def test_cupy(k) -> None:
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1000, dtype="f")
        assert k.add(x, x).tolist() == (x + x).tolist()
