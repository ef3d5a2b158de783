"""The packages that register an `xdsl.universe` entry point.

Every cached run asks, and `importlib.metadata` is slow to import.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ..store import stamp

SKIP = "CHOREO_SKIP_PLUGINS"
_GROUP = "[xdsl.universe]"
_BUILT_IN = ("choreo.tools.universe", "xdsl.universe")


class EntryPoint(NamedTuple):
    name: str
    module: str
    attribute: str
    file: str
    stamp: str
    """That of `file`, which each installation writes anew."""


def installed() -> list[EntryPoint]:
    skipped = os.environ.get(SKIP, "").split(",")
    found = () if "all" in skipped else _entry_points(tuple(sys.path))
    return [each for each in found if each.name not in skipped and each.module not in _BUILT_IN]


@cache
def _entry_points(folders: tuple[str, ...]) -> list[EntryPoint]:
    files: dict[str, str] = {}
    for folder in map(os.path.abspath, folders):
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                if name.endswith((".dist-info", ".egg-info")):
                    project = name.rpartition(".")[0].partition("-")[0].lower()
                    files.setdefault(project, os.path.join(folder, name, "entry_points.txt"))
    return sorted(each for file in files.values() for each in _listed_in(file))


def _listed_in(file: str) -> Iterator[EntryPoint]:
    with suppress(OSError), open(file, "rb", buffering=0) as stream:
        section = stream.read().decode(errors="replace").partition(_GROUP)[2].partition("\n[")[0]
        for line in section.splitlines():
            if found := re.match(r"\s*([^#;=\s][^=]*?)\s*=\s*([\w.]+)\s*:?\s*([\w.]*)", line):
                yield EntryPoint(found[1], found[2], found[3], file, stamp(file))
