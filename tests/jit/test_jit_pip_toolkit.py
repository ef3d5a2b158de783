"""The real CUDA runtime, from a toolkit that is laid out as the `cuda` extra installs it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oracle.needs import need

SOURCE = """
__co__ void count(s32 [1] x) { parallel by 1 x.at(0) += 1; }
int main() { s32 x[1] = {}; count(make_spanview(x)); }
"""
RUN = [Path(sys.executable).with_name("choreo"), "run", "--target=cuda", "count.co"]
CALL = """
import numpy
from choreo import jit
from jit.test_jit_calls import Exporter
class OnGpu(Exporter):
    def __dlpack__(self, stream=None, **keywords):
        return super().__dlpack__(max_version=(1, 0))
jit.load("count.co").count(OnGpu(numpy.zeros(1, "i"), device=2))
"""


def install_like_pip(nvcc: Path, site: Path) -> None:
    """The wheels have `lib` and no `lib64`. nvcc finds its toolkit from where its file is."""
    steps = subprocess.run([nvcc, "-dryrun", "-E", "any.cu"], capture_output=True, text=True).stderr
    real, toolkit = Path(steps.partition("_HERE_=")[2].split("\n")[0]).parent, site / "nvidia/cu13"
    (toolkit / "bin").mkdir(parents=True)
    for path in (real / "bin").iterdir():
        (shutil.copy if path.name == "nvcc" else os.symlink)(path, toolkit / "bin" / path.name)
    for own, theirs in (("nvvm", "nvvm"), ("include", "include"), ("lib", "lib64")):
        (toolkit / own).symlink_to(real / theirs)


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "-c", CALL], pytest.param(RUN, marks=pytest.mark.slow)],
    ids=["jit", "run"],
)
def test_it_is_found_with_no_setup(tmp_path: Path, command: list[str]) -> None:
    """With no GPU to see, the built code gets as far as the runtime's refusal."""
    install_like_pip(need("nvcc"), tmp_path / "site")
    (tmp_path / "count.co").write_text(SOURCE)
    folders = (folder for folder in os.get_exec_path() if not Path(folder, "nvcc").exists())
    environment = os.environ | {
        "PATH": os.pathsep.join(folders),
        "PYTHONPATH": os.pathsep.join(map(str, [tmp_path / "site", Path(__file__).parents[1]])),
        "CUDA_HOME": str(tmp_path / "absent"),
        "CUDA_VISIBLE_DEVICES": "",
    }
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "count.co:2:1: runtime error: cannot " in done.stderr and "[cuda]" in done.stderr
