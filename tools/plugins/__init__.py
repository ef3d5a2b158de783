"""Dialects, passes and targets from outside Choreo. A plug-in needs only `Plugin` from here."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .plugin import Plugin as Plugin


def __getattr__(name: str) -> object:
    """`Plugin` needs xDSL, which a cached run must not import."""
    if name != "Plugin":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .plugin import Plugin

    return Plugin
