"""Modules under mlir-cpu-runner, which gives them only the C library."""

import subprocess

import pytest
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.options import Options

from .lowering import TO_LLVM, pipe

ONE_BY_ONE = """
    --inline --canonicalize --convert-scf-to-cf --expand-strided-metadata --lower-affine
    --convert-math-to-llvm --convert-math-to-libm --convert-arith-to-llvm --finalize-memref-to-llvm
    --convert-func-to-llvm --convert-cf-to-llvm --reconcile-unrealized-casts
""".split()  # noqa: SIM905


def run(body, passes=TO_LLVM):
    source = f"__co__ void f() {{\n{body}\n}}".encode()
    mlir, _ = compile_with(source, "f.co", Options(target="mlir"), Compilation.translate)
    command = ["mlir-cpu-runner-19", "-O2", "-e", "f", "--entry-point-result=void"]
    lowered = pipe(mlir, "mlir-opt-19", *passes).decode()
    done = subprocess.run(command, input=lowered, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("passes", [TO_LLVM, ONE_BY_ONE])
def test_the_choice_of_passes_changes_nothing(passes):
    body = """f32 [4, 6] x; foreach {i, j} in [4, 6] x.at(i, j) = i # j;
      tile = dma.copy x.subspan(3, 4).at(1, 1) => shared; turned = dma.transp<1, 0> tile => local;
      tiny = turned.data.at(1, 0) * 1e-9f; bf16 rounded = 257 + turned.data.at(3, 2);
      println(__expm1(tiny) * 1e6f, " ", __log1p(tiny) * 1e6f, " ", __tanh(tiny), " ", rounded);"""
    assert run(body, passes) == (0, "0.023000 0.023000 0.000000 256.000000\n", "")


def test_a_failed_check_follows_the_output_and_ends_the_run():
    status, output, errors = run('s32 [4] x {9}; print("before"); println(x.at(x.at(0)));')
    assert (status, output) == (1, "before")
    assert errors.startswith("f.co:2:") and errors.endswith(" [out-of-bounds]\n") and "9" in errors


def test_a_warning_is_printed_once():
    body = """s32 [1] n {7};
      foreach again in [3] { s32 [n.at(0)] x; foreach t in [2] x.chunkat(t).at(0) = 1; }"""
    status, _, errors = run(body)
    assert status == 0 and errors.count("[chunk-remainder]\n") == 1


def test_a_size_that_overflows_is_reported():
    body = "s32 [1] m {1 << 22}; n = m.at(0); f64 [n, n, n] t {1}; println(t.at(9, 9, 9));"
    status, _, errors = run(body)
    assert status == 1 and errors.endswith("there is not enough memory for `t` [limit]\n")


def test_a_float_out_of_range_cannot_defeat_a_check():
    body = "f32 [2] x {1e20f}; x.at(0) = 5; println(x.at(__to<s32>(x.at(1))));"
    assert run(body) == (0, "5.000000\n", "")
