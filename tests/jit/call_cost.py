"""Prints what a call costs from Python: `python tests/jit/call_cost.py`."""

import timeit
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from choreo import jit

CALLS = 20_000


def main() -> None:
    names = {"k": jit.load(Path(__file__).with_name("kernels.co")), "x": np.ones((2, 2), "f")}
    calls = ["k.add(x, x)", "k.add(a=x, b=x)", "k.which(x)", "x + x"]
    if find_spec("torch"):
        names["t"] = import_module("torch").ones(2, 2)
        calls.append("k.add(t, t)")
    for call in calls:
        seconds = min(timeit.repeat(call, globals=names, number=CALLS, repeat=9))
        print(f"{call:16} {seconds / CALLS * 1e6:.2f} us")


if __name__ == "__main__":
    main()
