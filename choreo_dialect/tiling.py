"""How a shared buffer is laid out for TMA, wgmma and ldmatrix. Nothing here knows about ops."""

from typing import NamedTuple

PIECE = 16
"""The bytes that stay together under any swizzle."""
WIDTHS = (128, 64, 32, PIECE)
ATOM_ROWS = 8
"""A swizzle repeats after so many rows, and the hardware's tiles start at a multiple of it."""


class Tiling(NamedTuple):
    """The buffer's bytes count as `rows` rows of `row_bytes`, whatever its shape.

    The rows are cut into panels of `width` bytes, which lie one after another. In a panel, the
    pieces of a row trade places by the row's number, so that a column lies in different banks.
    """

    row_bytes: int
    rows: int
    width: int

    @staticmethod
    def of(size: int, row_bytes: int, width: int) -> "Tiling":
        """For a buffer of `size` bytes. Rows are added so that every panel starts an atom."""
        rows = -(-size // row_bytes)
        return Tiling(row_bytes, rows + (-rows % ATOM_ROWS if row_bytes > width else 0), width)

    @staticmethod
    def linear(size: int) -> "Tiling":
        """Row-major, but as firmly on chip as any other."""
        return Tiling.of(size, PIECE, PIECE)

    @property
    def is_linear(self) -> bool:
        return self.row_bytes == PIECE

    @property
    def is_valid(self) -> bool:
        cut = self.width in WIDTHS and self.row_bytes > 0 and self.row_bytes % self.width == 0
        return cut and self.rows > 0 and self == Tiling.of(self.size, self.row_bytes, self.width)

    @property
    def size(self) -> int:
        return self.row_bytes * self.rows

    @property
    def alignment(self) -> int:
        return ATOM_ROWS * self.width

    def place_of(self, offset: int) -> int:
        """Where the byte at a row-major offset really is."""
        row, column = divmod(offset, self.row_bytes)
        panel, column = divmod(column, self.width)
        place = (panel * self.rows + row) * self.width + column
        return place ^ (place >> 3 & self.width - PIECE)
