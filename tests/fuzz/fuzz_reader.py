"""Fuzzes the frontend: any bytes must give valid IR, or diagnostics located inside the input.

    python tests/fuzz/fuzz_reader.py [CORPUS [FOLDER_OF_CO_FILES ..]] -max_total_time=1200

Without folders, the corpus is build/fuzz/corpus, seeded with the test programs. libFuzzer adds what
it finds to the corpus, stops at the first failure and writes that input to build/fuzz.
"""

import codecs
import random
import re
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["choreo"]):
    from choreo.frontend.importer import import_choreo

from mutations import LONGEST_INPUT, WORK, mutated, seeds

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.module import verify


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    generator = random.Random(seed)
    if generator.random() < 0.2 or not data:
        return atheris.Mutate(data, max_size)
    return mutated(data, generator)[:max_size]


def check(data: bytes) -> None:
    diagnostics = Diagnostics()
    module = import_choreo(data, "fuzz.co", {}, diagnostics)
    diagnostics.render()
    data = data if b"\n" in data else data.replace(b"\r", b"\n")
    lines = data.count(b"\n") + 1
    for error in diagnostics.reported:
        for at in (error.location, *(note.location for note in error.notes)):
            assert at.file == "fuzz.co" and 1 <= at.line <= lines and at.column >= 1, error
    # The checks run on the IR of a program with errors too.
    verify(module, faults := Diagnostics())
    assert not faults.has_errors, faults.render()
    program = set(module.walk())
    assert all(use.operation in program for op in program for r in op.results for use in r.uses)
    if diagnostics.has_errors:
        return
    assert not any(isinstance(op, ops.InvalidOp) for op in module.walk())
    if b"__co" not in data:
        host = b"".join(op.text.data for op in module.ops)
        # Only a macro with Choreo's `#` is blanked.
        assert host == data.removeprefix(codecs.BOM_UTF8) or re.search(rb"(?s)define.*#", data)


def seeded_corpus() -> Path:
    corpus = WORK / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for name, seed in seeds():
        (corpus / name).write_bytes(seed)
    return corpus


def main() -> None:
    program, *given = sys.argv
    folders = [] if any(not word.startswith("-") for word in given) else [str(seeded_corpus())]
    WORK.mkdir(parents=True, exist_ok=True)
    defaults = [f"-max_len={LONGEST_INPUT}", "-timeout=60", f"-artifact_prefix={WORK}/"]
    sys.setrecursionlimit(10 * LONGEST_INPUT)
    atheris.Setup([program, *defaults, *folders, *given], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
