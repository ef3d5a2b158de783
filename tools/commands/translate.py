"""`choreo-translate`: Choreo source to IR, and either to C++."""

import sys

from ...runtime import CMAKE_DIR, INCLUDE_DIR
from ..options import ArgumentParser, add_options, options_from, output_path
from .process import read_input, require_distinct, run_tool, write_output


def _translate() -> int:
    parser = ArgumentParser(prog="choreo-translate", description=__doc__)
    modes = parser.add_mutually_exclusive_group(required=True)
    for flag, meaning in (
        ("--import-choreo", "print IR, after reading, name, type and shape checks only"),
        ("--to-cpp", "check, optimise and print C++"),
        ("--to-cuda", "check, optimise and print CUDA C++"),
        ("--cmake-dir", "print the folder for CMake's find_package(Choreo)"),
        ("--include-dir", "print the folder that holds choreo.h"),
    ):
        modes.add_argument(flag, dest="mode", action="store_const", const=flag, help=meaning)
    parser.add_argument("input", nargs="?", default="-", help="a .co or .mlir file, or - for stdin")
    parser.add_argument(
        "-o", dest="output", type=output_path, metavar="FILE", help="write here, not to stdout"
    )
    add_options(parser)
    arguments = parser.parse_args()
    if arguments.mode in ("--include-dir", "--cmake-dir"):
        print(INCLUDE_DIR if arguments.mode == "--include-dir" else CMAKE_DIR)
        return 0

    require_distinct(arguments.output, arguments.input)
    data, name = read_input(arguments.input)
    from ..driver import Compilation, compile_with

    def to_ir(compilation: Compilation) -> bytes:
        from ..ir_text import print_ir

        compilation.check_shapes()
        return print_ir(compilation.module).encode()

    stages = {"--to-cpp": Compilation.to_cpp, "--to-cuda": Compilation.to_cuda}
    stage = stages.get(arguments.mode, to_ir)
    output, warnings = compile_with(data, name, options_from(arguments), stage)
    sys.stderr.write(warnings)
    write_output(arguments.output, output)
    return 0


def main() -> None:
    run_tool("choreo-translate", _translate)
