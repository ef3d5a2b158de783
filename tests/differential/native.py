"""Compiles many translations as one C++ file, and runs their calls."""

import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from choreo.tools.compiler import Compiler
from choreo.tools.errors import ToolError
from choreo.tools.store import Store
from choreo.tools.toolchain import Build, compile_in

from choreo_dialect.interpreter import Array

from .programs import Call, Memory, Span

_FORMATS = {"u8": "B", "u16": "H", "u32": "I", "u64": "Q", "s8": "b", "s16": "h", "s32": "i"}
_FORMATS |= {"s64": "q", "f16": "e", "f32": "f", "f64": "d", "bf16": "H"}


class Effects(NamedTuple):
    """All that a call does. After a `failure`, which is a diagnostic code, nothing else counts,
    unless a callee has thrown.
    """

    failure: str | None
    memories: list[list[float]]
    result: Array | None
    output: bytes


class Translation(NamedTuple):
    cpp: bytes
    calls: list[Call]
    result_element: str | None


def _encode(memory: Memory) -> bytes:
    if memory.element == "bf16":
        return b"".join(struct.pack("<f", value)[2:] for value in memory.values)
    return struct.pack(f"<{len(memory.values)}{_FORMATS[memory.element]}", *memory.values)


def _decode(data: bytes, element: str) -> list[float]:
    if element == "bf16":
        data, element = b"".join(b"\0\0" + data[n : n + 2] for n in range(0, len(data), 2)), "f32"
    return [value for (value,) in struct.iter_unpack("<" + _FORMATS[element], data)]


def _wrapped(number: int, translation: Translation) -> bytes:
    call, arguments, pointers, numbers = translation.calls[0], [], 0, 0
    for argument in call.arguments:
        if isinstance(argument, Span):
            element, rank = call.memories[argument.memory].element, len(argument.shape)
            view = f"runner::{'strided_' * bool(argument.strides)}view<choreo::{element}, {rank}>"
            arguments.append(f"{view}(a, {pointers}, {numbers})")
            pointers, numbers = pointers + 1, numbers + rank + len(argument.strides)
        else:
            arguments.append(f"int(a.numbers[{numbers}])")
            numbers += 1
    text = f"kernel({', '.join(arguments)})"
    text = f"runner::print_result({text})" if translation.result_element else text
    thunk = f"void run(const runner::Arguments& a) {{ {text}; }}"
    return b"namespace n%d {\n%s\n%s\n}\n" % (number, translation.cpp, thunk.encode())


def _request(number: int, call: Call) -> bytes:
    def words(*numbers: int) -> bytes:
        return struct.pack(f"<{len(numbers)}q", *numbers)

    spans = [argument for argument in call.arguments if isinstance(argument, Span)]
    numbers = [
        n for a in call.arguments for n in (a.shape + a.strides if isinstance(a, Span) else [a])
    ]
    parts = [words(number, len(call.memories))]
    parts += [words(len(data)) + data for data in map(_encode, call.memories)]
    parts.append(words(len(spans)))
    for span in spans:
        size = struct.calcsize(_FORMATS[call.memories[span.memory].element])
        parts.append(words(span.memory, span.start * size))
    return b"".join([*parts, words(len(numbers), *numbers)])


def _effects(reply: bytes, call: Call, result_element: str | None) -> Effects:
    output, *records = reply.split(b"\n@")
    failure, memories, result = None, [], None
    for record in records:
        kind, _, text = record.decode().partition(" ")
        if kind == "memory":
            memories.append(_decode(bytes.fromhex(text), call.memories[len(memories)].element))
        elif kind == "result" and result_element:
            *shape, data = text.split()
            result = Array(tuple(map(int, shape)), _decode(bytes.fromhex(data), result_element))
        elif kind == "failure":
            failure = re.findall(r"\[([a-z-]+)\]", text)[-1]
        elif text != "0":
            failure = f"crash with status {text}"
    return Effects(failure, memories, result, output)


def run_all(
    translations: list[Translation], build: Build, helpers: bytes = b""
) -> list[list[Effects]]:
    """For each translation, the effects of each of its calls. `helpers` is C++ that they share."""
    try:
        return compile_and_run(translations, build, helpers)
    except ToolError as error:
        if len(translations) == 1:
            refused = Effects(f"crash of the C++ compiler:\n{error.output[:2000]}", [], None, b"")
            return [[refused] * len(translations[0].calls)]
    half = len(translations) // 2
    return run_all(translations[:half], build, helpers) + run_all(
        translations[half:], build, helpers
    )


def compile_and_run(
    translations: list[Translation], build: Build, helpers: bytes, objects: Sequence[str] = ()
) -> list[list[Effects]]:
    table = ", ".join(f"n{number}::run" for number in range(len(translations)))
    cpp = b"".join(
        [
            b'#include "choreo_cuda.h"\n' if build.cuda_arch else b'#include "choreo.h"\n',
            Path(__file__).with_name("runner.h").read_bytes(),
            helpers,
            *(_wrapped(number, translation) for number, translation in enumerate(translations)),
            b"int main() { const runner::Function all[] = {%s}; runner::serve(all); }\n"
            % table.encode(),
        ]
    )
    compiler = Compiler()
    compiler.user_flags += ["-g0", "-ffp-contract=off", "-DCHOREO_STREAM_BYTES=0", "-w", *objects]
    requests = [_request(n, call) for n, each in enumerate(translations) for call in each.calls]
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder, "batch"))
        compile_in(folder, lambda: cpp, build, program, compiler, Store())
        done = subprocess.run(
            [program],
            input=b"".join(requests),
            capture_output=True,
            check=True,
            env={"OMP_WAIT_POLICY": "passive", "OMP_NUM_THREADS": "3", **os.environ},
        )
    replies = iter(done.stdout.split(b"\n@end\n"))
    return [
        [_effects(next(replies), call, each.result_element) for call in each.calls]
        for each in translations
    ]
