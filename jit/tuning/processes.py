"""The parent's side of the workers."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Pipe, wait
from time import monotonic
from typing import Any, Self

from .report import Failure

PATIENCE_SECONDS = 600.0
"""For all but a candidate's call: a build, a copy of the arguments, or a reference's call."""


class Worker:
    """A new interpreter and not a fork, which could use neither CUDA nor OpenMP's threads."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        paths = [path for path in map(str, sys.path) if path]
        start = f"import sys; sys.path[:] = {paths!r}; import {__package__}.worker as w; w.serve()"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", start, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.deadline, self._limit = 0.0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        with self._process, self._log, self.connection:
            pass

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def send(self, method: str, *arguments: object, limit: float = PATIENCE_SECONDS) -> None:
        """Asks for a method of `worker.Session`."""
        with suppress(OSError):  # If the worker has died, `receive` says how.
            self.connection.send((method, arguments))
        self.deadline, self._limit = monotonic() + limit, limit

    def receive(self) -> Any:
        """The answer. Raises `Failure` for an error, a crash or a missed deadline."""
        try:
            if not self.connection.poll(max(self.deadline - monotonic(), 0)):
                self._kill()
                raise Failure("timed out", f"it took more than {self._limit:g} s")
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise Failure("crashed", self._cause_of_death()) from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def ask(self, method: str, *arguments: object, limit: float = PATIENCE_SECONDS) -> Any:
        self.send(method, *arguments, limit=limit)
        return self.receive()

    def _kill(self) -> None:
        """Its process group also has the compiler that it may be waiting for."""
        if self.is_alive:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):  # Its socket may close just before it ends.
            self._process.wait(1)
        self._kill()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([str(cause), *last_words])


def in_parallel(
    method: str, tasks: Sequence[tuple[object, ...]], jobs: int
) -> Iterator[tuple[int, Failure | None]]:
    """Shares tasks out over workers, and yields the number and the fate of each as it ends."""
    waiting, idle = list(enumerate(tasks)), list[Worker]()
    busy: dict[Worker, int] = {}
    with ExitStack() as workers:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                worker = idle.pop() if idle else workers.enter_context(Worker())
                busy[worker], task = waiting.pop(0)
                worker.send(method, *task)
            soonest = min(worker.deadline for worker in busy)
            ready = wait([worker.connection for worker in busy], max(soonest - monotonic(), 0))
            for worker in [w for w in busy if w.connection in ready or w.deadline <= monotonic()]:
                try:
                    fate = worker.receive()
                except Failure as failure:
                    fate = failure
                if worker.is_alive:
                    idle.append(worker)
                yield busy.pop(worker), fate
