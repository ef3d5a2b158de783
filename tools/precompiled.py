"""choreo.h, precompiled once for each compiler and set of flags."""

import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress

from ..runtime import INCLUDE_DIR
from .compiler import Compiler
from .dependencies import read_dependencies
from .forks import while_waiting
from .store import Entry, Store, digest, stamps_since

HEADER = os.path.join(INCLUDE_DIR, "choreo.h")
MIN_CACHE_BYTES = 256 << 20  # In less, precompiled headers would crowd out the programs.


class PrecompiledHeader:
    def __init__(self, compiler: Compiler, flags: list[str], store: Store) -> None:
        self._command = [*compiler.command, *flags, *compiler.user_flags]
        self._store = store
        self._key = digest([HEADER, compiler.identity, compiler.flags_identity(), *flags])
        self.entry: Entry | None = store.lookup(self._key)

    def discard(self) -> None:
        self._store.forget(self._key)
        self.entry = None

    @contextmanager
    def prepared_meanwhile(self, wanted: bool) -> Generator[None]:
        """Precompiles a missing header for later builds, while the block does this one without it.

        Waiting for it first would take longer than the time it saves one build.
        """
        with ExitStack() as stack:
            wanted = wanted and not self.entry and self._store.limit >= MIN_CACHE_BYTES
            if not (wanted and self._claim(stack)):
                yield
                return
            folder = stack.enter_context(self._store.workspace())
            built, rule = os.path.join(folder, "choreo.gch"), os.path.join(folder, "rule")
            arguments = ["-c", "-x", "c++-header", HEADER, "-MD", "-MT", "built", "-MF", rule]
            started_ns, owner = time.time_ns(), os.getpid()
            process = subprocess.Popen(
                [*self._command, *arguments, "-o", built],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "TMPDIR": folder},
                process_group=0,
            )
            try:
                yield
                with while_waiting():
                    process.wait()
            finally:
                if process.returncode is None and os.getpid() == owner:
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if process.returncode == 0:
                with suppress(OSError):  # The build itself has succeeded.
                    stamps = stamps_since(started_ns, read_dependencies(rule))
                    self._store.publish(self._key, built, "", stamps)

    def _claim(self, stack: ExitStack) -> bool:
        """Whether this is the only build that is precompiling, until `stack` closes."""
        try:
            path = os.path.join(self._store.folder, "precompiling")
            lock = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True
