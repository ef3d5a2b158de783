"""Runs each candidate once, and holds its outputs to those of the reference."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy

from ..errors import TuningError
from ..gpu_arrays import Torch, library_of
from ..native import HOST
from .devices import device_for
from .layouts import ELEMENTS, Array
from .outputs import Outputs, Tolerance, float_format
from .processes import PATIENCE_SECONDS, Worker
from .report import Failure
from .snapshot import Arguments, Slot, Snapshot, on_host, split
from .space import Candidate, Recipe, Subject, spelled
from .worker import as_tuple

Reference = Callable[..., object] | str | None


class Rules(NamedTuple):
    reference: Reference
    tolerance: Tolerance
    scratch: tuple[str, ...]
    timeout: float


class Judge:
    def __init__(
        self, subject: Subject, rules: Rules, snapshot: Snapshot, originals: Mapping[Slot, object]
    ) -> None:
        """`originals` only tell which library's arrays a Python reference expects."""
        self.subject, self.rules, self.snapshot = subject, rules, snapshot
        self._originals = originals
        self._wanted: Outputs | None = None
        self._first: Candidate = {}

    def verify(self, candidate: Candidate) -> None:
        """Raises `Failure` unless the candidate is right."""
        recipe = self.subject.recipe(candidate)
        got = self._run(recipe, self.snapshot, self.rules.timeout)
        if self._wanted is None:
            self._first, original = candidate, self.snapshot
            has_reference = self.rules.reference is not None
            self._wanted = self._expected(recipe, original, got) if has_reference else got
            self._spoil_outputs(recipe, self._wanted)
            if has_reference and self.snapshot is not original:
                got = self._run(recipe, self.snapshot, self.rules.timeout)
        if not (difference := self.rules.tolerance.difference(got, self._wanted)):
            return
        if self.rules.reference is None:
            raise TuningError(
                f"{recipe.function}(): {spelled(candidate)} disagrees with {spelled(self._first)}: "
                f"{difference}. Give a reference to tell which is right, or a wider tolerance"
            )
        raise Failure("wrong", difference)

    def _run(
        self, recipe: Recipe, snapshot: Snapshot, limit: float, like: Outputs | None = None
    ) -> Outputs:
        """Each run has a new process, whose memory holds no earlier candidate's right answer."""
        with Worker() as worker:
            worker.ask("take", snapshot)
            worker.ask("load", 0, recipe)
            outputs: Outputs = worker.ask("run", 0, like.labels if like else None, limit=limit)
        for slot, label in list(outputs.labels.items()):
            if label.strip("`") in self.rules.scratch:
                del outputs.written[slot], outputs.labels[slot]
        return outputs

    def _spoil_outputs(self, recipe: Recipe, wanted: Outputs) -> None:
        """Fills with garbage each argument whose elements make no difference to the reference.

        A candidate that skips some, or adds to them, would pass if they happened to be right or 0.
        """
        tolerance = self.rules.tolerance
        for slot, after in wanted.written.items():
            before = self.snapshot.array(slot)
            is_real = float_format(before)
            if not is_real and tolerance.mismatch(before, after):
                continue  # It may hold indices, and garbage there could crash the reference.
            spoiled = self.snapshot.with_values(slot, numpy.nan if is_real else ~before)
            with suppress(Exception), numpy.errstate(all="ignore"):  # Then they do matter.
                again = self._expected(recipe, spoiled, wanted)
                pairs = zip(_arrays(again), _arrays(wanted), strict=True)
                if all(numpy.array_equal(a, b, equal_nan=True) for a, b in pairs):
                    self.snapshot = spoiled

    def _expected(self, recipe: Recipe, snapshot: Snapshot, like: Outputs) -> Outputs:
        """The reference's values for the outputs in `like`."""
        reference = self.rules.reference
        if reference is None:
            return self._run(recipe, snapshot, self.rules.timeout, like)
        if isinstance(reference, str):
            try:
                recipe = recipe._replace(function=reference, is_reference=True)
                outputs = self._run(recipe, snapshot, PATIENCE_SECONDS, like)
            except Failure as failure:
                raise TuningError(f"cannot run the reference: {failure.reason}") from None
        else:
            outputs = self._call(reference, snapshot, like)
        if like.results:
            return outputs
        if len(outputs.results) == len(like.written):  # It returns what the function writes.
            return Outputs([], dict(zip(like.written, outputs.results, strict=True)), like.labels)
        return outputs._replace(results=[])

    def _call(self, reference: Callable[..., object], snapshot: Snapshot, like: Outputs) -> Outputs:
        copies = Arguments(snapshot, HOST)
        copies.restore(layouts := snapshot.outline.layouts)
        values: dict[Slot, Any] = {**copies.values}
        for slot in layouts:
            values[slot] = _as_kind_of(self._originals[slot], values[slot], snapshot.outline.device)
        positional, named = split(values)
        results = as_tuple(reference(*positional, **named))
        written = {slot: on_host(values[slot]) for slot in like.written}
        return Outputs(list(map(on_host, results)), written, like.labels)


def _arrays(outputs: Outputs) -> list[Array]:
    return [*outputs.results, *outputs.written.values()]


def _as_kind_of(original: object, array: Array, device: int) -> object:
    """`array` as a tensor or a CuPy array on the device, if the original is one."""
    library = library_of(original)
    if library and device != HOST:
        element, dense = ELEMENTS[array.dtype.name], numpy.ascontiguousarray(array)
        copy, address = library.allocate(
            array.shape, element, device, library.current_stream(device)
        )
        device_for(device).copy(address, dense.ctypes.data, dense.nbytes)
        return copy
    if isinstance(library, Torch):  # PyTorch does not know the types of ml_dtypes.
        bits = library.module.from_numpy(array.view(f"int{8 * array.itemsize}"))
        return bits.view(getattr(library.module, array.dtype.name))
    return array
