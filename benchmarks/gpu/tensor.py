"""Times the tensor-core kernels on Hopper against cuBLAS, cuBLASLt and attention in PyTorch."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from .run import parse_times

HERE = Path(__file__).parent
AIMS = {"gemm": 0.95, "gemm_plain": 0.95, "gemm_fp8_scaled": 0.8, "attention": 0.95}
"""The share of its peer's speed that each kernel should reach on an H100."""
VARIANTS = ("--pipeline=3", "--no-persistent", "--band=0", "--multicast", "--multicast --band=32")
"""What a tuner might add to `--pipeline` for the plain GEMM."""
_CALLS_PER_TIMING = 10


def source(heads: int) -> str:
    kernels = ((HERE.parent / "tensor_kernels" / f"{name}.co").read_text() for name in AIMS)
    parts = (f"{text}#undef SLOTS\n" for text in kernels)
    headers = (f"#include <{name}>\n" for name in ("chrono", "functional", "map", "random"))
    main = (HERE / "tensor_main.co").read_text()
    return "".join([*headers, *parts, f"constexpr int HEAD_COUNT = {heads};\n", main])


def _peers(name: str, n: int, heads: int) -> list[Callable[[], object]]:
    """Every way that PyTorch has to do the job. The fastest counts."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    if name == "attention":
        q, k, v = torch.randn(3, 1, n, heads, 128, device="cuda").bfloat16().transpose(2, 3)

        def attend(backend: SDPBackend) -> object:
            with sdpa_kernel(backend):
                return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

        backends = SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION
        return [lambda backend=backend: attend(backend) for backend in backends]
    a, b, c = torch.randn(3, n, n, device="cuda").half()
    if name in ("gemm", "gemm_plain"):
        return [lambda: torch.mm(a, b.T, out=c)]
    a, b, one = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    return [
        lambda fast=fast: torch._scaled_mm(a, b.T, one, one, out_dtype=c.dtype, use_fast_accum=fast)
        for fast in (False, True)
    ]


def peer_times(jobs: Sequence[str], heads: int, runs: int) -> dict[str, float]:
    """On the GPU's clock, with calls back to back, so that Python costs the peer nothing."""
    if not find_spec("torch"):
        return {}
    import torch

    def timed(call: Callable[[], object]) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        call()
        start.record()
        for _ in range(_CALLS_PER_TIMING):
            call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / _CALLS_PER_TIMING

    def best(name: str, size: str) -> float:
        calls = _peers(name, int(size), heads)
        return min(statistics.median(timed(call) for _ in range(runs)) for call in calls)

    return {job: best(*job.split(":")) for job in jobs if torch.cuda.is_available()}


def table(ours: Mapping[str, float], peers: Mapping[str, float], heads: int) -> str:
    rows = ["| Kernel | Size | ms | TFLOP/s | Speed against the peer |", "|---" * 5 + "|"]
    for row, seconds in ours.items():
        job, *flags = row.split()
        name, size = job.split(":")
        flops = 2 * int(size) ** 2 * (128 * heads if name == "attention" else int(size))
        against = ""
        if job in peers:
            ratio = peers[job] / seconds
            against = f"{ratio:.2f}" + f" (below {AIMS[name]})" * (ratio < AIMS[name])
        rate = flops / seconds / 1e12
        label = " ".join([name, *flags])
        rows.append(f"| {label} | {size} | {1e3 * seconds:.3f} | {rate:.0f} | {against} |")
    return "\n".join(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", choices=AIMS, nargs="+", default=list(AIMS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[4096, 8192])
    parser.add_argument("--heads", type=int, default=32)
    parser.add_argument("--runs", type=int, default=21)
    given = parser.parse_args()
    if any(size < 1 or size % 128 for size in given.sizes) or min(given.heads, given.runs) < 1:
        parser.error("sizes are multiples of 128, and the heads and runs at least 1")
    jobs = [f"{name}:{size}" for name in given.kernels for size in given.sizes]
    plain = [job for job in jobs if job.startswith("gemm_plain:")]
    ours: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "tensor.co")).write_text(source(given.heads))
        for flags, chosen in {"": jobs, **dict.fromkeys(VARIANTS if plain else (), plain)}.items():
            choreo = [Path(sys.executable).with_name("choreo"), "run", "--target=cuda"]
            command = [
                *choreo,
                "--arch=sm_90",
                "--pipeline",
                *flags.split(),
                program,
                "--",
                str(given.runs),
                *chosen,
            ]
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
            if done.returncode:
                return 1
            ours |= {f"{job} {flags}": seconds for job, seconds in parse_times(done.stdout).items()}
    peers = peer_times(jobs, given.heads, given.runs)
    print(table(ours, peers, given.heads))
    if not peers:
        print("PyTorch is not installed, or sees no GPU.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
