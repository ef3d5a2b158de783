"""`choreo-translate`: Choreo source to IR, and either to C++ or upstream MLIR."""

import argparse
import os
import sys

from ...runtime import CMAKE_DIR, INCLUDE_DIR
from ...targets import TARGETS
from ...targets.cuda import Architecture, architecture_for, common_architecture
from ...targets.dma import Dma
from ..dependencies import make_rule
from ..options import ArgumentParser, add_options, options_from, output_path
from .outputs import protect, protect_inputs, write_output
from .process import read_input, run_tool


def _common_arch(capabilities: str) -> str:
    rows: list[Architecture] = []
    for text in capabilities.split(","):
        if not text.isdecimal() or not (row := architecture_for(*divmod(int(text), 10))):
            raise argparse.ArgumentTypeError(f"'{text}' is not a capability of 80 or later")
        rows.append(row)
    return common_architecture(rows).name


def _translate() -> int:
    parser = ArgumentParser(prog="choreo-translate", description=__doc__)
    modes = parser.add_mutually_exclusive_group()
    for flag, meaning in (
        ("--import-choreo", "print IR, after reading, name, type and shape checks only"),
        ("--to-cpp", "check, optimise and print C++"),
        ("--to-cuda", "check, optimise and print CUDA C++"),
        ("--to-mlir", "check and print MLIR's func, scf, arith, math and memref dialects"),
        ("--cmake-dir", "print the folder for CMake's find_package(Choreo)"),
        ("--include-dir", "print the folder that holds choreo.h"),
    ):
        modes.add_argument(flag, dest="mode", action="store_const", const=flag, help=meaning)
    parser.add_argument("input", nargs="?", default="-", help="a .co or .mlir file, or - for stdin")
    parser.add_argument(
        "-o", dest="output", type=output_path, metavar="FILE", help="write here, not to stdout"
    )
    meaning = "write a Makefile rule: the headers and plug-ins that the output depends on"
    parser.add_argument("--depfile", type=output_path, metavar="FILE", help=meaning)
    meaning = "choose --arch so that the output builds for these compute capabilities: 80,90"
    parser.add_argument("--capabilities", type=_common_arch, metavar="LIST", help=meaning)
    meaning = "with --to-mlir: also write the file's C++, joined to MLIR's C interface"
    parser.add_argument("--host-cpp", type=output_path, metavar="FILE", help=meaning)
    meaning = "with --to-mlir: keep each strided copy one memref.copy, which needs memrefCopy"
    parser.add_argument("--whole-copies", action="store_true", help=meaning)
    add_options(parser)
    arguments = parser.parse_args()
    if arguments.mode in ("--include-dir", "--cmake-dir"):
        print(INCLUDE_DIR if arguments.mode == "--include-dir" else CMAKE_DIR)
        return 0

    if not (arguments.mode or arguments.target):
        parser.error("one of the arguments --import-choreo --to-cpp --to-cuda --target is required")
    targets = [name for name, target in TARGETS.items() if target.flag == arguments.mode]
    if arguments.target and arguments.mode in (None, options_from(arguments).target_class.flag):
        targets.append(arguments.target)
    if targets and arguments.target not in (None, *targets):
        parser.error(f"{arguments.mode} contradicts --target={arguments.target}")
    if arguments.machine_file is None or Dma.name not in targets:
        arguments.target = arguments.target or next(iter(targets), None)
    if (arguments.host_cpp or arguments.whole_copies) and "mlir" not in targets:
        parser.error("--host-cpp and --whole-copies need --to-mlir")
    arguments.arch = arguments.arch or arguments.capabilities
    options, (data, name) = options_from(arguments), read_input(arguments.input)
    written = (arguments.output, arguments.depfile, arguments.host_cpp)
    for path in written:
        protect_inputs(path, arguments.input, data, options)
    from ..driver import Compilation, compile_with

    def to_ir(compilation: Compilation) -> bytes:
        from ..ir_text import print_ir

        compilation.check_shapes()
        return print_ir(compilation.module).encode()

    def to_host_cpp(compilation: Compilation) -> bytes:
        from ...lowering.mlir.host import print_host

        return print_host(compilation.module)

    def translate(compilation: Compilation) -> tuple[bytes, bytes, list[str]]:
        output = compilation.translate() if targets else to_ir(compilation)
        host_cpp = to_host_cpp(compilation) if arguments.host_cpp else b""
        included = map(os.path.abspath, compilation.diagnostics.sources.keys() - {name})
        inputs = [*compilation.host_compiler.headers, *sorted(included), *options.catalog.stamps()]
        return output, host_cpp, [*inputs, *filter(None, [arguments.machine_file])]

    (output, host_cpp, headers), warnings = compile_with(data, name, options, translate)
    sys.stderr.write(warnings)
    for path in written:
        protect(path, headers)
    write_output(arguments.output, output)
    if arguments.host_cpp:
        write_output(arguments.host_cpp, host_cpp)
    if arguments.depfile:
        write_output(arguments.depfile, os.fsencode(make_rule(arguments.output or "-", headers)))
    return 0


def main() -> None:
    run_tool("choreo-translate", _translate)
