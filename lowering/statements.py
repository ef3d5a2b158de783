"""C++ statements for the ops that every back end prints alike."""

from __future__ import annotations

import re
from collections.abc import Iterable

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.extension import is_printable
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import users, walk
from choreo_dialect.types import ForeignType, PointerType, element_type, is_opaque, is_spanned

from .expressions import SUM, Expressions, NotLegalized, is_narrow_counter
from .names import quoted
from .writer import Writer


class Statements(Expressions):
    def __init__(self, function: ops.FuncOp, macros: Iterable[str]) -> None:
        super().__init__(function, macros)
        self.out = Writer(depth=1)
        self._labels: dict[Operation, str] = {}
        self._printed: set[Operation] = set()

    def line(self, op: Operation, text: str) -> None:
        self.out.write(text, location_of(op))

    def statements(self, block: Block) -> list[Operation]:
        return [op for op in block.ops if op not in self.plan.omitted]

    def block(self, block: Block) -> None:
        for op in self.statements(block):
            if op not in self._printed:
                self.statement(op)

    def statement(self, op: Operation) -> None:
        match op:
            case ops.StoreOp():
                self.line(op, f"{self.element(op).text} = {self.value(op.value).plain.text};")
            case ops.AllocOp() if not op.sizes:
                self._variable(op)
            case ops.ForOp():
                self.for_loop(op)
            case ops.BranchOp():
                self._branch(op)
            case ops.LoopOp():
                self._while_loop(op)
            case ops.ScopeOp():
                with self.out.braces("", location_of(op)):
                    self.block(op.block)
            case ops.BreakOp() | ops.ContinueOp():
                self.line(op, op.name.removeprefix("choreo.") + ";")
            case ops.YieldOp():
                label = self._labels.setdefault(op.target, self.names.fresh("instance_end"))
                self.line(op, f"goto {label};")
            case ops.ResultOp():
                parent = op.parent_op()
                assert parent is not None
                self.line(op, f"{self.names.of(parent.results[0])} = {self.value(op.value).text};")
            case ops.CallOp() | ops.AtomicOp() if not (
                op.results and self.plan.uses[op.results[0]]
            ):
                self.line(
                    op,
                    f"{'(void)' if isinstance(op, ops.AtomicOp) else ''}{self.compute(op).text};",
                )
            case ops.PureOp() | ops.LoadOp() | ops.CallOp() | ops.AtomicOp():
                self.define(op.results[0], self.compute(op).plain.text)
            case _ if len(op.results) == 1 and is_printable(op):
                self.define(op.results[0], self.compute(op).text)
            case _ if (text := self.own_text(op)) is not None:
                self._own_statement(op, text)
            case _:
                self.target_statement(op)

    def _own_statement(self, op: Operation, text: str) -> None:
        if op.results:
            # A lambda cannot capture a structured binding, so each part is copied.
            parts = [self.names.fresh("part") for _ in op.results]
            self.line(op, f"const auto [{', '.join(parts)}] = {text};")
            for result, part in zip(op.results, parts, strict=True):
                self.define(result, part)
        elif re.search(r"[;\n]", text):  # Its variables get a scope of their own.
            with self.out.braces("", location_of(op)):
                first, *rest = (text if text.endswith((";", "}")) else text + "\n;").splitlines()
                self.line(op, first)
                for line in rest:
                    self.out.write(line)
        else:
            self.line(op, text + ";")

    def target_statement(self, op: Operation) -> None:
        """The statements whose spelling depends on the back end."""
        raise NotLegalized(op)

    def define(self, value: SSAValue, text: str) -> None:
        assert isinstance(value.owner, Operation)
        if is_spanned(value.type) or isinstance(value.type, PointerType):
            declared = f"{self.type(value.type)} const"
        else:
            is_deduced = isinstance(value.type, ForeignType) or is_opaque(value.type)
            declared = "const " + ("auto" if is_deduced else self.type(value.type))
        is_used = self.plan.uses[value] and value not in self.plan.offered
        unused = "" if is_used else "[[maybe_unused]] "
        self.line(value.owner, f"{unused}{declared} {self.names.of(value)} = {text};")

    def _variable(self, op: ops.AllocOp) -> None:
        initial, first = "{}", op.next_op
        while first in self.plan.omitted and first and op.result not in first.operands:
            first = first.next_op
        if isinstance(first, ops.StoreOp) and first.view is op.result:
            initial = f" = {self.value(first.value).plain.text}"
            self._printed.add(first)
        is_read = any(
            self.plan.is_printed(u) and not isinstance(u, ops.StoreOp) for u in users(op.result)
        )
        declared = f"{self.type(element_type(op.result))} {self.names.of(op.result)}"
        self.line(op, f"{'' if is_read else '[[maybe_unused]] '}{declared}{initial};")

    def array_length(self, op: ops.AllocOp) -> int:
        if (count := op.constant_count) is None:
            raise NotLegalized(op)
        return count

    def counter_type(self, variable: SSAValue) -> str:
        return "int" if is_narrow_counter(variable) else self.type(variable.type)

    def loop_header(self, variable: SSAValue, low: str, high: SSAValue, step: int = 1) -> str:
        name = self.names.of(variable, "i")
        advance = f"++{name}" if step == 1 else f"{name} += {step}"
        end = self.value(high).plain.within(SUM)
        return f"for ({self.counter_type(variable)} {name} = {low}; {name} < {end}; {advance})"

    def for_loop(self, op: ops.ForOp) -> None:
        header = self.loop_header(op.variable, self.index(op.low), op.high, op.step)
        if op.unroll:
            header = f"CHOREO_UNROLL({min(int(op.unroll.value) or 16, 64)}) {header}"
        if op.independent:
            header = f"CHOREO_INDEPENDENT {header}"
        with self.out.braces(header, location_of(op)):
            self.block(op.block)

    def instance(self, op: ops.ParallelOp) -> None:
        """The body of a region, which `yield` leaves."""
        with self.out.braces("", location_of(op)):
            self.block(op.block)
        if op in self._labels:
            self.out.write(f"{self._labels[op]}:;")

    def _while_loop(self, op: ops.LoopOp) -> None:
        condition, first = "true", next(iter(self.statements(op.block)), None)
        if (
            isinstance(first, ops.BranchOp)
            and [type(o) for o in walk(first)[1:]] == [ops.BreakOp]
            and first.then.block.ops
        ):
            condition = self.negation(first.condition).text
            self._printed.add(first)
        with self.out.braces(f"while ({condition})", location_of(op)):
            self.block(op.block)

    def _branch(self, op: ops.BranchOp) -> None:
        if op.result is not None:
            if not any(self.statements(region.block)[:-1] for region in op.regions):
                return self.define(op.result, self.compute(op).text)
            self.line(
                op, f"[[maybe_unused]] {self.type(op.result.type)} {self.names.of(op.result)}{{}};"
            )
        keyword = "if"
        while True:
            self.line(op, f"{keyword} ({self.value(op.condition).text}) {{")
            with self.out.indented():
                self.block(op.then.block)
            rest = self.statements(op.otherwise.block)
            if len(rest) != 1 or not isinstance(rest[0], ops.BranchOp) or rest[0].results:
                break
            op, keyword = rest[0], "} else if"
        if rest:
            self.out.write("} else {")
            with self.out.indented():
                self.block(op.otherwise.block)
        self.out.write("}")

    def message(self, op: ops.CheckOp | ops.PrintOp) -> list[str]:
        pieces = op.pieces(op.values)
        return [quoted(p) if isinstance(p, bytes) else self.value(p).plain.text for p in pieces]

    def failure_arguments(self, op: ops.CheckOp) -> list[str]:
        where = str(location_of(op)).encode(errors="replace")
        return [quoted(where), quoted(op.code.data.encode()), *self.message(op)]
