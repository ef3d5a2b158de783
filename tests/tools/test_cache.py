"""cached_build: what makes a hit or a miss, and the state of the folder."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from choreo.tools import cache
from choreo.tools.cache import cached_build
from choreo.tools.store import Store, stamps_since
from choreo.tools.toolchain import Build


class Project:
    """A program that returns VALUE, from a header in the second of two include folders."""

    def __init__(self, root: Path) -> None:
        self.folder = root / "cache" / "builds"
        self.first, self.header = root / "first", root / "second" / "lib" / "value.h"
        self.first.mkdir()
        self.header.parent.mkdir(parents=True)
        self.header.write_text("#define VALUE 1\n")
        self.build = Build("p.co", (str(self.first), str(root / "second")), optimize=False)
        self.translations = 0

    def translate(self) -> tuple[bytes, str]:
        self.translations += 1
        return b'#include "lib/value.h"\nint main() { return VALUE; }', "warning: é\udcff\n"

    def path(self, *key: str) -> Path:
        path, text = cached_build(key, self.build, self.translate)
        assert text == "warning: é\udcff\n"
        return Path(path)

    def value(self) -> int:
        return subprocess.run([self.path()]).returncode


@pytest.fixture
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Project:
    monkeypatch.setenv("CHOREO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CHOREO_CACHE_BYTES", "10000000")  # too small for a precompiled header
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("CXXFLAGS", raising=False)
    return Project(tmp_path)


def age(path: Path, seconds: float) -> None:
    os.utime(path, (time.time() - seconds,) * 2)


def test_a_hit_starts_no_process(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    built = project.path()
    (project.first / "unrelated.h").touch()
    monkeypatch.delattr(subprocess, "Popen")
    assert project.path() == built and project.translations == 1


def test_imports_are_light() -> None:
    script = "import sys, choreo.tools.cache; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"xdsl", "lark", "subprocess"} & set(done.stdout.split())


def test_everything_that_matters_is_in_the_key(
    project: Project, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    paths = [project.path("ab", "c"), project.path("a", "bc"), project.path()]
    project.build = project.build._replace(defines=("N=1",))
    paths.append(project.path())
    monkeypatch.setenv("CXXFLAGS", "-O1")
    paths.append(project.path())
    wrapper = tmp_path / "cxx"
    monkeypatch.setenv("CXX", str(wrapper))
    for version in ("1", "1.1"):
        wrapper.write_text(f'#!/bin/sh\n# version {version}\nexec g++ "$@"\n')
        wrapper.chmod(0o700)
        paths.append(project.path())
    (tmp_path / "new_pass.py").touch()
    monkeypatch.setattr(cache, "_files_under", lambda _: [str(tmp_path / "new_pass.py")])
    paths.append(project.path())
    assert len(set(paths)) == len(paths) == project.translations


def test_edited_and_shadowed_headers(project: Project) -> None:
    assert project.value() == 1
    before = project.header.stat()
    project.header.write_text("#define VALUE 2\n")
    os.utime(project.header, ns=(before.st_atime_ns, before.st_mtime_ns))
    (project.first / "lib").mkdir()
    assert project.value() == 2
    (project.first / "lib" / "value.h").write_text("#define VALUE 3\n")
    assert project.value() == 3
    (project.first / "lib" / "value.h").unlink()
    assert project.value() == 2


def test_a_header_edited_during_the_build_is_not_trusted(project: Project) -> None:
    edited_ns = project.header.stat().st_ctime_ns
    assert stamps_since(edited_ns, [str(project.header)])
    assert stamps_since(edited_ns - 1, [str(project.header)]) is None


def test_damaged_entries_are_rebuilt(project: Project) -> None:
    project.path().write_bytes(b"cut short")
    assert project.value() == 1
    for damage in ("", "[1, 2", "[1, 2, 3, 4]"):
        for manifest in project.folder.glob("*.json"):
            manifest.write_text(damage)
        assert project.value() == 1
    assert project.translations == 5


def test_damage_that_keeps_the_size(project: Project) -> None:
    path = project.path()
    path.write_bytes(bytes(path.stat().st_size))
    assert project.value() == 1
    project.path().chmod(0o600)
    assert project.value() == 1
    for manifest in project.folder.glob("*.json"):
        manifest.write_text(manifest.read_text().replace("warning", "warming"))
    assert project.value() == 1 and project.translations == 4


@pytest.mark.parametrize("name", ['"late.h"', "<late.h>", "NAME"])
def test_a_header_that_was_looked_for_appears(project: Project, name: str) -> None:
    query = f"#if __has_include({name})\n#define VALUE 7\n#else\n#define VALUE 1\n#endif\n"
    project.header.write_text("#define NAME <late.h>\n" + query)
    assert (project.value(), project.value(), project.translations) == (1, 1, 1)
    late = (project.header.parent if name[0] == '"' else project.first) / "late.h"
    late.touch()
    assert project.value() == 7
    late.unlink()
    assert project.value() == 1


def test_what_the_flags_bring_in_is_tracked(
    project: Project, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def archive(value: int) -> None:
        line = "g++ -xc++ -c - -o one.o && ar rc libone.a one.o"
        source = f"int one() {{ return {value}; }}"
        subprocess.run(line, shell=True, input=source, text=True, check=True)

    monkeypatch.chdir(tmp_path)
    project.header.write_text("int one(), ten();\n#define VALUE one() + ten()\n")
    Path("ten.cpp").write_text('#include "ten.h"\nint ten() { return TEN; }')
    Path("ten.h").write_text("#define TEN 10")
    archive(1)
    monkeypatch.setenv("CXXFLAGS", "ten.cpp -L. -lone")
    assert project.value() == 11
    archive(2)
    assert project.value() == 12
    Path("ten.h").write_text("#define TEN 20")
    assert project.value() == 22


def test_interrupted_builds_leave_nothing(
    project: Project, monkeypatch: pytest.MonkeyPatch
) -> None:
    def interrupt() -> tuple[bytes, str]:
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.delenv("CHOREO_CACHE_BYTES")  # so that precompiling is interrupted too
        cached_build([], project.build, interrupt)
    assert not list(project.folder.glob("work-*"))
    killed = project.folder / "work-killed"
    killed.mkdir()
    age(killed, 7200)
    assert project.value() == 1 and not killed.exists()


def test_concurrent_builds(project: Project) -> None:
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(project.value) for _ in range(4)]
    assert [result.result() for result in results] == [1] * 4
    translations = project.translations
    assert project.value() == 1 and project.translations == translations


def test_the_least_recently_used_goes(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    older, newer = project.path("older"), project.path("newer")
    for path in project.folder.iterdir():
        age(path, 30 if path.name[:32] == newer.name[:32] else 60)
    entry_bytes = sum(path.stat().st_size for path in project.folder.glob(older.name[:32] + "*"))
    monkeypatch.setenv("CHOREO_CACHE_BYTES", str(2 * entry_bytes + 1000))
    assert project.path("older") == older
    latest = project.path("latest")
    assert older.exists() and latest.exists() and not newer.exists()
    assert sum(path.stat().st_size for path in project.folder.iterdir()) <= 2 * entry_bytes + 1000


def test_choice_of_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for variable in ("CHOREO_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    for variable, inside in [
        ("HOME", ".cache/choreo/builds"),
        ("XDG_CACHE_HOME", "choreo/builds"),
        ("CHOREO_CACHE_DIR", "builds"),
    ]:
        monkeypatch.setenv(variable, str(tmp_path / variable))
        assert Store().folder == str(tmp_path / variable / inside)
        assert (tmp_path / variable / inside).stat().st_mode & 0o777 == 0o700

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fallback = str(tmp_path / f"choreo-builds-{os.geteuid()}")
    (tmp_path / "CHOREO_CACHE_DIR" / "builds").chmod(0o777)
    assert Store().folder == fallback
    (tmp_path / "file").touch()
    monkeypatch.setenv("CHOREO_CACHE_DIR", str(tmp_path / "file"))
    assert Store().folder == fallback
