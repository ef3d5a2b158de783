"""Arrays that come through the older DLPack, and 8-bit floats."""

import ctypes
import sys
from types import ModuleType

import ml_dtypes
import numpy as np
import pytest
from choreo import jit


class Unversioned:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_an_unversioned_capsule_is_only_read(k) -> None:
    x = np.ones(4, np.float32)
    for given in (Unversioned(x), x.__dlpack__()):
        assert k.same(given).tolist() == [1] * 4
        with pytest.raises(jit.ArgumentError, match=r"`x` comes through a DLPack before 1\.0"):
            k.scale(given, 2)
    assert x.tolist() == [1] * 4
    x.flags.writeable = False
    with pytest.raises(jit.ArgumentError, match=r"cannot be passed: .*readonly"):
        k.same(Unversioned(x))


def test_those_known_to_be_mutable_are_written(k, monkeypatch: pytest.MonkeyPatch) -> None:
    class Tensor(Unversioned):
        is_cpu, is_cuda, requires_grad = True, False, False

        def is_neg(self) -> bool:
            return False

    class WithBuffer(bytearray):
        __dlpack__ = Unversioned.__dlpack__

    torch = ModuleType("torch")
    vars(torch).update(Tensor=Tensor, to_dlpack=Tensor.__dlpack__, _C=None)
    monkeypatch.setitem(sys.modules, "torch", torch)
    x = np.ones(2, np.float32)
    k.scale(Tensor(x), 3)
    assert x.tolist() == [3, 3]
    k.bump_bytes(data := WithBuffer(b"ab"))
    assert data == b"bc"


@pytest.mark.parametrize(
    ("name", "dtype", "largest"),
    [("e4m3", ml_dtypes.float8_e4m3fn, 448), ("e5m2", ml_dtypes.float8_e5m2, 57344)],
)
def test_8_bit_floats(k, name: str, dtype: type, largest: int) -> None:
    scaled = k[f"scaled_{name}"]
    y = scaled(np.array([0.5, -3, largest], dtype), dtype(2))
    assert y.dtype == dtype and y.astype(float).tolist() == [1, -6, largest]
    assert k[f"same_{name}"](1.01) == 1
    with pytest.raises(jit.ArgumentError, match=f"has the dtype uint8.* {dtype.__name__}"):
        scaled(np.zeros(1, np.uint8), 1)


def test_8_bit_floats_through_dlpack(k) -> None:
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = np.array([1.5], ml_dtypes.float8_e4m3fn).view(np.uint8).__dlpack__()
    tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_uint8.from_address(tensor + 20).value = 10  # NumPy cannot export kDLFloat8_e4m3fn
    assert k.scaled_e4m3(capsule, 2).astype(float).tolist() == [3]
    with pytest.raises(jit.ArgumentError, match="has the dtype float8_e4m3fn"):
        k.scaled_e5m2(capsule, 2)
