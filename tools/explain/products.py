"""What the matrix products compute, and how much of that there is for each byte moved."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Atom, Poly
from choreo_dialect.effects import accesses
from choreo_dialect.types import element_type, size_in_bytes, spanned

from .amounts import Amount, added
from .executions import Executions
from .lines import line_of
from .names import element_name
from .sizes import SizedFlow
from .transfers import Transfer

_SAMPLE_SIZE = 4096
_PREFIXES = "kMGTPE"


class Product(NamedTuple):
    line: int
    operation: str
    shape: str
    operands: str
    times: str
    variables: str
    flops: Amount


def flops_text(flops: Poly) -> str:
    if (count := flops.constant) is None or count < 10_000:
        return f"{flops} FLOPs"
    power = min((len(str(count)) - 1) // 3, len(_PREFIXES))
    return f"{count / 1000**power:.4g} {_PREFIXES[power - 1]}FLOPs"


def describe_product(flow: SizedFlow, op: ops.MmaOp) -> Product:
    """A sparse product counts as the dense one, and a ragged tile as a full one."""
    executions, (m, n, k) = Executions(flow, op), op.shape
    a, b = (f"{spanned(view).storage} {element_name(view)}" for view in (op.a, op.b))
    manner = ", sparse" * bool(op.metadata) + ", asynchronous" * bool(op.asynchronous)
    return Product(
        line_of(op),
        f"mma.{op.a_layout.data}.{op.b_layout.data}",
        f"M = {m}, N = {n}, K = {k}{manner}",
        f"{a} times {b}, summed in {element_name(op.sums)}",
        executions.count.text(),
        executions.variables(),
        executions.count.times(2 * m * n * k),
    )


def _moved_by_groups(flow: SizedFlow, storage: str) -> Iterator[Amount]:
    """The bytes of the tiles that products, and their loads and stores, name in a memory."""
    for op in (op for op in flow.structure.program if isinstance(op, ops.GroupOp)):
        for view in (a.view for a in accesses(op) if spanned(a.view).storage == storage):
            layout = flow.layout(view)
            count = Executions(flow, op).sum(layout.sizes, layout.sizes)
            yield count.times(size_in_bytes(element_type(view)))


def _ratio(flow: SizedFlow, flops: Amount, moved: Amount) -> str:
    """Sizes that are not fixed take a sample value."""
    if flops.value is None or moved.value is None:
        return "unknown"
    used = [size for size in flow.free if size in flops.value.symbols | moved.value.symbols]
    sample: dict[Atom, Poly] = {s: Poly.of(int(min(_SAMPLE_SIZE, s.interval[1]))) for s in used}
    above, below = (amount.substitute(sample).constant for amount in (flops.value, moved.value))
    if above is None or not below:
        return "unknown"
    sizes = ", ".join(f"{size} = {value}" for size, value in sample.items())
    about = "" if flops.exact and moved.exact else "about "
    return f"{about}{above / below:.1f} FLOPs per byte" + (f", with {sizes}" if sizes else "")


def arithmetic(
    flow: SizedFlow, products: Sequence[Product], transfers: Sequence[Transfer]
) -> list[tuple[str, str]]:
    """The total, and its ratio to all that copies and products move in each memory."""
    if not products:
        return []
    flops = added(product.flops for product in products)
    rows = [("products", flops.text(flops_text))]
    sides = [side for transfer in transfers for side in (transfer.source, transfer.destination)]
    for storage in ("global", "shared"):
        copied = (side.traffic for side in sides if side.storage == storage)
        moved = added([*copied, *_moved_by_groups(flow, storage)])
        if moved.value != 0:
            rows.append((storage, _ratio(flow, flops, moved)))
    return rows
