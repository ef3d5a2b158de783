"""Matrix products, and the fragments that hold their sums and loaded operands.

Each statement here runs once for a group, with the group's barrier before and after it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..algebra.formula import Formula, eq, le
from ..algebra.poly import Poly
from ..attributes import Number, Word, Words, word
from ..effects import Access, Effect, Executor, Kind
from ..obligations import Obligation, listed, nonzero, whole
from ..provenance import view_name
from ..types import (
    F32,
    FUTURE,
    INDEX,
    SCALARS,
    Dim,
    Spanned,
    SpannedType,
    element_type,
    is_float,
    is_integer,
    is_spanned,
    scalar,
    size_in_bytes,
    spanned,
)
from .base import AsyncOp, ChoreoOp, Shareable, flag, require, require_same, require_word
from .transfers import FutureOp
from .views import PickOp, ViewOp

if TYPE_CHECKING:
    from ..symbolic import Symbolic

_BYTES, _BYTE_FLOATS = {"s8", "u8"}, {"f8_e4m3", "f8_e5m2"}
_SUMS = {"f16": ("f16", "f32"), "bf16": ("f32",), "f32": ("f32",), "f64": ("f64",)}
T = TypeVar("T")
MATRIX_METHODS = ("elements", "pairs", "vectors", "matrices", "transposed_matrices")
"""How a GPU moves a matrix between memory and registers; the last two are ldmatrix or stmatrix."""
UPDATES = ("add", "sub", "mul", "div")
SPARSE_TYPES = [SCALARS[name].type for name in ("f16", "bf16", *sorted(_BYTE_FLOATS))]
METADATA_TYPES = [SCALARS[name].type for name in ("u8", "u32")]


def sum_types(a: Attribute, b: Attribute) -> list[Attribute]:
    """The types that products of `a` and `b` may be summed in, the default first."""
    names = {info.name if (info := scalar(type)) else "" for type in (a, b)}
    if names <= _BYTES or names <= _BYTE_FLOATS:
        sums = ("s32",) if names <= _BYTES else ("f32", "f16")
    else:
        sums = _SUMS.get(names.pop(), ()) if len(names) == 1 else ()
    return [SCALARS[name].type for name in sums]


def computed_in(element: Attribute) -> Attribute:
    """Narrow floats compute in f32, and an accumulator of one may be kept there."""
    return F32 if is_float(element) and size_in_bytes(element) < 4 else element


def is_fragment(value: SSAValue) -> bool:
    return is_spanned(value.type) and value.type.data.storage == "frag"


def is_whole_fragment(value: SSAValue) -> bool:
    """Whether it is one fragment, and neither an array of them nor a part of one."""
    is_named = is_fragment(value) and isinstance(value.owner, FragmentOp | PickOp)
    return is_named and spanned(value).rank == fragment_of(value).rank


def metadata_width(depth: int, element: Attribute) -> int:
    """The elements in a row of a sparse product's metadata, which has a bit for each of K."""
    return -(-depth // (8 * size_in_bytes(element)))


def vector_axis(dims: Sequence[Dim], length: int) -> int:
    """The dimension along which a view of `[length]`, `[length, 1]` or `[1, length]` runs."""
    return int(len(dims) == 2 and dims[1] != 1 and (dims[0] == 1 or dims[1] == length))


def matrix_shape(value: SSAValue) -> tuple[int, int]:
    """The extents of a fragment, or of an operand of a product, which its type states."""
    rows, columns = spanned(value).dims
    assert isinstance(rows, int) and isinstance(columns, int)
    return rows, columns


def _require_matrices(*values: SSAValue) -> None:
    for dims in (spanned(value).dims for value in values):
        constant = all(isinstance(dim, int) for dim in dims)
        require(len(dims) == 2 and constant, "expected two constant extents")


@irdl_op_definition
class FragmentOp(Shareable):
    """An accumulator, a loaded value or a `frag`: a buffer of which each group has its own.

    That holds wherever it is declared. Its own dimensions are the last two, or with `rank 1` the
    last; those before number an array of fragments. It is meant for registers.
    On a GPU, `holds` says which elements each thread has: those of the `sums`, or of the operand
    `a` or `b`, or of one whose columns run along K (`a_transposed`, `b_transposed`), `over` so
    many warps. A sparse product's metadata holds `positions`, or for 8-bit types `byte_positions`.
    A vector has an element for each of the `rows` or `columns` of sums.
    """

    name = "choreo.fragment"
    own_rank = opt_prop_def(Number)
    per = opt_prop_def(Word)
    holds = opt_prop_def(Word)
    warps = opt_prop_def(Number)
    result = result_def(SpannedType)
    assembly_format = (
        "(`rank` $own_rank^)? (`per` $per^)? (`holds` $holds^)? (`over` $warps^)? attr-dict"
        " `:` type($result)"
    )
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    def __init__(self, element: Attribute, dims: Sequence[int], rank: int = 2) -> None:
        super().__init__(
            result_types=[SpannedType(Spanned(element, tuple(dims), "frag"))],
            properties={"own_rank": None if rank == 2 else Number.of(rank)},
        )

    @property
    def rank(self) -> int:
        return int(self.own_rank.value) if self.own_rank else 2

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one fragment of the array."""
        return tuple(self.dims[-self.rank :])

    @property
    def dims(self) -> list[int]:
        return [dim for dim in self.result.type.data.dims if isinstance(dim, int)]

    def verify_(self) -> None:
        self.require_level()
        require(is_fragment(self.result), "the storage must be `frag`")
        require(not self.own_rank or self.own_rank.value in (1, 2), "the rank is 1 or 2")
        is_constant = len(self.dims) == spanned(self.result).rank >= self.rank
        require(is_constant, "expected constant extents")
        operands = ("a", "b", "a_transposed", "b_transposed", "positions", "byte_positions")
        require_word(self.holds, ("sums", *operands) if self.rank == 2 else ("rows", "columns"))


def fragment_of(value: SSAValue) -> FragmentOp:
    """The declaration of a fragment, or of the array that it is picked from."""
    while isinstance(op := value.owner, ViewOp):
        value = op.parent_view
    assert isinstance(op, FragmentOp)
    return op


class GroupOp(ChoreoOp):
    EFFECTS: ClassVar[Effect] = Effect.NONE
    EXECUTOR: ClassVar[Executor] = Executor.GROUP
    TAKES_RAGGED_VIEWS: ClassVar[bool] = True

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return ()

    def whole_parts(self, meaning: Symbolic) -> Iterator[Obligation]:
        """Unlike a view of memory, a part of a fragment is never ragged."""
        for view in self.operands:
            if is_fragment(view) and not is_whole_fragment(view):
                yield whole(meaning.layout(view), view_name(view), "a fragment has no more")


@irdl_op_definition
class MmaFillOp(GroupOp):
    """Set every element of a fragment to a value of its type."""

    name = "choreo.mma.fill"
    fragment = operand_def(SpannedType)
    value = operand_def()
    assembly_format = "$fragment `=` $value attr-dict"

    def __init__(self, fragment: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[fragment, value])

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.WRITE, self.fragment)]

    def verify_(self) -> None:
        require(is_fragment(self.fragment), "expected a fragment")
        require_same(self.value.type, element_type(self.fragment), "wrong element type")


@irdl_op_definition
class MmaUpdateOp(GroupOp):
    """`c += e` and `sub mul div` on every element. The value has the type that `c` computes in."""

    name = "choreo.mma.update"
    kind = prop_def(Word)
    fragment = operand_def(SpannedType)
    value = operand_def()
    assembly_format = "$kind $fragment `,` $value attr-dict"

    def __init__(self, kind: str, fragment: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[fragment, value], properties={"kind": word(kind)})

    def accesses(self) -> Sequence[Access]:
        return [Access(self, kind, self.fragment) for kind in (Kind.READ, Kind.WRITE)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        if self.kind.data == "div" and is_integer(self.value.type):
            yield nonzero(meaning.poly(self.value))

    def verify_(self) -> None:
        require_word(self.kind, UPDATES)
        require(is_fragment(self.fragment), "expected a fragment")
        require_same(
            self.value.type, computed_in(element_type(self.fragment)), "wrong type of value"
        )


@irdl_op_definition
class MmaLoadOp(GroupOp):
    """Give a fragment the elements of a view, converted; those past the edge are zeros.

    The view may be another fragment, or a part of one. A fragment of rank 1 takes a view of `[M]`,
    `[M, 1]` or `[1, M]`. With `corner`, the view may be smaller, and the rest is zeros too.
    """

    name = "choreo.mma.load"
    view = operand_def(SpannedType)
    fragment = operand_def(SpannedType)
    corner = opt_prop_def(UnitAttr)
    method = opt_prop_def(Word)
    assembly_format = "$view `to` $fragment (`corner` $corner^)? (`by` $method^)? attr-dict"

    def __init__(self, view: SSAValue, fragment: SSAValue, *, corner: bool = False) -> None:
        super().__init__(operands=[view, fragment], properties={"corner": flag(corner)})

    @property
    def axes(self) -> Sequence[int]:
        """For each dimension of the fragment, the view's."""
        shape = fragment_of(self.fragment).shape
        return (0, 1) if len(shape) == 2 else (vector_axis(spanned(self.view).dims, shape[0]),)

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.view), Access(self, Kind.WRITE, self.fragment)]

    def may_pass_edge(self, view: SSAValue) -> bool:
        return True

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        sizes = meaning.layout(self.view).sizes
        extents = dict(zip(self.axes, fragment_of(self.fragment).shape, strict=True))
        shape = [extents.get(axis, 1) for axis in range(len(sizes))]
        yield from _shapes_agree(sizes, shape, le if self.corner else eq)
        yield from self.whole_parts(meaning)

    def verify_(self) -> None:
        require(is_whole_fragment(self.fragment), "expected a fragment")
        ranks = spanned(self.fragment).rank, spanned(self.view).rank
        require(ranks[0] <= ranks[1] <= 2, "the view has another rank", self.view, self.fragment)


@irdl_op_definition
class MmaStoreOp(GroupOp):
    """Write a fragment to a view, converted, and with `transp` transposed.

    With `corner`, the view may be smaller. With `mask`, only those rows and columns of the
    fragment are written that are below the two limits, which may be any integers.
    """

    name = "choreo.mma.store"
    fragment = operand_def(SpannedType)
    view = operand_def(SpannedType)
    limits = var_operand_def(INDEX)
    transposed = opt_prop_def(UnitAttr)
    corner = opt_prop_def(UnitAttr)
    method = opt_prop_def(Word)
    assembly_format = (
        "$fragment `to` $view (`mask` $limits^)? (`transp` $transposed^)? (`corner` $corner^)?"
        " (`by` $method^)? attr-dict"
    )

    def __init__(
        self,
        fragment: SSAValue,
        view: SSAValue,
        limits: Sequence[SSAValue] = (),
        *,
        transposed: bool = False,
        corner: bool = False,
    ) -> None:
        properties = {"transposed": flag(transposed), "corner": flag(corner)}
        super().__init__(operands=[fragment, view, limits], properties=properties)

    def oriented(self, pair: Sequence[T]) -> Sequence[T]:
        """Something of the fragment's two dimensions in the order of the view's, or the reverse."""
        return pair[::-1] if self.transposed else pair

    def accesses(self) -> Sequence[Access]:
        written = Access(self, Kind.WRITE, self.view, limits=self.oriented(list(self.limits)))
        return [Access(self, Kind.READ, self.fragment), written]

    def may_pass_edge(self, view: SSAValue) -> bool:
        return True

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        shape = self.oriented(matrix_shape(self.fragment))
        return _shapes_agree(meaning.layout(self.view).sizes, shape, le if self.corner else eq)

    def verify_(self) -> None:
        is_one = is_whole_fragment(self.fragment) and not is_fragment(self.view)
        require(is_one, "expected one fragment")
        require(spanned(self.view).rank == 2, "expected a view of rank 2")
        require_word(self.method, MATRIX_METHODS)
        require(len(self.limits) in (0, 2), "expected two limits")
        _require_matrices(self.fragment)


def _shapes_agree(
    sizes: Sequence[Poly], shape: Sequence[int], relation: Callable[[Poly, int], Formula]
) -> Iterator[Obligation]:
    message = ["the view has the shape ", *listed(sizes), f", but the matrix has {list(shape)}"]
    for size, wanted in zip(sizes, shape, strict=True):
        yield Obligation(relation(size, wanted), "shape-mismatch", message)


@irdl_op_definition
class MmaOp(GroupOp, AsyncOp):
    """`sums += A * B`. An operand is a view, a fragment or a part of one; `as` assigns a future.

    K runs along the rows of a `row` operand, and along the columns of a `col` one. So `row col` is
    the textbook product, and `row row` multiplies by the transpose of `b`. On a GPU, `by` has
    the instruction, and how each operand is read. A `wgmma` is complete after a `choreo.drain`;
    one that `overwrites` takes the sums to be zeros. `widest` limits an instruction's columns.

    With `sparse`, `a` keeps two of each four columns of A. Row i of that operand is a string of K
    bits, lowest first, in which each four hold the two positions.
    """

    name = "choreo.mma"
    sums = operand_def(SpannedType)
    a = operand_def(SpannedType)
    b = operand_def(SpannedType)
    metadata = opt_operand_def(SpannedType)
    future = opt_operand_def(FUTURE)
    a_layout = prop_def(Word)
    b_layout = prop_def(Word)
    asynchronous = opt_prop_def(UnitAttr)
    in_flight = opt_prop_def(UnitAttr)
    method = opt_prop_def(Words)
    overwrites = opt_prop_def(UnitAttr)
    widest = opt_prop_def(Number)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$a_layout $b_layout (`async` $asynchronous^)? $sums `,` $a `,` $b"
        " (`sparse` $metadata^)? (`as` $future^)?"
        " (`in_flight` $in_flight^)? (`by` $method^)? (`overwrites` $overwrites^)?"
        " (`widest` $widest^)? attr-dict"
    )
    NOUN: ClassVar[str] = "product"
    CONFLICTS: ClassVar[tuple[str, str]] = ("mma-in-flight", "mma-in-flight")

    def __init__(
        self,
        sums: SSAValue,
        a: SSAValue,
        b: SSAValue,
        layouts: tuple[str, str],
        future: SSAValue | None = None,
        *,
        asynchronous: bool = False,
        metadata: SSAValue | None = None,
    ) -> None:
        properties = {"a_layout": word(layouts[0]), "b_layout": word(layouts[1])}
        super().__init__(
            operands=[sums, a, b, metadata, future],
            properties={**properties, "asynchronous": flag(asynchronous)},
        )

    @property
    def is_wgmma(self) -> bool:
        return self.method is not None and self.method.data[0] == "wgmma"

    @property
    def depth_axes(self) -> tuple[int, int]:
        """The dimension of `a` and of `b` along which K runs."""
        return int(self.a_layout.data == "row"), int(self.b_layout.data == "row")

    @property
    def shape(self) -> tuple[int, int, int]:
        """M, N and K."""
        return *matrix_shape(self.sums), matrix_shape(self.b)[self.depth_axes[1]]

    @property
    def inputs(self) -> list[SSAValue]:
        """`a`, `b` and any metadata: the operands after the first."""
        return [self.a, self.b, *filter(None, [self.metadata])]

    def accesses(self) -> Sequence[Access]:
        reads = (Access(self, Kind.READ, view) for view in (*self.inputs, self.sums))
        return [*reads, Access(self, Kind.WRITE, self.sums)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return self.whole_parts(meaning)

    def may_follow(self, earlier: AsyncOp) -> bool:
        """Products run in order, but one in flight cannot hand its sums to another's operand."""
        if not isinstance(earlier, MmaOp):
            return False
        return not (self._reads_sums_of(earlier) or earlier._reads_sums_of(self))

    def _reads_sums_of(self, other: MmaOp) -> bool:
        read = (fragment_of(view) for view in self.inputs if is_fragment(view))
        return is_fragment(other.sums) and fragment_of(other.sums) in read

    def verify_(self) -> None:
        for layout in (self.a_layout, self.b_layout):
            require_word(layout, ("row", "col"))
        if self.method:
            instruction, *reads = self.method.data or ("",)
            require(instruction in ("wgmma", "mma_sync") and len(reads) == 2, "unknown method")
            require(set(reads) <= {*MATRIX_METHODS, "registers", "descriptor"}, "unknown method")
        require(not self.overwrites or self.is_wgmma, "only a wgmma overwrites")
        _require_matrices(self.sums, *self.inputs)
        m, n, k = self.shape
        shapes = (m, k // 2 if self.metadata else k), (n, k)
        for operand, axis, shape in zip((self.a, self.b), self.depth_axes, shapes, strict=True):
            require(
                matrix_shape(operand) == shape[:: 1 if axis else -1],
                "shapes differ",
                operand,
                self.sums,
            )
        if self.metadata:
            bits = element_type(self.metadata)
            require(
                bits in METADATA_TYPES and element_type(self.a) in SPARSE_TYPES,
                "wrong types",
                self.a,
                self.metadata,
            )
            require(self.depth_axes[0] and k % 8 == 0, "a sparse `a` has rows of whole bytes")
            require(matrix_shape(self.metadata) == (m, metadata_width(k, bits)), "shapes differ")
        allowed = sum_types(element_type(self.a), element_type(self.b))
        require(
            element_type(self.sums) in allowed,
            "these types cannot be multiplied and summed",
            self.sums,
            *self.inputs,
        )
        require(self.future or not self.asynchronous, "an async product needs a future")
        require(not self.future or isinstance(self.future.owner, FutureOp), "assigns a select")
