"""Choreo as a user installs it: from a wheel or a git URL, into an environment of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("choreo_dialect", "frontend", "jit", "lowering", "passes", "runtime", "targets", "tools")
KERNEL = """__co__ auto twice(f32 [N] x) {
  f32 [N] y;
  parallel p by cdiv(N, 4) {
    tile = dma.copy x.subspan(4).at(p) => local;
    foreach i in [4] tile.data.at(i) *= 2;
    dma.copy tile => y.subspan(4).at(p);
  }
  return y;
}

int main() {
  auto x = make_spandata<f32>(10);
  x.fill(21);
  std::cout << twice(x)[9];
}
"""


def run(*command: object, **keywords: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installation:
    """An empty environment, and a folder to work in."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.prefix = folder, folder / "my env"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(self.prefix)}))
        venv.create(self.prefix, symlinks=True)
        (folder / "k.co").write_text(KERNEL)

    def install(self, *arguments: object) -> None:
        python = self.prefix / "bin/python"
        run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments)

    def run(self, *command: object) -> str:
        environment = os.environ | {
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": "",
            "CHOREO_CACHE_DIR": str(self.folder / "cache"),
            "CHOREO_CACHE_BYTES": str(100 << 20),  # too little to spend time on precompiling
        }
        return run(*command, cwd=self.folder, env=environment)


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A copy of the checkout without old build outputs, which could stand in for missing files."""
    outputs = shutil.ignore_patterns(".*cache", ".git", ".hypothesis", ".venv", "__pycache__")

    def ignored(folder: str, names: list[str]) -> set[str]:
        top = {"build", "dist", "choreo.egg-info", "tests"} if Path(folder) == ROOT else set()
        return {*outputs(folder, names), *top}

    return shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "choreo", ignore=ignored)


@pytest.fixture(scope="module")
def wheel(source: Path) -> Path:
    """It is built from the source distribution, which is thereby tested too."""
    run(sys.executable, "-m", "build", "--no-isolation", source)
    (path,) = source.glob("dist/*.whl")
    return path


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=pytest.mark.slow)])
def installed(request: pytest.FixtureRequest, tmp_path_factory, source: Path) -> Installation:
    installation = Installation(tmp_path_factory.mktemp("user"))
    if request.param == "wheel":  # Offline: the dependencies are this environment's own.
        installation.install("--no-index", "--no-deps", request.getfixturevalue("wheel"))
        (installation.site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    else:
        git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            run(*git, *command)
        url = source.as_uri().replace("file://", "git+file://localhost")  # Older pips want a host.
        installation.install(url)
        assert not (installation.site / "numpy").exists()
        installation.run("choreo", "explain", "k.co")  # It needs no extra.
        installation.install(f"choreo[lsp,numpy] @ {url}")
    return installation


def test_the_wheel_has_every_file_and_only_two_top_level_names(source: Path, wheel: Path) -> None:
    expected = {
        str(("choreo" if folder != "choreo_dialect" else "") / path.relative_to(source))
        for folder in FOLDERS
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert {"choreo/runtime/choreo.h", "choreo/tools/explain/page.js"} <= expected


def test_every_module_comes_from_the_installation(installed: Installation) -> None:
    code = """
import importlib, importlib.util, pkgutil, choreo, choreo_dialect
print([name for name in ("frontend", "passes", "tools") if importlib.util.find_spec(name)])
for package in (choreo, choreo_dialect):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        print(importlib.import_module(module.name).__file__)
"""
    strays, *files = installed.run("python", "-c", code).splitlines()
    assert strays == "[]"
    assert len(files) > 100 and all(Path(file).is_relative_to(installed.site) for file in files)


def test_the_tools(installed: Installation) -> None:
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert installed.run("choreo", "--version") == f"choreo {version}\n"
    assert installed.run("choreo", "run", "k.co") == "42"
    assert "choreo.dma" in installed.run("choreo-opt", "k.co", "-p", "choreo-check")
    include = Path(installed.run("choreo-translate", "--include-dir").strip())
    assert include.is_relative_to(installed.site) and (include / "choreo.h").exists()
    extension = Path(installed.run("choreo", "lsp", "--vscode-dir").strip())
    assert extension.is_relative_to(installed.site) and (extension / "package.json").exists()


def test_explain(installed: Installation) -> None:
    text = installed.run("choreo", "explain", "k.co", "--shape", "N=10", "--html", "k.html")
    assert "reads 40 B of global" in text
    assert "class Picture" in (installed.folder / "k.html").read_text()


def test_jit(installed: Installation) -> None:
    code = "import choreo.jit, numpy; print(choreo.jit.load('k.co').twice(numpy.ones(5, 'f')))"
    assert installed.run("python", "-c", code) == "[2. 2. 2. 2. 2.]\n"


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_with_the_environment_off_the_path(installed: Installation) -> None:
    package, built = installed.run("choreo-translate", "--cmake-dir"), installed.folder / "build"
    run("cmake", "-S", ROOT / "examples/cmake", "-B", built, f"-DChoreo_DIR={package.strip()}")
    assert f"={installed.prefix}/bin/choreo-translate" in (built / "CMakeCache.txt").read_text()
    run("cmake", "--build", built)
    assert run(built / "blur") == "[4, 98], ending in 294\n"
