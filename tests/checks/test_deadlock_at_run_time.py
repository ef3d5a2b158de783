"""A deadlock that depends on loaded data ends a CPU program, with a report of who waits."""

import re
import subprocess

import pytest
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.options import Options
from choreo.tools.toolchain import Build, compile_cpp

# The compiler would find the deadlock, were it not for the callee.
SOURCE = """\
int is_set(int digit) { return digit == '1'; }

__co__ void ring(s32 [4] releases) {
  parallel by 1 : block {
    shared event full[2], empty[2] = ready;
    parallel g by 2 : group {
      inthreads.async (g == 0) foreach k in [4] {
        wait empty[k % 2];
        trigger full[k % 2];
      }
      inthreads.async (g == 1) foreach k in [4] {
        wait full[k % 2];
        s32 releases_it = call is_set(releases.at(k));
        if (releases_it != 0) trigger empty[k % 2];
      }
    }
  }
}

int main(int, char** arguments) {
  int releases[4];
  for (int k = 0; k < 4; ++k) releases[k] = arguments[1][k];
  ring(choreo::make_spanview<1>(releases, {4}));
  std::puts("ended");
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program = tmp_path_factory.mktemp("deadlock") / "ring"
    cpp, _ = compile_with(SOURCE.encode(), "ring.co", Options(), Compilation.to_cpp)
    compile_cpp(cpp, Build("ring.co", (), (), False, False), str(program))
    return lambda releases: subprocess.run(
        [program, releases], capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("releases", ["1111", "1100"])
def test_the_ring_ends_if_each_release_that_is_waited_for_comes(run, releases):
    ran = run(releases)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "ended\n", "")


@pytest.mark.parametrize(("releases", "slot"), [("0111", 0), ("1011", 1)])
def test_a_missing_release_is_reported_with_each_team_and_slot(run, releases, slot):
    ran = run(releases)
    assert ran.returncode != 0 and ran.stdout == ""
    assert re.search(r"ring\.co:\d+:\d+: runtime error: .* \[deadlock\]", ran.stderr)
    assert re.findall(r"ring\.co:(\d+):\d+: note: (.*), which lacks", ran.stderr) == [
        ("8", f"threads 0 to 31 wait for generation 1 of `empty[{slot}]`"),
        ("12", f"threads 32 to 63 wait for generation 1 of `full[{slot}]`"),
    ]
