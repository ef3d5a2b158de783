"""A kernel on a bare-metal Arm core, with the machine and the driver of the porting guide."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from choreo.tools.toolchain import INCLUDE_DIR

GUIDE = Path(__file__).parents[2] / "docs" / "porting.md"
COMPILERS = {"arm-none-eabi-g++": [], "clang++": ["--target=arm-none-eabi"]}
FLAGS = [
    "-mcpu=cortex-a7",
    "-marm",
    "-O2",
    "-ffreestanding",
    "-Wall",
    "-Werror",
    f"-I{INCLUDE_DIR}",
]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_it_links_without_libraries_and_runs(tmp_path, compiler):
    if not all(map(shutil.which, [compiler, "arm-none-eabi-gcc", "qemu-arm"])):
        pytest.skip("it needs compilers for Arm, and qemu-arm")

    def call(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    for text, name in re.findall(r"```\w+\n((?://|#) (\S+)\n.*?)```", GUIDE.read_text(), re.S):
        (tmp_path / name).write_text(text)
    shutil.copy(Path(__file__).with_name("firmware.co"), tmp_path)
    translate = Path(sys.executable).with_name("choreo-translate")
    for step in (
        (translate, "--target=dma", "--machine=chip.toml", "firmware.co", "-o", "k.cpp"),
        (compiler, *COMPILERS[compiler], *FLAGS, "-std=c++17", "-fno-exceptions", "-c", "k.cpp"),
        ("arm-none-eabi-gcc", *FLAGS, "-nostdlib", "k.o", "driver.c", "-lgcc", "-o", "image"),
    ):
        done = call(*step)
        assert done.returncode == 0, done.stderr
    done = call("qemu-arm", "image")
    printed, failure = done.stdout.split("\n")
    assert (done.returncode, printed) == (3, "2 rows, ending in 1.333333")
    assert re.fullmatch(r"firmware.co:6:\d+: runtime error: .*-7.* \[out-of-bounds\]", failure)
