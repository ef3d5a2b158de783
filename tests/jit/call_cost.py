"""Prints what a call costs from Python: `python tests/jit/call_cost.py`.

With nvcc it also times the path of CUDA tensors, up to a CUDA runtime that does nothing.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import torch
from choreo import jit
from choreo.jit import gpu_arrays

CALLS = 20_000
ON_GPU = """
__co__ void add_to(f32 [M, N] a, f32 [M, N] b) {
  parallel {i, j} by [M, N] a.at(i, j) += b.at(i, j);
}
__co__ auto add(f32 [M, N] a, f32 [M, N] b) {
  f32 [M, N] sum;
  parallel {i, j} by [M, N] sum.at(i, j) = a.at(i, j) + b.at(i, j);
  return sum;
}
"""


def show(calls: list[str], **names: object) -> None:
    for call in calls:
        seconds = min(timeit.repeat(call, globals=names, number=CALLS, repeat=9))
        print(f"{call:20} {seconds / CALLS * 1e6:.2f} us")


def pretend_tensors_are_on_gpu(folder: str) -> None:
    """PyTorch's CPU allocator stands in for its CUDA one, and `abs` gives device 0 the stream 0."""
    source, library = Path(__file__).with_name("null_gpu.cpp"), f"{folder}/libnull.so"
    subprocess.run(["g++", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    os.environ["NVCCFLAGS"] = f"--cudart=none -L{folder} -lnull -Xlinker=-rpath={folder}"
    claim_gpu = ctypes.PyDLL(library).claim_gpu
    claim_gpu.argtypes, claim_gpu.restype = [ctypes.py_object], ctypes.py_object
    arrays = gpu_arrays.library_of(torch.ones(1))
    cpu = torch.device("cpu")
    arrays.current_stream, torch.device = abs, lambda *_: cpu
    known = gpu_arrays.TENSOR_TYPES[torch.Tensor]
    gpu_arrays.TENSOR_TYPES[torch.Tensor] = known._replace(
        exchange_api=claim_gpu(known.exchange_api), current_stream=abs
    )


def main() -> None:
    k, t = jit.load(Path(__file__).with_name("kernels.co")), torch.ones(2, 2)
    calls = ["k.add(x, x)", "k.add(a=x, b=x)", "k.which(x)", "k.add(t, t)", "x + x"]
    show(calls, k=k, t=t, x=np.ones((2, 2), "f"))
    if shutil.which("nvcc"):
        with tempfile.TemporaryDirectory() as folder:
            pretend_tensors_are_on_gpu(folder)
            show(["gpu.add_to(t, t)", "gpu.add(t, t)"], gpu=jit.compile(ON_GPU), t=t)


if __name__ == "__main__":
    main()
