"""A function that runs the fastest candidate for its arguments, and finds it at the first call."""

import inspect
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy

from ...tools.devices import installed_architecture
from ..function import Function
from ..native import HOST
from .devices import usable_cores
from .judge import Judge, Reference, Rules
from .layouts import Layout, layout_of
from .report import Progress, Report
from .search import Search
from .snapshot import Outline, Slot, Snapshot
from .space import Candidate, Subject
from .winners import Record

_MOST_JOBS = 16
"""By default. Each takes several hundred megabytes."""


class Tuned:
    """Call it as the function itself."""

    def __init__(
        self,
        subject: Subject,
        candidates: Sequence[Candidate],
        rules: Rules,
        key: Callable[..., Hashable] | None = None,
        budget: int | None = None,
        jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        for name, value in (("budget", budget), ("timeout", rules.timeout), ("jobs", jobs)):
            if value is not None and not 0 < value <= 1_000_000:
                raise ValueError(f"{name} must be above 0 and at most 1000000, not {value!r}")
        for name, value in rules.tolerance._asdict().items():
            if value is not None and not value >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value!r}")
        if not (callable(rules.reference) or type(rules.reference) in (str, type(None))):
            raise TypeError("reference must be a function, or the name of one in the same file")
        subject.validate(candidates)
        self.candidates, self.__name__, self._rules = list(candidates), subject.function, rules
        self._subject, self._key, self._budget, self._progress = subject, key, budget, progress
        self._jobs = jobs or min(usable_cores(), _MOST_JOBS)
        self._kernels: dict[Hashable, Function] = {}
        self._searching = threading.RLock()

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        kernel = self._kernels.get(self._case(arguments, named))
        return (kernel or self.kernel(*arguments, **named))(*arguments, **named)

    def __repr__(self) -> str:
        return f"<tuned Choreo function {self.__name__}, with {len(self.candidates)} candidates>"

    def kernel(self, /, *arguments: Any, **named: Any) -> Function:
        """The winner for such arguments, as an ordinary function."""
        case = self._case(arguments, named)
        if case not in self._kernels:
            self.tune(*arguments, **named)
        return self._kernels[case]

    def tune(self, /, *arguments: Any, **named: Any) -> Report:
        """Finds or recalls the winner for such arguments, and leaves them as they are."""
        return self._adopt(arguments, named, again=False)

    def retune(self, /, *arguments: Any, **named: Any) -> Report:
        """As `tune`, but it searches even if a winner is remembered."""
        return self._adopt(arguments, named, again=True)

    def report(
        self, arguments: Sequence[Any], named: Mapping[str, Any], device: int | None, again: bool
    ) -> Report:
        """Tunes for `device`, or else for that of the arrays, and loads nothing."""
        given: dict[Slot, Any] = {**dict(enumerate(arguments)), **named}
        outline = Outline.of(self.__name__, given)
        device = outline.device if device is None else device
        if self._key:
            case = self._key(*arguments, **named), [e.dtype for e in outline.layouts.values()]
        else:
            case = [(slot, _lasting(each)) for slot, each in outline.values.items()]
        reference, tolerance, scratch, _ = self._rules
        question = self.candidates, self._budget, _identity(reference), tolerance, scratch, case
        record = Record(self._subject, device, question)
        with self._searching:  # Two searches at once would spoil each other's times.
            if not again and (report := record.read()):
                return report
            snapshot = Snapshot.of(outline)._replace(outline=outline._replace(device=device))
            progress = Progress(self.__name__, self._progress)
            judge = Judge(self._on(device), self._rules, snapshot, given)
            try:
                report = Search(judge, self._jobs, progress).run(self.candidates, self._budget)
            finally:
                progress.clear()
            record.write(report)
        progress.conclude(report)
        return report

    def _adopt(self, arguments: Sequence[Any], named: Mapping[str, Any], again: bool) -> Report:
        report = self.report(arguments, named, None, again)
        device = Outline.of(self.__name__, {**dict(enumerate(arguments)), **named}).device
        kernel = self._on(device).recipe(report.best).kernel(arguments, named)
        self._kernels[self._case(arguments, named)] = kernel
        return report

    def _on(self, device: int) -> Subject:
        """With the GPU's architecture stated, a process that only builds needs no driver."""
        subject = self._subject
        if device == HOST or "arch" in subject.settings:
            return subject
        found = installed_architecture(device)
        settings = subject.settings.copy()
        settings["arch"] = found.name if found else subject.options.arch
        return Subject(subject.data, subject.name, subject.function, settings)

    def _case(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Hashable:
        """Equal for calls that share a winner. Every call computes it, so it must be quick."""
        features = map(_features, (*arguments, *named.values()))
        if self._key:
            return self._key(*arguments, **named), *named, *(each[0] for each in features)
        return *named, *features


def _features(given: Any) -> tuple[Any, Any]:
    """An argument's kind, which always tells cases apart, and its size, which `key` replaces."""
    if type(given) is numpy.ndarray:
        array: Any = given
        return array.dtype, (array.shape, array.strides) if array.ndim else _lasting(array.item())
    if isinstance(given, int | float | None):
        return type(given), None if isinstance(given, float) else given
    if getattr(given, "ndim", None) == 0:
        return given.dtype, _lasting(given.item())
    if hasattr(given, "stride") and hasattr(given, "device"):  # PyTorch
        return (given.dtype, given.device), (given.shape, given.stride())
    if hasattr(given, "strides") and hasattr(getattr(given, "device", None), "id"):  # CuPy
        return (given.dtype, given.device.id), (given.shape, given.strides)
    try:
        layout = layout_of(given)
    except BufferError:  # `Outline` reports it.
        layout = None
    return ((layout.dtype, layout.device), _lasting(layout)) if layout else (None, None)


def _lasting(value: object) -> Hashable:
    """What a winner depends on. An integer may be an extent, while a float cannot."""
    if isinstance(value, Layout):
        return value.dtype, value.shape, value.strides
    return int(value) if isinstance(value, Integral) else None


def _identity(reference: Reference) -> object:
    """The same in every process. The code tells one lambda from another."""
    if not callable(reference):
        return reference
    code = getattr(inspect.unwrap(reference), "__code__", None)
    constants = [each for each in code.co_consts if isinstance(each, int | float)] if code else []
    name = getattr(reference, "__name__", type(reference).__name__)
    return name, code and (code.co_code, code.co_names), constants
