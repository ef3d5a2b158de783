"""A GPT-2 block of four small kernels, against NumPy and eager PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..peers import NUMPY
from ..suite import Array, Call, Family, Goal, Kernel, Peer, Trial

_HEAD = 64
_SIGNATURE = "T D, D, D, ~D D3, ~D3, ~D D, ~D, D, D, ~D D4, ~D4, ~D4 D, ~D, T D"


def _block(
    norm: Callable[..., Any],
    linear: Callable[..., Any],
    attend: Callable[..., Any],
    linear_gelu: Callable[..., Any],
    linear_res: Callable[..., Any],
    x: Any,
    *weights: Any,
) -> Any:
    """Each layer's parameters are a pair. The last argument is the unused output."""
    norm1, qkv, projection, norm2, up, down = zip(weights[:-1:2], weights[1::2], strict=True)
    heads = attend(linear(norm(x, *norm1), *qkv).reshape(len(x), 3, -1, _HEAD))
    y = linear_res(heads.reshape(x.shape), *projection, x)
    return linear_res(linear_gelu(norm(y, *norm2), *up), *down, y)


def in_choreo(module: Any, *arguments: Array) -> Array:
    layers = "layer_norm", "linear", "attention", "linear_gelu", "linear_res"
    return _block(*(module[name] for name in layers), *arguments)


def in_numpy(*arguments: Array) -> Array:
    """NumPy has no erf, so this takes the cheaper GELU with tanh."""

    def norm(x: Array, gain: Array, bias: Array) -> Array:
        centred = x - x.mean(1, keepdims=True)
        return centred / np.sqrt((centred * centred).mean(1, keepdims=True) + 1e-5) * gain + bias

    def linear(x: Array, weights: Array, *addends: Array) -> Array:
        y = x @ weights
        for addend in addends:
            y += addend
        return y

    def attend(qkv: Array) -> Array:
        q, k, v = qkv.transpose(1, 2, 0, 3)
        scores = q @ k.transpose(0, 2, 1) * 0.125
        scores += np.triu(np.full(scores.shape[1:], -np.inf, np.float32), 1)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        return (weights @ v).transpose(1, 0, 2)

    def linear_gelu(*given: Array) -> Array:
        u = linear(*given)
        return 0.5 * u * (1 + np.tanh(0.7978845608 * (u + 0.044715 * u * u * u)))

    return _block(norm, linear, attend, linear_gelu, linear, *arguments)


def _in_pytorch(trial: Trial) -> Call:
    import torch
    from torch.nn import functional

    def attend(qkv: Any) -> Any:
        q, k, v = qkv.permute(1, 2, 0, 3)[:, None]
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)[0].transpose(0, 1)

    layers: tuple[Callable[..., Any], ...] = (
        lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        lambda x, weights, bias: torch.addmm(bias, x, weights),
        attend,
        lambda x, weights, bias: functional.gelu(torch.addmm(bias, x, weights)),
        lambda x, weights, bias, residual: torch.addmm(bias, x, weights).add_(residual),
    )
    tensors = list(map(torch.from_numpy, trial.arguments))
    return lambda: _block(*layers, *tensors).numpy()


def _sizes(tokens: int, width: int) -> dict[str, int]:
    return {"T": tokens, "D": width, "D3": 3 * width, "D4": 4 * width}


_GOALS = Goal(1.3, NUMPY), Goal(1.0, Peer("PyTorch", _in_pytorch))
_BLOCK = Kernel(
    "gpt_block",
    _SIGNATURE,
    _sizes(256, 768),
    in_numpy,
    _GOALS,
    2e-2,
    function=in_choreo,
    shapes=("symbolic",),
)
FAMILY = Family("transformer", "A transformer block", (_BLOCK,), _sizes(70, 128))
