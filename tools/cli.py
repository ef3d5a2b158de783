"""`choreo`: check, build and run Choreo programs."""

import argparse
import os
import sys

from .errors import ToolError
from .options import ArgumentParser, Options, add_options, options_from
from .process import read_input, require_distinct, run_tool
from .toolchain import Build, compile_cpp


def build_for(name: str, options: Options, *, shared: bool = False) -> Build:
    """How the C++ compiler is to treat what the source `name` translates to."""
    folders = (os.path.dirname(name) or ".", *options.include_dirs)
    build = Build(name, folders, options.defines, options.optimize, options.sanitize, shared)
    return build._replace(cuda_arch=options.arch if options.target == "cuda" else "")


def _translate(data: bytes, name: str, options: Options) -> tuple[bytes, str]:
    from .driver import Compilation, compile_with  # a cached run never gets here

    stage = Compilation.to_cuda if options.target == "cuda" else Compilation.to_cpp
    return compile_with(data, name, options, stage)


def _check(arguments: argparse.Namespace) -> int:
    from .driver import Compilation, compile_with
    from .statistics import statistics

    def check(compilation: Compilation) -> str:
        compilation.check()
        return statistics(compilation.module) if arguments.stats else ""

    status = 0
    for path in arguments.inputs:
        try:
            summary, warnings = compile_with(*read_input(path), options_from(arguments), check)
        except ToolError as error:
            summary, warnings, status = "", error.render("choreo"), 1
        sys.stderr.write(warnings)
        sys.stdout.write(summary)
    return status


def _build(arguments: argparse.Namespace) -> int:
    options, (data, name) = options_from(arguments), read_input(arguments.input)
    stem = os.path.splitext(os.path.basename(name))[0]
    output = arguments.output or ("a.out" if arguments.input == "-" else stem)
    require_distinct(output, arguments.input)
    cpp, warnings = _translate(data, name, options)
    sys.stderr.write(warnings)
    compile_cpp(cpp, build_for(name, options), output)
    return 0


def _run(arguments: argparse.Namespace) -> int:
    from .cache import cached_build

    options, (data, name) = options_from(arguments), read_input(arguments.input)
    key, build = [data, name, repr(options)], build_for(name, options)
    program, warnings = cached_build(key, build, lambda: _translate(data, name, options))
    sys.stderr.write(warnings)
    sys.stderr.flush()
    import signal

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and `exec` would keep that
    os.execv(program, [name, *arguments.program_arguments])


def _explain(arguments: argparse.Namespace) -> int:
    from .explain.command import explain

    require_distinct(arguments.html, arguments.input)
    return explain(
        *read_input(arguments.input), options_from(arguments), arguments.shapes, arguments.html
    )


def _choreo() -> int:
    parser = ArgumentParser(prog="choreo", description=__doc__)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")
    check = commands.add_parser("check", help="report every diagnostic, and write nothing")
    check.add_argument("inputs", nargs="+", metavar="FILE")
    check.add_argument(
        "--stats", action="store_true", help="count what is proved, and list what is not"
    )
    build = commands.add_parser("build", help="translate, then compile with $CXX")
    build.add_argument(
        "-o", dest="output", metavar="FILE", help="the program (default: the input's stem)"
    )
    run = commands.add_parser("run", help="build (cached) and run; arguments follow `--`")
    explain = commands.add_parser("explain", help="show the shapes, and what each DMA moves")
    explain.add_argument(
        "--shape",
        dest="shapes",
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="fix a symbolic size",
    )
    explain.add_argument("--html", metavar="FILE", help="also write a page that draws the tiling")
    for command, action in ((check, _check), (build, _build), (run, _run), (explain, _explain)):
        if command is not check:
            command.add_argument("input", metavar="FILE")
        add_options(command)
        command.set_defaults(action=action)

    words = sys.argv[1:]
    own = words.index("--") if "--" in words and words[0] == "run" else len(words)
    arguments = parser.parse_args(words[:own])
    arguments.program_arguments = words[own + 1 :]
    if arguments.version:
        from importlib.metadata import version

        print(f"choreo {version('choreo')}")
        return 0
    if "action" not in arguments:
        parser.error("give a command")
    return arguments.action(arguments)


def main() -> None:
    run_tool("choreo", _choreo)
