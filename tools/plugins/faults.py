"""An exception in a plug-in, as an error of one line that says where it came from."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from traceback import extract_tb, format_exception

from choreo_dialect.diagnostics import CompileError

from ..errors import ToolError
from .importing import is_in_plugin


@contextmanager
def blaming(what: str) -> Generator[None]:
    """For code from outside. `what` begins the message."""
    try:
        yield
    except (ToolError, CompileError, MemoryError, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        raise failure(what, error) from None


def place_in_plugin(error: BaseException) -> str:
    """The line of a plug-in that was running last, if any."""
    if isinstance(error, SyntaxError) and is_in_plugin(error.filename or ""):
        return f"{error.filename}:{error.lineno}"
    frames = reversed(extract_tb(error.__traceback__))
    return next((f"{f.filename}:{f.lineno}" for f in frames if is_in_plugin(f.filename)), "")


def failure(what: str, error: BaseException) -> ToolError:
    text = error.msg if isinstance(error, SyntaxError) else " ".join(str(error).split())
    parts = filter(None, (what, place_in_plugin(error), type(error).__name__, text))
    if os.environ.get("CHOREO_TRACEBACK"):
        return ToolError(": ".join(parts), "".join(format_exception(error)))
    return ToolError(": ".join(parts) + "; CHOREO_TRACEBACK=1 shows the traceback")
