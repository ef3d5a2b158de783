"""The ops of the vector unit."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from xdsl.dialects.builtin import f32
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def

from choreo_dialect.algebra.atoms import remainder
from choreo_dialect.algebra.formula import eq
from choreo_dialect.effects import Access, Effect, Kind
from choreo_dialect.extension import Code, Tile
from choreo_dialect.obligations import Obligation
from choreo_dialect.ops.base import ChoreoOp, require
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.types import SpannedType, spanned

LANES = 4


@irdl_op_definition
class ReluOp(ChoreoOp):
    """Replace the negative elements of a row by 0, in place."""

    name = "npu.relu"
    row = operand_def(SpannedType)
    assembly_format = "$row attr-dict"

    EFFECTS: ClassVar[Effect] = Effect.NONE
    CPP_PREAMBLE: ClassVar[str] = Path(__file__).with_name("npu.h").read_text()

    def verify_(self) -> None:
        row = spanned(self.row)
        require(row.element == f32 and row.rank == 1, "expected a row of f32", self.row)

    def accesses(self) -> list[Access]:
        return [Access(self, Kind.READ, self.row), Access(self, Kind.WRITE, self.row)]

    def obligations(self, meaning: Symbolic) -> Iterator[Obligation]:
        yield from super().obligations(meaning)
        (size,) = meaning.layout(self.row).sizes
        message = [f"the vector unit takes a multiple of {LANES} elements, not ", size]
        yield Obligation(eq(remainder(size, LANES), 0), "invalid-shape", message)

    def to_cpp(self, code: Code) -> str:
        (size,), (stride,) = code.sizes(self.row), code.strides(self.row)
        return f"npu_relu({code.value(self.row)}, {size}, {stride})"

    def interpret(self, row: Tile) -> None:
        for at in row.indices():
            row[at] = 0 if row[at] < 0 else row[at]


NPU = Dialect("npu", [ReluOp])
