"""Shared libraries: the kernels', and the bridge that calls into them."""

import ctypes
import os
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from ..tools.cache import cached_build
from ..tools.errors import ToolError
from ..tools.toolchain import Build
from .signatures import ENTRY, SCOPE

HOST = -1
"""The bridge's number for the CPU. Any other device is a GPU's ordinal."""
_BRIDGE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bridge.h")
_LISTENER = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_FINDER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


class Library:
    """It is never unloaded, since results hold memory that only its code can free."""

    def __init__(self, path: str, source_name: str) -> None:
        self.path = path
        try:
            self._handle = ctypes.CDLL(path)
        except OSError as error:
            reason = _demangled(str(error).removeprefix(f"{path}: "))
            raise ToolError(f"cannot load the code built from {source_name}: {reason}") from None

    def entry(self, number: int) -> int:
        return _address(self._handle[ENTRY.format(number)]) or 0

    def namespaces(self, number: int) -> list[str]:
        """The named namespaces around a function, as the C++ compiler saw them."""
        scope = self._handle[SCOPE.format(number)]
        scope.restype = ctypes.c_char_p
        return re.findall(r"([\w$]+)::", scope().decode(errors="replace"))

    def failures(self, device: int) -> list[str]:
        """Waits for a GPU, and gives the messages of the checks that have failed there."""
        found: list[bytes] = []
        self._handle.co_jit_report(device, _LISTENER(found.append))
        return [text.decode(errors="replace") for text in found]


def bind(*items: object) -> Callable[..., Any]:
    """A built-in function that checks its arguments and calls a kernel; see `Item` in bridge.h."""
    return _bridge().choreo_jit_bind(items)


def fail_at_exit() -> None:
    """Makes the exit status 1."""
    _bridge().choreo_jit_fail_at_exit()


def has_address_sanitizer() -> bool:
    return hasattr(ctypes.CDLL(None), "__asan_init")


@cache
def _bridge() -> ctypes.PyDLL:
    source = os.fsencode(f'#include "{_BRIDGE}"\n')
    path, _ = cached_build([source], Build(_BRIDGE, shared=True), lambda: (source, ""))
    bridge = ctypes.PyDLL(path)
    bridge.choreo_jit_start.argtypes = _FINDER, ctypes.py_object, ctypes.c_size_t
    bridge.choreo_jit_start.restype = None
    bridge.choreo_jit_bind.argtypes = (ctypes.py_object,)
    bridge.choreo_jit_bind.restype = ctypes.py_object
    numpy_api = import_module("numpy._core._multiarray_umath")._ARRAY_API
    find = _FINDER(_python_symbol)
    bridge.choreo_jit_start(find, numpy_api, object.__basicsize__)
    return bridge


def _python_symbol(name: bytes) -> int | None:
    return _address(ctypes.pythonapi[name.decode()])


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


def _demangled(text: str) -> str:
    import subprocess

    try:
        done = subprocess.run(["c++filt"], input=text, capture_output=True, text=True)
    except OSError:
        return text
    return done.stdout.strip() or text
