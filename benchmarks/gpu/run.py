"""Times the kernels of kernels.co against cudaMemcpy, and against PyTorch if it sees the GPU."""

import argparse
import statistics
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

KERNELS = Path(__file__).with_name("kernels.co")
AIM = 0.9
"""The share of cudaMemcpy's bandwidth that the kernels other than SGEMM should reach."""


def parse_times(output: str) -> dict[str, float]:
    return {name: float(seconds) for name, seconds in map(str.split, output.splitlines())}


def torch_times(side: int, inner: int, runs: int) -> dict[str, float]:
    """Timed as the kernels are: into an existing result, with a synchronisation in each call."""
    if not find_spec("torch"):
        return {}
    import torch

    if not torch.cuda.is_available():
        return {}
    torch.set_float32_matmul_precision("highest")
    x, y, a, b, c = (torch.rand(n, n, device="cuda") for n in (side, side, inner, inner, inner))
    peers = {
        "copy": lambda: y.copy_(x),
        "transpose": lambda: y.copy_(x.T),
        "softmax": lambda: torch.softmax(x, 1, out=y),
        "sgemm": lambda: torch.mm(a, b, out=c),
    }

    def timed(name: str) -> float:
        start = time.perf_counter()
        peers[name]()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return {name: statistics.median([timed(name) for _ in range(runs + 1)][1:]) for name in peers}


def table(ours: dict[str, float], peers: dict[str, float], side: int, inner: int) -> str:
    rows = ["| Kernel | ms | Rate | Of cudaMemcpy | Speed against PyTorch |", "|---" * 5 + "|"]
    for name, seconds in ours.items():
        if name == "sgemm":
            rate, share = f"{2e-9 * inner**3 / seconds:.0f} GFLOP/s", ""
        else:
            ratio = ours["cudaMemcpy"] / seconds
            rate = f"{8e-9 * side**2 / seconds:.0f} GB/s"
            share = f"{ratio:.2f}" + f" (below {AIM})" * (ratio < AIM)
        against = f"{peers[name] / seconds:.2f}x" if name in peers else ""
        rows.append(f"| {name} | {1e3 * seconds:.3f} | {rate} | {share} | {against} |")
    return "\n".join(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--side", type=int, default=8192, help="of the matrices that are moved")
    parser.add_argument("--inner", type=int, default=4096, help="the side of SGEMM's matrices")
    parser.add_argument("--runs", type=int, default=21)
    given = parser.parse_args()
    sizes = (given.side, given.inner, given.runs)
    if min(sizes) < 1:
        parser.error("the sides and the runs must be at least 1")
    choreo = [
        Path(sys.executable).with_name("choreo"),
        "run",
        "--target=cuda",
        f"--arch={given.arch}",
    ]
    done = subprocess.run(
        [*choreo, KERNELS, "--", *map(str, sizes)], stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        return 1
    peers = torch_times(*sizes)
    print(table(parse_times(done.stdout), peers, given.side, given.inner))
    if not peers:
        print("PyTorch is not installed, or sees no GPU.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
