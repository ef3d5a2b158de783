"""Tunes the kernels of block.co, runs a GPT-2 block with them, and compares it with PyTorch's."""

import argparse
from pathlib import Path

import torch
from choreo import jit
from torch.nn import functional

SOURCE = Path(__file__).with_name("block.co")
HEAD = 64


def random_weights(width: int) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """A matrix or a gain for each layer, and its bias."""
    shapes = {"norm1": [width], "qkv": [width, 3 * width], "join": [width, width]}
    shapes |= {"norm2": [width], "up": [width, 4 * width], "down": [4 * width, width]}
    return {
        name: (torch.randn(shape) / (shape[0] ** 0.5 if shape[1:] else 1), torch.randn(shape[-1]))
        for name, shape in shapes.items()
    }


def linear(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.addmm(bias, torch.as_tensor(x), w)


def linear_gelu(*operands: torch.Tensor) -> torch.Tensor:
    return functional.gelu(linear(*operands))


def linear_residual(*operands: torch.Tensor) -> torch.Tensor:
    return linear(*operands[:3]) + torch.as_tensor(operands[3])


def in_pytorch(x: torch.Tensor, weights: dict[str, tuple[torch.Tensor, ...]]) -> torch.Tensor:
    length, width = x.shape
    qkv = linear(functional.layer_norm(x, [width], *weights["norm1"]), *weights["qkv"])
    q, k, v = qkv.reshape(length, 3, -1, HEAD).permute(1, 2, 0, 3)
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = linear_residual(heads.transpose(0, 1).reshape(x.shape), *weights["join"], x)
    hidden = linear_gelu(functional.layer_norm(x, [width], *weights["norm2"]), *weights["up"])
    return linear_residual(hidden, *weights["down"], x)


def in_choreo(
    x: torch.Tensor, weights: dict[str, tuple[torch.Tensor, ...]], rows: list[int]
) -> torch.Tensor:
    kernels, tiles = jit.load(SOURCE), {"BM": rows}
    plain = jit.autotune(SOURCE, "linear", tiles, reference=linear)
    gelu = jit.autotune(SOURCE, "linear", {**tiles, "GELU": [True]}, reference=linear_gelu)
    residual = jit.autotune(SOURCE, "linear_residual", tiles, reference=linear_residual)

    qkv = plain(kernels.layer_norm(x, *weights["norm1"]), *weights["qkv"])
    heads = kernels.causal_attention(qkv.reshape(len(x), 3, -1, HEAD))
    x = residual(heads.reshape(x.shape), *weights["join"], x)
    hidden = gelu(kernels.layer_norm(x, *weights["norm2"]), *weights["up"])
    return torch.as_tensor(residual(hidden, *weights["down"], x))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=200)
    parser.add_argument("--heads", type=int, default=12)
    parser.add_argument("--rows", type=int, nargs="+", default=[32, 64, 128], help="tiles to try")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    tokens = torch.randn(arguments.length, arguments.heads * HEAD)
    layers = random_weights(tokens.shape[1])
    ours, theirs = in_choreo(tokens, layers, arguments.rows), in_pytorch(tokens, layers)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    print(f"ok: it differs from PyTorch's result by at most {(ours - theirs).abs().max():.1e}")
