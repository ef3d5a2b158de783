"""Checks that fail on a GPU after their call has returned."""

import atexit
import ctypes
import os
import sys

from . import native
from .errors import CheckError

ALARM = ctypes.c_void_p()
"""The address of the word that kernels set when they log something; see the runtime's caller.h."""

_watched: dict[tuple[native.Library, int], None] = {}


def _forget_gpus() -> None:
    """A forked child has neither its parent's GPUs nor their pinned memory."""
    _watched.clear()
    ALARM.value = None


os.register_at_fork(after_in_child=_forget_gpus)


def watch(library: native.Library, device: int) -> None:
    _watched[library, device] = None


def synchronize() -> None:
    """Waits for the GPUs that functions have run on, and raises a check that has failed there.

    If several have failed, the others are notes of that `CheckError`.
    """
    if ALARM.value:
        ctypes.c_uint.from_address(ALARM.value).value = 0
    found = [
        (text, device) for library, device in list(_watched) for text in library.failures(device)
    ]
    if not found:
        return
    (text, device), *others = dict.fromkeys(found)
    error = CheckError(text)
    error.add_note(f"This happened on cuda:{device}, in an earlier call or in a CUDA graph.")
    for text, device in others:
        error.add_note(f"Also, on cuda:{device}: {text}")
    raise error


@atexit.register
def _report_at_exit() -> None:
    if not ALARM.value:  # No kernel could have failed a check.
        return
    try:
        synchronize()
    except CheckError as error:
        print(f"choreo.jit.CheckError: {error}", *error.__notes__, sep="\n", file=sys.stderr)
        native.fail_at_exit()
