"""Statements, and going on after one with an error."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import word

from .. import syntax
from .calls import Calls
from .context import Part
from .declarations import Declarations
from .errors import Rejected
from .functions import Functions
from .loops import Loops
from .scalars import Scalars
from .shapes import Shapes, rank
from .spelling import names_in
from .transfers import Transfers
from .values import POISON, Bounded, Future, Tuple


@dataclass
class Statements(Part):
    scalars: Scalars
    shapes: Shapes
    calls: Calls
    declarations: Declarations
    transfers: Transfers
    loops: Loops
    functions: Functions

    def body(self, node: syntax.Block, block: Block | None = None) -> None:
        unreachable: list[Operation] = []
        with self.context.scope(block or self.ir.block):
            for statement in node.statements:
                if isinstance(last := self.ir.block.last_op, ops.ExitOp):
                    # What follows an exit is still checked for errors, then dropped.
                    unreachable.append(scope := self.ir.before(last).add(ops.ScopeOp, bodies=[()]))
                    self.ir.at_end(scope.block)
                self._statement(statement)
        for op in reversed(unreachable):
            op.detach()
            op.drop_all_references()

    def _statement(self, node: syntax.Statement) -> None:
        self.context.locate(node)
        try:
            self._dispatch(node)
        except Rejected:
            self.context.locate(node)
            names = names_in(node) + self._misspelt_futures(node)
            self.context.mark_invalid(names, exits=isinstance(node, syntax.Return | syntax.Jump))

    def _misspelt_futures(self, node: syntax.Statement) -> list[str]:
        """Where a future is wanted, a name that is not declared may have meant any of them."""
        wanted = node.after if isinstance(node, syntax.Dma) else []
        if isinstance(node, syntax.Command) and node.word in ("wait", "swap", "rotate"):
            wanted = node.arguments
        if all(self.names.find(name) for future in wanted for name in names_in(future)):
            return []
        declared = (item for scope in self.names.scopes for item in scope.items())
        return [name for name, found in declared if isinstance(found.value, Future)]

    def _dispatch(self, node: syntax.Statement) -> None:
        match node:
            case syntax.Assign():
                self.declarations.assignment(node)
            case syntax.Declare():
                self.declarations.declaration(node)
            case syntax.Dma():
                self.transfers.dma(node)
            case syntax.Foreach():
                self.loops.foreach(node)
            case syntax.Parallel():
                self.loops.parallel(node)
            case syntax.With():
                self.loops.with_block(node)
            case syntax.While():
                self.loops.while_loop(node)
            case syntax.If():
                self._branch(node.condition, node.then, node.otherwise)
            case syntax.InThreads():
                self._branch(node.condition, node.body, None)
                if not node.asynchronous:
                    self.context.locate(node).add(ops.BarrierOp, per=word("block"))
            case syntax.Sync():
                if node.kind != "fence":
                    self.ir.add(ops.BarrierOp, per=word("block"))
            case syntax.Block():
                self.body(node, self.ir.add(ops.ScopeOp, bodies=[()]).block)
            case syntax.DefineShape() | syntax.DefineTuple():
                self.declarations.definition(node)
            case syntax.EmptyFuture():
                self.transfers.empty_future(node)
            case syntax.Evaluate(value=syntax.Call() as call):
                self.calls.call(call, for_value=False)
            case syntax.Evaluate():
                self.context.value(node.value)
            case syntax.Command():
                self._command(node)
            case syntax.Jump():
                self._jump(node)
            case syntax.Return():
                self.functions.return_statement(node)
            case _:
                assert isinstance(node, syntax.Invalid)
                self.context.mark_invalid(node.names)
                for name in node.names:
                    if not self.names.find(name):  # the statement may have declared it
                        self.names.declare(syntax.Name(node.at, name), POISON)

    def _branch(
        self, test: syntax.Expr, then: syntax.Block, otherwise: syntax.Block | None
    ) -> None:
        location = self.ir.location
        condition = self.loops.guarded_condition(test)
        self.ir.location = location
        branch = self.ir.branch(condition)
        self.body(then, branch.then.block)
        if otherwise and [type(inner) for inner in otherwise.statements] == [syntax.If]:
            with self.ir.inside(branch.otherwise.block):  # no scope for a lookup to go through
                self._statement(otherwise.statements[0])
        elif otherwise:
            self.body(otherwise, branch.otherwise.block)

    def _jump(self, node: syntax.Jump) -> None:
        if node.word == "yield":
            if not self.context.levels:
                self.errors.reject(
                    node, "misplaced", "`yield` must stand inside a `parallel` region"
                )
            self.ir.add(ops.YieldOp)
            return
        if self.context.around[-1:] != ["loop"]:
            crosses = "loop" in self.context.around
            reason = "cannot leave a `parallel` region" if crosses else "must stand inside a loop"
            self.errors.reject(node, "misplaced", f"`{node.word}` {reason}")
        self.ir.add(ops.BreakOp if node.word == "break" else ops.ContinueOp)

    def _command(self, node: syntax.Command) -> None:
        if node.word == "wait":
            self.transfers.wait(node)
        elif node.word in ("swap", "rotate"):
            self.transfers.rotate(node)
        elif node.word == "assert":
            if not node.arguments:
                self.errors.reject(node, "syntax", '`assert` takes a condition and a "message"')
            test, *texts = node.arguments
            match test:
                case syntax.Binary(operator="&&", right=syntax.String()) if not texts:
                    test, texts = test.left, [test.right]  # C's way to give a message
                case _:
                    pass
            condition = self.scalars.condition(test)
            message = self._message(texts) or ["the assertion fails"]
            self.context.locate(node).check(condition, "assertion", message)
        else:
            message = self._message(node.arguments)
            self.context.locate(node).print([*message, "\n" if node.word == "println" else ""])

    def _message(self, nodes: list[syntax.Expr]) -> list[str | bytes | SSAValue]:
        pieces: list[str | bytes | SSAValue] = []
        for node in nodes:
            if isinstance(node, syntax.String):
                pieces.append(node.value)
                continue
            value = self.context.value(node)
            if isinstance(value, Tuple) or (isinstance(value, Bounded) and rank(value) > 1):
                brackets = "[]" if isinstance(value, Tuple) and value.is_shape else "{}"
                listed = [p for c in self.shapes.components(value, node) for p in (", ", c)]
                pieces += [brackets[0], *listed[1:], brackets[1]]
            else:
                pieces.append(self.scalars.as_scalar(value, node))
        return pieces
