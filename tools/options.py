"""The settings of a compilation, and the flags that all the tools share. Imports no compiler."""

import argparse
import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from ..targets import TARGETS
from ..targets.base import Target
from ..targets.chip import Chip
from ..targets.cuda import ARCHITECTURES, Cuda
from ..targets.dma import Dma
from ..targets.processor import Processor
from ..targets.tuning import CHOSEN, STAGES
from .errors import ToolError
from .sizes import byte_count

if TYPE_CHECKING:
    from .plugins.catalog import Catalog


class Options(NamedTuple):
    defines: tuple[str, ...] = ()
    """As after `-D`: "N=3"."""
    include_dirs: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """As after `-W`: "no-precedence"."""
    optimize: bool = True
    runtime_check: str = "all"
    local_bytes: int = 0
    shared_bytes: int = 0
    fast_math: bool = False
    partial_copies: bool = False
    sanitize: bool = False
    pipeline: bool = False
    stages: int = 0
    """How many buffers `--pipeline=N` asks for."""
    persistent: int = CHOSEN
    """How many persistent blocks each multiprocessor gets."""
    band: int = CHOSEN
    multicast: bool = False
    whole_copies: bool = False
    target: str = "cpu"
    arch: str = "sm_80"
    chip: Chip = Chip()
    """The DMA machine that `--machine` describes."""
    tuning: tuple[tuple[str, int], ...] = ()
    """Overrides for fields of the target's `Tuning`, as (name, value) pairs."""
    plugins: tuple[str, ...] = ()
    """The files of `--load-plugin`."""
    add_passes: tuple[str, ...] = ()
    allow_unregistered_dialect: bool = False
    remarks: bool = False
    diagnostics_format: str = "text"
    product: Literal["source", "program", "library"] = "source"
    """What is being made. It decides the C++ compiler's flags, and so its own macros."""

    @property
    def catalog(self) -> "Catalog":
        """This loads the plug-ins, and xDSL."""
        from .plugins.catalog import catalog_for

        return catalog_for(self.plugins)

    @property
    def target_class(self) -> type[Target]:
        return TARGETS.get(self.target) or self.catalog.target(self.target)

    @property
    def is_for_gpu(self) -> bool:
        return issubclass(self.target_class, Cuda)

    @property
    def machine(self) -> Target:
        return self.machine_with(Processor())

    def machine_with(self, processor: Processor) -> Target:
        target = self.target_class.chosen_by(self)
        target.processor = processor
        target.tuning = target.tuning.for_processor(processor)._replace(**dict(self.tuning))
        return target

    def on_machine(self, path: str, target: str | None) -> "Options":
        """Options for a machine file. The target must be the DMA target or derive from it."""
        from .machine_file import read_machine

        options = self._replace(target=target or Dma.name)
        if not issubclass(options.target_class, Dma):
            raise ToolError(f"a machine file is for --target=dma, and the target is {target}")
        return options._replace(chip=read_machine(path))

    @property
    def pipelines(self) -> bool:
        """Each option that tunes `--pipeline` also implies it."""
        return self.pipeline or self.multicast or max(self.stages, self.persistent, self.band) > 0

    @property
    def macros(self) -> dict[str, str]:
        pairs = (define.partition("=") for define in self.defines)
        return {name: value if equals else "1" for name, equals, value in pairs}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version  # too slow to import on every run

        print(f"choreo {version('choreo')}")
        parser.exit()


class ArgumentParser(argparse.ArgumentParser):
    """Its errors take one line. It accepts no abbreviations, since a new flag would break them."""

    def __init__(self, prog: str, description: str | None, add_help: bool = True) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, add_help=add_help)
        self.add_argument("--version", action=_Version, nargs=0, help="print the version")

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """A long flag may have one dash. A bare `--pipeline` must not take the file after it."""
        words = list(sys.argv[1:] if args is None else args)
        for n, word in enumerate(words):
            if self.has_flag("-" + word.partition("=")[0]):
                words[n] = "-" + word
            if words[n] == "--pipeline" and not re.fullmatch(
                r"\d+|auto", "".join(words[n + 1 : n + 2])
            ):
                words[n] += "=auto"
        return super().parse_known_args(words, namespace)

    def has_flag(self, flag: str) -> bool:
        return flag in self._option_string_actions

    def takes_value(self, word: str) -> bool:
        """Whether `word` is a flag whose value is the next word."""
        actions = self._option_string_actions
        action = actions.get(word) or actions.get("-" + word)
        return action is not None and action.nargs is None

    def error(self, message: str) -> NoReturn:
        raise ToolError(f"{message}; see `{self.prog} --help`")


def output_path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the name of the file is empty")
    return text


def _byte_count(text: str) -> int:
    if not (count := byte_count(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 2048 or 48K")
    return count


def _stages(text: str) -> int:
    if text not in ("auto", *map(str, STAGES)):
        raise argparse.ArgumentTypeError(
            f"'{text}' is not from {STAGES[0]} to {STAGES[-1]}, or auto"
        )
    return 0 if text == "auto" else int(text)


def _rows(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 to 9999")
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-D", dest="defines", action="append", metavar="NAME[=VALUE]", help="define a macro")
    add("-I", dest="include_dirs", action="append", metavar="DIR", help="a folder of C++ headers")
    add(
        "-W",
        dest="warnings",
        action="append",
        metavar="FLAG",
        help="all, error, no-CODE, [no-]error=CODE",
    )
    add(
        "-O",
        dest="level",
        choices=("0", "1", "2", "3"),
        default="2",
        help="0 turns optimisation off",
    )
    add(
        "--runtime-check",
        choices=("all", "entry", "none"),
        help="which run-time checks stay (default: all)",
    )
    add(
        "--local-bytes",
        type=_byte_count,
        metavar="SIZE",
        help="the capacity of `local` for a thread",
    )
    add(
        "--shared-bytes",
        type=_byte_count,
        metavar="SIZE",
        help="the capacity of `shared` for a block",
    )
    add("--fast-math", action="store_true", help="let all float sums be reordered")
    add(
        "--partial-copies",
        action="store_true",
        help="let the extents of every copy differ, as with .zfill",
    )
    add(
        "--sanitize",
        action="store_true",
        help="poison fresh buffers, delay async copies, use ASan and UBSan",
    )
    meaning = "overlap the loads of loops with their work, in N stages (2 to 8, or auto)"
    add("--pipeline", dest="stages", type=_stages, nargs="?", metavar="N", help=meaning)
    meaning = "let a block on each multiprocessor loop over a ring's tiles"
    add("--persistent", action=argparse.BooleanOptionalAction, help=meaning)
    meaning = "order a ring's tiles in bands of N rows; 0 keeps the source's order"
    add("--band", type=_rows, metavar="N", help=meaning)
    add("--multicast", action="store_true", help="let pairs of blocks share a ring's loads")
    meaning = f"what to compile for: {', '.join(TARGETS)}, or a plug-in's target (default: cpu)"
    add("--target", metavar="NAME", help=meaning)
    meaning = "the GPU architecture (default: sm_80, or for `run` the installed one)"
    add("--arch", choices=ARCHITECTURES, help=meaning)
    meaning = "a TOML file with the limits of a DMA machine, for --target=dma"
    add("--machine", dest="machine_file", metavar="FILE", help=meaning)
    meaning = "add the dialects, passes and targets of a Python file or package"
    add("--load-plugin", dest="plugins", action="append", metavar="FILE", help=meaning)
    meaning = "run more passes: 'LIST [before|after PASS] [for TARGET]' (default: after the checks)"
    add("--add-passes", action="append", metavar="WHAT", help=meaning)
    add("--remarks", action="store_true", help="say what the passes did, and why they declined")
    add(
        "--diagnostics-format",
        choices=("text", "json"),
        help="how to print diagnostics (default: text)",
    )


def options_from(arguments: argparse.Namespace) -> Options:
    given = {name: getattr(arguments, name, None) for name in Options._fields}
    given["plugins"] = map(os.path.abspath, given["plugins"] or ())
    repeated = ("defines", "include_dirs", "warnings", "plugins", "add_passes")
    lists = {name: tuple(given[name] or ()) for name in repeated}
    values = {name: value for name, value in given.items() if value is not None} | lists
    values["pipeline"] = arguments.stages is not None
    options = Options()._replace(**values, optimize=arguments.level != "0")
    if arguments.machine_file is None:
        return options
    return options.on_machine(arguments.machine_file, arguments.target)
