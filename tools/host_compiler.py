"""Asks the C++ compiler which macros it has, and keeps its answers in the cache."""

import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from .compiler import Compiler, given_flags
from .dependencies import include_folders, watch, with_flags
from .errors import ToolError
from .store import Store, digest, stamp
from .toolchain import Build, behind_link, own_folders, preprocessing_flags
from .user_flags import forces_headers, may_define_macros

_END = "co_end_of_question"
_MOST_MISSING_HEADERS = 32
_MISSING = re.compile(r"fatal error: (?:(.+): No such file or directory|'(.+)' file not found)")
_DEFINITION = re.compile(r"^#define ((\w+).*)", re.M)
_COMMAND_LINE = re.compile(r'^# \d+ "<command[- ]line>".*\n((?:#[du].*\n|\n)*)', re.M)

Definitions = dict[str, str]
"""By name, what follows `#define `."""


class HostCompiler:
    """The compiler as `build` would run it. It starts no process until it is asked something."""

    def __init__(self, build: Build) -> None:
        flags = given_flags(build.toolchain)
        self.forces_headers = forces_headers(flags)
        self.may_define_macros = may_define_macros(flags)
        self.is_for_gpu = bool(build.cuda_arch)
        self.own_folders = own_folders(build)
        self.headers: dict[str, None] = {}
        """The headers that the compiler read to answer the queries."""
        self._build = build
        self._sources: dict[str, list[str]] = {}
        self._answers: dict[tuple[str, str], Definitions | None] = {}

    def command_line_macros(self) -> Definitions | None:
        return self._answer("-dD", "", _from_command_line)

    def predefined_macros(self) -> Definitions | None:
        return self._answer("-dM", "", _all_definitions)

    def macros_after(self, directives: str) -> Definitions | None:
        return self._answer("-dM", self._question(directives), _all_definitions)

    def headers_after(self, directives: str) -> list[str]:
        return [path.read_text(errors="replace") for path in self._included(directives)]

    def own_headers_after(self, directives: str) -> list[str]:
        folders = [Path(folder).absolute() for folder in self.own_folders]
        folders += [folder.resolve() for folder in folders]
        own = (
            path for path in self._included(directives) if any(map(path.is_relative_to, folders))
        )
        return [path.read_text(errors="replace") for path in own]

    def _included(self, directives: str) -> list[Path]:
        def read_for(text: str) -> set[str]:
            self.macros_after(text)
            return set(self._sources.get(f"{self._question(text)}\n#define {_END}\n", ()))

        paths = read_for(directives) - (set[str]() if self.forces_headers else read_for(""))
        return [Path(path) for path in sorted(paths) if os.path.isfile(path)]

    def _question(self, directives: str) -> str:
        header = "choreo_cuda.h" if self._build.cuda_arch else "choreo.h"
        return f'#define CHOREO_LISTING_MACROS\n#include "{header}"\n{directives}'

    def _answer(
        self, mode: str, text: str, parse: Callable[[str], Definitions]
    ) -> Definitions | None:
        if (mode, text) not in self._answers:
            try:
                answer = self._cached(mode, f"{text}\n#define {_END}\n", parse)
            except (ToolError, OSError):  # The build will say what is wrong.
                answer = None
            self._answers[mode, text] = answer
        return self._answers[mode, text]

    def _cached(
        self, mode: str, text: str, parse: Callable[[str], Definitions]
    ) -> Definitions | None:
        compiler, store = Compiler(self._build.toolchain), Store()
        build = self._build.in_any_folder()._replace(source_name="")
        if text.count("include") < 2 and not self.forces_headers:  # All folders share this answer.
            build = build._replace(include_dirs=())
        settings = repr(build)
        asked = (stamp(__file__), mode, text, settings)
        key = digest([*asked, compiler.identity, compiler.flags_identity()])
        if entry := store.lookup(key):
            with open(entry.path, "rb") as file:
                answer, headers = json.load(file)
            self.headers |= dict.fromkeys(headers)
            self._sources[text] = headers
            return answer
        started_ns, source = time.time_ns(), text.encode(errors="surrogateescape")
        with store.workspace() as folder:
            printed, log = _preprocess(compiler, store, build, folder, mode, source)
            if f"#define {_END}" not in printed:
                return None
            read = (os.path.join(os.getcwd(), h) for h in re.findall(r"^\.+ (.*)", log, re.M))
            forced = (os.path.abspath(flag) for flag in compiler.all_flags if os.path.isfile(flag))
            headers = [behind_link(folder, path) for path in sorted({*read, *forced})]
            headers = [path for path in headers if not path.startswith(folder)]
            searched = [behind_link(folder, path) for path in include_folders(log)]
            searched = [path for path in searched if not path.startswith(folder)]
            seen = with_flags(source, [*build.defines, *compiler.all_flags])
            stamps = watch(started_ns, seen, headers, searched, ())
            answer, saved = parse(printed), os.path.join(folder, "answer")
            with open(saved, "w", encoding="ascii") as file:
                json.dump([answer, headers], file)
            store.publish(key, saved, "", stamps)
        self.headers |= dict.fromkeys(headers)
        self._sources[text] = headers
        return answer


def _preprocess(
    compiler: Compiler, store: Store, build: Build, folder: str, mode: str, source: bytes
) -> tuple[str, str]:
    """Run the preprocessor, with an empty file in place of each missing header."""
    path = os.path.join(folder, "question.cu" if build.cuda_arch else "question.cpp")
    with open(path, "wb") as file:
        file.write(source)
    stand_ins = os.path.join(folder, "missing")
    own = compiler.for_host([mode, "-H", "-v", "-w", f"-idirafter{stand_ins}"])
    arguments = ["-E", *own, *preprocessing_flags(folder, build, compiler, store), path]
    printed = log = ""
    for _ in range(_MOST_MISSING_HEADERS):
        printed, log = compiler.query(arguments)
        if not (missing := _MISSING.search(log)):
            break
        stand_in = os.path.normpath(os.path.join(stand_ins, missing[1] or missing[2]))
        if not stand_in.startswith(stand_ins + os.sep) or os.path.exists(stand_in):
            return "", log
        os.makedirs(os.path.dirname(stand_in), exist_ok=True)
        open(stand_in, "x").close()
    return printed, log


def _all_definitions(printed: str) -> Definitions:
    return {name: text for text, name in _DEFINITION.findall(printed) if name != _END}


def _from_command_line(printed: str) -> Definitions:
    definitions: Definitions = {}
    for line in "".join(_COMMAND_LINE.findall(printed)).split("\n"):
        definitions.pop(line.removeprefix("#undef "), None)
        definitions |= _all_definitions(line)
    return definitions
