"""What a call has produced, and whether that is what the reference has."""

from typing import NamedTuple

import numpy

from choreo_dialect.scalar_table import ROWS, FloatFormat

from .layouts import ELEMENTS, Array
from .snapshot import Slot


class Outputs(NamedTuple):
    results: list[Array]
    written: dict[Slot, Array]
    """The arguments that the function may write, as the call has left them."""
    labels: dict[Slot, str]


class Tolerance(NamedTuple):
    """None stands for a default that suits the element type and the size of the values."""

    rtol: float | None = None
    atol: float | None = None

    def difference(self, got: Outputs, wanted: Outputs) -> str:
        """Describes the first output that differs; empty if there is none."""
        if len(got.results) != len(wanted.results):
            return f"it has {len(got.results)} results, and the reference {len(wanted.results)}"
        several = len(got.results) > 1
        pairs = [
            (f"result {n + 1}" if several else "the result", each, wanted.results[n])
            for n, each in enumerate(got.results)
        ]
        common = (slot for slot in wanted.written if slot in got.written)
        pairs += [(got.labels[slot], got.written[slot], wanted.written[slot]) for slot in common]
        if missing := wanted.written.keys() - got.written.keys():
            return f"it does not write {wanted.labels[missing.pop()]}"
        found = ((label, self.mismatch(ours, theirs)) for label, ours, theirs in pairs)
        return next((f"{label} {text}" for label, text in found if text), "")

    def mismatch(self, got: Array, wanted: Array) -> str:
        if got.shape != wanted.shape:
            return f"has the shape {list(got.shape)}, not {list(wanted.shape)}"
        format = float_format(got)
        wrong = ~self._close(got, wanted, format) if format else numpy.asarray(got != wanted)
        if not wrong.any():
            return ""
        if not got.shape:
            return f"is {got}, not {wanted}"
        at = tuple(int(n) for n in numpy.unravel_index(wrong.argmax(), got.shape))
        count = f"{wrong.sum()} of {wrong.size} elements differ"
        return f"has {got[at]!s} at {list(at)}, not {wanted[at]!s}; {count}"

    def _close(self, got: Array, wanted: Array, format: FloatFormat) -> Array:
        # Sums in another order may differ in half of their bits, and any result in its last.
        rounding = 2.0 ** max(-format.precision / 2 - 1, 1 - format.precision)
        rtol, atol = rounding if self.rtol is None else self.rtol, self.atol
        with numpy.errstate(all="ignore"):
            got, wanted = got.astype(numpy.float64), wanted.astype(numpy.float64)
            if atol is None:  # A sum that cancels has the error of a typical element.
                sizes = numpy.abs(wanted[numpy.isfinite(wanted) & (wanted != 0)])
                atol = rtol * float(numpy.median(sizes)) if sizes.size else 0.0
            return numpy.asarray(numpy.isclose(got, wanted, rtol, atol, equal_nan=True))


def float_format(array: Array) -> FloatFormat | None:
    return ROWS[ELEMENTS[array.dtype.name]].format
