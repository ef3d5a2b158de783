"""`choreo`: check, build, run, explain and tune Choreo programs."""

import argparse
import json
import os
import sys
from typing import NoReturn

from ..errors import ToolError
from ..options import ArgumentParser, Options, add_options, options_from, output_path
from ..toolchain import build_for, compile_program
from .process import read_input, run_tool
from .tune_flags import add_tune_flags

_CXX_FLAGS = ("-f", "-g", "-l", "-L", "-m", "-pthread", "-std")


def _options(arguments: argparse.Namespace) -> Options:
    if arguments.machine_file:
        from .outputs import protect

        for output in ("output", "html"):
            protect(getattr(arguments, output, None), [arguments.machine_file])
    return options_from(arguments)._replace(product="program")


def _translate(data: bytes, name: str, options: Options) -> tuple[bytes, str]:
    from ..driver import Compilation, compile_with

    if not (target := options.machine).can_build:
        raise ToolError(f"other tools build {target.title}; use choreo-translate {target.flag}")
    return compile_with(data, name, options, Compilation.translate)


def _check(arguments: argparse.Namespace) -> int:
    from ..driver import Compilation, compile_with
    from .statistics import statistics

    def check(compilation: Compilation) -> str:
        compilation.check()
        return statistics(compilation.module) if arguments.stats else ""

    options, status = _options(arguments), 0
    as_json, collected = options.diagnostics_format == "json", list[object]()
    for path in arguments.inputs:
        try:
            summary, report = compile_with(*read_input(path), options, check)
        except ToolError as error:
            summary, report, status = "", error.output, 1
            sys.stderr.write(ToolError(str(error)).render("choreo"))
        if as_json:  # one array for all the files
            collected += json.loads(report or "[]")
        else:
            sys.stderr.write(report)
        sys.stdout.write(summary)
    if as_json:
        sys.stderr.write(json.dumps(collected) + "\n")
    return status


def _build(arguments: argparse.Namespace) -> int:
    from .outputs import PROGRAM_MARK, protect, protect_inputs, require_program, write_output

    options, (data, name) = _options(arguments), read_input(arguments.input)
    stem = os.path.splitext(os.path.basename(name))[0]
    output = arguments.output or ("a.out" if arguments.input == "-" else stem)
    if output == "-":
        raise ToolError("a program cannot go to the standard output; give -o a file")
    protect_inputs(output, arguments.input, data, options)
    if not arguments.output:
        require_program(output)
    cpp, warnings = _translate(data, name, options)
    sys.stderr.write(warnings)
    program, headers = compile_program(cpp + PROGRAM_MARK, build_for(name, options))
    protect(output, headers)
    write_output(output, program, is_program=True)
    return 0


def _run(arguments: argparse.Namespace) -> int:
    from ..cache import cached_build

    options, (data, name) = _options(arguments), read_input(arguments.input)
    if options.is_for_gpu and not arguments.arch:
        from ..devices import installed_architecture

        installed = installed_architecture()
        options = options._replace(arch=installed.name if installed else options.arch)
    key, build = [data, name, repr(options)], build_for(name, options)
    program, warnings = cached_build(key, build, lambda: _translate(data, name, options))
    sys.stderr.write(warnings)
    sys.stderr.flush()
    import signal

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and `exec` would keep that
    os.execv(program, [name, *arguments.program_arguments])


def _explain(arguments: argparse.Namespace) -> int:
    from ..explain.command import explain
    from .outputs import protect_inputs

    options, (data, name) = _options(arguments), read_input(arguments.input)
    protect_inputs(arguments.html, arguments.input, data, options)
    return explain(data, name, options, arguments.shapes or (), arguments.html)


def _tune(arguments: argparse.Namespace) -> int:
    from importlib.util import find_spec

    if not find_spec("numpy"):
        raise ToolError("tuning needs NumPy: pip install numpy")
    from .tune import tune

    return tune(*read_input(arguments.input), _options(arguments), arguments)


def _lsp(arguments: argparse.Namespace) -> int:
    from importlib.resources import files
    from importlib.util import find_spec

    if arguments.vscode_dir:
        print(files("choreo.tools.lsp") / "vscode")
        return 0
    if not find_spec("pygls"):
        raise ToolError("the language server needs pygls: pip install 'choreo[lsp]'")
    from ..lsp.server import serve

    return serve(_options(arguments))


_COMMANDS = {
    "check": (_check, "report every diagnostic, and write nothing"),
    "build": (_build, "translate, then compile with $CXX"),
    "run": (_run, "build (cached) and run; the program's arguments follow `--`"),
    "explain": (_explain, "show the shapes, and what each DMA moves"),
    "tune": (_tune, "find the fastest macros, template values and stages for a function"),
    "lsp": (_lsp, "serve an editor, by the Language Server Protocol"),
}


def _parser_for(command: str) -> ArgumentParser:
    parser = ArgumentParser(f"choreo {command}", _COMMANDS[command][1])
    add, source = parser.add_argument, "a .co or .mlir file, or - for stdin"
    if command == "check":
        add("inputs", nargs="+", metavar="FILE", help=source)
        add("--stats", action="store_true", help="count what is proved, and list what is not")
    elif command == "lsp":
        add("--stdio", action="store_true", help="use the standard streams (the default)")
        meaning = "print the folder of the VS Code extension and the TextMate grammar"
        add("--vscode-dir", action="store_true", help=meaning)
    else:
        add("input", metavar="FILE", help=source)
    if command == "build":
        meaning = "the program (default: the input's stem)"
        add("-o", dest="output", type=output_path, metavar="FILE", help=meaning)
    if command == "explain":
        meaning = "fix a symbolic size"
        add("--shape", dest="shapes", action="append", metavar="NAME=SIZE", help=meaning)
        meaning = "also write a page that draws the tiling"
        add("--html", type=output_path, metavar="FILE", help=meaning)
    if command == "tune":
        add_tune_flags(parser)
    add_options(parser)
    return parser


def _without_command(words: list[str]) -> NoReturn:
    """Prints the help, the version or an error."""
    parser = ArgumentParser("choreo", "Check, build, run, explain and tune Choreo programs.")
    commands = parser.add_subparsers(metavar="COMMAND", parser_class=argparse.ArgumentParser)
    for name, (_, meaning) in _COMMANDS.items():
        commands.add_parser(name, help=meaning)
    if words and words[0] in ("-h", "--help", "--version"):
        parser.parse_args(words[:1])
    problem = f"'{words[0]}' is not a command" if words else "no command is given"
    parser.error(f"{problem}: start with one of {', '.join(_COMMANDS)}")


def _choreo() -> int:
    words = sys.argv[1:]
    if not words or (command := words[0]) not in _COMMANDS:
        _without_command(words)
    own = words.index("--") if "--" in words and command == "run" else len(words)
    parser = _parser_for(command)
    arguments, extra = parser.parse_known_args(words[1:own])
    flags = [word for word in extra if word.startswith("-") and word != "-"]
    if flags:
        is_for_cxx = command in ("build", "run") and flags[0].startswith(_CXX_FLAGS)
        parser.error(f"unknown flag {flags[0]}{' (C++ flags go in CXXFLAGS)' * is_for_cxx}")
    if command == "check":  # argparse takes only one run of files between flags
        arguments.inputs += extra
    elif extra and command == "lsp":
        parser.error(f"lsp gets its files from the editor, so it does not take '{extra[0]}'")
    elif extra:
        hint = " (the program's arguments follow `--`)" * (command == "run")
        parser.error(f"{command} takes one file, so '{extra[0]}' is one too many{hint}")
    arguments.program_arguments = words[own + 1 :]
    return _COMMANDS[command][0](arguments)


def main() -> None:
    run_tool("choreo", _choreo)
