"""Writing a tool's output: whole or not at all, and never over what the tool has read."""

import os
import re
import select
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from choreo_dialect.files import replace_file

from ..compiler import given_flags
from ..dependencies import included_files
from ..errors import ToolError
from ..options import Options
from ..toolchain import build_for
from ..user_flags import values_of

PROGRAM_MARK = b'\n\n[[gnu::used]] static const char co_made_by[] = "made by choreo";\n'
"""C++ that lets `require_program` know even a stripped program."""
_PROGRAM_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_MOST_LINKS = 40


def protect_inputs(output: str | None, source: str, data: bytes, options: Options) -> None:
    """Refuses an output that is the source, one of its headers or a file that the flags name."""
    if not output or output == "-" or not os.path.isfile(output):
        return
    if _is_same_file(output, sys.stdin.fileno() if source == "-" else source):
        raise ToolError(f"the output {output} is the input file")
    flags = given_flags(options.machine.toolchain)
    folders = list(build_for(source, options).include_dirs)
    folders += (path for flag in ("-I", "-iquote", "-isystem") for path in values_of(flag, flags))
    for variable in ("CPATH", "CPLUS_INCLUDE_PATH"):
        folders += filter(None, os.environ.get(variable, "").split(os.pathsep))
    named = [flag.removeprefix("@") for flag in flags]
    forced = "".join(f'#include "{name}"\n' for name in values_of("-include", flags))
    headers = included_files(data, folders) | included_files(os.fsencode(forced), [".", *folders])
    protect(output, [*named, *headers, *options.plugins])


def protect(output: str | None, files_read: Iterable[str]) -> None:
    if output and os.path.isfile(output):
        for path in files_read:
            if _is_same_file(output, path):
                raise ToolError(f"the output {output} is {path}, which the program is made from")


def require_program(output: str) -> None:
    """A name that the user did not choose may only replace an earlier build."""
    if not os.path.lexists(output):
        return
    if stat.S_ISREG(os.lstat(output).st_mode):
        with open(output, "rb") as file:
            if file.read(4) in _PROGRAM_STARTS and b"choreo" in file.read():
                return
    raise ToolError(f"{output} exists, and Choreo did not build it; name the program with -o")


def write_output(path: str | None, data: bytes, *, is_program: bool = False) -> None:
    """A file is replaced in one step, so that it is never left half written."""
    is_standard = path is None or path == "-"
    try:
        sys.stdout.flush()
        if path is None or is_standard:
            _write_all(sys.stdout.fileno(), data)
        elif (descriptor := _descriptor_behind(path)) and descriptor[1] in (None, str(os.getpid())):
            _write_all(int(descriptor[2]), data)
        elif descriptor or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "ab") as device:
                device.write(data)
        else:
            replace_file(os.path.realpath(path), data, executable=is_program)
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "the standard output" if is_standard else path
        raise ToolError(f"cannot write {name}: {error.strerror}") from None


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _descriptor_behind(path: str) -> re.Match[str] | None:
    """The process and the number of the open file that a path such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        path = os.path.join(folder, os.path.basename(path))
        found = re.fullmatch(r"/(?:dev|proc/(\d+)(?:/task/\d+)?)/fd/(\d{1,9})", path)
        if found or not os.path.islink(path):
            return found
        path = os.path.join(folder, os.readlink(path))
    return None


def _is_same_file(output: str, other: str | int) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(output), os.stat(other))
    return False
