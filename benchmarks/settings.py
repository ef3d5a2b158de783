"""The instruction sets and thread counts under which everything runs, peers included."""

import os
import platform
import sys
from collections.abc import Generator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import NamedTuple
from unittest.mock import patch

from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

INSTRUCTION_SETS = ("native", "avx2") if __cpu_features__.get("AVX2") else ("native",)
_THREAD_COUNTS = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS HL_NUM_THREADS"
_THREAD_COUNTS += " OPENCV_FOR_THREADS_NUM"


def all_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() and int(asked) else cores


def _restricted_to_avx2() -> dict[str, str]:
    beyond = [name for name in __cpu_dispatch__ if name.startswith(("AVX512", "X86_V4"))]
    system = {"Darwin": "osx"}.get(platform.system(), "linux")
    return {
        "CXXFLAGS": f"{os.environ.get('CXXFLAGS', '')} -march=haswell",
        "HL_JIT_TARGET": f"x86-64-{system}-sse41-avx-avx2-f16c-fma",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": " ".join(beyond),
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENCV_CPU_DISABLE": "AVX512-SKX",
        "OPENCV_IPP": "avx2",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL",
    }


class Setting(NamedTuple):
    instructions: str
    threads: int

    def __str__(self) -> str:
        instructions = {"avx2": "AVX2"}.get(self.instructions, self.instructions)
        return f"{instructions}, {self.threads} thread{'s' * (self.threads > 1)}"

    @contextmanager
    def processes(self, count: int = 1) -> Generator[Executor]:
        """New ones, because the libraries read these variables only as they load."""
        with patch.dict(os.environ, dict.fromkeys(_THREAD_COUNTS.split(), str(self.threads))):
            for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # its own choices are faster
                os.environ.pop(name, None)
            if self.instructions == "avx2":
                os.environ.update(_restricted_to_avx2())
            with ProcessPoolExecutor(count, get_context("spawn")) as pool:
                yield pool
