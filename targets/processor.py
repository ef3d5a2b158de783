"""The vector unit and the caches that CPU code is tuned for. None of it affects correctness."""

from collections.abc import Container
from typing import NamedTuple


class Processor(NamedTuple):
    """The defaults describe a recent server, and apply when no flag names a processor."""

    vector_bytes: int = 64
    """The vector width that the C++ compiler uses for loops."""
    vector_registers: int = 32
    first_cache_bytes: int = 32 << 10
    second_cache_bytes: int = 1 << 20

    def with_vectors_of(self, macros: Container[str], preferred_bits: str = "") -> "Processor":
        """`macros` are the predefined macros; `preferred_bits` is `-mprefer-vector-width`."""
        if "__AVX512F__" in macros:
            # Compilers avoid 512-bit vectors on processors where they lower the clock speed.
            width, registers = 64 if "__AVX512VBMI2__" in macros else 32, 32
            width = 64 if preferred_bits == "512" else width
        elif "__AVX__" in macros:
            width, registers = 32, 16
        else:
            width, registers = 16, 16 if "__x86_64__" in macros else 32
        if preferred_bits.isdecimal():
            width = min(width, int(preferred_bits) // 8)
        return self._replace(vector_bytes=width, vector_registers=registers)
