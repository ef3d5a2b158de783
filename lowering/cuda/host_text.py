"""Respells the C++ that g++ takes and nvcc refuses. Lines keep their numbers."""

import re

_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|R"(?P<mark>[^(\s]{0,16})\(.*?\)(?P=mark)"|\b\d[\w']*"""
    r"""|(?P<literal>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    r"""|\b(?P<marks>(?:__(?:co_device|co_host|co_any|device|host)__\s+)+)extern[ \t]*"C"[ \t]*""",
    re.DOTALL,
)


def for_nvcc(unit: bytes) -> bytes:
    text = unit.decode(errors="surrogateescape")
    return _TOKEN.sub(_respelled, text).encode(errors="surrogateescape")


def _respelled(token: re.Match[str]) -> str:
    if token["marks"]:  # they are attributes, which cannot precede a linkage
        return f'extern "C" {token["marks"]}'
    if token["literal"]:  # it must be UTF-8, but escapes give the same bytes
        return _STRAY_BYTE.sub(lambda byte: f"\\{ord(byte[0]) & 0xFF:03o}", token[0])
    return token[0]
