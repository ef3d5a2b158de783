"""What became of each candidate, and how that is shown during and after a search."""

import sys
from collections import Counter
from dataclasses import dataclass
from time import monotonic
from typing import Literal, NamedTuple

from .space import Candidate, spelled

Status = Literal["ok", "refused", "not built", "failed", "crashed", "timed out", "wrong"]
_LOG_SECONDS = 10


class Failure(Exception):
    """A candidate cannot win."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status: Status = status
        self.reason = reason.strip()


@dataclass
class Trial:
    candidate: Candidate
    status: Status = "ok"
    seconds: float | None = None
    """The time of one call, if the status is "ok"."""
    reason: str = ""

    def reject(self, failure: Failure) -> None:
        self.status, self.reason, self.seconds = failure.status, failure.reason, None


class Report(NamedTuple):
    trials: list[Trial]
    """The winner, the other right ones by their times, and then the rest."""
    remembered: bool = False

    @property
    def best(self) -> Candidate:
        return self.trials[0].candidate

    def __str__(self) -> str:
        return table(self.trials)

    @property
    def summary(self) -> str:
        counts = Counter(trial.status for trial in self.trials)
        fates = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"{spelled(self.best)} takes {_duration(self.trials[0].seconds or 0)} ({fates})"


def table(trials: list[Trial]) -> str:
    width = max(len(spelled(trial.candidate)) for trial in trials)
    return "\n".join(f"{spelled(trial.candidate):{width}}  {_fate(trial)}" for trial in trials)


def _fate(trial: Trial) -> str:
    if trial.seconds is not None:
        return _duration(trial.seconds)
    lines = trial.reason.splitlines() or [""]
    return f"{trial.status}: {next((line for line in lines if 'error: ' in line), lines[0])}"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


class Progress:
    """On a terminal, one line that changes. In a log, a line for each stage, and one in a while."""

    def __init__(self, title: str, is_shown: bool) -> None:
        self._title, self._stream = title, sys.stderr if is_shown else None
        self._is_terminal = bool(self._stream and self._stream.isatty())
        self._stage, self._logged = "", 0.0

    def count(self, stage: str, done: int, total: int) -> None:
        text = f"tuning {self._title}: {stage} {done}/{total}"
        if self._is_terminal:
            self._write(f"\r{text}\x1b[K")
        elif stage != self._stage or monotonic() > self._logged + _LOG_SECONDS:
            self._stage, self._logged = stage, monotonic()
            self._write(f"{text}\n")

    def clear(self) -> None:
        self._write("\r\x1b[K" * self._is_terminal)

    def conclude(self, report: Report) -> None:
        self._write(f"tuned {self._title}: {report.summary}\n")

    def _write(self, text: str) -> None:
        if self._stream:
            self._stream.write(text)
            self._stream.flush()
