"""`--print-ir-after` and its relatives: what `choreo-opt` shows around each pass."""

import argparse
import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

from xdsl.passes import ModulePass

from choreo_dialect.diagnostics import Diagnostics


def add_dump_flags(parser: argparse.ArgumentParser) -> None:
    for side in ("before", "after"):
        parser.add_argument(
            *(f"--print-ir-{side}", f"--mlir-print-ir-{side}"),
            action="extend",
            type=lambda text: text.split(","),
            default=[],
            metavar="LIST",
            help=f"print the IR to stderr {side} these passes and pipelines",
        )
    for name, meaning in (
        ("before-all", "print it before every pass"),
        ("after-all", "print it after every pass"),
        ("after-change", "print it after a pass only if that changed it"),
        ("after-failure", "print it after a pass only if that failed"),
    ):
        flags = f"--print-ir-{name}", f"--mlir-print-ir-{name}"
        parser.add_argument(*flags, action="store_true", help=meaning)
    meaning = "print the IR to stdout after each pass"
    parser.add_argument("--print-between-passes", action="store_true", help=meaning)
    meaning = "print the time that each pass takes"
    parser.add_argument("--time-passes", "--mlir-timing", action="store_true", help=meaning)


class Dumps:
    def __init__(
        self, flags: argparse.Namespace, text: Callable[[], str], diagnostics: Diagnostics
    ) -> None:
        self.flags, self.text, self.diagnostics = flags, text, diagnostics

    @contextmanager
    def around_pass(self, each: ModulePass) -> Generator[None]:
        flags = self.flags
        is_conditional = flags.print_ir_after_change or flags.print_ir_after_failure
        after_all = flags.print_ir_after_all or (is_conditional and not flags.print_ir_after)
        with self._around(each.name, type(each).__name__, flags.print_ir_before_all, after_all):
            started = time.perf_counter()
            yield
            if flags.time_passes:
                sys.stderr.write(f"{(time.perf_counter() - started) * 1000:9.1f} ms  {each.name}\n")
        if flags.print_between_passes:
            print(f"// IR after {each.name}:\n{self.text()}")

    @contextmanager
    def around_pipeline(self, name: str) -> Generator[None]:
        with self._around(name, "Pipeline", before_all=False, after_all=False):
            yield

    @contextmanager
    def _around(self, name: str, title: str, before_all: bool, after_all: bool) -> Generator[None]:
        flags, had_errors = self.flags, self.diagnostics.has_errors
        if before_all or name in flags.print_ir_before:
            self._dump(f"Before {title} ({name})")
        if not (after_all or name in flags.print_ir_after):
            yield
            return
        earlier = self.text() if flags.print_ir_after_change else None
        try:
            yield
        except Exception:
            self._dump(f"After {title} Failed ({name})")
            raise
        if self.diagnostics.has_errors and not had_errors:
            self._dump(f"After {title} Failed ({name})")
        elif not flags.print_ir_after_failure and (earlier is None or earlier != self.text()):
            self._dump(f"After {title} ({name})")

    def _dump(self, title: str) -> None:
        sys.stderr.write(f"// -----// IR Dump {title} //----- //\n{self.text()}\n")
