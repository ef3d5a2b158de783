"""Counts and byte totals, which may be formulas, upper bounds or unknown, and their spelling."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from choreo_dialect.algebra.poly import ZERO, Poly

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def bytes_text(size: Poly) -> str:
    count = size.constant
    if count is None:
        return f"{size} bytes"
    power = min((count.bit_length() - 1) // 10, len(_UNITS))
    if power < 1 or (count < 10_000 and count % 1024):
        return f"{count} B"
    whole, rest = divmod(count, 1024**power)
    unit = _UNITS[power - 1]
    return f"{count / 1024**power:.2f} {unit} ({count} B)" if rest else f"{whole} {unit}"


class Amount(NamedTuple):
    """`value` is None if it is unknown, and an upper bound if it is not `exact`."""

    value: Poly | None
    exact: bool = True

    def times(self, factor: Poly | int) -> "Amount":
        return self._replace(value=self.value and self.value * factor)

    def text(self, spell: Callable[[Poly], str] = str) -> str:
        if self.value is None:
            return "unknown"
        return spell(self.value) if self.exact else f"at most {spell(self.value)}"

    @property
    def size(self) -> str:
        """The text of an amount of bytes."""
        return self.text(bytes_text)


def added(amounts: Iterable[Amount]) -> Amount:
    value, exact = ZERO, True
    for amount in amounts:
        if amount.value is None:
            return amount
        value, exact = value + amount.value, exact and amount.exact
    return Amount(value, exact)
