"""From the bytes of a `.co` file to its syntax tree."""

from collections.abc import Mapping

from choreo_dialect.diagnostics import Diagnostics, Location

from . import syntax
from .source import LimitError, ReadError, Source
from .splitter import Splitter


def read(
    data: bytes, file_name: str, defines: Mapping[str, str], diagnostics: Diagnostics
) -> syntax.File:
    """Read a file, reporting its `syntax`, `unsupported` and `limit` errors.

    `defines` maps `NAME` or `NAME(a,b)` to replacement text. A statement with an error becomes
    `syntax.Invalid`, a function whose signature has one is left out, and a file that is past a
    limit or is not UTF-8 comes back empty.
    """
    diagnostics.sources[file_name] = ""
    try:
        source = Source(data, file_name)
        diagnostics.sources[file_name] = source.text
        return Splitter(source, defines, diagnostics).split()
    except ReadError as error:
        error.report(diagnostics)
    except LimitError as error:
        diagnostics.error(error.at, "limit", error.message)
    except RecursionError:
        # Each kind of nesting is within its own limit, but together they exhaust the stack.
        message = "statements, conditions and macros are together nested too deep"
        diagnostics.error(Location(file_name, 1, 1), "limit", message)
    return syntax.File([], {}, frozenset())
