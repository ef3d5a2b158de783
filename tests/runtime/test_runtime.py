"""Compiles and runs the C++ programs in this folder, and checks the hygiene of choreo.h."""

import os
import re
import runpy
import shutil
import signal
from pathlib import Path

import pytest
from choreo.runtime import INCLUDE_DIR

from .building import compile_with, compile_with_nvcc, expect_ok, run

HERE = Path(__file__).parent
MACROS = runpy.run_path(str(HERE / "hidden_macros.py"))
FAST = "-O3 -march=native -fno-math-errno -fno-trapping-math -fopenmp"
SANITIZED = "-O1 -fopenmp -fsanitize=address,undefined -fno-sanitize-recover=all -DCHOREO_SANITIZE"
COMMANDS = {
    "fast": f"g++ {FAST}",
    "portable": "g++ -O2 -pthread",
    "unoptimised": "g++ -O0 -fopenmp",
    "sanitized": f"g++ {SANITIZED}",
    "clang": "clang++ -O2 -march=native -pthread",
}
# Builds that only some programs have a path for.
SPECIAL = {
    "avx2": "g++ -O2 -march=haswell",
    "ucontext": f"g++ {SANITIZED} -DCHOREO_UCONTEXT",
    "clang-sanitized": f"clang++ {SANITIZED.replace('-fopenmp', '-pthread')}",
}
QUICK = {
    "copies": ["fast"],
    "regions": ["fast", "sanitized", "clang"],
    "quota": ["unoptimised"],
    "lanes": ["fast"],
    "forks": ["unoptimised"],
    "host": ["unoptimised"],
    "floats": ["unoptimised", "clang"],
    "host_tools": ["clang"],
    "stand_in": ["sanitized", "clang"],
    "contractions": ["fast"],
    "products": ["fast", "sanitized", "clang"],
    "teams": ["fast", "sanitized", "clang"],
}
PREDEFINED = ["-dM", "-E", "-xc++", os.devnull]


@pytest.mark.parametrize(
    ("program", "build"),
    [
        pytest.param(program, build, marks=[] if build in quick else [pytest.mark.slow])
        for program, quick in QUICK.items()
        for build in COMMANDS
    ],
)
def test_program(program: str, build: str, tmp_path: Path) -> None:
    compile_with(COMMANDS[build], HERE / f"{program}.cpp", "-o", tmp_path / program)
    expect_ok(tmp_path / program)


@pytest.mark.parametrize(
    ("program", "build"),
    [
        pytest.param("contractions", "avx2", marks=pytest.mark.slow),
        ("products", "avx2"),
        ("lanes", "avx2"),
        ("teams", "ucontext"),
        ("teams", "clang-sanitized"),
    ],
)
def test_special_build(program: str, build: str, tmp_path: Path) -> None:
    compiler, *flags = SPECIAL[build].split()
    if build == "avx2" and "__AVX2__" not in compile_with(f"g++ {FAST}", *PREDEFINED):
        pytest.skip("needs AVX2")
    (tmp_path / "empty.cpp").write_text("int main() {}")
    if (
        not shutil.which(compiler)
        or run(compiler, *flags, tmp_path / "empty.cpp", "-o", tmp_path / "empty").returncode
    ):
        pytest.skip(f"needs {compiler} and its sanitizers")
    compile_with(SPECIAL[build], HERE / f"{program}.cpp", "-o", tmp_path / program)
    expect_ok(tmp_path / program)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-aarch64")
@pytest.mark.parametrize("program", ["contractions", "products", "teams"])
def test_on_aarch64(program: str, tmp_path: Path) -> None:
    command = "aarch64-linux-gnu-g++ -O2 -pthread"
    compile_with(command, HERE / f"{program}.cpp", "-o", tmp_path / program)
    expect_ok("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", tmp_path / program)


def test_a_fiber_may_exit_but_not_outgrow_its_stack(tmp_path: Path) -> None:
    compile_with(COMMANDS["unoptimised"], HERE / "teams.cpp", "-o", tmp_path / "teams")
    assert run(tmp_path / "teams", "exit").returncode == 7
    assert run(tmp_path / "teams", "overflow").returncode in (-signal.SIGSEGV, -signal.SIGBUS)


@pytest.mark.parametrize("program", ["floats", "host_tools"])
def test_program_under_nvcc(program: str, tmp_path: Path) -> None:
    """Its kernels are only compiled, so no GPU is needed."""
    compile_with_nvcc(HERE / f"{program}.cpp", tmp_path / program)
    expect_ok(tmp_path / program)


def test_host_tools_abort_with_a_reason(tmp_path: Path) -> None:
    program = tmp_path / "host_tools"
    compile_with(COMMANDS["unoptimised"], HERE / "host_tools.cpp", "-o", program)
    expect_ok(program)
    for mode, reason in {
        "check": "as check",
        "status": "CUDA error 2",
        "subset": "c[28][42] is",
        "nan": "c[0][0] is nan",
        "sampled": "c[31][47] is",
        "every": "c[1][1] is 1e+09",
        "shapes": "not those of a product",
        "dense": "more than two of four",
    }.items():
        done = run(program, mode)
        assert done.returncode == -signal.SIGABRT and reason in done.stderr, mode


@pytest.mark.parametrize(
    "build", ["fast", "portable", pytest.param("clang", marks=pytest.mark.slow)]
)
def test_maths_is_accurate_and_vectorises(build: str, tmp_path: Path) -> None:
    source, program = HERE / "accuracy.cpp", tmp_path / "accuracy"
    remarks = ["-fopt-info-vec"] if build == "fast" else []
    printed = compile_with(COMMANDS[build], *remarks, source, "-o", program)
    errors = {
        row.split()[0]: float(row.split()[1]) for row in run(program, "8191").stdout.splitlines()
    }
    assert len(errors) == source.read_text().count("  SWEEP(")
    assert errors["round"] == 0 and max(errors.values()) <= 4, errors
    if remarks:
        # A loop is reported once for each width, so count the widest.
        widths = re.findall(r"loop vectorized using (\d+) byte", printed)
        assert widths.count(max(widths, key=int)) >= len(errors)


def test_messages(tmp_path: Path) -> None:
    program = tmp_path / "messages"
    compile_with(COMMANDS["unoptimised"], HERE / "messages.cpp", "-o", program)
    failure = "f.co:5:6: runtime error: index 7 of 2.500000 [out-of-bounds]"
    assertion = "host.cpp:9: choreo assertion failed: as assert"
    for mode, last_words in [("synced", failure), ("unsynced", failure), ("assert", assertion)]:
        done = run(program, mode)
        first, *rest = done.stdout.splitlines()
        numbers = f"200 -3 {2**64 - 1} {-(2**63)} 1.500000 0.250000 -2.000000"
        assert first == f"before %s\0|true false {numbers} after"
        assert sorted(rest) == sorted(f"line {i}" for i in range(200))
        assert done.stderr.count("f.co:3:4: warning: 2 elements [chunk-remainder]\n") == 1
        assert last_words in done.stderr and done.returncode != 0


def test_the_list_of_hidden_macros_is_current() -> None:
    assert MACROS["HIDE"].read_text() == MACROS["hide_header"](), "run hidden_macros.py"


def test_no_macro_of_the_library_is_hidden(tmp_path: Path) -> None:
    """Restoring a name would undefine it, if a standard header defined it after it was hidden."""
    shutil.copytree(Path(INCLUDE_DIR) / "choreo", tmp_path / "choreo")
    (tmp_path / "choreo" / "hide_macros.h").write_text("#define CHOREO_HIDDEN(_do)\n")
    header = tmp_path / "choreo.cpp"
    stand_in = '#include "choreo/stand_in/runtime.h"\n#include "choreo/stand_in/floats.h"\n'
    header.write_text((Path(INCLUDE_DIR) / "choreo.h").read_text() + stand_in)
    defined = re.findall(r"#define (\w+)", compile_with(f"g++ {FAST}", "-dM", "-E", header))
    assert "INT64_MAX" in defined and not set(defined) & set(MACROS["hidden_names"]())


@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_copies_of_small_arrays_do_not_warn(level: str, tmp_path: Path) -> None:
    """The compiler cannot know which of the inlined paths a run-time size excludes."""
    source = tmp_path / "small.cpp"
    source.write_text("""
        #include "choreo.h"
        using namespace choreo;
        using namespace choreo::detail;
        void rows(const f32* x, f32* y, s64 n) {
          f32 tile[3];
          co_copy(tile, x, co_dim{n, 1, 1});
          co_fill_outside(tile, 0, co_border{3, 1, 0, n});
          co_move(y, tile, co_dim{n, 1, 1});
        }
        void planes(const u8* x, u8* y, s64 n, s64 m) {
          u8 tile[6];
          co_fill(tile, 0, co_axis{n, 3}, co_axis{m, 1});
          co_copy(tile, x, co_dim{n, 3, 1}, co_dim{m, 1, n});
          co_stream(n, y, tile, co_dim{n, 9, 3}, co_dim{m, 1, 1});
        }
    """)
    assert compile_with(f"g++ {FAST} {level}", "-c", source, "-o", tmp_path / "small.o") == ""


@pytest.mark.parametrize("compiler", ["g++ -O2 -fopenmp", "clang++ -O2"])
def test_macros_survive_and_do_no_harm(compiler: str, tmp_path: Path) -> None:
    names = [*MACROS["hidden_names"](), "ROWS"]
    source = tmp_path / "macros.cpp"
    source.write_text(
        "".join(f"#define {name} 7\n" for name in names)
        + '#include "choreo.h"\n#include "choreo.h"\n'
        + "#define CHOREO_CUDA_STAND_IN\n#include <cuda_runtime.h>\n#include <cuda_fp8.h>\n"
        + "".join(f"static_assert({name} == 7);\n" for name in names)
        + "__cok__ { __co_any__ void kernel_(float* x_) {\n"
        + "CHOREO_INDEPENDENT\nfor (int i_ = 0; i_ < 9; ++i_) x_[i_] = 0;\n"
        + "CHOREO_UNROLL(2)\nfor (int i_ = 0; i_ < 9; ++i_) x_[i_] += 1; } }\n"
    )
    assert compile_with(compiler, "-c", source, "-o", tmp_path / "macros.o") == ""


def test_namespaces_hold_only_their_own_names(tmp_path: Path) -> None:
    """A global named like anything private to the headers is not ambiguous in generated code."""
    public = """
        u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 half bfp16 f32_to_f16 f16_to_f32 f32_to_bf16
        bf16_to_f32 to_f32 from_f32 mdspan spanned_view spanned_data make_spandata make_spanview
        make_spanned copy_as_spanned check_failure detail std f8 f8_e4m3 f8_e5m2 tf32
        multiply_add run_concurrently run_concurrently_n wait_until stream croq utils fill timing
        TimerOption abend_true runtime_check SampledVerifierConfig verify_spmm_sampled
        verify_matmul_row_row_subset verify_matmul_row_col_subset verify_matmul_row_row_sampled
        verify_matmul_row_col_sampled multiply_add_sparse
    """
    names = sorted(MACROS["identifiers"]() - set(public.split()))
    source = tmp_path / "names.cpp"
    source.write_text(
        '#include "choreo.h"\n'
        + f"namespace mine {{ constexpr int {', '.join(f'{name} = 1' for name in names)}; }}\n"
        + "namespace both { using namespace mine; using namespace choreo;\n"
        + "using namespace choreo::detail; }\n"
        + "".join(f"static_assert(both::{name} == 1);\n" for name in names)
    )
    assert compile_with("g++", "-fsyntax-only", source) == ""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_scalars_compile_for_cuda(tmp_path: Path) -> None:
    source = tmp_path / "device.cu"
    source.write_text("""
        #define N 3
        #include "choreo.h"
        using namespace choreo;
        using namespace choreo::detail;
        __global__ void kernel(f16* h, bf16* b, double* d, s64 n) {
          h[0] += co_gelu(b[0]) + co_sin(h[1]) + co_max(co_log1p(h[2]), N) + co_pow(h[3], 2);
          b[1] = co_gelu(d[0]) + co_cdiv(n, 3) + co_abs(n) + co_sign(d[1]) + co_isfinite(h[4]);
          b[2] = bf16(n), h[5] = co_fma(co_exp(b[3]), co_tanh(b[4]), co_softplus(co_round(b[5])));
        }
        void host(s64 n) {
          auto x = make_spandata<f16>(n, n), y = co_result<f16>(n, n);
          x.fill_random(0, 1);
          co_move(y.data(), x.data(), co_dim{n, n, 1}, co_dim{n, 1, n});
          co_fill_outside(y.data(), 0, co_border{n, 1, 1, 1});
          co_print(co_atomic_add(y.data(), 1), y[0][0]);
        }
    """)
    done = run("nvcc", "-std=c++17", f"-I{INCLUDE_DIR}", "-c", source, "-o", tmp_path / "device.o")
    assert (done.returncode, done.stderr) == (0, "")
