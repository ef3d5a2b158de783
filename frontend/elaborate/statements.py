"""Statements, and going on after one with an error."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.levels import Level

from .. import syntax
from ..keywords import ATTRIBUTES
from .calls import Calls
from .context import Part
from .declarations import Declarations
from .elementwise import Elementwise
from .errors import Rejected, suggestion
from .events import Events
from .fragments import Fragments
from .functions import Functions
from .helpers import Helpers
from .loops import Loops
from .printing import Printing
from .products import Products
from .regions import LAUNCH_HINTS, Regions
from .scalars import Scalars
from .spelling import names_in
from .transfers import Transfers
from .values import POISON, Future


@dataclass(eq=False, repr=False)
class Statements(Part):
    scalars: Scalars
    printing: Printing
    calls: Calls
    declarations: Declarations
    transfers: Transfers
    events: Events
    fragments: Fragments
    products: Products
    elementwise: Elementwise
    loops: Loops
    regions: Regions
    functions: Functions
    helpers: Helpers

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
            if self.context.current_pass:
                self.elementwise.require_fit_for_a_pass(node)
            self._dispatch(node)
        except Rejected:
            self.context.locate(node)
            names = names_in(node) + self._misspelt_futures(node)
            exits = isinstance(node, syntax.Return | syntax.Jump) and not self.context.current_pass
            exits &= not (self.helpers.active and isinstance(node, syntax.Return))
            self.context.mark_invalid(names, exits=exits)

    def _misspelt_futures(self, node: syntax.Statement) -> list[str]:
        """Where a future is wanted, a name that is not declared may have meant any of them."""
        wanted = node.after if isinstance(node, syntax.Dma | syntax.Trigger) else []
        if isinstance(node, syntax.Command) and node.word in ("wait", "swap", "rotate"):
            wanted = node.arguments
        if all(self.names.find(name) for future in wanted for name in names_in(future)):
            return []
        declared = (item for scope in self.names.scopes for item in scope.items())
        return [name for name, found in declared if isinstance(found.value, Future)]

    def _dispatch(self, node: syntax.Statement) -> None:
        match node:
            case syntax.Assign() if self.fragments.is_target(node):
                self.fragments.update(node)
            case syntax.Assign():
                self.declarations.assignment(node)
            case syntax.Declare():
                self.declarations.declaration(node)
            case syntax.Dma():
                self.transfers.dma(node)
            case syntax.Foreach():
                self.loops.foreach(node)
            case syntax.Parallel():
                self.regions.parallel(node)
            case syntax.With():
                self.loops.with_block(node)
            case syntax.While():
                self.loops.while_loop(node)
            case syntax.If():
                self._branch(node)
            case syntax.InThreads():
                self.regions.team(node)
            case syntax.Mma():
                self.products.statement(node)
            case syntax.Trigger():
                self.events.trigger(node)
            case syntax.DeclareEvents():
                self.events.declaration(node)
            case syntax.DeclareFragments():
                self.fragments.declaration(node)
            case syntax.Elementwise():
                self.elementwise.apply(node)
            case syntax.Annotated():
                self._annotated(node)
            case syntax.Sync():
                if node.kind != "fence":
                    self.ir.add(ops.BarrierOp, per=Level.BLOCK.word)
            case syntax.Block():
                self.body(node, self.ir.add(ops.ScopeOp, bodies=[()]).block)
            case syntax.DefineShape() | syntax.DefineTuple():
                self.declarations.definition(node)
            case syntax.EmptyFuture():
                self.transfers.empty_future(node)
            case syntax.Evaluate(value=syntax.Call() as call):
                self.calls.call_statement(call)
            case syntax.Evaluate(value=syntax.Use() as use):
                self.helpers.expand(use)
            case syntax.Evaluate():
                self.context.value(node.value)
            case syntax.Command():
                self._command(node)
            case syntax.Jump():
                self._jump(node)
            case syntax.Return() if self.helpers.active:
                self.helpers.return_statement(node)
            case syntax.Return():
                self.functions.return_statement(node)
            case _:
                assert isinstance(node, syntax.Invalid)
                self.context.has_unread_statement = True
                self.context.mark_invalid(node.names)
                for name in node.names:
                    if not self.names.find(name):  # the statement may have declared it
                        self.names.declare(syntax.Name(node.at, name), POISON)

    def _annotated(self, node: syntax.Annotated) -> None:
        first = node.statements[0] if node.statements else None
        hints: list[syntax.Hint] = []
        for hint in node.attributes:
            if hint.name in LAUNCH_HINTS and isinstance(first, syntax.Parallel):
                hints.append(hint)
            elif not isinstance(first, syntax.Invalid):
                with suppress(Rejected):
                    self._check_attribute(hint, first)
        if isinstance(first, syntax.Parallel):
            self.regions.parallel(first, hints)
            return
        for statement in node.statements:
            self._statement(statement)

    def _check_attribute(self, hint: syntax.Hint, statement: syntax.Statement | None) -> None:
        if hint.name not in ATTRIBUTES:
            message = f"there is no attribute `{hint.name}`{suggestion(hint.name, ATTRIBUTES)}"
            self.errors.reject(hint, "undefined-name", message)
        is_product = isinstance(statement, syntax.Mma) and "." in statement.operation
        if hint.name in LAUNCH_HINTS or not is_product:
            place = "an outermost `parallel`" if hint.name in LAUNCH_HINTS else "a product"
            self.errors.reject(hint, "misplaced", f"`{hint.name}` must stand before {place}")
        self.products.check_schedule(hint)

    def _branch(self, node: syntax.If) -> None:
        condition = self.loops.guarded_condition(node.condition)
        branch, otherwise = self.context.locate(node).branch(condition), node.otherwise
        self.body(node.then, branch.then.block)
        if otherwise and [type(inner) for inner in otherwise.statements] == [syntax.If]:
            with self.ir.inside(branch.otherwise.block):  # no scope for a lookup to go through
                self._statement(otherwise.statements[0])
        elif otherwise:
            self.body(otherwise, branch.otherwise.block)

    def _jump(self, node: syntax.Jump) -> None:
        if node.word == "__cpp__" and not self.context.levels:
            self.errors.unsupported(node, "`__cpp__` outside a region")
            raise Rejected
        if node.word in ("yield", "__cpp__"):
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
            self.events.wait(node)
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
            message = self.printing.message(texts) or ["the assertion fails"]
            self.context.locate(node).check(condition, "assertion", message)
        elif node.word in ("print", "println"):
            self.printing.print(node)
        else:
            self.elementwise.command(node)
