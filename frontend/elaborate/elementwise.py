"""`apply`, `copy` and the reductions."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.layout import shape_text
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.products import fragment_of, is_fragment
from choreo_dialect.provenance import location_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import find, is_defined_in, move_before, users
from choreo_dialect.types import element_type, spanned

from .. import syntax
from .accumulators import Weight
from .context import Part, Pass
from .errors import Rejected
from .fragments import Fragments
from .groups import Groups
from .loops import Loops
from .partial_sums import find_accumulations
from .scalars import Scalars
from .shapes import Shapes
from .spelling import count, descendants, names_in, spell
from .values import Bounded, Fragment, Poison

_ARGUMENTS = {"copy": 2, "reduce_max": 3, "reduce_sum": 3, "all_reduce_sum": 1}
_NOT_IN_A_PASS = (
    *(syntax.Dma, syntax.EmptyFuture, syntax.Mma, syntax.DeclareFragments, syntax.Elementwise),
    *(syntax.Parallel, syntax.InThreads, syntax.Sync, syntax.DeclareEvents, syntax.Trigger),
    syntax.Return,
)


@contextmanager
def for_each_element(builder: Builder, fragment: SSAValue) -> Generator[Sequence[SSAValue]]:
    """Build the body of an `apply` over the shape of `fragment`, given its variables."""
    op = builder.insert(ops.ApplyOp(fragment_of(fragment).shape))
    for variable, name in zip(op.block.args, "ij", strict=False):
        variable.name_hint = name
    with builder.inside(op.block):
        yield op.block.args


@dataclass(eq=False, repr=False)
class Elementwise(Part):
    scalars: Scalars
    shapes: Shapes
    groups: Groups
    fragments: Fragments
    loops: Loops

    def apply(self, node: syntax.Elementwise) -> None:
        self.groups.running(node)
        bounds = self.loops.bounds(node.binding)
        shape = self._constant_shape(node.binding.bounds, bounds)
        op = self.context.locate(node).insert(ops.ApplyOp(shape))
        self.loops.name_variables(node.binding, op.block.args)
        self.context.current_pass = Pass(op, frozenset(names_in(node.binding.bounds)))
        try:
            with self.context.within("apply", op.block), self.context.scope(op.block):
                parts = map(self.shapes.make_bounded, op.block.args, bounds)
                self.loops.bind(node.binding, [Bounded((part,)) for part in parts])
                self.context.body(node.body)
        finally:
            self.context.current_pass = None
        _read_variables_first(op)
        self._require_one_choice(op)
        find_accumulations(op, self.meaning)

    def _constant_shape(self, node: syntax.Expr, bounds: Sequence[SSAValue]) -> list[int]:
        if not bounds:
            raise Rejected
        if len(bounds) > 2:
            message = f"`apply` runs over one or two dimensions, not {len(bounds)}"
            self.errors.reject(node, "rank-mismatch", message)
        return list(self.fragments.constant_extents(node, bounds))

    def _require_one_choice(self, op: ops.ApplyOp) -> None:
        """Each thread has other elements, so all passes must pick the same one of an array."""
        meaning = Symbolic()
        for pick in (pick for pick in find(op, ops.PickOp) if is_fragment(pick.result)):
            sources = map(source_of, meaning.poly(pick.index).symbols)
            if any(value and is_defined_in(value, op) for value in sources):
                message = "which of an array of fragments this is must be known before `apply`"
                self.errors.error(syntax.Node(location_of(pick)), "misplaced", message)

    def require_fit_for_a_pass(self, node: syntax.Statement) -> None:
        match node:
            case syntax.Command():
                fits = node.word in ("print", "println", "assert")
            case syntax.Declare(type=syntax.Type() as type):
                fits = type.dims is None and type.storage != "shared"
            case syntax.Jump():
                fits = node.word in ("break", "continue") and self.context.around[-1] == "loop"
            case syntax.Assign():
                fits = not self.fragments.is_target(node)
            case _:
                fits = not isinstance(node, _NOT_IN_A_PASS)
        if not fits:
            self.context.has_unread_statement = True
            self._poison_declared(node)
            message = "the body of `apply` runs for one element, and computes only with scalars"
            self.errors.reject(node, "misplaced", f"{message}; this cannot stand there")

    def _poison_declared(self, node: syntax.Statement) -> None:
        for name in descendants(node):
            if isinstance(name, syntax.Name) and not self.names.find(name.text):
                self.names.declare(name, Poison())

    def command(self, node: syntax.Command) -> None:
        """`copy` and the reductions. Without a fragment, the user has meant a C++ function."""
        values = [self.context.value(argument) for argument in node.arguments]
        if not any(isinstance(value, Fragment | Poison) for value in values):
            message = f"`{node.word}` takes fragments; C++ is called with `call {node.word}(..)`"
            self.errors.reject(node, "type-mismatch", message)
        if len(values) != (wanted := _ARGUMENTS[node.word]):
            message = f"`{node.word}` takes {count(wanted, 'argument')}, but is given {len(values)}"
            self.errors.reject(node, "type-mismatch", message)
        self.groups.running(node)
        first, *rest = map(self.fragments.whole, values[:2], node.arguments)
        if node.word == "copy":
            self._copy(node, first, rest[0])
        elif rest:
            self._reduce(node, first, rest[0])
        else:
            self.fragments.require_rank(first, node.arguments[0], 1, f"`{node.word}`")
            self.context.locate(node).insert(ops.AllReduceOp(first.ssa))

    def _copy(self, node: syntax.Command, target: Fragment, source: Fragment) -> None:
        for one, other in ((target, source), (source, target)):
            if other.facts.shape.settled.node and spanned(other.ssa).rank == 2:
                one.facts.shape.claim(other.facts.shape.value, Weight.USE, node)
        to, given = target.facts.shape.value, source.facts.shape.value
        if to != given:
            first, second = map(spell, node.arguments)
            message = f"{first} is {shape_text(to)}, but {second} is {shape_text(given)}"
            code = "shape-mismatch" if len(to) == len(given) else "rank-mismatch"
            self.errors.reject(node, code, message)
        ir = self.context.locate(node)
        with for_each_element(ir, target.ssa) as at:
            ir.store(target.ssa, at, ir.cast(ir.load(source.ssa, at), element_type(target.ssa)))

    def _reduce(self, node: syntax.Command, vector: Fragment, matrix: Fragment) -> None:
        target, source, dimension = node.arguments
        self.fragments.require_rank(vector, target, 1, f"the result of `{node.word}`")
        self.fragments.require_rank(matrix, source, 2, f"`{node.word}`")
        axis = self.scalars.constant(dimension, f"the dimension of `{node.word}`")
        if axis not in (0, 1):
            self.errors.reject(dimension, "invalid-value", f"the dimension is 0 or 1, not {axis}")
        shape = matrix.facts.shape.value
        if vector.facts.shape.value != (shape[1 - axis],):
            what = f"{shape_text(shape)} along dimension {axis} gives [{shape[1 - axis]}]"
            self.fragments.reject_shape(node, target, vector.facts, what)
        kind = node.word.removeprefix("reduce_")
        self.context.locate(node).insert(ops.ReduceOp(kind, vector.ssa, matrix.ssa, axis))


def _read_variables_first(op: ops.ApplyOp) -> None:
    """In thread code each thread has its own variables, and the group only needs their values."""
    for variable in op.captured:
        if isinstance(variable.owner, ops.AllocOp) and not variable.owner.sizes:
            inside = [user for user in users(variable) if op.is_ancestor(user)]
            if all(isinstance(user, ops.LoadOp) for user in inside):
                for load in inside:
                    move_before(load, op)
