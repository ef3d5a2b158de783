"""Arguments, results and failures."""

import array
import ctypes
import gc
import pickle
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from choreo.jit import ArgumentError, CheckError, KernelError


def floats(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def frozen(x: np.ndarray) -> np.ndarray:
    x.flags.writeable = False
    return x


class Exporter:
    """Offers nothing but DLPack. `patches` overwrite bytes of the DLTensor."""

    def __init__(self, x: np.ndarray, **patches: int) -> None:
        self.x, self.patches = x, patches

    def __dlpack__(self, **keywords: object) -> object:
        capsule = self.x.__dlpack__(**keywords)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )(capsule, b"dltensor_versioned")
        offsets = {"major": 0, "device": 40, "code": 52, "byte_offset": 72}
        for field, value in self.patches.items():
            ctypes.c_uint8.from_address(pointer + offsets[field]).value = value
        return capsule


def test_arrays_by_position_and_name(k) -> None:
    a, b = floats(3, 5), floats(3, 5) ** 2
    for result in (k.add(a, b), k.add(a, b=b), k.add(b=b, a=a)):
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, a + b, strict=True)
    x = np.arange(256, dtype=np.uint8).reshape((2,) * 8)
    np.testing.assert_array_equal(k.deep(x), x, strict=True)
    assert k["lambda"](self=4) == 4


@pytest.mark.parametrize("wrap", [np.asarray, Exporter, memoryview, lambda x: x.view(np.recarray)])
def test_arguments_are_not_copied(k, wrap) -> None:
    x = floats(8)[2:]
    assert k.address(wrap(x)) == x.ctypes.data
    assert k.scale(wrap(x), 2) is None
    assert x.tolist() == [4, 6, 8, 10, 12, 14]


def test_unusual_arrays(k) -> None:
    x = floats(4)
    assert k.address(Exporter(x[:3], byte_offset=4)) == x.ctypes.data + 4
    assert k.pick(array.array("f", [1, 2]), 1) == 2
    assert k.pick(pickle.loads(pickle.dumps(x)), 3) == 3  # its dtype is another object
    row = floats(4, 3)[::4]  # The stride of a dimension of 1 means nothing.
    np.testing.assert_array_equal(k.add(row, Exporter(row)), 2 * row)


def test_16_bit_floats(k) -> None:
    for function, dtype in ((k.half_squares, np.float16), (k.bfloat_squares, ml_dtypes.bfloat16)):
        x = np.linspace(-3, 3, 101).astype(dtype)
        np.testing.assert_array_equal(function(x), x * x, strict=True)
    exported = Exporter(x.view(np.uint16), code=4)
    np.testing.assert_array_equal(k.bfloat_squares(exported), x * x, strict=True)


@pytest.mark.parametrize("size", [1, 4095, 4096, 1 << 20])
def test_results_own_their_memory(k, size: int) -> None:
    x = floats(size)
    y = k.same(x)
    assert y.flags.owndata and y.flags.writeable and y.base is None
    tail = k.same(x)[-1:]
    gc.collect()
    others = [k.same(-x) for _ in range(3)]
    assert not any(np.shares_memory(y, other) for other in (x, tail, *others))
    assert tail[0] == size - 1
    for new_size in (2 * size, 3 * size):
        y.resize(new_size, refcheck=False)
        np.testing.assert_array_equal(y, np.concatenate([x, np.zeros(new_size - size)]))


def test_a_large_result_is_adopted_and_freed(k) -> None:
    handler_of = np._core.multiarray.get_handler_name
    y = k.iota(1 << 20)
    assert (handler_of(y), handler_of()) == ("choreo", "default_allocator")
    address = y.ctypes.data
    del y
    assert k.iota(1 << 20).ctypes.data == address  # The runtime reuses what is freed.


def test_calls_leak_no_references(k) -> None:
    x, wrong = floats(5000), np.zeros(3)
    exporter, rounds = Exporter(x), 2000

    def calls() -> None:
        for _ in range(rounds):
            k.same(x), k.same(exporter), k.iota(3), k.scale(x, np.float32(1))
            for arguments in ((exporter, -1), (wrong, 0), (exporter, "0")):
                try:  # noqa: SIM105
                    k.pick(*arguments)
                except (ArgumentError, CheckError):
                    pass
        gc.collect()

    calls()
    watched = x, wrong, exporter, x.dtype, np.ndarray
    before, blocks = list(map(sys.getrefcount, watched)), sys.getallocatedblocks()
    calls()
    assert list(map(sys.getrefcount, watched)) == before
    assert sys.getallocatedblocks() - blocks < rounds / 2  # Python's own caches fill a little.


def test_scalars(k) -> None:
    for name, low, high in (
        ("s8", -128, 127),
        ("u8", 0, 255),
        ("int", -(2**31), 2**31 - 1),
        ("s64", -(2**63), 2**63 - 1),
        ("u64", 0, 2**64 - 1),
    ):
        echo = k[f"echo_{name}"]
        assert (echo(low), echo(high)) == (low, high)
        for outside in (low - 1, high + 1):
            with pytest.raises(ArgumentError, match=rf"`v` is outside .* \({low} to {high}\)"):
                echo(outside)
    assert k.flip(False) is True and k.flip(np.True_) is False
    assert k.echo_int(np.int64(7)) == k.echo_int(np.array(7)) == 7
    assert k.echo_f64(0.1) == 0.1 and k.echo_f32(0.1) == float(np.float32(0.1))
    assert k.echo_f16(0.1) == float(np.float16(0.1))
    assert k.echo_bf16(ml_dtypes.bfloat16(0.1)) == k.echo_bf16(0.1) == 0.10009765625
    assert k.echo_f32(3) == k.echo_f32(Fraction(3)) == k.echo_f32(np.longdouble(3)) == 3
    assert k.deduced(2**30) == 2**31


MISALIGNED = np.zeros(17, np.uint8)[1:].view(np.float32)
REFUSALS = [
    ("add", (floats(2, 2), np.zeros((2, 2))), "b", "dtype float64, .* takes float32"),
    ("add", (floats(2, 2), Exporter(np.zeros((2, 2), np.int32))), "b", "dtype int32"),
    ("same", (floats(2).astype(">f4"),), "x", "dtype >f4"),
    ("same", (np.zeros(2, "f4,f4"),), "x", "has the dtype"),
    ("bfloat_squares", (np.zeros(2, np.float16),), "x", "dtype float16, .* takes bfloat16"),
    ("add", (floats(4), floats(2, 2)), "a", r"rank 1 .* declared as f32 \[M, N\]"),
    ("same", (np.zeros((1,) * 20, np.float32),), "x", "rank 20"),
    ("same", (np.float32(1),), "x", "rank 0"),
    ("add", (floats(2, 3), floats(2, 4)), "b", r"shape \[2, 4\], .* N is 3 in `a`"),
    ("corner", (floats(3, 3), floats(1, 1)), "x", r"declared as f32 \[2, \?\]"),
    ("same", (np.broadcast_to(np.float32(0), 2**31),), "x", "fit in an int"),
    ("same", (MISALIGNED,), "x", "not aligned"),
    ("same", ([1.0],), "x", "an array of float32, not list"),
    ("same", (None,), "x", "not None"),
    ("same", (Exporter(floats(2), device=10),), "x", "neither in CPU memory nor on a CUDA"),
    ("same", (Exporter(floats(2), major=2),), "x", "version of DLPack"),
    ("scale", (Exporter(frozen(floats(2))), 1), "x", "read-only"),
    ("scale", (memoryview(bytes(8)).cast("f"), 1), "x", "read-only"),
    ("scale", (floats(2), "2"), "factor", "a real number, not str"),
    ("scale", (floats(2), np.complex64(2)), "factor", "a real number, not complex"),
    ("scale", (floats(2), floats(1)), "factor", "a real number, not ndarray"),
    ("scale", (floats(2), 10**400), "factor", "outside the range of f32"),
    ("pick", (floats(2), 1.0), "i", "an integer, not float"),
    ("flip", (1,), "b", "a bool, not int"),
    ("pick", (floats(2),), "i", r"missing; the function is f32 pick\(f32 \[N\] x, int i\)"),
]


@pytest.mark.parametrize(("function", "arguments", "parameter", "message"), REFUSALS)
def test_refusals_name_the_parameter(k, function, arguments, parameter, message) -> None:
    with pytest.raises(ArgumentError, match=rf"^{function}\(\): `{parameter}` .*{message}") as e:
        k[function](*arguments)
    assert e.value.parameter == parameter


def test_refusals_of_the_argument_list(k) -> None:
    x = floats(2, 2)
    for call, message in (
        (lambda: k.corner(x, floats(2, 3)), "argument 2 has the shape [2, 3]"),
        (lambda: k.add(x, x, x), "too many arguments (3)"),
        (lambda: k.add(x, x, x, b=x), "`b` is given twice"),
        (lambda: k.add(x, c=x), "`c` is no parameter"),
        (lambda: k.add(b=x), "`a` is missing"),
    ):
        with pytest.raises(TypeError, match=re.escape(message)):
            call()


@pytest.mark.parametrize("way", ["dma", "call", "view", "atomic", "address", "select"])
def test_read_only_is_refused_only_where_written(k, way: str) -> None:
    function, x = k[f"by_{way}"], floats(2) + 5
    function(x, frozen(floats(2) + 1))
    assert x.tolist() != [5, 6]
    with pytest.raises(ValueError, match="`x` is read-only"):
        function(frozen(x), floats(2))


def test_a_failed_check_raises(k) -> None:
    indices = np.zeros(200_000, np.int32)
    indices[150_000] = 9
    with pytest.raises(CheckError, match=r"kernels\.co:\d+:\d+: runtime error: .*9") as raised:
        k.gather(floats(4), indices)
    assert raised.value.code == "out-of-bounds"
    assert k.gather(floats(10), indices).sum() == 9


def test_cpp_exceptions_raise(k) -> None:
    for kind, error, message in (
        (1, KernelError, r"throws\(\): no such kind"),
        (2, KernelError, "not a std::exception"),
        (3, MemoryError, "out of memory"),
    ):
        with pytest.raises(error, match=message):
            k.throws(kind)
    with pytest.raises(TypeError, match="not a number"):
        k.foreign()


def test_the_gil_is_released(k) -> None:
    flags = np.zeros(2, np.int32)

    def answer() -> None:
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    threading.Thread(target=answer, daemon=True).start()
    assert k.waits(flags)


def test_calls_from_many_threads(k) -> None:
    inputs = [floats(300, 300) + n for n in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(k.add, inputs, inputs))
    assert all(np.array_equal(y, 2 * x) for x, y in zip(inputs, results, strict=True))


def test_overloads(k) -> None:
    given = [0.5, 2**40, 1, True, floats(2), floats(2, 2), np.zeros(2, np.int32)]
    assert [k.which(v) for v in given] == [k.which(v=v) for v in given] == [1, 2, 3, 4, 5, 6, 7]
    assert (k.which(1, 2), k.which(np.int64(1)), k.which(Exporter(floats(2, 2)))) == (8, 2, 6)
    with pytest.raises(ArgumentError, match=r"no overload.*\n.*which\(f32 \[N\] v\): `v` has the"):
        k.which(np.zeros(2))


def test_namespaces(k) -> None:
    assert (k.outer.where_am_i(), k.outer.inner.where_am_i()) == (1, 2)
    assert k["outer::inner::only_here"]() == k.outer.only_here() == k.only_here() == 3
    assert {"add", "outer"} <= set(dir(k)) and "outer::where_am_i" in k
    with pytest.raises(AttributeError, match=r"ambiguous: outer\.where_am_i, outer\.inner\."):
        k.where_am_i()
    with pytest.raises(AttributeError, match="no Choreo function `main`; it has add, scale"):
        k.main()


@pytest.mark.parametrize("count", [3, 20000])
def test_several_results_are_a_tuple(k, count: int) -> None:
    x = floats(count) - 2
    is_negative, both, length = results = k.signs(x)
    assert type(results) is tuple and length == count
    np.testing.assert_array_equal(is_negative, x < 0, strict=True)
    np.testing.assert_array_equal(both, np.stack([x, -x]), strict=True)
    assert k.signs.__doc__ == "{bool [?], f32 [?, ?], int} signs(f32 [N] x)"


def test_several_empty_results(k) -> None:
    results = k.with_copy(floats(0, 3))
    assert [(each.shape, each.dtype) for each in results] == [((0, 3), "int8"), ((0, 3), "float32")]
