"""How a shared buffer is laid out for TMA, wgmma and ldmatrix. Nothing here knows about ops."""

from typing import NamedTuple

PIECE = 16
"""The bytes that stay together under any swizzle."""
WIDTHS = (128, 64, 32, PIECE)
ATOM_ROWS = 8
"""A swizzle repeats after this many rows, and hardware tiles start at a multiple of it."""


class Tiling(NamedTuple):
    """A swizzled layout. It treats the buffer as `rows` rows of `row_bytes`, whatever its shape.

    The rows are cut into panels of `width` bytes, stored one after another. Within a panel, each
    row's 16-byte pieces are permuted by the row number, which avoids bank conflicts down a column.
    """

    row_bytes: int
    rows: int
    width: int

    @staticmethod
    def of(size: int, row_bytes: int, width: int) -> "Tiling":
        """The tiling of `size` bytes. Rows are padded so that each panel starts a swizzle atom."""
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
        """The swizzled offset of the byte at the row-major `offset`."""
        row, column = divmod(offset, self.row_bytes)
        panel, column = divmod(column, self.width)
        place = (panel * self.rows + row) * self.width + column
        return place ^ (place >> 3 & self.width - PIECE)
