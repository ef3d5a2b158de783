"""Each kernel in Halide, with a schedule written for it. Halide lists dimensions innermost first.

A function takes the inputs as buffers, so that every extent is a constant, and returns the result.
"""

from collections.abc import Callable, Sequence
from typing import Any

import halide as hl
from numpy.typing import NDArray

from .families.basics import EPSILON

TARGET = hl.get_jit_target_from_environment().with_feature(hl.TargetFeature.NoAsserts)
LANES = TARGET.natural_vector_size(hl.Float(32))
x, y, c, n, xi, yi, lane = (hl.Var(name) for name in ("x", "y", "c", "n", "xi", "yi", "lane"))


def compiled(name: str, inputs: Sequence[NDArray[Any]], output: NDArray[Any]) -> Callable[[], None]:
    buffers, result = [hl.Buffer(array) for array in inputs], hl.Buffer(output)
    function = globals()[name](*buffers)
    for axis, variable in enumerate(function.args()):
        dimension = result.dim(axis)
        function.bound(variable, 0, dimension.extent())
        function.output_buffer().dim(axis).set_bounds(0, dimension.extent())
        function.output_buffer().dim(axis).set_stride(dimension.stride())
    call = function.compile_to_callable([], TARGET)
    return lambda: call(result)


def _define(variables: Sequence[hl.Var], value: hl.Expr) -> hl.Func:
    function = hl.Func()
    function[tuple(variables)] = value
    return function


def _by_rows(value: hl.Expr) -> hl.Func:
    return _define([x, y], value).vectorize(x, LANES).split(y, y, yi, 16).parallel(y)


def _by_planes(value: hl.Expr) -> hl.Func:
    return _define([x, y, c, n], value).vectorize(x, LANES).parallel(n)


def _reduce_row(
    length: int, start: float, step: Callable[[hl.Expr, hl.Expr], hl.Expr], terms: hl.Func
) -> tuple[hl.Func, hl.Func]:
    """The reduction of each row of `terms`, and the vectors of partial results behind it."""
    width = 4 * LANES  # independent chains hide the latency of each step
    along, across = hl.RDom([(0, length // width)]), hl.RDom([(0, width)])
    partial, total = _define([lane, y], hl.f32(start)), _define([y], hl.f32(start))
    partial[lane, y] = step(partial[lane, y], terms[along.x * width + lane, y])
    total[y] = step(total[y], partial[across.x, y])
    partial.bound(lane, 0, width).vectorize(lane).update().vectorize(lane)
    total.update().atomic().vectorize(across.x)
    return total, partial


def _sum_row(length: int, terms: hl.Expr) -> tuple[hl.Func, hl.Func]:
    return _reduce_row(length, 0.0, lambda a, b: a + b, _define([x, y], terms))


def _for_each_row(result: hl.Func, *stages: hl.Func) -> hl.Func:
    for stage in stages:
        stage.compute_at(result, yi).store_in(hl.MemoryType.Stack)
    return result


def tiled_copy(source: hl.Buffer) -> hl.Func:
    return _by_rows(source[x, y])


def transpose(source: hl.Buffer) -> hl.Func:
    # Whole rows are loaded, shuffled in registers, and stored as whole rows.
    loaded = _define([x, y], source[x, y])
    turned = _define([x, y], loaded[y, x])
    result = _define([x, y], turned[x, y])
    xo, yo = hl.Var("xo"), hl.Var("yo")
    result.tile(x, y, xo, yo, x, y, 64, 64).tile(x, y, xi, yi, 8, 8)
    result.vectorize(xi).unroll(yi).parallel(yo)
    loaded.compute_at(result, x).vectorize(x).unroll(y)
    turned.compute_at(result, x).reorder_storage(y, x).vectorize(y).unroll(x)
    return result


def nchw_to_nhwc(source: hl.Buffer) -> hl.Func:
    loaded = _define([x, y, c, n], source[x, y, c, n])
    turned = _define([c, x, y, n], loaded[x, y, c, n])
    result = _define([c, x, y, n], turned[c, x, y, n])
    result.tile(c, x, lane, xi, 8, 8).vectorize(lane).unroll(xi).parallel(n)
    loaded.compute_at(result, c).vectorize(x).unroll(c)
    turned.compute_at(result, c).reorder_storage(x, c, y, n).vectorize(x).unroll(c)
    return result


def pad(source: hl.Buffer) -> hl.Func:
    return _by_planes(hl.BoundaryConditions.constant_exterior(source, 0.0)[x - 1, y - 1, c, n])


def concat(first: hl.Buffer, second: hl.Buffer) -> hl.Func:
    count = first.dim(2).extent()
    lower, upper = first[x, y, hl.min(c, count - 1), n], second[x, y, hl.max(c - count, 0), n]
    return _by_planes(hl.select(c < count, hl.likely(lower), upper))


def gather(table: hl.Buffer, tokens: hl.Buffer) -> hl.Func:
    return _by_rows(table[x, hl.clamp(tokens[y], 0, table.dim(1).extent() - 1)])


def add(a: hl.Buffer, b: hl.Buffer) -> hl.Func:
    return _by_rows(a[x, y] + b[x, y])


def relu(source: hl.Buffer) -> hl.Func:
    return _by_planes(hl.max(source[x, y, c, n], 0.0))


def gelu(source: hl.Buffer) -> hl.Func:
    return _by_rows(0.5 * source[x, y] * (1.0 + hl.erf(source[x, y] * hl.f32(0.5**0.5))))


def sigmoid(source: hl.Buffer) -> hl.Func:
    return _by_rows(1.0 / (1.0 + hl.exp(-source[x, y])))


def mean(source: hl.Buffer) -> hl.Func:
    length = source.dim(0).extent()
    total, partial = _sum_row(length, source[x, y])
    result = _define([y], total[y] / length).split(y, y, yi, 16).parallel(y)
    return _for_each_row(result, total, partial)


def softmax(source: hl.Buffer) -> hl.Func:
    length = source.dim(0).extent()
    largest = _reduce_row(length, -3e38, hl.max, _define([x, y], source[x, y]))
    powers = _define([x, y], hl.exp(source[x, y] - largest[0][y])).vectorize(x, LANES)
    total = _sum_row(length, powers[x, y])
    scale = _define([y], 1.0 / total[0][y])
    return _for_each_row(_by_rows(powers[x, y] * scale[y]), *largest, powers, *total, scale)


def layer_norm(source: hl.Buffer, gamma: hl.Buffer, beta: hl.Buffer) -> hl.Func:
    length = source.dim(0).extent()
    total = _sum_row(length, source[x, y])
    deviation = source[x, y] - total[0][y] / length
    squares = _sum_row(length, deviation * deviation)
    scale = _define([y], 1.0 / hl.sqrt(squares[0][y] / length + hl.f32(EPSILON)))
    result = _by_rows(deviation * scale[y] * gamma[x] + beta[x])
    return _for_each_row(result, *total, *squares, scale)


def batch_norm(
    source: hl.Buffer, mean: hl.Buffer, variance: hl.Buffer, gamma: hl.Buffer, beta: hl.Buffer
) -> hl.Func:
    scale = _define([c], gamma[c] / hl.sqrt(variance[c] + hl.f32(EPSILON))).compute_root()
    return _by_planes((source[x, y, c, n] - mean[c]) * scale[c] + beta[c])


def max_pool(source: hl.Buffer) -> hl.Func:
    rows = _define([x, y, c, n], hl.max(*(source[x, 2 * y + i, c, n] for i in range(3))))
    result = _by_planes(hl.max(*(rows[2 * x + j, y, c, n] for j in range(3))))
    rows.compute_at(result, c).vectorize(x, LANES)
    return result


def conv3x3(source: hl.Buffer, weights: hl.Buffer) -> hl.Func:
    r = hl.RDom([(0, source.dim(0).extent()), (0, 3), (0, 3)])
    sums = _define([c, x, y, n], hl.f32(0.0))
    sums[c, x, y, n] += weights[c, r.x, r.y, r.z] * source[r.x, x + r.y, y + r.z, n]
    result = _define([c, x, y, n], sums[c, x, y, n])
    vectors = 4 if LANES == 16 else 2  # with 4 pixels, half of the registers
    result.tile(c, x, lane, xi, vectors * LANES, 4).vectorize(lane, LANES).unroll(lane).unroll(xi)
    result.fuse(y, n, yi).parallel(yi, 8)
    sums.compute_at(result, c).vectorize(c, LANES).unroll(c).unroll(x)
    update = sums.update().reorder(c, x, r.x, r.y, r.z)
    update.vectorize(c, LANES).unroll(c).unroll(x).unroll(r.x, 2)
    return result


def _planar_convolution(source: hl.Func, weights: hl.Buffer, stride: int = 1) -> hl.Func:
    r = hl.RDom([(0, 3), (0, 3), (0, weights.dim(2).extent())])
    sums = _define([x, y, c, n], hl.f32(0.0))
    pixel = source[stride * x + r.x, stride * y + r.y, r.z, n]
    sums[x, y, c, n] += weights[r.x, r.y, r.z, c] * pixel
    update = sums.update().reorder(x, c, r.x, r.y, r.z)
    update.vectorize(x, LANES).unroll(x).unroll(c).unroll(r.x)
    return sums.vectorize(x, LANES).unroll(x).unroll(c)


def _in_planar_tiles(sums: hl.Func, value: hl.Expr, vectors: int) -> hl.Func:
    """A tile of pixels by filters takes half of the registers."""
    result, filters = _define([x, y, c, n], value), LANES // vectors
    result.tile(x, c, xi, lane, vectors * LANES, filters).reorder(xi, lane, x, c, y, n)
    result.vectorize(xi, LANES).unroll(xi).unroll(lane).fuse(y, n, yi).parallel(yi, 4)
    sums.compute_at(result, x)
    return result


def _with_border(source: hl.Buffer) -> hl.Func:
    bordered = hl.BoundaryConditions.constant_exterior(source, 0.0)
    padded = _define([x, y, c, n], bordered[x - 1, y - 1, c, n])
    return padded.compute_root().vectorize(x, LANES).parallel(c)


def conv_nchw(source: hl.Buffer, weights: hl.Buffer) -> hl.Func:
    sums = _planar_convolution(_define([x, y, c, n], source[x, y, c, n]), weights)
    return _in_planar_tiles(sums, sums[x, y, c, n], 2)


def conv_same(source: hl.Buffer, weights: hl.Buffer) -> hl.Func:
    sums = _planar_convolution(_with_border(source), weights)
    return _in_planar_tiles(sums, sums[x, y, c, n], 2)


def conv_strided(source: hl.Buffer, weights: hl.Buffer, bias: hl.Buffer) -> hl.Func:
    sums = _planar_convolution(_with_border(source), weights, 2)
    return _in_planar_tiles(sums, hl.max(sums[x, y, c, n] + bias[c], 0.0), 1)


def many_regions(source: hl.Buffer) -> hl.Func:
    row = hl.RDom([(1, source.dim(1).extent() - 1)])
    result = _define([x, y], hl.undef(hl.Float(32)))
    result[x, 0] = source[x, 0]
    result[x, row.x] = result[x, row.x - 1] + source[x, row.x]
    result.update(0).vectorize(x, LANES)
    result.update(1).split(x, x, xi, 256).reorder(xi, row.x, x).vectorize(xi, LANES).parallel(x)
    return result


def _by_rows_of_bytes(value: hl.Expr) -> hl.Func:
    return _define([x, y], hl.u8(value)).vectorize(x, 4 * LANES).split(y, y, yi, 16).parallel(y)


def gray(rgb: hl.Buffer) -> hl.Func:
    red, green, blue = (hl.u32(rgb[channel, x, y]) for channel in range(3))
    return _by_rows_of_bytes((9798 * red + 19235 * green + 3735 * blue + 16384) >> 15)


def blur(source: hl.Buffer) -> hl.Func:
    edged = hl.BoundaryConditions.repeat_edge(source)
    taps = [(i, j, (2 - abs(i)) * (2 - abs(j))) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    return _by_rows_of_bytes(sum((k * hl.u16(edged[x + j, y + i]) for i, j, k in taps), 8) >> 4)


def box(source: hl.Buffer) -> hl.Func:
    edged, reach = hl.BoundaryConditions.constant_exterior(source, 0.0), range(-2, 3)
    return _by_rows(sum(edged[x + j, y + i] for i in reach for j in reach) * hl.f32(0.04))


def dilate(source: hl.Buffer) -> hl.Func:
    bounds = [hl.Range(), *(hl.Range(0, source.dim(axis).extent()) for axis in (1, 2))]
    edged, reach = hl.BoundaryConditions.mirror_interior(source, bounds), (-1, 0, 1)
    result = _define([c, x, y], hl.max(*(edged[c, x + j, y + i] for i in reach for j in reach)))
    return result.unroll(c).vectorize(x, 4 * LANES).split(y, y, yi, 16).parallel(y)
