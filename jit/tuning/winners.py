"""The reports of earlier searches, kept in the build cache."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict

from ...tools.cache import toolchain_version
from ...tools.compiler import Compiler
from ...tools.store import Store, digest, stamp
from ..builds import as_compile_errors
from ..native import HOST
from .devices import device_for
from .report import Report, Trial
from .space import Subject


class Record:
    """The place of one report, which holds for this machine and while no input changes."""

    def __init__(self, subject: Subject, device: int, question: Iterable[object]) -> None:
        options = subject.options
        if device != HOST and not options.is_for_gpu:
            options = options._replace(target="cuda")
        with as_compile_errors():
            self._store, compiler = Store(), Compiler(options.machine.toolchain)
        machine = compiler.identity, compiler.flags_identity(), device_for(device).name
        source = subject.data, subject.name, subject.function, repr(options)
        self._key = digest(["tuned", *source, *machine, toolchain_version(), *map(repr, question)])
        self._stamps = {path: stamp(path) for path in (*subject.headers, *options.plugins)}

    def read(self) -> Report | None:
        if not (entry := self._store.lookup(self._key)):
            return None
        return Report([Trial(**fields) for fields in json.loads(entry.text)], remembered=True)

    def write(self, report: Report) -> None:
        with (
            suppress(OSError),
            self._store.workspace() as folder,
        ):  # The winner serves all the same.
            open(empty := os.path.join(folder, "report"), "x").close()
            text = json.dumps(list(map(asdict, report.trials)))
            self._store.publish(self._key, empty, text, self._stamps)
