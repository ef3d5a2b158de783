"""Builds the oracle, and programs that run on it. docs/testing.md describes it."""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from .toolkit import MissingToolError, find_tool

HERE = Path(__file__).resolve().parent
NVCC = HERE / "nvcc"
HOPPER = "-gencode=arch=compute_90a,code=sm_90a"
FAULT_STATUS = 70

_CACHE = HERE.parents[1] / "build/oracle"
_FLAGS = (
    *("-std=c++17", "-O2", f"-I{HERE}"),
    "-Xcompiler=-fPIC,-fno-semantic-interposition,-frounding-math,-ffp-contract=off,-Wall,-Wextra",
)
_WITHOUT_LINKING = {"-c", "-dc", "-E", "-M", "-ptx", "--ptx", "-cubin", "--cubin", "--version"}


class BuildError(Exception):
    pass


def _call(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
    if done.returncode:
        raise BuildError((done.stdout + done.stderr)[:8000])


def _sources(suffix: str) -> list[Path]:
    folders = (".", "ptx", "machine", "instructions", "host")
    return [path for folder in folders for path in sorted((HERE / folder).glob(f"*{suffix}"))]


def _digest(paths: Iterable[Path], *words: object) -> str:
    contents = (path.read_bytes() for path in paths)
    return hashlib.sha256(b"\0".join([*contents, repr(words).encode()])).hexdigest()[:16]


def _compile(source: Path, target: Path) -> None:
    if not target.exists():
        partial = target.with_suffix(".partial")
        _call(find_tool("nvcc"), *_FLAGS, "-c", source, "-o", partial)
        partial.rename(target)


@cache
def library() -> Path:
    """The archive that takes the place of the CUDA runtime. Processes share one build of it."""
    nvcc = find_tool("nvcc").resolve()
    common = _digest(_sources(".h"), _FLAGS, nvcc, nvcc.stat().st_mtime)
    objects = {s: _CACHE / f"{s.stem}-{_digest([s], common)}.o" for s in _sources(".cpp")}
    archive = _CACHE / f"liboracle-{_digest([], *objects.values())}.a"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(_compile, objects, objects.values()))
            partial = archive.with_suffix(".partial")
            partial.unlink(missing_ok=True)
            _call("ar", "rcs", partial, *objects.values())
            partial.rename(archive)
    return archive


@cache
def shared_library() -> Path:
    """The oracle for a process that loads several libraries, which must all see one device."""
    archive = library()
    shared = archive.with_name(f"{archive.stem}-shared.so")
    if not shared.exists():
        partial = shared.with_suffix(f".{os.getpid()}")
        whole = ("-Wl,--whole-archive", archive, "-Wl,--no-whole-archive")
        _call("g++", "-shared", f"-Wl,-soname,{shared}", *whole, "-o", partial)
        partial.rename(shared)
    return shared


def _with_ptx(arguments: Sequence[str]) -> list[str]:
    """Asks for PTX in place of machine code, or as well as it if ORACLE_PTXAS is set."""
    keeps_ptxas = os.environ.get("ORACLE_PTXAS", "0") not in ("", "0")
    changed: list[str] = []
    words = iter(arguments)
    for word in words:
        if re.fullmatch(r"-arch|--gpu-architecture|-gencode|--generate-code", word):
            word += "=" + next(words, "")
        target = re.match(r"--?(?:arch|gpu-arch\w+|gencode|generate-code)=\D*(\d+[af]?)", word)
        if not target:
            changed.append(word)
            continue
        codes = ("compute", "sm") if keeps_ptxas else ("compute",)
        changed += [f"-gencode=arch=compute_{target[1]},code={c}_{target[1]}" for c in codes]
    return changed


def nvcc_command(arguments: Sequence[str]) -> list[str]:
    """The real nvcc's command line that builds the same thing for the oracle."""
    if _WITHOUT_LINKING.isdisjoint(arguments):
        arguments = [word for word in arguments if word not in ("-lcuda", "-lcudart")]
        oracle = shared_library() if "-shared" in arguments else library()
        arguments += [f"-L{oracle.parent}", f"-l{oracle.stem.removeprefix('lib')}"]
    return [str(find_tool("nvcc")), *_with_ptx(arguments), "--no-compress", "--cudart=none"]


def build(source: Path, output: Path, *flags: str) -> Path:
    """Compiles a .cu file into an executable; for sm_90a, unless a flag names an architecture."""
    target = [] if any("arch" in flag for flag in flags) else [HOPPER]
    arguments = ["-std=c++17", "-lineinfo", *target, *flags, str(source), "-o", str(output)]
    _call(*nvcc_command(arguments))
    return output


def run(
    program: Path, *arguments: object, seed: int = 0, timeout: float = 600
) -> subprocess.CompletedProcess[str]:
    """A fault gives FAULT_STATUS, and a message on stderr that starts with `oracle: error:`."""
    return subprocess.run(
        [program, *map(str, arguments)],
        env=os.environ | {"ORACLE_SEED": str(seed)},
        capture_output=True,
        errors="replace",
        timeout=timeout,
    )


def act_as_nvcc(arguments: list[str]) -> int:
    try:
        status = subprocess.call(nvcc_command(arguments))
    except (BuildError, MissingToolError) as error:
        print(f"oracle: error: {error}", file=sys.stderr)
        return 1
    if status == 0 and "-MF" in arguments:
        # A build cache must see that the program is stale when the oracle changes.
        rule = Path(arguments[arguments.index("-MF") + 1])
        own = (str(path).replace(" ", "\\ ") for path in _sources(".h") + _sources(".cpp"))
        rule.write_bytes(rule.read_bytes().rstrip() + os.fsencode(f" {' '.join(own)}\n"))
    return status
