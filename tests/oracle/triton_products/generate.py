"""Rewrites the PTX in this folder with Triton, which needs no GPU: `make triton-products`."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

os.environ |= {"TRITON_DISABLE_LINE_INFO": "1", "TRITON_DEFAULT_FP_FUSION": "1"}

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

HERE = Path(__file__).parent


class Product(NamedTuple):
    element: str
    tile: tuple[int, int, int]  # M, N, K
    majors: str = "kk"  # of A and B; `m` or `n` if that dimension is contiguous
    sum: str = "fp32"
    warps: int = 4
    doubles_a: bool = False  # in registers, from which wgmma then takes it
    architecture: int = 90  # 80 uses pointers in place of tensor maps


PRODUCTS = {
    "bf16_swizzle128": Product("bf16", (64, 32, 64)),
    "f16_swizzle64": Product("fp16", (64, 32, 32)),
    "f16_swizzle32": Product("fp16", (64, 32, 16)),
    "bf16_m_major": Product("bf16", (64, 32, 32), "mk"),
    "f16_n_major": Product("fp16", (64, 128, 16), "kn"),
    "bf16_two_warpgroups": Product("bf16", (128, 16, 32), "mn", warps=8),
    "f16_sum": Product("fp16", (64, 32, 32), sum="fp16"),
    "f16_from_registers": Product("fp16", (64, 32, 32), doubles_a=True),
    "tf32": Product("fp32", (64, 16, 32)),
    "e4m3": Product("fp8e4nv", (64, 16, 64)),
    "s8": Product("i8", (64, 16, 128), sum="i32"),
    "mma_sync_f16": Product("fp16", (32, 16, 32), "kn", warps=2),
    "mma_sync_s8_sm80": Product("i8", (32, 16, 32), sum="i32", warps=2, architecture=80),
    "mma_sync_tf32_sm80": Product("fp32", (16, 16, 16), warps=1, architecture=80),
}


@triton.jit
def by_maps(a, b, c, depth, majors: tl.constexpr, doubles_a: tl.constexpr):
    m: tl.constexpr = c.block_shape[0]
    n: tl.constexpr = c.block_shape[1]
    step: tl.constexpr = a.block_shape[1] if majors[0] == "k" else a.block_shape[0]
    top, left = tl.program_id(0) * m, tl.program_id(1) * n
    total = tl.zeros((m, n), c.dtype)
    for k in range(0, depth, step):
        x = a.load([top, k]) if majors[0] == "k" else a.load([k, top]).T
        y = b.load([left, k]).T if majors[1] == "k" else b.load([k, left])
        total = tl.dot(x + x if doubles_a else x, y, total, out_dtype=c.dtype)
    c.store([top, left], total)


@triton.jit
def by_pointers(a, b, c, depth, m: tl.constexpr, n: tl.constexpr, step: tl.constexpr):
    rows = tl.program_id(0) * m + tl.arange(0, m)[:, None]
    columns = tl.program_id(1) * n + tl.arange(0, n)[None, :]
    total = tl.zeros((m, n), c.dtype.element_ty)
    for k in range(0, depth, step):
        inner = k + tl.arange(0, step)
        x = tl.load(a + rows * depth + inner[None, :])
        y = tl.load(b + columns * depth + inner[:, None])
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * tl.num_programs(1) * n + columns, total)


def source_of(product: Product) -> ASTSource:
    m, n, k = product.tile
    types = {"a": product.element, "b": product.element, "c": product.sum}
    if product.architecture == 80:
        function, constants = by_pointers, {"m": m, "n": n, "step": k}
        signature = {name: f"*{element}" for name, element in types.items()}
        hints = {(position,): [["tt.divisibility", 16]] for position in range(4)}
    else:
        function, hints = by_maps, {}
        constants = {"majors": product.majors, "doubles_a": product.doubles_a}
        boxes = {
            "a": [m, k] if product.majors[0] == "k" else [k, m],
            "b": [n, k] if product.majors[1] == "k" else [k, n],
            "c": [m, n],
        }
        signature = {name: f"tensordesc<{types[name]}{boxes[name]}>" for name in types}
    signature |= {"depth": "i32"} | dict.fromkeys(constants, "constexpr")
    return ASTSource(function, signature, constants, hints)


def fixture_of(product: Product) -> str:
    """The first line says how to launch it."""
    target = GPUTarget("cuda", product.architecture, 32)
    options = {"num_warps": product.warps, "num_stages": 3}
    kernel = triton.compile(source_of(product), target=target, options=options)
    maps = [
        {"box": entry["block_size"], "swizzle": entry["swizzle"]}
        for entry in kernel.metadata.tensordesc_meta or []
    ]
    facts = {"triton": triton.__version__, "shared": kernel.metadata.shared, "maps": maps}
    lines = (" ".join(line.split()) for line in re.sub("//.*", "", kernel.asm["ptx"]).splitlines())
    return "\n".join([f"// {json.dumps(product._asdict() | facts)}", *filter(None, lines), ""])


if __name__ == "__main__":
    for name, product in PRODUCTS.items():
        (HERE / f"{name}.ptx").write_text(fixture_of(product))
