"""Asks the NVIDIA driver which GPU a program would run on."""

import ctypes

from ..targets.cuda import Architecture, architecture_for

_MAJOR, _MINOR = 75, 76
"""The driver's numbers for the two parts of a compute capability."""


def installed_architecture(ordinal: int = 0) -> Architecture | None:
    """None without a driver or that device; the program then says which."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), ordinal)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
    )
    return None if failed else architecture_for(major.value, minor.value)
