"""Creating ops: every op gets a location, and is folded as it is made."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Self

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    LocationAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from . import arithmetic, ops
from .attributes import Number, Texts, Word, word
from .ops.base import flag, region_with, segments
from .traversal import OpT, ancestors
from .types import (
    BOOL,
    INDEX,
    PointerType,
    Spanned,
    SpannedType,
    element_type,
    is_integer,
    is_spanned,
    scalar,
    spanned,
)

Message = Sequence[str | bytes | SSAValue]


class Builder:
    """Inserts into one function: before an op, or at the end of a block."""

    def __init__(self, function: ops.FuncOp) -> None:
        self.function = function
        self.block = function.block
        self.anchor: Operation | None = None
        self.location: LocationAttr = function.location
        self._constants: dict[tuple[str, str], SSAValue] = {}

    @classmethod
    def around(cls, op: Operation) -> Self:
        """A builder for the function that holds `op`, set to insert before `op`."""
        return cls(next(f for f in ancestors(op) if isinstance(f, ops.FuncOp))).before(op)

    def before(self, op: Operation, like: Operation | None = None) -> Self:
        """Insert before `op` from now on, with its location or that of `like`."""
        assert op.parent is not None
        self.block, self.anchor, self.location = op.parent, op, (like or op).location
        return self

    def after(self, op: Operation) -> Self:
        self.before(op).anchor = op.next_op
        return self

    def at_end(self, block: Block) -> Self:
        self.block, self.anchor = block, None
        return self

    def at_start(self, block: Block) -> Self:
        self.block, self.anchor = block, block.first_op
        return self

    def at_entry(self) -> Self:
        """Insert at the top of the function, after its constants."""
        self.at_start(self.function.block)
        while isinstance(self.anchor, ops.ConstantOp):
            self.anchor = self.anchor.next_op
        return self

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        """Temporarily insert at the end of `block`."""
        saved = self.block, self.anchor
        self.at_end(block)
        try:
            yield
        finally:
            self.block, self.anchor = saved

    def insert(self, op: OpT) -> OpT:
        if op.location is UNKNOWN_LOC:
            op.location = self.location
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def add(
        self,
        kind: type[OpT],
        operands: Sequence[SSAValue] = (),
        result: Attribute | None = None,
        /,
        bodies: Sequence[Sequence[Attribute]] = (),
        **properties: Attribute | None,
    ) -> OpT:
        """Insert an op. `bodies` has the types of the block arguments of each region."""
        return self.insert(self._create(kind, operands, result, bodies, properties))

    def value(
        self,
        kind: type[ops.ChoreoOp],
        operands: Sequence[SSAValue],
        result: Attribute,
        /,
        **properties: Attribute | None,
    ) -> SSAValue:
        """The result of a new op, or what that op folds to."""
        op = self._create(kind, operands, result, (), properties)
        if (folded := op.fold(self)) is None:
            return self.insert(op).results[0]
        op.drop_all_references()
        return folded

    def _create(
        self,
        kind: type[OpT],
        operands: Sequence[SSAValue],
        result: Attribute | None,
        bodies: Sequence[Sequence[Attribute]],
        properties: dict[str, Attribute | None],
    ) -> OpT:
        return kind.create(
            operands=operands,
            result_types=() if result is None else (result,),
            properties={name: value for name, value in properties.items() if value is not None},
            regions=[region_with(arguments) for arguments in bodies],
            location=self.location,
        )

    def constant(self, value: float, type: Attribute) -> SSAValue:
        """A constant. It goes at the top of the function, so that it dominates every use."""
        info = scalar(type)
        assert info is not None
        converted = arithmetic.convert(int(value) if isinstance(value, bool) else value, info)
        assert converted is not None
        key = (repr(converted), info.name)
        known = self._constants.get(key)
        if known is None or known.owner.parent is None:
            op = self._create(ops.ConstantOp, (), info.type, (), {"value": Number.of(converted)})
            top = self.function.block
            if top.first_op is None:
                top.add_op(op)
            else:
                top.insert_op_before(op, top.first_op)
            known = self._constants[key] = op.result
            known.name_hint = f"c{converted}" if isinstance(converted, int) else "cst"
        return known

    def index(self, value: int) -> SSAValue:
        return self.constant(value, INDEX)

    def binary(self, kind: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return self.value(ops.BinaryOp, (lhs, rhs), lhs.type, kind=word(kind))

    def combine(self, kind: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        """Combine two partial results of a reduction. An integer sum wraps, because a partial sum
        may overflow where the total does not.
        """
        wraps = flag(kind == "add" and is_integer(lhs.type))
        return self.value(ops.BinaryOp, (lhs, rhs), lhs.type, kind=word(kind), wraps=wraps)

    def compare(self, kind: str, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
        return self.value(ops.CompareOp, (lhs, rhs), BOOL, kind=word(kind))

    def negate(self, condition: SSAValue) -> SSAValue:
        return self.value(ops.UnaryOp, (condition,), BOOL, kind=word("not"))

    def choose(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        return self.value(ops.ChooseOp, (condition, then, otherwise), then.type)

    def cast(self, value: SSAValue, type: Attribute, *, exact: bool = False) -> SSAValue:
        if value.type is type:
            return value
        return self.value(ops.CastOp, (value,), type, exact=flag(exact))

    def component(self, source: SSAValue, axis: int) -> SSAValue:
        return self.value(ops.ComponentOp, (source,), INDEX, position=Number.of(axis))

    def alloc(
        self, element: Attribute, sizes: Sequence[SSAValue], storage: str, per: Word | None = None
    ) -> SSAValue:
        return self.add(ops.AllocOp, sizes, view_type(element, sizes, storage), per=per).result

    def variable(self, value: SSAValue) -> SSAValue:
        """A new assignable scalar that holds `value`."""
        variable = self.alloc(value.type, (), "local")
        self.store(variable, (), value)
        return variable

    def load(self, view: SSAValue, indices: Sequence[SSAValue] = ()) -> SSAValue:
        return self.add(ops.LoadOp, (view, *indices), element_type(view)).result

    def store(self, view: SSAValue, indices: Sequence[SSAValue], value: SSAValue) -> None:
        self.add(ops.StoreOp, (view, *indices, value))

    def address(self, view: SSAValue, indices: Sequence[SSAValue]) -> SSAValue:
        return self.value(ops.AddressOp, (view, *indices), PointerType(element_type(view)))

    def strided(
        self,
        source: SSAValue,
        offset: SSAValue,
        sizes: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        valid: Sequence[SSAValue] | None = None,
        *,
        storage: str | None = None,
    ) -> SSAValue:
        """A strided view of `source`. Pass `storage` for a pointer, whose type has none."""
        storage = storage or (source.type.data.storage if is_spanned(source.type) else "global")
        operands = (source, offset, *sizes, *strides, *(sizes if valid is None else valid))
        return self.value(ops.StridedOp, operands, view_type(element_type(source), sizes, storage))

    def pick(self, array: SSAValue, index: SSAValue) -> SSAValue:
        type = spanned(array)
        return self.value(
            ops.PickOp, (array, index), SpannedType(type._replace(dims=type.dims[1:]))
        )

    def dma(
        self,
        source: SSAValue,
        destination: SSAValue,
        padding: Sequence[SSAValue] = (),
        future: SSAValue | None = None,
        after: Sequence[SSAValue] = (),
        **properties: Attribute | None,
    ) -> ops.DmaOp:
        """Insert a DMA. `padding` holds the pad amounts, followed by the fill value."""
        groups = (
            [source],
            [destination],
            padding[:-1],
            padding[-1:],
            [future] if future else [],
            after,
        )
        properties["operandSegmentSizes"] = segments(*map(len, groups))
        operands = [operand for group in groups for operand in group]
        return self.insert(self._create(ops.DmaOp, operands, None, (), properties))

    def loop(self, low: SSAValue, high: SSAValue, step: int = 1) -> ops.ForOp:
        return self.add(ops.ForOp, (low, high), bodies=[[INDEX]], stride=Number.of(step))

    def branch(self, condition: SSAValue, type: Attribute | None = None) -> ops.IfOp:
        """With a `type`, it chooses a value, and each side must end in a `choreo.result`."""
        return self.add(ops.IfOp, (condition,), type, bodies=[(), ()])

    def check(self, condition: SSAValue, code: str, message: Message) -> ops.CheckOp:
        texts, values = _split(message)
        return self.add(ops.CheckOp, (condition, *values), code=StringAttr(code), texts=texts)

    def print(self, message: Message) -> None:
        texts, values = _split(message)
        self.add(ops.PrintOp, values, texts=texts)


def _split(message: Message) -> tuple[Texts, list[SSAValue]]:
    texts = [b""]
    values: list[SSAValue] = []
    for piece in message:
        if isinstance(piece, SSAValue):
            values.append(piece)
            texts.append(b"")
        else:
            texts[-1] += piece.encode(errors="surrogateescape") if isinstance(piece, str) else piece
    return Texts(tuple(texts)), values


def view_type(element: Attribute, sizes: Sequence[SSAValue], storage: str) -> SpannedType:
    dims = (ops.constant_of(size) for size in sizes)
    return SpannedType(
        Spanned(element, tuple(d if isinstance(d, int) else None for d in dims), storage)
    )
