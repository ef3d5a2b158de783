"""Runs the code of the tutorial and the pages on the tools, Python and CMake, as a reader would.

| Block | What happens |
|---|---|
| one whose first line is a comment naming a file | it is saved as that file |
| `diff` | it edits the file on its `---` line |
| `console` | each `$` line must succeed and print what follows it; `...` stands for any text |
| `pycon` | a doctest; the blocks of a page share their names |
| `text`, `sh` | nothing: a synopsis, or commands that install and test |
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mlir.lowering import need_tools

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TOOLS = {"cmake.md": "cmake", "porting.md": "arm-none-eabi-g++"}


def run_console(block: str) -> None:
    assert block.startswith("$ ")
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, expected = step.partition("\n")
        done = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        report = f"$ {command}\n{done.stdout}"
        assert done.returncode == 0, report
        assert doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS), report


def run_python(block: str, names: dict[str, object], page: str, line: int) -> None:
    test = doctest.DocTestParser().get_doctest(block, names, page, page, line)
    report: list[str] = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(test, out=report.append, clear_globs=False)
    assert attempted and not failed, "".join(report)
    names.update(test.globs)


def apply_diff(block: str) -> None:
    head, *lines = block.splitlines(keepends=True)
    path = Path(head.removeprefix("--- ").strip())
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    "page",
    [
        "tutorial.md",
        "language.md",
        "sharing.md",
        "debugging.md",
        "triton.md",
        "accelerator.md",
        "tensor_cores.md",
        "python.md",
        "tuning.md",
        "cmake.md",
        "explain.md",
        "tools.md",
        "plugins.md",
        "performance.md",
        "pipelining.md",
        "cuda.md",
        "mlir.md",
        "plain_kernels.md",
        "dma.md",
        "porting.md",
        "testing.md",
        "architecture.md",
        "../README.md",
    ],
)
def test_page(page: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    if (tool := TOOLS.get(page)) and not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    if page == "mlir.md":
        need_tools()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    text, names = (DOCS / page).read_text(), {}
    blocks = list(BLOCK.finditer(text))
    assert blocks
    for match in blocks:
        language, block = match.groups()
        if language == "console":
            run_console(block)
        elif language == "pycon":
            run_python(block, names, page, text.count("\n", 0, match.start(2)))
        elif language == "diff":
            apply_diff(block)
        elif language not in ("text", "sh"):
            named = re.match(r"(?://|#) (\w+\.\w+)\n", block)
            assert named, f"nothing runs this block:\n{block}"
            Path(named[1]).write_text(block)
