"""find_package(Choreo), with real projects."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from oracle.needs import need
from oracle.toolkit import sass_of

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")

ROOT = Path(__file__).parents[2]
TRANSLATE = Path(sys.executable).with_name("choreo-translate")
HEAD = "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\n"
FOUND = HEAD + "find_package(Choreo REQUIRED)\n"


def run(*command: object, succeeds: bool = True) -> str:
    path = f"{TRANSLATE.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "PATH": path},
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


class Project:
    def __init__(self, folder: Path, files: dict[str, str], generator: str = "Unix Makefiles"):
        if not shutil.which(tool := "ninja" if "Ninja" in generator else "make"):
            pytest.skip(f"{tool} is not installed")
        self.source, self.built = folder / "my project", folder / "my build"
        self.generator = generator
        for name, text in files.items():
            self.write(name, text)

    def write(self, name: str, text: str) -> None:
        (self.source / name).parent.mkdir(parents=True, exist_ok=True)
        (self.source / name).write_text(text)

    def configure(self, *flags: str, succeeds: bool = True) -> str:
        package = f"-DChoreo_DIR={run(TRANSLATE, '--cmake-dir').strip()}"
        where = "-S", self.source, "-B", self.built, "-G", self.generator
        return run("cmake", *where, package, *flags, succeeds=succeeds)

    def build(self, *flags: str, succeeds: bool = True) -> str:
        return run("cmake", "--build", self.built, *flags, succeeds=succeeds)

    def output(self, program: str = "app") -> str:
        return run(self.built / program).strip()


def test_the_example(tmp_path: Path) -> None:
    files = {path.name: path.read_text() for path in (ROOT / "examples/cmake").glob("*.*")}
    project = Project(tmp_path, files)
    project.configure("-DTILE=16")
    assert "warning" not in project.build()
    assert project.output("blur") == "[4, 98], ending in 294"


REBUILT = {
    "CMakeLists.txt": FOUND
    + """
add_library(settings INTERFACE)
target_compile_definitions(settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:SCALE=${SCALE}>)
add_executable(app)
target_link_libraries(app settings)
choreo_target_sources(app kernels/k.co)
""",
    "kernels/offset.h": "inline int offset() { return 1; }\n",
    "kernels/k.co": """#include "offset.h"
__co__ int f(int a) { return a * SCALE; }
int main() { std::cout << f(10) + offset(); }
""",
}


@pytest.mark.parametrize(
    "generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.slow)]
)
def test_rebuilds_what_changed_and_no_more(tmp_path: Path, generator: str) -> None:
    project = Project(tmp_path, REBUILT, generator)

    def steps() -> tuple[bool, bool, str]:
        log = project.build()
        return "Translating k.co" in log, "Building CXX" in log, project.output()

    project.configure("-DSCALE=2")
    assert steps() == (True, True, "21")
    project.configure()
    assert steps() == (False, False, "21")
    project.write("kernels/offset.h", "inline int offset() { return 5; }\n")
    assert steps() == (True, True, "25")
    project.configure("-DSCALE=3")
    assert steps() == (True, True, "35")

    project.write("kernels/k.co", REBUILT["kernels/k.co"].replace("a * SCALE", "b"))
    for _ in range(2):  # A failed step must not pass for done.
        assert "kernels/k.co:2:30: error:" in project.build(succeeds=False)
    project.write("kernels/k.co", REBUILT["kernels/k.co"].replace("a * SCALE", "a - SCALE"))
    assert steps() == (True, True, "12")

    (rule,) = project.built.glob("app.choreo/*/k.co.cpp.d")
    assert "cpu/printer.py" in rule.read_text()


def test_subdirectories_generated_sources_and_configurations(tmp_path: Path) -> None:
    files = {
        "CMakeLists.txt": FOUND
        + """
add_executable(app)
target_compile_options(app PRIVATE -DOPTION=100)
add_subdirectory(sub)
add_custom_command(OUTPUT k.co
                   COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/main.in k.co)
choreo_target_sources(app k.co OPTIONS -DOWN=20)
""",
        "main.in": """int other();
__co__ int f() { return OWN + OPTION + FLAG; }
int main() { std::cout << f() << " " << OWN << " " << other(); }
""",
        "sub/CMakeLists.txt": "find_package(Choreo REQUIRED)\nchoreo_target_sources(app k.co k.co)",
        "sub/beside.h": "",
        "sub/k.co": """#include "beside.h"
#ifdef NDEBUG
__co__ int other() { return 1; }
#else
__co__ int other() { return 0; }
#endif
""",
    }
    project = Project(tmp_path, files, "Ninja Multi-Config")
    project.configure("-DCMAKE_CXX_FLAGS=-D FLAG=3", "-DChoreo_OPENMP=OFF")
    project.build("--config", "Release")
    assert project.output("Release/app") == "123 20 1"
    debug = [path.read_text() for path in project.built.glob("**/Debug/k.co.cpp.settings")]
    assert len(debug) == 2
    assert all("-D FLAG=3" in flags and "NDEBUG" not in flags for flags in debug)


def test_every_flag_reaches_choreo_text_and_none_breaks_the_maths(tmp_path: Path) -> None:
    files = {
        "CMakeLists.txt": FOUND
        + """
add_executable(app)
choreo_target_sources(app k.co)
target_compile_options(app PRIVATE "SHELL:-D A=1" -UGONE)
set_target_properties(app PROPERTIES COMPILE_FLAGS -DB=2 CXX_EXTENSIONS ON)
target_include_directories(app PRIVATE far)
add_compile_definitions(C=3 GONE "WORDS=\\"it's so\\"")
string(APPEND CMAKE_CXX_FLAGS " -DD=4 -Ofast")
""",
        "far/e.h": "#define E 5",
        "k.co": """#include <e.h>
__co__ void f(f32 x) {
#if !defined(GONE) && !defined(__STRICT_ANSI__) && !defined(__FAST_MATH__)
  println(A, B, C, D, E, WORDS, " ", __sin(x), " ", __exp(-100 * x) > 0);
#endif
}
int main(int count, char**) { f(count); }
""",
    }
    project = Project(tmp_path, files)
    project.configure("-DChoreo_OPENMP=OFF")
    project.build()
    assert project.output() == "12345it's so 0.841471 true"


@pytest.mark.slow
def test_sanitize_reaches_the_cpp_compiler(tmp_path: Path) -> None:
    files = {
        "CMakeLists.txt": FOUND
        + "add_executable(app)\nchoreo_target_sources(app k.co OPTIONS --sanitize)",
        "k.co": """void overrun(float* x) { x[4] = 1; }
__co__ void f() { local f32 [4] x; call overrun(x); }
int main() { f(); }
""",
    }
    project = Project(tmp_path, files)
    project.configure()
    project.build()
    assert "AddressSanitizer" in run(project.built / "app", succeeds=False)


def test_mistakes_are_reported_when_configuring(tmp_path: Path) -> None:
    project = Project(tmp_path, {"k.co": ""})
    for call, message in {
        "choreo_target_sources(nothing k.co)": '"nothing" is not a target',
        "choreo_target_sources(app)": "no .co file is given",
        "choreo_target_sources(app absent.co)": "cannot find",
        "choreo_target_sources(app k.co OPTIONS -D N=1)": "as one word",
        "find_package(Choreo 99 REQUIRED)": f"version: {version('choreo')}",
    }.items():
        project.write("CMakeLists.txt", f"{FOUND}add_executable(app)\n{call}\n")
        printed = project.configure("-DChoreo_OPENMP=OFF", succeeds=False)
        assert message in " ".join(printed.split())


@pytest.mark.slow
def test_cuda(tmp_path: Path) -> None:
    nvcc = need("nvcc")
    lists = "add_executable(app)\nchoreo_target_sources(app ring.co CUDA)\n"
    lists += "target_compile_definitions(app PRIVATE DEPTH=3)\n"
    ring = (ROOT / "examples/ring_gemm.co").read_text().replace("STAGES 4", "STAGES DEPTH")
    project = Project(tmp_path, {"CMakeLists.txt": FOUND.replace("CXX", "CXX CUDA") + lists})
    project.write("ring.co", ring)
    said = project.configure(
        f"-DCMAKE_CUDA_COMPILER={nvcc}", "-DCMAKE_CUDA_ARCHITECTURES=75", succeeds=False
    )
    assert "numbers from 80 on" in " ".join(said.split())
    for listed, wanted, has_wgmma in (
        ("90", "sm_90a", True),
        ("80-real;90-virtual", "sm_80", False),
    ):
        project.configure(f"-DCMAKE_CUDA_ARCHITECTURES={listed}")
        project.build()
        code = sass_of(project.built / "app")
        assert f"code for {wanted}\n" in code
        assert ("HGMMA" in code, "HMMA" in code) == (has_wgmma, not has_wgmma)


def test_cuda_must_be_enabled(tmp_path: Path) -> None:
    lists = FOUND + "add_executable(app)\nchoreo_target_sources(app k.co CUDA)\n"
    project = Project(tmp_path, {"CMakeLists.txt": lists, "k.co": ""})
    assert "CUDA needs that language" in " ".join(project.configure(succeeds=False).split())


DMA_KERNEL = """
__co__ void twice(s32 [12] x) {
  tile = dma.copy x => local;
  foreach i in [12] x.at(i) = 2 * tile.data.at(i);
}
"""


def test_a_dma_machine_and_a_change_to_it(tmp_path: Path) -> None:
    options = "--target=dma --machine=chip.toml -DCHOREO_DMA_SIMULATOR"
    files = {
        "CMakeLists.txt": f"{FOUND}add_executable(app)\n"
        f"choreo_target_sources(app k.co OPTIONS {options})",
        "k.co": DMA_KERNEL + "int main() { twice(choreo::make_spandata<s32>(12)); }",
        "chip.toml": "",
    }
    project = Project(tmp_path, files)
    project.configure()
    project.build()
    assert project.output().startswith("dma: 1 descriptors, 48 bytes")
    project.write("chip.toml", "[dma]\nmax_rank = 1\nmax_extent = 4\n")
    project.build()
    assert project.output().startswith("dma: 3 descriptors, 48 bytes")


@pytest.mark.skipif(not shutil.which("arm-none-eabi-g++"), reason="no compiler for Arm")
def test_a_library_for_bare_metal(tmp_path: Path) -> None:
    files = {
        "CMakeLists.txt": f"{FOUND}add_library(kernels)\n"
        "choreo_target_sources(kernels k.co OPTIONS --target=dma)",
        "k.co": "#ifdef __arm__\n" + DMA_KERNEL + "#endif\n",
    }
    project = Project(tmp_path, files)
    project.configure(
        "-DCMAKE_SYSTEM_NAME=Generic",
        "-DCMAKE_CXX_COMPILER=arm-none-eabi-g++",
        "-DCMAKE_CXX_FLAGS=-mcpu=cortex-m4 -ffreestanding -fno-exceptions",
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
    )
    project.build()
    assert "U choreo_dma_start" in run("arm-none-eabi-nm", project.built / "libkernels.a")
