"""Points choreo.jit at the oracle, in place of the CUDA runtime and driver."""

import ctypes
import sys
from pathlib import Path

import pytest
from choreo import jit
from oracle.build import NVCC, shared_library

from .stand_ins import Gpu, torch_on

KERNELS = Path(__file__).with_name("on_gpu.co")


def install(patch: pytest.MonkeyPatch) -> Gpu:
    """With two devices, and the stand-in as `torch`."""
    load, oracle = ctypes.CDLL, str(shared_library())
    patch.setenv("NVCC", str(NVCC))
    patch.setenv("ORACLE_DEVICES", "2")
    patch.setattr(ctypes, "CDLL", lambda name: load(oracle if name == "libcuda.so.1" else name))
    gpu = Gpu(load(oracle))
    patch.setitem(sys.modules, "torch", torch_on(gpu))
    return gpu


def load_kernels():
    return jit.load(KERNELS, defines={"CHOREO_HEAP_BYTES": 4096})
