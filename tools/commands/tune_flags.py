"""The flags of `choreo tune`. They are apart from it so that parsing them needs no NumPy."""

import argparse


def add_tune_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--function", metavar="NAME", help="the one to tune, if the file has several")
    meaning = "values for a macro, a template parameter, stages, persistent, band or multicast"
    add("--try", dest="tried", action="append", required=True, metavar="NAME=A,B", help=meaning)
    add("--shape", dest="shapes", action="append", metavar="NAME=SIZE", help="fix a symbolic size")
    meaning = "an argument: a number, a type such as f32[64,64], or a .npy file"
    add("--arg", dest="values", action="append", metavar="NAME=VALUE", help=meaning)
    meaning = "what is right: a function of the file, or Python's FILE.py:NAME or MODULE:NAME"
    add("--reference", metavar="FUNCTION", help=meaning)
    add("--rtol", type=float, metavar="X", help="the relative tolerance for floats")
    add("--atol", type=float, metavar="X", help="the absolute tolerance for floats")
    add("--scratch", action="append", metavar="NAME", help="an argument that is not compared")
    add("--budget", type=int, metavar="N", help="build only N of the candidates")
    meaning = "give up a call after this time (default: 10)"
    add("--timeout", type=float, default=10, metavar="SECONDS", help=meaning)
    add("-j", "--jobs", type=int, metavar="N", help="builds at once (default: one for each core)")
    add("--retune", action="store_true", help="search even if a winner is remembered")
