"""What each tool does as a process: read, write, report and exit, never with a traceback."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from choreo_dialect.files import replace_file

from ..errors import ToolError

INTERNAL_ERROR = 70
_LARGEST_READ = 1 << 28


def read_input(path: str) -> tuple[bytes, str]:
    """The bytes of a file, or of the standard input for `-`, and the name to report it by."""
    try:
        if path == "-":
            return sys.stdin.buffer.read(_LARGEST_READ), "<stdin>"
        with open(path, "rb") as file:
            return file.read(
                min(os.fstat(file.fileno()).st_size or _LARGEST_READ, _LARGEST_READ) + 1
            ), path
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}") from None


def require_distinct(output: str | None, source: str) -> None:
    with suppress(OSError):
        if output and source != "-" and os.path.samefile(output, source):
            raise ToolError(f"the output {output} is the input file")


def write_output(path: str | None, data: bytes) -> None:
    """A file is replaced in one step, so that it is never left half written."""
    if path in (None, "-"):
        sys.stdout.buffer.write(data)
        return
    assert path is not None
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                device.write(data)
        else:
            replace_file(os.path.realpath(path), data)
    except OSError as error:
        raise ToolError(f"cannot write {path}: {error.strerror}") from None


def run_tool(name: str, main: Callable[[], int]) -> NoReturn:
    # IR is one large, long-lived cycle, which the collector would only scan again and again.
    gc.set_threshold(2_000_000, 50, 1000)
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, stream) is None:  # the caller has closed it
            setattr(sys, stream, open(os.devnull, mode))  # noqa: SIM115
    try:
        status = main()
        sys.stdout.flush()
    except ToolError as error:
        sys.stderr.write(error.render(name))
        status = 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except OSError as error:
        sys.stderr.write(f"{name}: error: {error}\n")
        status = 1
    except Exception as error:
        if os.environ.get("CHOREO_TRACEBACK"):
            raise
        sys.stderr.write(f"{name}: internal error: {error!r}; CHOREO_TRACEBACK=1 shows where\n")
        status = INTERNAL_ERROR
    sys.stderr.flush()
    os._exit(status)  # freeing the IR would take as long as some passes
