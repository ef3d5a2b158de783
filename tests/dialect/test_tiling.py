"""A tiling moves every byte to a place of its own, and to the one where the hardware expects it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from choreo_dialect.tiling import ATOM_ROWS, PIECE, WIDTHS, Tiling

BANK_BYTES = 128
"""The banks of shared memory repeat after so many."""

examples = settings(max_examples=60, deadline=None, derandomize=True)


@st.composite
def tilings(draw: st.DrawFn) -> Tiling:
    width = draw(st.sampled_from(WIDTHS))
    row_bytes = width * draw(st.integers(1, 4))
    return Tiling.of(draw(st.integers(1, 40 * row_bytes)), row_bytes, width)


def swizzled(address: int, width: int) -> int:
    """The hardware's rule. Memory is lines of 128 bytes, each of eight pieces.

    A piece's number is xored with its line's, counted modulo the pieces of a panel's row.
    """
    line, within = divmod(address, BANK_BYTES)
    piece, byte = divmod(within, PIECE)
    return line * BANK_BYTES + (piece ^ line % (width // PIECE)) * PIECE + byte


@examples
@given(tilings())
def test_it_permutes_the_bytes_of_the_buffer(tiling):
    assert sorted(map(tiling.place_of, range(tiling.size))) == list(range(tiling.size))


@examples
@given(tilings(), st.integers(0, 5))
def test_each_panel_is_a_box_as_the_hardware_swizzles_it(tiling, position):
    start, width = position * tiling.alignment, tiling.width
    for row in range(tiling.rows):
        for column in range(tiling.row_bytes):
            box = start + column // width * tiling.rows * width
            expected = swizzled(box + row * width + column % width, width)
            assert start + tiling.place_of(row * tiling.row_bytes + column) == expected


@examples
@given(tilings())
def test_each_panel_starts_the_pattern_afresh(tiling):
    for column in range(0, tiling.row_bytes, tiling.width):
        assert tiling.place_of(column) % tiling.alignment == 0


@examples
@given(tilings())
def test_the_eight_rows_of_a_matrix_lie_in_different_banks(tiling):
    for top in range(0, tiling.rows - ATOM_ROWS + 1, ATOM_ROWS):
        for column in range(0, tiling.row_bytes, PIECE):
            offsets = ((top + row) * tiling.row_bytes + column for row in range(ATOM_ROWS))
            assert len({tiling.place_of(offset) % BANK_BYTES for offset in offsets}) == ATOM_ROWS


@examples
@given(st.integers(1, 1 << 18), st.sampled_from(WIDTHS), st.integers(1, 8))
def test_it_holds_the_buffer_and_wastes_less_than_an_atom(size, width, panels):
    tiling = Tiling.of(size, width * panels, width)
    spare_rows = ATOM_ROWS if panels > 1 else 1
    assert tiling.is_valid
    assert size <= tiling.size < size + spare_rows * tiling.row_bytes


@examples
@given(st.integers(1, 4096))
def test_a_linear_one_moves_nothing(size):
    tiling = Tiling.linear(size)
    assert tiling.is_valid and tiling.is_linear
    assert list(map(tiling.place_of, range(size))) == list(range(size))


def test_the_second_row_of_the_widest_swizzle():
    tiling = Tiling(row_bytes=128, rows=8, width=128)
    pieces = [tiling.place_of(128 + n * PIECE) // PIECE for n in range(8)]
    assert pieces == [9, 8, 11, 10, 13, 12, 15, 14]


@pytest.mark.parametrize(
    "tiling",
    [
        pytest.param(Tiling(256, 8, 256), id="no such swizzle"),
        pytest.param(Tiling(96, 8, 64), id="a row ends inside a panel"),
        pytest.param(Tiling(256, 3, 128), id="the second panel starts inside an atom"),
        pytest.param(Tiling(128, 0, 128), id="no rows"),
        pytest.param(Tiling(0, 8, 128), id="empty rows"),
    ],
)
def test_what_is_no_tiling(tiling):
    assert not tiling.is_valid
