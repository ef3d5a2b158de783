"""Takes MLIR to an object file with LLVM's own tools, as docs/mlir.md does."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

TO_LLVM = """
    --expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-math-to-libm
    --convert-to-llvm --reconcile-unrealized-casts
""".split()  # noqa: SIM905
TOOLS = ("mlir-opt-19", "mlir-translate-19", "mlir-cpu-runner-19", "opt-19", "llc-19")
HOOKS = Path(__file__).with_name("hooks.h").read_bytes()
DIALECTS = {"builtin", "func", "scf", "arith", "math", "memref"}


def need_tools() -> None:
    """A missing tool skips a test, but fails it in CI."""
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{', '.join(missing)} not found; install mlir-19-tools and llvm-19")


def pipe(text: bytes, *command: str) -> bytes:
    done = subprocess.run(command, input=text, capture_output=True)
    assert done.returncode == 0, f"{command[0]}: {done.stderr[:3000].decode(errors='replace')}"
    return done.stdout


def dialects_of(mlir: bytes) -> set[str]:
    """Parses and verifies the module."""
    generic = pipe(mlir, "mlir-opt-19", "--mlir-print-op-generic").decode()
    return set(re.findall(r'^ *(?:%[^=]*= )?"(\w+)\.[\w.]+"\(', generic, re.M))


def to_llvm(mlir: bytes, *, optimize: bool) -> bytes:
    cleanups = ["--canonicalize", "--cse", "--loop-invariant-code-motion"] * optimize
    lowered = pipe(mlir, "mlir-opt-19", *cleanups, *TO_LLVM)
    return pipe(lowered, "mlir-translate-19", "--mlir-to-llvmir")


def hooked(llvm: bytes, *functions: str) -> bytes:
    """With calls of hooks.h in place of those of these functions."""
    return re.sub(rf"@({'|'.join(functions)})\(".encode(), rb"@hooked_\1(", llvm)


def write_object(llvm: bytes, path: Path, *, optimize: bool, level: str = "-O2") -> None:
    """`optimize` is for LLVM's passes, and `level` for its code generator."""
    llvm = pipe(llvm, "opt-19", "-O2") if optimize else llvm
    flags = [level, "--relocation-model=pic", "--filetype=obj"]
    path.write_bytes(pipe(llvm, "llc-19", *flags))
