"""Times the host's side of a call from Python, against Triton's launch of the same kernel.

The tensors are so small that the GPU keeps up, and nothing is synchronised inside a batch.
"""

import statistics
import sys
import time
from collections.abc import Callable

from choreo import jit

try:
    import torch
    import triton
    import triton.language as tl
except ImportError as error:
    sys.exit(f"This benchmark needs PyTorch for CUDA, with its Triton: {error}")

SIZE, CALLS, BATCHES = 1024, 500, 41
SOURCE = """
__co__ void add_into(f32 [N] a, f32 [N] b, f32 [N] sum) {
  parallel i by N sum.at(i) = a.at(i) + b.at(i);
}
__co__ auto add(f32 [N] a, f32 [N] b) {
  f32 [N] sum;
  parallel i by N sum.at(i) = a.at(i) + b.at(i);
  return sum;
}
__co__ void gather_into(f32 [N] a, s32 [N] at, f32 [N] picked) {
  parallel i by N picked.at(i) = a.at(at.at(i));
}
"""


@triton.jit
def add_kernel(a, b, total, size, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(total + i, tl.load(a + i, i < size) + tl.load(b + i, i < size), i < size)


@triton.jit
def gather_kernel(a, at, picked, size, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(picked + i, tl.load(a + tl.load(at + i, i < size), i < size), i < size)


def microseconds(*contestants: Callable[[], object]) -> list[float]:
    """For each, the median over batches. They take turns, after one batch that compiles."""

    def batch(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        return 1e6 * (time.perf_counter() - start) / CALLS

    rounds = [list(map(batch, contestants)) for _ in range(BATCHES + 1)][1:]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU.")
    k = jit.compile(SOURCE)
    a, b, ours, theirs = (torch.rand(SIZE, device="cuda") for _ in range(4))
    at = torch.randperm(SIZE, device="cuda", dtype=torch.int32)
    add, gather = add_kernel[(1,)], gather_kernel[(1,)]
    cases = {
        "into a given tensor": (
            lambda: k.add_into(a, b, ours),
            lambda: add(a, b, theirs, SIZE, SIZE),
        ),
        "with a new result": (
            lambda: k.add(a, b),
            lambda: add(a, b, torch.empty_like(a), SIZE, SIZE),
        ),
        "with a check on the device": (
            lambda: k.gather_into(a, at, ours),
            lambda: gather(a, at, theirs, SIZE, SIZE),
        ),
    }
    print(f"On {torch.cuda.get_device_name()}, with Triton {triton.__version__}:\n")
    print("| Call | Choreo, us | Triton, us | Of Triton's |\n" + "|---" * 4 + "|")
    for name, contestants in cases.items():
        own, peer = microseconds(*contestants)
        torch.testing.assert_close(ours, theirs)
        print(
            f"| {name} | {own:.1f} | {peer:.1f} | {own / peer:.2f}{' (above 1)' * (own > peer)} |"
        )
    jit.synchronize()


if __name__ == "__main__":
    main()
