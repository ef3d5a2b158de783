"""Choreo functions as `torch.library` ops, on CPU tensors."""

from pathlib import Path

import pytest
import torch
from choreo import jit
from torch.testing import assert_close


@pytest.fixture(scope="module")
def k():
    return jit.load(Path(__file__).with_name("as_ops.co"))


@pytest.fixture(scope="module")
def ops(k):
    jit.custom_op("choreo_tests::scaled", k.scaled, backward=k.scaled_backward)
    for name in ("shift", "pooled", "padded", "first_few", "total", "same", "signs"):
        jit.custom_op(f"choreo_tests::{name}", k[name])
    return torch.ops.choreo_tests


def leaf(*shape: int) -> torch.Tensor:
    return torch.rand(shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("scaled", (leaf(3, 4), leaf(4), 0.5)),
        ("shift", (torch.rand(5), 3, True, torch.rand(5))),
        ("pooled", (torch.rand(9, 7), 5)),
        ("pooled", (torch.rand(3, 4), -4)),
        ("padded", (torch.rand(5),)),
        ("first_few", (torch.rand(5, 3), torch.tensor([2], dtype=torch.int32))),
        ("total", (torch.rand(5),)),
        ("signs", (torch.randn(5),)),
        ("same", (torch.rand(5).bfloat16(),)),
        ("same", (torch.ones(3, 2, dtype=torch.int32).T,)),
    ],
)
def test_opcheck(ops, name: str, arguments) -> None:
    assert set(torch.library.opcheck(getattr(ops, name), arguments).values()) == {"SUCCESS"}


def test_the_schema_declares_what_is_written(ops) -> None:
    assert str(ops.shift.default._schema).endswith(
        "(Tensor(a0!) self_, SymInt lambda_, bool twice, Tensor argument5) -> ()"
    )
    x = torch.zeros(4)
    ops.shift(x[::2], 3, False, x[:2])
    assert x.tolist() == [3, 0, 3, 0]


def test_shapes_follow_from_the_signature(ops) -> None:
    assert ops.pooled(torch.empty(9, 7, device="meta"), 5).shape == (3, 8, 2)
    assert ops.padded(torch.empty(5, device="meta")).shape == (12,)
    with pytest.raises(jit.ArgumentError, match=r"does not take torch\.int32 \[3, 3\]"):
        ops.same(torch.empty(3, 3, dtype=torch.int32, device="meta"))


def test_gradients(ops) -> None:
    assert torch.autograd.gradcheck(ops.scaled, (leaf(3, 4), leaf(4), 0.5))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiled_as_one_graph_for_all_sizes(ops, backend: str) -> None:
    def ours(x, w):
        counts = torch.zeros(w.shape[0])
        ops.shift(counts, w.shape[0], True, w.detach().float())
        return ops.scaled(x, w, 0.5).sum() + ops.total(ops.padded(counts))

    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=backend)
    for rows, columns, stance in ((3, 4, "default"), (6, 5, "fail_on_recompile")):
        x, w = leaf(rows, columns), leaf(columns)
        with torch.compiler.set_stance(stance):
            found, wanted = compiled(x, w), (x * w + 0.5).exp().sum() + 2 * columns**2
        assert_close(found, wanted)
        assert_close(torch.autograd.grad(found, (x, w)), torch.autograd.grad(wanted, (x, w)))


def test_a_missing_gradient_is_an_error(k) -> None:
    op = jit.custom_op("choreo_tests::partly", k.scaled, backward=k.only_x)
    op(x := leaf(1, 1), leaf(1).detach(), 0).sum().backward()
    assert x.grad.tolist() == [[1]]
    with pytest.raises(RuntimeError, match="gives no gradient for `w`"):
        op(x, leaf(1), 0).sum().backward()


def test_what_cannot_be_an_op(k) -> None:
    for kernel, backward, message in (
        (print, None, "takes Choreo functions"),
        (k.uneven, None, "overloads of one op"),
        (k.shift, k.only_x, "writes no argument"),
        (k.padded, k.scaled_backward, r"`f64 \[N\] w` is none of `grad`"),
    ):
        with pytest.raises(TypeError, match=message):
            jit.custom_op("choreo_tests::refused", kernel, backward=backward)
    with pytest.raises(ValueError, match="namespace::name"):
        jit.custom_op("total", k.total)
