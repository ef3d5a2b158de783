"""What nvcc makes of the output, and `choreo build|run --target cuda`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from choreo.runtime import INCLUDE_DIR
from choreo.tools.errors import ToolError
from choreo.tools.toolchain import compile_cpp

from .emulation import translated
from .programs import ROOT, Program, runnable

CHOREO = Path(sys.executable).with_name("choreo")
_BATCH = 12
_NEEDS_FILE_SCOPE = re.compile(
    r'^\s*#(?:include|define|if)|__cok__|extern "C"|[^\w>]::\w|// flags', re.M
)


def _in_one_file(parts: dict[str, bytes]) -> bytes:
    wrapped = (
        b"namespace in_%s {\n%s\n}\n" % (name.encode(), cuda) for name, cuda in parts.items()
    )
    return b"".join([b'#include "choreo_cuda.h"\n', *wrapped, b"int main() {}\n"])


def _batches() -> list[object]:
    """nvcc is slow to start, so programs that can stand in a namespace share a file."""
    quick = ("programs/host_and_device", "programs/failures", "extended/maths_floats")
    alone = [[p] for p in runnable() if _NEEDS_FILE_SCOPE.search(p.text)]
    others = [p for p in runnable() if [p] not in alone and str(p) not in quick]
    slow = [others[first : first + _BATCH] for first in range(0, len(others), _BATCH)] + alone
    return [
        pytest.param([p for p in runnable() if str(p) in quick], id="quick"),
        *(pytest.param(batch, id=str(batch[0]), marks=pytest.mark.slow) for batch in slow),
    ]


@pytest.mark.parametrize("programs", _batches())
def test_programs_build_for_both_architectures(
    programs: list[Program], nvcc: str, tmp_path: Path, monkeypatch, capsys
) -> None:
    monkeypatch.setenv("NVCCFLAGS", "-gencode=arch=compute_90,code=sm_90 -diag-suppress=940")
    parts = {program.path.stem: program.cuda() for program in programs}
    cuda = _in_one_file(parts) if len(parts) > 1 else parts.popitem()[1]
    try:
        compile_cpp(cuda, programs[0].build._replace(optimize=False), str(tmp_path / "program"))
    except ToolError as error:
        pytest.fail(error.output[:4000])
    images = re.findall(rb"-arch (sm_\d+)", (tmp_path / "program").read_bytes())
    assert set(images) == {b"sm_80", b"sm_90"}
    warnings = capsys.readouterr().err
    assert not re.search(r"/choreo/\w+\.\w*h\(\d+\): warning|co_kernels", warnings), warnings


@pytest.fixture(scope="module")
def compiled(nvcc: str, tmp_path_factory: pytest.TempPathFactory) -> tuple[dict[str, str], str]:
    """The PTX of each kernel of the examples and the benchmarks, and what ptxas says of them."""
    folder = tmp_path_factory.mktemp("ptx")
    examples = (
        path for path in sorted(ROOT.glob("examples/*.co")) if "mma." not in path.read_text()
    )
    paths = (*examples, ROOT / "benchmarks/gpu/kernels.co")
    parts = {path.stem: translated(path.read_bytes(), path.name)[0] for path in paths}
    (folder / "all.cu").write_bytes(_in_one_file(parts))
    flags = [
        "-std=c++17",
        "-arch=sm_90",
        f"-I{INCLUDE_DIR}",
        "-w",
        "-cubin",
        "--keep",
        "-Xptxas=-v",
    ]
    done = subprocess.run([nvcc, *flags, "all.cu"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    entries = (folder / "all.ptx").read_text().split(".entry ")[1:]
    names = (
        re.match(r"\w*?in_([a-z_]+)\d+co_kernels_\d+co_([a-z_]+\d)", entry) for entry in entries
    )
    return {f"{n[1]}/{n[2]}": entry for n, entry in zip(names, entries, strict=True)}, done.stderr


_WIDE = r"\.(v4\.[a-z]32|v2\.[a-z]64)"
_ASYNC = r"cp\.async\.cg\.shared\.global .*, 16"


@pytest.mark.parametrize(
    ("kernel", "instructions"),
    [
        ("add/add_1", [_ASYNC, "cp.async.wait_group 0", f"st.global{_WIDE}"]),
        ("double_buffer/square_1", [_ASYNC, "cp.async.wait_group 1", f"st.global{_WIDE}"]),
        ("matmul/matmul_1", [_ASYNC, "fma.rn.f32", f"st.global{_WIDE}"]),
        (
            "transpose/transpose_1",
            [f"{op}{_WIDE}" for op in ("ld.global", "st.shared", "st.global")],
        ),
        ("convolution/convolve_1", [f"st.global{_WIDE}"]),
        ("kernels/copy_1", [f"ld.global{_WIDE}", f"st.global{_WIDE}"]),
        ("kernels/softmax_1", [f"ld.global{_WIDE}", f"st.global{_WIDE}"]),
        ("kernels/sgemm_1", [_ASYNC, "cp.async.wait_group 2"]),
    ],
)
def test_instructions(kernel: str, instructions: list[str], compiled) -> None:
    for instruction in instructions:
        assert re.search(instruction, compiled[0][kernel]), instruction


def test_nothing_spills_or_leaves_the_registers(compiled) -> None:
    kernels, report = compiled
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes", report)
    assert frames == [("0", "0", "0")] * len(kernels), report


def _choreo(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    command, environment = [CHOREO, *map(str, arguments)], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_no_device_is_a_failed_check(nvcc: str, tmp_path: Path) -> None:
    folder = tmp_path / "a b,$c"
    folder.mkdir()
    (folder / "k.co").write_text(
        '#include "mark.h"\n'
        "__co__ void f(s32 [N] x) { parallel p by 4 call set(&x.at(p)); }\n"
        "int main() try { s32 x[N]; f(make_spanview(x)); } "
        "catch (const check_failure& failure) { std::puts(failure.what()); return 3; }\n"
    )
    (folder / "mark.h").write_text(
        '__co_device__ void set(int* p) { choreo_assert(p, "null"); *p = 1; }\n'
    )
    ran = _choreo(
        "run", "--target=cuda", "--arch=sm_90", "-DN=4", folder / "k.co", CUDA_VISIBLE_DEVICES=""
    )
    assert (ran.returncode, ran.stderr) == (3, "")
    assert re.fullmatch(
        r".*k\.co:2:1: runtime error: cannot inspect a pointer: .* \[cuda\]\n", ran.stdout
    )


@pytest.mark.parametrize(
    ("flag", "compiler", "message"),
    [
        ("-O2", "no-such-nvcc", "cannot find the CUDA compiler 'no-such-nvcc'"),
        ("-O2", "false", "nvcc failed on"),
        ("--sanitize", "false", "--sanitize is for the CPU"),
    ],
)
def test_build_errors(flag: str, compiler: str, message: str, tmp_path: Path) -> None:
    source, output = ROOT / "examples/add.co", tmp_path / "add"
    ran = _choreo("build", "--target=cuda", flag, source, "-o", output, NVCC=compiler)
    assert ran.returncode == 1 and not output.exists()
    assert message in ran.stderr and ran.stderr.count("\n") == 1


def test_only_literals_that_are_not_utf8_are_escaped() -> None:
    kept = b'// \xd6\xd0 "\nauto raw = R"x(\xd6")x"; auto utf8 = "\xe4\xb8\xad"; int big = 1\'000;'
    cuda, _ = translated(kept + b' char one = \'\xd6\', two[] = "\\"\xd6\xd01";', "gbk.co")
    assert cuda.endswith(kept + rb""" char one = '\326', two[] = "\"\326\3201";""")


def test_device_marks_move_behind_a_linkage() -> None:
    cuda, _ = translated(
        b'__host__ __device__ extern "C" void f(); // __device__ extern "C"', "c.co"
    )
    assert cuda.endswith(b'extern "C" __host__ __device__ void f(); // __device__ extern "C"')
