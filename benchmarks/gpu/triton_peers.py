"""The kernels of plain.co in Triton. Each function gives several settings, and the best counts."""

from collections.abc import Callable
from functools import partial

import triton
import triton.language as tl
from torch import Tensor

Calls = list[Callable[[], object]]


@triton.jit
def _add(a, b, y, count, SIZE: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    tl.store(y + at, tl.load(a + at, at < count) + tl.load(b + at, at < count), at < count)


def add(a: Tensor, b: Tensor, y: Tensor) -> Calls:
    count = y.numel()
    return [partial(_add[triton.cdiv(count, n),], a, b, y, count, n) for n in (512, 1024, 4096)]


@triton.jit
def _bias_relu(x, bias, y, columns, SIZE: tl.constexpr):
    column = tl.program_id(1) * SIZE + tl.arange(0, SIZE)
    at, exists = tl.program_id(0).to(tl.int64) * columns + column, column < columns
    total = tl.load(x + at, exists).to(tl.float32) + tl.load(bias + column, exists)
    tl.store(y + at, tl.maximum(total, 0), exists)


def bias_relu(x: Tensor, bias: Tensor, y: Tensor) -> Calls:
    rows, columns = x.shape
    grids = {size: (rows, triton.cdiv(columns, size)) for size in (1024, 2048, 4096)}
    return [partial(_bias_relu[grid], x, bias, y, columns, size) for size, grid in grids.items()]


@triton.jit
def _transpose(x, y, rows, columns, SIDE: tl.constexpr):
    i = (tl.program_id(0) * SIDE + tl.arange(0, SIDE))[:, None]
    j = (tl.program_id(1) * SIDE + tl.arange(0, SIDE))[None, :]
    exists = (i < rows) & (j < columns)
    tl.store(y + j * rows + i, tl.load(x + i * columns + j, exists), exists)


def transpose(x: Tensor, y: Tensor) -> Calls:
    grids = {side: tuple(triton.cdiv(n, side) for n in x.shape) for side in (32, 64, 128)}
    return [partial(_transpose[grid], x, y, *x.shape, side) for side, grid in grids.items()]


def _for_each_row(kernel: triton.JITFunction, *tensors: Tensor) -> Calls:
    rows, columns = tensors[0].shape
    arguments = (*tensors, columns, triton.next_power_of_2(columns))
    return [partial(kernel[rows,], *arguments, num_warps=warps) for warps in (4, 8, 16)]


@triton.jit
def _softmax(x, y, columns, SIZE: tl.constexpr):
    column = tl.arange(0, SIZE)
    at = tl.program_id(0).to(tl.int64) * columns + column
    row = tl.load(x + at, column < columns, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), column < columns)


@triton.jit
def _rms_norm(x, weight, y, columns, SIZE: tl.constexpr):
    column = tl.arange(0, SIZE)
    at, exists = tl.program_id(0).to(tl.int64) * columns + column, column < columns
    row = tl.load(x + at, exists, 0)
    scale = tl.rsqrt(tl.sum(row * row) / columns + 1e-6)
    tl.store(y + at, row * scale * tl.load(weight + column, exists), exists)


@triton.jit
def _row_sums(x, y, columns, SIZE: tl.constexpr):
    i, column = tl.program_id(0).to(tl.int64), tl.arange(0, SIZE)
    tl.store(y + i, tl.sum(tl.load(x + i * columns + column, column < columns, 0)))


softmax = partial(_for_each_row, _softmax)
rms_norm = partial(_for_each_row, _rms_norm)
row_sums = row_sums_any_order = partial(_for_each_row, _row_sums)


@triton.jit
def _column_sums(x, y, ROWS: tl.constexpr, columns, WIDTH: tl.constexpr, DEPTH: tl.constexpr):
    j = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    sums = tl.zeros((DEPTH, WIDTH), tl.float32)
    for first in range(0, ROWS, DEPTH):
        i = first + tl.arange(0, DEPTH)[:, None]
        sums += tl.load(x + i * columns + j[None, :], (i < ROWS) & (j[None, :] < columns), 0)
    tl.store(y + j, tl.sum(sums, 0), j < columns)


def column_sums(x: Tensor, y: Tensor) -> Calls:
    grids = {width: (triton.cdiv(len(y), width),) for width in (16, 32, 64)}
    return [
        partial(_column_sums[grid], x, y, *x.shape, width, 8192 // width, num_warps=8)
        for width, grid in grids.items()
    ]
