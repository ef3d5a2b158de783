"""A process that builds and runs candidates, so that one that crashes or hangs can be given up."""

import os
import resource
import signal
import sys
import threading
import warnings
from collections.abc import Collection
from functools import partial
from multiprocessing.connection import Connection
from time import perf_counter
from typing import cast

import numpy

from choreo_dialect.diagnostics import CompileError

from .. import failures
from ..builds import Source, as_compile_errors
from ..elements import STREAM
from ..errors import ArgumentError
from ..function import Function
from ..gpu_arrays import add_library
from ..native import HOST
from ..settings import options_from
from ..signatures import Manifest, Parameter
from . import devices
from .outputs import Outputs
from .report import Failure
from .snapshot import Arguments, Outline, Slot, Snapshot, on_host, split
from .space import Recipe

_TURN_SECONDS = 0.02


def build(recipe: Recipe, outline: Outline) -> Function:
    """Leaves the candidate in the build cache. The checks come before any C++ compiler."""
    blocks = {
        start: numpy.empty(end - start, numpy.uint8) for start, end in outline.blocks().items()
    }
    stand_ins = split(Arguments(Snapshot(outline, blocks), HOST).values)
    kernel = recipe.kernel(*stand_ins)
    kernel.build_for(outline.device, *stand_ins)
    return kernel


def manifest_of(recipe: Recipe, device: int) -> Manifest:
    """Translates the file for a device, and builds nothing."""
    from ..translation import translate

    options = options_from(recipe.settings)._replace(product="library")
    with as_compile_errors():
        source = Source(recipe.data, recipe.name, options, recipe.settings.get("arch"))
        options = source.options if device == HOST else source.gpu_options(device)
        return Manifest.decode(translate(recipe.data, recipe.name, options)[1])


class _Loaded:
    """A candidate, bound to the worker's arguments."""

    def __init__(self, kernel: Function, arguments: Arguments, arrays: Collection[Slot]) -> None:
        parameters: list[tuple[Slot, str, Parameter]] = [
            (slot, signature.label(position), parameter)
            for signature in kernel.signatures
            for position, parameter in enumerate(signature.parameters)
            for slot in (position, parameter.name or "")
            if slot in arguments.values
        ]
        self.written = {s: label for s, label, each in parameters if each.written and s in arrays}
        # The handle of a stream means nothing in this process.
        streams = {slot: None for slot, _, each in parameters if each.type.element == STREAM}
        positional, named = split(arguments.values | streams)
        self.call = partial(kernel, *positional, **named)


class Session:
    """Its methods are what the parent can ask for."""

    def __init__(self) -> None:
        self._loaded: dict[int, _Loaded] = {}

    def build(self, recipe: Recipe, outline: Outline) -> None:
        if outline.device != HOST:  # CUDA may refuse what loading would build for the CPU.
            manifest, name = manifest_of(recipe, outline.device), recipe.function.split("::")[-1]
            pairs = zip(manifest.signatures, manifest.refusals, strict=True)
            if (found := [text for each, text in pairs if each.name == name]) and all(found):
                raise Failure("refused", found[0])
        build(recipe, outline)

    def take(self, snapshot: Snapshot) -> None:
        self._outline = snapshot.outline
        self._arguments = Arguments(snapshot, snapshot.outline.device)
        self._arguments.restore(snapshot.outline.layouts)

    def load(self, number: int, recipe: Recipe) -> None:
        if number not in self._loaded:
            kernel = build(recipe, self._outline)
            self._loaded[number] = _Loaded(kernel, self._arguments, self._outline.layouts)

    def run(self, number: int, labels: dict[Slot, str] | None) -> Outputs:
        """`labels` has the arguments to report; by default those that the function may write."""
        loaded = self._loaded[number]
        results = as_tuple(loaded.call())
        failures.synchronize()
        labels = loaded.written if labels is None else labels
        written = {slot: on_host(self._arguments.values[slot]) for slot in labels}
        return Outputs(list(map(on_host, results)), written, labels)

    def time(self, number: int) -> float:
        """The least time of a turn's calls, as other load on the machine only adds to them."""
        loaded, device = self._loaded[number], devices.device_for(self._outline.device)
        seconds: list[float] = []
        end = perf_counter() + _TURN_SECONDS
        while not seconds or perf_counter() < end:
            seconds.append(device.seconds(loaded.call))
            self._arguments.restore(loaded.written)
        failures.synchronize()
        return min(seconds)


def as_tuple(returned: object) -> tuple[object, ...]:
    if isinstance(returned, tuple):
        return cast(tuple[object, ...], returned)
    return () if returned is None else (returned,)


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, CompileError):
        return Failure("refused" if error.diagnostics else "not built", str(error))
    text = error.args[0] if isinstance(error, KeyError) else str(error) or repr(error)
    return Failure("refused" if isinstance(error, ArgumentError) else "failed", str(text))


def _end_with_parent() -> None:
    """The parent holds our standard input open. A kernel that hangs must not outlive it."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def serve() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")  # The parent gets those of the winner when it loads it.
    add_library(devices.__name__, devices.WorkersLibrary)
    session, parent = Session(), Connection(int(sys.argv[1]))
    while True:
        method, arguments = parent.recv()
        try:
            answer = getattr(session, method)(*arguments)
        except Exception as error:
            answer = _as_failure(error)
        parent.send(answer)
