from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Maximum, Minimum
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, eq, ge, le
from choreo_dialect.algebra.poly import Poly, by_order
from choreo_dialect.algebra.prover import find_witness, proves
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import passed_memory
from choreo_dialect.layout import shape_text
from choreo_dialect.materialize import insert_check
from choreo_dialect.obligations import MOOT, Message, Obligation, listed, obligations
from choreo_dialect.provenance import declared_at, location_of, name_of, view_name
from choreo_dialect.symbolic import Extent, Symbolic
from choreo_dialect.traversal import blocks, erase, find
from choreo_dialect.types import INT_MAX, is_integer, is_spanned, spanned

from ..analysis.certainty import Case, certain_case, describe_case
from ..analysis.flow import Flow
from ..analysis.paths import Chain, Point
from ..analysis.run_time_checks import record
from ..analysis.values import ValueFlow
from ..base import FunctionPass

_LARGE = 1 << 16


@dataclass(frozen=True)
class InsertChecks(FunctionPass):
    """Decide each obligation on shapes, bounds and divisors, and each assertion.

    One that is proved costs nothing; one that fails whatever the arguments is an error with a
    counterexample; any other becomes a `choreo.check`. With `prove=false`, all do.
    """

    name = "choreo-insert-checks"
    needs = ("resolve-with", "settle-overflow")
    prove: bool = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        _Checker(function, diagnostics, self.prove).run()
        _check_arguments(function)


class _Checker:
    def __init__(self, function: ops.FuncOp, diagnostics: Diagnostics, prove: bool) -> None:
        self.function = function
        self.diagnostics = diagnostics
        self.prove = prove
        self.flow = ValueFlow(function, distinct_arguments=False)
        self.broken: set[SSAValue] = set()
        """Results of ops with errors, whose users would only repeat them."""
        self.undecided: dict[Operation, list[int]] = {}
        self.settled: list[Operation] = []
        self.proved = 0

    def run(self) -> None:
        self.block(self.function.block, None)
        if self.undecided:
            # A check must be stated in values that the program has, not in what the flow derived.
            plain, builder = Flow(self.function, self.flow.structure), Builder(self.function)
            wanted = [
                (op, list(obligations(plain, op)), kept) for op, kept in self.undecided.items()
            ]
            for op, available, kept in wanted:
                # The two ends of a range have one message, and make one check.
                for _, alike in groupby((available[n] for n in kept), key=lambda o: o[1:]):
                    first, *others = alike
                    condition = all_of(o.condition for o in (first, *others) if not o.is_lenient)
                    if condition is TRUE:
                        continue
                    # A clamp of a long computation is only within reach of the plain flow.
                    if self.prove and _is_clamped(condition):
                        self.proved += 1
                    else:
                        insert_check(first._replace(condition=condition), builder.before(op))
        record(self.function, self.proved)
        for op in self.settled:
            erase(op)

    def block(self, block: Block, assumed: Chain | None) -> Chain | None:
        for op in block.ops:
            if self.broken and not self.broken.isdisjoint(_inputs(op)):
                self.give_up(op, 0)
            else:
                assumed = self.statement(op, assumed)
            inside = [self.block(inner, assumed) for inner in blocks(op)]
            if type(op) is ops.ScopeOp:
                (assumed,) = inside
            elif inside:
                assumed = self.point(op, assumed).assuming(self.flow.asserted.get(op, TRUE)).assumed
        return assumed

    def statement(self, op: Operation, assumed: Chain | None) -> Chain | None:
        for number, obligation in enumerate(self.obligations(op)):
            if obligation is MOOT:
                continue
            known = self.decide(op, assumed, obligation, number)
            if known is FALSE:
                self.give_up(op, number)
                if type(op) is ops.CheckOp and obligation.code == "shape-mismatch" and op.parent:
                    # The variables that `where` joins now run past their bounds.
                    loops = (loop for later in op.parent.ops for loop in find(later, ops.ForOp))
                    self.broken.update(loop.variable for loop in loops)
                return assumed
            if known is not TRUE:
                assumed = self.point(op, assumed).assuming(known).assumed
        if type(op) is ops.CallOp:
            self.warn_of_strides(op, self.point(op, assumed))
        return assumed

    def point(self, op: Operation, assumed: Chain | None) -> Point:
        loops, guards, _ = self.flow.points[op]
        return Point(loops, guards, assumed)

    def give_up(self, op: Operation, first: int) -> None:
        """With checks in their place, the later passes take the obligations to be met."""
        self.broken.update(op.results)
        if type(op) is not ops.CheckOp:
            count = sum(1 for _ in obligations(self.flow, op))
            self.undecided.setdefault(op, []).extend(range(first, count))

    def obligations(self, op: Operation) -> Iterable[Obligation]:
        if type(op) is not ops.CheckOp:
            return obligations(self.flow, op)
        values = [self.flow.poly(v) if is_integer(v.type) else "?" for v in op.values]
        message = [
            p.decode(errors="replace") if isinstance(p, bytes) else p for p in op.pieces(values)
        ]
        return iter([Obligation(self.flow.formula(op.condition), op.code.data, message)])

    def decide(
        self, op: Operation, assumed: Chain | None, obligation: Obligation, number: int
    ) -> Formula:
        """What may be assumed from now on, or FALSE after an error."""
        flow, condition = self.flow, obligation.condition
        is_warning = obligation.code == "chunk-remainder"
        if is_warning and not self.diagnostics.wants(obligation.code):
            return TRUE
        if obligation.is_lenient:
            point = self.point(op, assumed)
            always = condition is not TRUE and self.prove and flow.proves(point, ~condition)
            return FALSE if always and self.refute(op, point, obligation) else TRUE
        if condition is TRUE or (self.prove and flow.proves(self.point(op, assumed), condition)):
            self.proved += 1
            self.settled += [op] if type(op) is ops.CheckOp else []
            return TRUE
        if is_warning and condition is FALSE:
            self.diagnostics.warning(
                location_of(op), obligation.code, _text(obligation.message, {})
            )
            return TRUE
        if self.prove and not is_warning and self.refute(op, self.point(op, assumed), obligation):
            return FALSE
        if type(op) is not ops.CheckOp:
            self.undecided.setdefault(op, []).append(number)
        return TRUE if is_warning or condition is FALSE else condition

    def refute(self, op: Operation, point: Point, obligation: Obligation) -> bool:
        fault = ~obligation.condition
        if obligation.code == "assertion" and not self.flow.proves(point, fault):
            return False
        case = certain_case(self.flow, point, fault)
        if case is None:
            return False
        mentioned = [piece for piece in obligation.message if isinstance(piece, Poly)]
        for counter in (c for loop in point.loops for c in loop.counters):
            case.setdefault(counter.symbol, counter.low.substitute(case))
        message = _text(obligation.message, case)
        if obligation.code == "assertion":
            message = f"this assertion is always false: {message}"
        else:
            message += describe_case(case, [fault, *mentioned])
        views = [v for v in op.operands if is_spanned(v.type) and name_of(v)]
        notes = [Note(declared_at(view), f"{view_name(view)} is declared here") for view in views]
        self.diagnostics.error(location_of(op), obligation.code, message, notes)
        return True

    def warn_of_strides(self, op: ops.CallOp, point: Point) -> None:
        for view in map(passed_memory, op.arguments):
            layout = view and self.flow.layout(view)
            if not view or not layout or self.flow.proves(point, layout.is_contiguous):
                continue
            if (
                isinstance(layout.base.owner, ops.FutureDataOp)
                and layout.is_contiguous is not FALSE
            ):
                continue  # its strides are only known at run time
            # Sizes are taken to be large, but two extents with different names may be equal.
            sizes = all_of(ge(size, 2) for size in layout.sizes if size.constant is None)
            extents = (s for s in layout.is_contiguous.symbols if isinstance(s.origin, Extent))
            sizes &= all_of(ge(extent.poly, _LARGE) for extent in sorted(extents, key=by_order))
            facts = self.flow.facts(point, layout.is_contiguous.symbols)
            gaps = ~layout.is_contiguous
            if proves([*facts, sizes], gaps) and find_witness([gaps, *facts]):
                geometry = (
                    f"shape {shape_text(layout.sizes)} and strides {shape_text(layout.strides)}"
                )
                message = f"{view_name(view)} has {geometry}, but C++ only gets a pointer"
                advice = "copy it to a buffer first, or pass the strides"
                self.diagnostics.warning(location_of(op), "strided-call", f"{message}; {advice}")


def _is_clamped(condition: Formula) -> bool:
    atoms = (atom for poly in condition.polys() for atom in poly.atoms())
    return any(isinstance(atom, Minimum | Maximum) for atom in atoms) and proves([], condition)


def _inputs(op: Operation) -> Sequence[SSAValue]:
    """The buffer of `=> local` has the shape of the copy's source."""
    copy = op.next_op
    if (
        isinstance(op, ops.AllocOp)
        and isinstance(copy, ops.DmaOp)
        and copy.destination is op.result
    ):
        return [*op.operands, copy.source]
    return op.operands


def _text(message: Message, case: Case) -> str:
    return "".join(p if isinstance(p, str) else str(p.substitute(case)) for p in message)


def _check_arguments(function: ops.FuncOp) -> None:
    """Compare each buffer argument with its parameter, before anything else."""
    if any(op.kind.data == "given" for op in find(function, ops.ExtentOp)):
        return
    meaning, builder = Symbolic(), Builder(function)
    builder.at_entry()
    for parameter in (a for a in function.block.args if is_spanned(a.type)):
        dims = spanned(parameter).dims
        given = [meaning.extent(parameter, axis, "given") for axis in range(len(dims))]
        name = f"`{name}`" if (name := name_of(parameter)) else f"argument {parameter.index + 1}"
        shown = [f"{name} has the shape ", *listed(given)]
        declared = shape_text(["?" if dim is None else dim for dim in dims])
        builder.location = parameter.location
        for axis, extent in enumerate(given):
            expected = meaning.extent(parameter, axis)
            if any(s.origin == Extent(parameter, axis, "checked") for s in expected.symbols):
                message = [*shown, ", but each extent must be at least 1 and fit in an int"]
                obligation = Obligation(
                    ge(extent, 1) & le(extent, INT_MAX), "invalid-shape", message
                )
            else:
                reason = [f", and {dims[axis]} is ", expected] if expected.constant is None else []
                message = [*shown, f", but is declared as {declared}", *reason]
                obligation = Obligation(eq(extent, expected), "shape-mismatch", message)
            insert_check(obligation, builder)
