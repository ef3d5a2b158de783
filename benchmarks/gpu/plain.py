"""Times the kernels of plain.co against PyTorch, Triton and a copy, on the same tensors."""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import choreo.jit
import torch
from torch import Tensor

KERNELS = Path(__file__).with_name("plain.co")
_CALLS_PER_GRAPH = 10

Call = Callable[[], object]
Timer = Callable[[Call], Callable[[], float]]
"""Prepares a call, and gives a function that measures its seconds."""


class Job(NamedTuple):
    """`in_torch` takes the inputs and then the result, as the kernel does."""

    name: str
    inputs: Sequence[Tensor]
    result: Tensor
    in_torch: Callable[..., Tensor]
    aim: float | None = 0.9
    """The share of the faster peer's speed, and for a streaming kernel also of a copy's."""
    streams: bool = True


def jobs(side: int, inner: int, device: str) -> Iterator[Job]:
    x, other, y = torch.randn(3, side, side, device=device)
    vector, sums = torch.randn(2, side, device=device)
    yield Job("add", (x, other), y, lambda a, b, y: torch.add(a, b, out=y))
    halves = x.half(), vector.half()
    yield Job("bias_relu", halves, y.half(), lambda x, b, y: torch.add(x, b, out=y).relu_())
    yield Job("transpose", (x,), y, lambda x, y: y.copy_(x.T))
    yield Job("softmax", (x,), y, lambda x, y: torch.softmax(x, 1, out=y))
    yield Job("rms_norm", (x, vector), y, lambda x, w, y: torch.rms_norm(x, (side,), w, 1e-6))
    for name, axis in (("row_sums", 1), ("row_sums_any_order", 1), ("column_sums", 0)):
        yield Job(name, (x,), sums, lambda x, y, axis=axis: torch.sum(x, axis, out=y))
    a, b, c = torch.randn(3, inner, inner, device=device)
    for name, aim in (("tiled_matmul", 0.5), ("naive_matmul", None)):
        yield Job(name, (a, b), c, lambda a, b, c: torch.mm(a, b, out=c), aim, streams=False)


def contestants(
    job: Job, kernel: Callable[..., object], with_triton: bool
) -> dict[str, list[Call]]:
    """Each with its settings. All but the copy have been checked against PyTorch."""
    tensors = (*job.inputs, job.result)
    expected = job.in_torch(*tensors).clone()
    found: dict[str, list[Call]] = {"Choreo": [partial(kernel, *tensors)]}
    if with_triton:
        from . import triton_peers

        if settings := getattr(triton_peers, job.name, None):
            found["Triton"] = settings(*tensors)
    for call in (call for calls in found.values() for call in calls):
        job.result.fill_(float("nan"))
        call()
        tolerance = 1e-4 * float(expected.abs().max())
        torch.testing.assert_close(job.result, expected, rtol=1e-3, atol=tolerance)
    found["PyTorch"] = [partial(job.in_torch, *tensors)]
    if job.streams:  # A copy that moves as many bytes in all.
        half = sum(tensor.nbytes for tensor in tensors) // 2
        source, destination = torch.ones(2, half, dtype=torch.uint8, device=job.result.device)
        found["cudaMemcpy"] = [partial(destination.copy_, source)]
    return found


def graph_timer(call: Call) -> Callable[[], float]:
    """On the GPU's clock, and from a graph, so that Python costs no contestant anything."""
    graph = torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        for _ in range(_CALLS_PER_GRAPH):
            call()

    def seconds() -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / _CALLS_PER_GRAPH

    return seconds


def measure(calls: Mapping[str, Sequence[Call]], timer: Timer, runs: int) -> dict[str, float]:
    """The median seconds of each contestant's best setting. They take turns."""
    timers = [(name, timer(call)) for name, settings in calls.items() for call in settings]
    rounds = [[seconds() for _, seconds in timers] for _ in range(runs)]
    medians = list(zip(timers, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    return {name: min(time for (each, _), time in medians if each == name) for name in calls}


def row(job: Job, seconds: Mapping[str, float]) -> str:
    def ratio(peer: str) -> str:
        if peer not in seconds:
            return ""
        speed = seconds[peer] / seconds["Choreo"]
        return f"{speed:.2f}" + f" (below {job.aim})" * (speed < (job.aim or 0))

    ratios = " | ".join(map(ratio, ("PyTorch", "Triton", "cudaMemcpy")))
    return f"| {job.name} | {1e3 * seconds['Choreo']:.3f} | {ratios} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8192, help="of the matrices that stream")
    parser.add_argument("--inner", type=int, default=4096, help="the side of a product's matrices")
    parser.add_argument("--runs", type=int, default=21)
    given = parser.parse_args()
    if min(given.side, given.inner, given.runs) < 1:
        parser.error("the sides and the runs must be at least 1")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    torch.set_float32_matmul_precision("highest")
    kernels, with_triton = choreo.jit.load(KERNELS), find_spec("triton") is not None
    print(f"Speed on {torch.cuda.get_device_name()}, against each peer\n")
    print("| Kernel | ms | PyTorch | Triton | cudaMemcpy |\n" + "|---" * 5 + "|")
    for job in jobs(given.side, given.inner, "cuda"):
        calls = contestants(job, kernels[job.name], with_triton)
        print(row(job, measure(calls, graph_timer, given.runs)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
