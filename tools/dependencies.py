"""The files that a run of the C++ compiler read, and those whose appearance would change it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

from .store import Stamps, stamps_since
from .user_flags import values_of

_QUERY = re.compile(rb'__has_include(?:_next)?\s*\(\s*(?:[<"]([^<>"\n]+)[>"]|\w)')
_MACRO_LINE = re.compile(rb"#\s*(?:if|elif|define).*")
_HEADER_NAME = re.compile(rb'[<"]([\w./+-]+)[>"]')
_SYSTEM_PATH = re.compile(r"^/usr/(?:include|lib|local/cuda)|/(?:include/c\+\+|lib/gcc|sysroot)/")
_SEARCH_LIST = re.compile(r"search starts here:\n(.*)^End of search list", re.S | re.M)
_INCLUDE = re.compile(rb'#\s*include\s*(?:[<"]|\\22)((?:(?!\\22)[^<>"\n])+)')


def read_dependencies(path: str) -> list[str]:
    """The prerequisites in the Makefile rules that `-MD -MT built` wrote."""
    try:
        with open(path, "rb") as file:
            return prerequisites(os.fsdecode(file.read()))
    except FileNotFoundError:
        return []


def prerequisites(rules: str) -> list[str]:
    lists = re.findall(r"^built ?:(.*)", rules.replace("\\\n", " "), re.M)
    words: list[str] = re.findall(r"(?:\\[ \t#]|[^ \t])+", " ".join(lists))
    names = (re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words)
    return [os.path.join(os.getcwd(), name) for name in names]


def make_rule(target: str, files: Iterable[str]) -> str:
    words = (re.sub(r"([ #])", r"\\\1", path).replace("$", "$$") for path in (target, *files))
    return next(words) + ":" + "".join(f" \\\n  {word}" for word in words) + "\n"


def include_folders(verbose: str) -> list[str]:
    """Where a compiler that was run with `-v` looks for headers, or would if the folder existed."""
    folders: list[str] = re.findall(r'^ignoring nonexistent directory "(.*)"', verbose, re.M)
    for listed in _SEARCH_LIST.findall(verbose):
        folders += re.findall(r"^ (.*)", listed, re.M)
    return [os.path.join(os.getcwd(), folder) for folder in folders]


def libraries(flags: Sequence[str], verbose: str) -> Iterator[str]:
    """Every place where the linker could find what `-l` names."""
    paths = [os.environ.get("LIBRARY_PATH", ""), *re.findall(r"^LIBRARY_PATH=(.*)", verbose, re.M)]
    folders = [*values_of("-L", flags), *os.pathsep.join(paths).split(os.pathsep), "/usr/local/lib"]
    for name in values_of("-l", flags):
        files = [name[1:]] if name[:1] == ":" else [f"lib{name}.{s}" for s in ("a", "so", "dylib")]
        yield from (os.path.abspath(os.path.join(f, file)) for f in folders for file in files)


def with_flags(source: bytes, flags: Iterable[str]) -> bytes:
    """`source` plus the flags, so that `watch` also sees headers that a `-D` names."""
    return source + os.fsencode("\n#define " + " ".join(flags))


def watch(
    started_ns: int, source: bytes, headers: list[str], searched: list[str], others: Iterable[str]
) -> Stamps | None:
    """The file stamps that validate a cached build; None if a file changed during the build."""
    texts = {header: _contents(header) for header in headers}
    own = {"": source} | {header: text for header, text in texts.items() if _is_own(header)}
    paths = {*headers, *others}

    def add(names: Iterable[bytes], folders: Iterable[str]) -> None:
        paths.update(_first_absent(f, os.fsdecode(n)) for f, n in product(folders, set(names)) if f)

    # A quoted name is also sought beside the file that has it.
    for header, text in (texts | own).items():
        add(filter(None, _QUERY.findall(text)), (*searched, os.path.dirname(header)))
    for header, text in own.items():
        add(_INCLUDE.findall(text), [os.path.dirname(header)])
    if any(b"" in _QUERY.findall(text) for text in own.values()):  # A macro holds the name.
        lines = b"\n".join(line for text in own.values() for line in _MACRO_LINE.findall(text))
        add(_HEADER_NAME.findall(lines), {*searched, *map(os.path.dirname, own)})
    roots = [os.path.join(folder, "") for folder in searched]
    found = [h.removeprefix(root) for h in headers for root in roots if h.startswith(root)]
    add(map(os.fsencode, found), filter(_is_own, roots))
    stamps = stamps_since(started_ns, paths)
    # A header that has vanished would be mistaken for a path that must stay absent.
    return stamps if stamps is not None and all(stamps[header] for header in headers) else None


def included_files(text: bytes, folders: Sequence[str]) -> set[str]:
    """The files in `folders`, or beside each other, that source or IR includes in any branch."""
    found: set[str] = set()
    pending = [(text, folders)]
    while pending:
        text, searched = pending.pop()
        for name in map(os.fsdecode, _INCLUDE.findall(text)):
            for path in (os.path.join(folder, name) for folder in searched):
                if os.path.isfile(path) and (real := os.path.realpath(path)) not in found:
                    found.add(real)
                    pending.append((_contents(path), [os.path.dirname(path), *folders]))
    return found


def choreo_includes(text: bytes, folders: Sequence[str]) -> set[str]:
    """Every path at which a source, in any branch, seeks a `.co` file that it includes."""
    sought: set[str] = set()
    read: set[str] = set()
    pending = [(text, folders)]
    while pending:
        text, searched = pending.pop()
        names = (os.fsdecode(name) for name in _INCLUDE.findall(text) if name.endswith(b".co"))
        for path in (os.path.join(folder, name) for name in names for folder in searched):
            sought.add(os.path.join(os.getcwd(), path))
            if os.path.isfile(path) and (real := os.path.realpath(path)) not in read:
                read.add(real)
                pending.append((_contents(path), [os.path.dirname(path), *folders]))
    return sought


def _is_own(path: str) -> bool:
    """Whether it is the program's, and not a compiler's or the system's."""
    return not _SYSTEM_PATH.search(path)


def _contents(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _first_absent(folder: str, name: str) -> str:
    """The path up to its first missing component, which covers every file below that."""
    path = folder
    for part in ("", *name.split(os.sep)):
        path = os.path.join(path, part)
        if not os.path.exists(path):
            break
    return path
