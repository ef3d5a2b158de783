"""What each tool does as a process: read, report and exit, never with a traceback."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NoReturn

from ..errors import ToolError

INTERNAL_ERROR = 70
_MOST_MEBIBYTES = 256


def read_input(path: str) -> tuple[bytes, str]:
    """The bytes of a file, or of the standard input for `-`, and the name to report it by."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            blocks = islice(iter(lambda: file.read(1 << 20), b""), _MOST_MEBIBYTES)
            return b"".join(blocks), "<stdin>" if path == "-" else path
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}") from None


def _prepare_streams() -> None:
    """A stream is None if the caller has closed it, and then output must fail, not vanish."""
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    output = sys.stdout.fileno() if sys.stdout else os.open(os.devnull, os.O_RDONLY)
    # Python's own ignores a short write under PYTHONUNBUFFERED.
    sys.stdout = open(output, "w", errors="surrogateescape", closefd=False)  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115


def _blaming_plugins(main: Callable[[], int]) -> int:
    """The compiler calls the methods of a plug-in's ops and targets from many places."""
    try:
        return main()
    except (ToolError, BrokenPipeError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        from ..plugins.faults import failure, place_in_plugin

        if place_in_plugin(error):
            raise failure("a plug-in failed", error) from None
        raise


def run_tool(name: str, main: Callable[[], int]) -> NoReturn:
    # IR is one large, long-lived cycle, which the collector would only scan again and again.
    gc.set_threshold(2_000_000, 50, 1000)
    _prepare_streams()
    try:
        try:
            status = _blaming_plugins(main)
        except SystemExit:  # after the help or the version
            status = 0
        sys.stdout.flush()
    except ToolError as error:
        sys.stderr.write(error.render(name))
        status = 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except MemoryError:
        sys.stderr.write(f"{name}: error: out of memory\n")
        status = 1
    except OSError as error:
        sys.stderr.write(f"{name}: error: {error}\n")
        status = 1
    except Exception as error:
        if os.environ.get("CHOREO_TRACEBACK"):
            raise
        sys.stderr.write(f"{name}: internal error: {error!r}; CHOREO_TRACEBACK=1 shows where\n")
        status = INTERNAL_ERROR
    with suppress(OSError):  # What was printed before a failure.
        sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # freeing the IR would take as long as some passes
