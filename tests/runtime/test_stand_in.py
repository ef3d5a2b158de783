"""Which files get the stand-in for the CUDA runtime, and that they build with it."""

import re
import shutil
from pathlib import Path

import pytest
from choreo.lowering.host_names import (
    FLOAT_NAMES,
    RUNTIME_NAMES,
    own_name_macros,
    stand_in_preamble,
)
from choreo.runtime import INCLUDE_DIR

from .building import compile_with, compile_with_nvcc, expect_ok, run

HERE = Path(__file__).parent
STAND_IN = "g++ -DCHOREO_CUDA_STAND_IN"  # even where CUDA's headers are on the default path


def built(command: str, host_text: str, folder: Path, *libraries: str) -> Path:
    """The file as the compiler would print it."""
    start = f'{own_name_macros(host_text)}#include "choreo.h"\n{stand_in_preamble(host_text)}'
    (folder / "program.cpp").write_text(f"{start}using namespace choreo;\n{host_text}")
    compile_with(command, folder / "program.cpp", *libraries, "-o", folder / "program")
    return folder / "program"


def test_the_lists_of_names_are_those_of_the_headers() -> None:
    def names(headers: set[Path]) -> set[str]:
        code = re.sub(r'//.*|".*"', "", "".join(header.read_text() for header in headers))
        # A file that uses one of these may well mean to do without CUDA.
        common = r"__(attribute|aligned|inline|host|device)__|__x|__builtin_\w+|CUDA(RT)?_VERSION"
        found = re.findall(r"\b(?:cuda[A-Z]|cuInit|CU|nv_|__)\w*", code)
        return {name for name in found if not re.fullmatch(common, name)}

    folder = Path(INCLUDE_DIR, "choreo", "stand_in")
    floats = {folder / "floats.h"}
    assert set(FLOAT_NAMES.split()) == names(floats)
    assert set(RUNTIME_NAMES.split()) == names(set(folder.glob("*.h")) - floats)


@pytest.mark.parametrize(
    "text",
    [
        "int main() { half h; int cudaStatus = 0; }",
        '// cudaMalloc\n/* __half */ auto s = "cudaFree", r = R"x(")cudaFree)x"; // \\\ncudaFree',
        "int big = 1'000; char quote = '\"'; auto s = \"cudaFree\";",
        "__host__ __device__ __attribute__((__noinline__)) int f() { return __builtin_ctz(2); }",
        "#if CUDART_VERSION\n#include <cuda_runtime.h>\n#endif",
        "int cudaFree(void*); int main() { cudaFree(0); }",
    ],
)
def test_files_that_need_nothing(text: str) -> None:
    assert stand_in_preamble(text) == ""


@pytest.mark.parametrize(
    ("text", "runtime", "floats"),
    [
        ("int main() { cudaFree(0); }", True, False),
        ("#define CHECK(x) \\\n  if (x != cudaSuccess) abort()", True, False),
        ("__forceinline__ void f() {}", True, False),
        ("nv_bfloat16 x;", False, True),
        ("int n = 1'000; auto x = __float2half(1); cudaEvent_t e; int m = 2'000;", True, True),
    ],
)
def test_a_file_gets_the_parts_that_it_mentions(text: str, runtime: bool, floats: bool) -> None:
    preamble = stand_in_preamble(text)
    assert ("cuda_runtime.h" in preamble, "cuda_fp16.h" in preamble) == (runtime, floats)


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("static inline int cudaFree(void* p) { free(p); return 0; }", "cudaFree"),
        ('extern "C" { const char *cudaGetErrorString(int); }', "cudaGetErrorString"),
        ("template <class T = int> auto cudaMalloc(T** p, int) -> cudaError_t {}", "cudaMalloc"),
        ("void f() {}\n[[nodiscard]] cudaError_t cudaFree(void*);", "cudaFree"),
        ("typedef enum { cudaSuccess = 0, cudaErrorUnknown } cudaError_t;",
         "cudaErrorUnknown cudaError_t cudaSuccess"),
        ("enum cudaError : int { mine = cudaSuccess };", "cudaError"),
        ("typedef void *cudaStream_t, *cudaEvent_t;", "cudaEvent_t cudaStream_t"),
        ("typedef cudaError_t (*cudaHostFn_t)(void*);", "cudaHostFn_t"),
        ("struct alignas(2) __half { short x; }; using half = __half;", "__half half"),
        ("struct cudaDeviceProp final : Base {};", "cudaDeviceProp"),
        ("namespace mock { constexpr int a = f(1, 2), cudaSuccess{0}; }", "cudaSuccess"),
        ("using mock::cudaFree;", "cudaFree"),
        ("#ifndef __CUDACC__\n# define __forceinline__ inline\n#endif", "__forceinline__"),
        ("cudaError_t status = cudaFree(0), other = 2 * cudaSuccess; cudaStream_t s;", ""),
        ("void f(cudaStream_t, int) { int half; return cudaFree(0); }", ""),
        ("struct Timer : public __half { int cudaFree(); }; struct cudaDeviceProp;", ""),
        ("enum class Mine { cudaSuccess }; using H = const __half;", ""),
        ("std::tuple<int, __half, int> t; using T = std::tuple<int, __half, int>;", ""),
        ("static __align__(16) float x[4]; void __launch_bounds__(32) f() {}", ""),
        ("bool operator<(__half a, int b); using ::cudaFree; auto f() -> __half {}", ""),
    ],
)  # fmt: skip
def test_what_counts_as_a_declaration(text: str, own: str) -> None:
    preamble = stand_in_preamble(f"{text}\nint main() {{ cudaDeviceReset(); }}")
    assert re.findall(r"co_displaced_(\w+)", preamble) == own.split()


BENCHMARK = """
    #define N 4
    #define count 3
    #define CHECK(call) if (cudaError_t e = (call)) std::puts(cudaGetErrorString(e))
    #include <cuda_fp16.h>
    __device__ __noinline__ float twice(__half x) { return 2 * __half2float(x); }
    #include <mutex>
    int main(int arguments, char**) {
      half* device = nullptr;
      CHECK(cudaMalloc(&device, N * sizeof(half)));
      make_spanview<choreo::f16, 1>(device, {N}).fill(1.5f);
      __nv_fp8_e4m3 back(twice(device[count]));
      if (arguments > 1) abend_true(cudaFree(device + 1));
      if (float(back) == 3) std::puts("ok");
    }
"""


def test_a_benchmark_builds_without_cuda(tmp_path: Path) -> None:
    program = built(f"{STAND_IN} -fsanitize=address", BENCHMARK, tmp_path)
    expect_ok(program)
    assert run(program, "wild").stderr == "CUDA error 1: invalid argument\n"


def test_a_file_keeps_its_own_names(tmp_path: Path) -> None:
    text = """
        typedef void* cudaStream_t;
        enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1 };
        #define cudaSuccess 0
        #define __forceinline__ static inline
        __forceinline__ const char* cudaGetErrorString(int) { return "ok"; }
        float __half2float(__half) { return 7; }
        namespace utils { int f8 = 1; }
        struct TimerOption { int timing; } timing = {2};
        int tf32() { return 4; }
        int main() {
          cudaStream_t queue;
          int from = utils::f8 + timing.timing + tf32(), to = 0;
          if (cudaStreamCreate(&queue) == cudaSuccess)
            cudaMemcpyAsync(&to, &from, sizeof to, cudaMemcpyHostToDevice, queue);
          if (to == __half2float(__float2half(1))) std::puts(cudaGetErrorString(0));
        }
    """
    expect_ok(built(STAND_IN, text, tmp_path))


@pytest.mark.parametrize(
    ("text", "functions", "own"),
    [
        ("void fill(int*); void f() { int timing; f8 x; }", ["timing"], ""),
        ("using namespace utils; using f8 = choreo::f8; namespace utils = croq::utils;", [], ""),
        ("float fill = 0; namespace croq {}", ["f8"], "croq f8 fill"),
    ],
)
def test_everyday_names(text: str, functions: list[str], own: str) -> None:
    assert re.findall(r"CHOREO_OWN_(\w+)", own_name_macros(text, functions)) == own.split()


def test_conversions_agree_with_cuda(tmp_path: Path) -> None:
    compile_with_nvcc(HERE / "conversions.cpp", tmp_path / "real")
    compile_with(f"{STAND_IN} -O1", HERE / "conversions.cpp", "-o", tmp_path / "stand_in")
    wanted = run(tmp_path / "real").stdout.splitlines()
    assert len(wanted) > 20 and run(tmp_path / "stand_in").stdout.splitlines() == wanted


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_a_cpu_build_gets_the_real_runtime_if_it_can(tmp_path: Path) -> None:
    listed = run("nvcc", "--dryrun", "-x=cu", "-c", HERE / "expect.h").stderr
    folders = {kind: re.findall(rf'"-{kind}([^"]+)"', listed) for kind in "IL"}
    text = """
        #define __forceinline__ inline
        int main() {
          int version = 0;
          cudaRuntimeGetVersion(&version);
          const bool is_real = std::is_class_v<cudaLaunchConfig_t> && version == CUDART_VERSION;
          if (is_real && __half2float(__float2half(2)) == 2) std::puts("ok");
        }
    """
    flags = [f"-isystem{folder}" for folder in folders["I"]]
    flags += [f"-L{folder}" for folder in folders["L"]]
    expect_ok(built("g++", text, tmp_path, *flags, "-lcudart_static", "-ldl", "-lrt", "-pthread"))
