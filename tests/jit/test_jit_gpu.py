"""Calls with arrays on a GPU. The oracle runs them, and stand_ins.py plays PyTorch and CuPy.

Each test has a non-blocking stream as the current one. The oracle leaves work there undone until
something waits for it, so work on a wrong stream gives wrong numbers.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from choreo import jit
from numpy.testing import assert_allclose, assert_array_equal
from oracle.needs import need

from . import oracle_gpu
from .stand_ins import Array, CudaError, cupy_on, torch_on


@pytest.fixture(scope="module")
def gpu():
    need("nvcc")
    with pytest.MonkeyPatch.context() as patch:
        yield oracle_gpu.install(patch)


@pytest.fixture(scope="module")
def k(gpu):
    return oracle_gpu.load_kernels()


@pytest.fixture
def tensor(gpu):
    with gpu.new_stream():
        yield sys.modules["torch"].Tensor.of
    jit.synchronize()


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).integers(1, 9, shape).astype(np.float32)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


QUEUED = {
    "add": (floats(300), floats(300)),
    "normalised": (floats(5, 70),),
    "framed": (floats(70, 130),),
    "assign": (floats(5000), floats(5000) + 1),
    "scanned": (floats(40), floats(1)),
    "append": (floats(3, 300), floats(300), ints(1)),
    "gather": (floats(9), ints(8, 0, 3)),
    "demanding": (ints(3, 200),),
    "by_tma": (floats(20, 64).astype(np.float16),),
    "on_streams": (floats(7),),
    "squares": (floats(9).astype(ml_dtypes.bfloat16),),
}


def assert_as_on_cpu(function, values, arrays, result, *numbers) -> None:
    copies = [each.copy() for each in values]
    wanted = function(*copies, *numbers)
    if isinstance(wanted, np.ndarray):
        assert type(result) is type(arrays[0]) and result.dtype == wanted.dtype
        assert_allclose(result.numpy().astype(float), wanted.astype(float), rtol=1e-6)
    else:
        assert result == wanted
    for array, copy in zip(arrays, copies, strict=True):
        assert_array_equal(array.numpy(), copy)


@pytest.mark.parametrize("name", QUEUED)
def test_a_call_only_queues_kernels(gpu, k, tensor, name: str) -> None:
    k[name](*map(tensor, QUEUED[name]))  # It fills the allocator's cache.
    unused, arrays = gpu.live_bytes, list(map(tensor, QUEUED[name]))
    before = gpu.calls("waits", "allocations", "transfers")
    result = k[name](*arrays)
    assert gpu.calls("waits", "allocations", "transfers") == before
    assert_as_on_cpu(k[name], QUEUED[name], arrays, result)
    del arrays, result
    assert gpu.live_bytes == unused


@pytest.mark.parametrize("name", QUEUED)
def test_a_graph_replays_a_call(gpu, k, tensor, name: str) -> None:
    arrays = [tensor(np.zeros_like(each)) for each in QUEUED[name]]
    with gpu.graph() as replay:
        result = k[name](*arrays)
    for _ in range(2):
        for array, values in zip(arrays, QUEUED[name], strict=True):
            array.assign(values)
        replay()
        assert_as_on_cpu(k[name], QUEUED[name], arrays, result)


def test_the_oracle_refuses_what_a_capture_refuses(gpu, tensor) -> None:
    x = tensor(floats(1))
    for forbidden in (
        lambda: gpu.made_by("cudaMalloc", 4),
        lambda: gpu.made_by("cudaHostAlloc", 4, 0),
        lambda: gpu.call("cudaFree", None),
        lambda: gpu.call("cudaMemcpy", None, None, 0, 0),
        lambda: gpu.call("cudaStreamSynchronize", None),
        lambda: gpu.call("cudaDeviceSynchronize"),
        x.__dlpack__,  # which makes the legacy stream wait
    ):
        with pytest.raises(CudaError, match="Invalidated"), gpu.graph():  # noqa: SIM117
            with pytest.raises(CudaError, match="StreamCapture"):
                forbidden()


@pytest.mark.parametrize(
    ("name", "values"), [("checksum", (floats(9), ints(1, 8))), ("through_host", (floats(50),))]
)
def test_host_code_gets_elements(gpu, k, tensor, name: str, values) -> None:
    arrays = list(map(tensor, values))
    assert_as_on_cpu(k[name], values, arrays, k[name](*arrays))
    with gpu.graph(), pytest.raises(jit.CheckError, match="cannot be captured in a CUDA graph"):
        k[name](*arrays)


def test_a_host_callee_without_buffers_can_be_captured(gpu, k, tensor) -> None:
    x = tensor(floats(4))
    with gpu.graph() as replay:
        k.with_host_number(x, 3)
    replay()
    assert_as_on_cpu(k.with_host_number, [floats(4)], [x], None, 3)


def test_output_appears_during_the_call(gpu, k, tensor, capfd) -> None:
    k.says(x := tensor([1.5], "f"))
    assert capfd.readouterr().out == "kernel 1.500000\n"
    with gpu.graph(), pytest.raises(jit.CheckError, match="cannot be captured in a CUDA graph"):
        k.says(x)


@pytest.mark.slow
def test_strided_arguments(k, tensor) -> None:
    values = floats(900)
    x = tensor(values)
    k.assign(x.strided(0, [300], [2]), x.strided(899, [300], [-3]))
    values[:600:2] = values[::-3].copy()
    assert_array_equal(x.numpy(), values)


@pytest.mark.slow
def test_tma_takes_the_strides_of_a_slice(k, tensor) -> None:
    values = floats(20, 136).astype(np.float16)
    result = k.by_tma(tensor(values).strided(8, [20, 64], [136, 1]))
    assert_array_equal(result.numpy(), k.by_tma(tensor(values[:, 8:72])).numpy())


def test_an_empty_batch_launches_nothing(gpu, k, tensor) -> None:
    x, launches = tensor(floats(4)).window(0, 0), gpu.calls("launches")
    result = k.add(x, x)
    assert (type(result), result.shape, gpu.calls("launches")) == (type(x), (0,), launches)


def test_overlapping_arguments(k, tensor) -> None:
    x = tensor(np.arange(9000), "f")
    k.assign(x.window(1, 8999), x.window(0, 8999))
    assert_array_equal(x.numpy(), [0, *range(8999)])


def test_8_bit_floats(k, tensor) -> None:
    y = k.squares(tensor([0.5, -3], ml_dtypes.float8_e4m3fn)).numpy()
    assert y.dtype == ml_dtypes.float8_e4m3fn and y.astype(float).tolist() == [0.25, 9]


def test_a_failed_check_is_raised_once(gpu, k, tensor) -> None:
    x, bad = tensor(floats(4)), tensor(ints(0, 4, 4))
    message = r"on_gpu\.co:\d+:\d+: runtime error: index 4 .* \[out-of-bounds\]"
    k.gather(x, bad).numpy()
    launches = gpu.calls("launches")
    with pytest.raises(jit.CheckError, match=message) as raised:
        k.add(x, x)
    assert raised.value.code == "out-of-bounds" and gpu.calls("launches") == launches
    k.gather(x, bad)
    with pytest.raises(jit.CheckError, match=message):
        jit.synchronize()
    with pytest.raises(jit.CheckError, match=message):  # by the call itself, as it waits
        k.checksum(x, bad)
    assert_array_equal(k.gather(x, tensor(ints(3))).numpy(), floats(4)[3:])


def test_failures_of_several_kernels_are_all_reported(k, tensor) -> None:
    x, bad = tensor([-1], "f"), tensor(ints(1))
    k.gather(x, bad), k.positive(x)
    with pytest.raises(jit.CheckError) as raised:
        jit.synchronize()
    text = "\n".join([str(raised.value), *raised.value.__notes__])
    assert "[out-of-bounds]" in text and "not positive" in text


def test_a_check_fails_in_each_replay(gpu, k, tensor) -> None:
    x = tensor([-1], "f")
    k.positive(x), x.numpy()
    with gpu.graph() as replay:  # The failure above must wait, as raising it would synchronise.
        k.positive(x)
    for _ in range(3):
        with pytest.raises(jit.CheckError, match="not positive"):
            jit.synchronize()
        replay()
    with pytest.raises(jit.CheckError, match="not positive"):
        jit.synchronize()
    x.assign([1])
    replay()
    jit.synchronize()


@pytest.mark.parametrize(("blocking", "printed"), [("0", "returned\n"), ("1", "")])
def test_a_failure_ends_the_process_with_an_error(k, tensor, blocking: str, printed: str) -> None:
    k.positive(tensor([1], "f"))  # The child finds it built.
    code = """
import sys, pytest
from jit import oracle_gpu
with oracle_gpu.install(pytest.MonkeyPatch()).new_stream():
    oracle_gpu.load_kernels().positive(sys.modules["torch"].Tensor.of([-1], "f"))
print("returned")
"""
    environment = os.environ | {"CUDA_LAUNCH_BLOCKING": blocking}
    command, tests = [sys.executable, "-c", code], Path(__file__).parents[1]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tests)
    assert (done.returncode, done.stdout) == (1, printed)
    assert done.stderr.count("not positive [assertion]") == 1


def test_stream_parameters(gpu, k, tensor) -> None:
    x, first, second = tensor([1, 2], "f"), gpu.new_stream(), gpu.new_stream()
    waits = gpu.calls("waits")
    assert k.on_streams(x, None, second).numpy().tolist() == [4, 6]
    assert k.on_streams(x, second=second.ptr).numpy().tolist() == [4, 6]
    y = k.on_streams(x, first, second)
    assert gpu.calls("waits") == waits
    with first:
        assert y.key[2] == first.ptr and y.numpy().tolist() == [4, 6]
    with gpu.graph() as replay:
        y = k.on_streams(x, None, second)
    replay()
    assert y.numpy().tolist() == [4, 6]


def test_a_second_device(gpu, k, tensor) -> None:
    with gpu.new_stream(device=1):
        far, launches = tensor(floats(3), device=1), gpu.calls("launches", device=1)[0]
        y = k.add(far, far)
        assert (y.device, gpu.device, gpu.calls("launches", device=1)) == (1, 0, [launches + 1])
        assert_array_equal(y.numpy(), 2 * floats(3))
        k.positive(tensor([0], "f", device=1))
        with pytest.raises(jit.CheckError, match="on cuda:1"):
            jit.synchronize()


def test_mixed_devices_are_refused(k, tensor) -> None:
    near, far = tensor(floats(3)), tensor(floats(3), device=1)
    for a, b, message in (
        (near, far, "`b` is on cuda:1, but `a` is on cuda:0"),
        (near, floats(3), "`b` is on the CPU, but `a` is on cuda:0"),
        (floats(3), far, "`b` is on cuda:1, but `a` is on the CPU"),
    ):
        with pytest.raises(jit.ArgumentError, match=message) as raised:
            k.add(a, b)
        assert raised.value.parameter == "b"


def test_threads_have_their_own_streams(gpu, k, tensor) -> None:
    def work(n: int) -> list[float]:
        with gpu.new_stream():
            x = one = tensor([n], "f")
            for _ in range(20):
                x = k.add(k.gather(x, tensor(ints(0))), one)
            return x.numpy().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [[21 * n] for n in range(8)]


@pytest.mark.parametrize("has_exchange_api", [True, False])
def test_tensors_that_require_a_gradient(gpu, k, monkeypatch, has_exchange_api: bool) -> None:
    monkeypatch.setitem(sys.modules, "torch", torch := torch_on(gpu, has_exchange_api))
    x, weights = torch.Tensor.of([1], "f"), torch.nn.Parameter.of([2], "f")
    with pytest.raises(jit.ArgumentError, match=r"`b` .* requires a gradient"):
        k.add(x, weights)
    torch.records_gradients = False
    k.assign(weights, k.add(x, weights))
    assert weights.numpy().tolist() == [3]


def test_the_allocator_may_raise(gpu, k, tensor, monkeypatch) -> None:
    x = tensor(floats(100, 100))
    used = gpu.live_bytes
    monkeypatch.setattr(gpu, "most_bytes", 1000)
    with pytest.raises(MemoryError, match="CUDA out of memory"):
        k.normalised(x)
    assert gpu.live_bytes == used


def test_cupy(gpu, k, tensor, monkeypatch) -> None:
    monkeypatch.setitem(sys.modules, "cupy", cupy := cupy_on(gpu))
    x, other = cupy.ndarray.of(floats(5, 7)), gpu.new_stream()
    with gpu.graph() as replay:
        y = k.normalised(x)
    replay()
    assert_as_on_cpu(k.normalised, [floats(5, 7)], [x], y)
    x = cupy.ndarray.of([1], "f", device=1)
    assert k.add(x, x).device == 1
    k.assign(x := cupy.ndarray.of([1], "f"), tensor([2], "f"))
    assert x.numpy().tolist() == [2]
    assert k.on_streams(x, other).key[2] == other.ptr


def test_an_array_of_another_library(gpu, k, tensor, monkeypatch) -> None:
    x = type("Other", (Array,), {"gpu": gpu}).of([1, 2], "f")
    assert k.add(x, x).numpy().tolist() == [2, 4]
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(ImportError, match="import torch or cupy"):
        k.add(x, x)


def test_the_card_is_detected(gpu) -> None:
    source = (
        oracle_gpu.KERNELS.read_text().partition("__co__ auto by_tma")[2].partition("__co__")[0]
    )
    source = f"__co__ auto by_tma{source}"
    assert "co_tensor_load" in jit.compile(source).cuda
    assert "co_tensor_load" not in jit.compile(source, arch="sm_86").cuda


def test_a_file_that_only_nvcc_takes(tensor, monkeypatch) -> None:
    source = """
        __device__ int bits(int v) { return __popc(v); }
        namespace inner {
        __co__ void count(s32 [N] x) { parallel i by N x.at(i) = call bits(x.at(i)); }
        }
    """
    jit.compile(source).inner.count(x := tensor(ints(7, 8)))
    assert x.numpy().tolist() == [3, 1]
    with monkeypatch.context() as patch:  # A second load starts no compiler.
        patch.setattr(subprocess, "Popen", None)
        k = jit.compile(source)
    with pytest.raises(jit.CompileError, match="__popc"):
        k.count(ints(1))


def test_a_function_that_only_the_cpu_can_run(k, tensor) -> None:
    k.only_on_cpu(x := np.ones(1, np.float32))
    assert x.tolist() == [2]
    with pytest.raises(
        jit.CompileError, match=r"on_gpu\.co:\d+:\d+: error: `doubled` is host code"
    ):
        k.only_on_cpu(tensor(x))


def test_only_a_call_on_a_gpu_needs_nvcc(tensor, monkeypatch) -> None:
    monkeypatch.setenv("NVCC", "no-such-compiler")
    k = jit.compile("__co__ void clear(s32 [1] x) { x.at(0) = 0; }")
    k.clear(x := ints(1))
    assert x.tolist() == [0]
    with pytest.raises(jit.CompileError, match="cannot find the CUDA compiler"):
        k.clear(tensor(ints(1)))


def test_several_results_have_their_own_types(k, tensor) -> None:
    x = floats(70) - 4
    is_negative, both, length = k.signs(tensor(x))
    assert_array_equal(is_negative.numpy(), x < 0, strict=True)
    assert_array_equal(both.numpy(), np.stack([x, -x]), strict=True)
    assert length == 70
