"""What is known of each block that uses events: a proof, or faults, or neither."""

from __future__ import annotations

from functools import cached_property

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.effects import Access
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import find
from choreo_dialect.types import spanned

from ..accesses import buffer_name
from ..roles import Roles
from ..uniformity import Dependence
from ..values import ValueFlow
from .faults import Fault, Row
from .proof import Proof, prove
from .scenarios import Scenarios
from .search import search
from .sites import Site
from .skeleton import Skeleton
from .slicing import LoopFreeFlow, Unfollowable

Pair = frozenset[Operation]


class Ring:
    """A block with events. It is only run on real sizes where the proof leaves a doubt."""

    def __init__(self, roles: Roles, dependence: Dependence, block: ops.ParallelOp) -> None:
        self.block, self.structure = block, dependence.structure
        self.events = find(block, ops.EventOp)
        self.skeleton: Skeleton | None = None
        try:
            self.skeleton = Skeleton(roles, dependence, block)
            self._first_proof = prove(self.skeleton)
        except Unfollowable as reason:
            self._first_proof = Proof(str(reason), [])

    @cached_property
    def scenarios(self) -> Scenarios:
        assert self.skeleton is not None
        function = self.structure.function
        return Scenarios(
            self.skeleton, ValueFlow(function, self.structure, distinct_arguments=True)
        )

    def _doubts(self, proof: Proof) -> list[tuple[Site, Site]]:
        """Two plain writes may be equal, which `choreo-check-races` judges."""
        skeleton = self.skeleton
        pairs = (pair for pair in proof.unordered if not is_left_to_races(*pair))
        return [pair for pair in pairs if skeleton and not skeleton.overlaps.are_apart(*pair)]

    @cached_property
    def _is_plainly_right(self) -> bool:
        return not (self._first_proof.obstacle or self._doubts(self._first_proof))

    @cached_property
    def proof(self) -> Proof:
        skeleton = self.skeleton
        if self._is_plainly_right or not skeleton or self.faults:
            return self._first_proof
        lengths = (clock.length for clock in skeleton.clocks if clock.is_long and clock.length)
        if all(length.constant is None for length in lengths):
            return self._first_proof
        return prove(skeleton, counts_constants=True)

    @cached_property
    def doubts(self) -> list[tuple[Site, Site]]:
        return [] if self._is_plainly_right else self._doubts(self.proof)

    @property
    def obstacle(self) -> str | None:
        """Why it is not proved for all sizes."""
        return self.proof.obstacle or ("two accesses may be unordered" if self.doubts else None)

    @property
    def summary(self) -> str:
        names = ", ".join(buffer_name(event.result) for event in self.events)
        verdict = f"not proved: {self.obstacle}" if self.obstacle else "proved for all sizes"
        return f"ring ({names}) {verdict}"

    @cached_property
    def faults(self) -> list[Fault]:
        """For each row and set of statements the fault of the shortest run, by row."""
        if self._is_plainly_right:
            return []
        return [fault for fault in self._found if not _is_two_writes(fault)]

    @cached_property
    def _found(self) -> list[Fault]:
        return search(self.skeleton, self.scenarios) if self.skeleton else []

    # For `choreo-check-races`

    def covers(self, region: Operation) -> bool:
        """Whether events may order the instances of `region`."""
        if self.skeleton:
            return region in self.skeleton.part.regions
        return self.structure.contains(self.block, region) and bool(find(region, ops.SignalOp))

    def may_order(self, a: Access, b: Access) -> bool:
        return not self.skeleton or (self.follows(a) and self.follows(b))

    def accounts_for(self, a: Access, b: Access) -> bool:
        """Whether a race between the two is one of the faults, or may be a symptom of one."""
        if any({*fault.statements} == {a.op, b.op} for fault in self.faults):
            return True
        is_shared = spanned(a.view).storage != "global"
        return is_shared and any(fault.row is not Row.DATA_RACE for fault in self.faults)

    def follows(self, access: Access) -> bool:
        touches = self.skeleton.part.touches.get(access.op, ()) if self.skeleton else ()
        return any(access.view is followed.view for followed, _ in touches)

    @cached_property
    def _unordered(self) -> set[Pair]:
        writes = (pair for pair in self.proof.unordered if is_left_to_races(*pair))
        return {frozenset((a.touch.op, b.touch.op)) for a, b in (*writes, *self.doubts)}

    def orders(self, a: Operation, b: Operation) -> bool:
        """Whether all that the two touch in common is proved to be ordered."""
        return not self.proof.obstacle and frozenset((a, b)) not in self._unordered

    def shows_a_race(self, a: Operation, b: Operation) -> bool:
        return any(f.row is Row.DATA_RACE and {*f.statements} == {a, b} for f in self._found)


def is_left_to_races(a: Site, b: Site) -> bool:
    return all(site.touch.writes and not site.touch.is_bound for site in (a, b))


def _is_two_writes(fault: Fault) -> bool:
    sites = [step.action.site for step in fault.steps if step.action.site]
    return fault.row is Row.DATA_RACE and is_left_to_races(*sites)


def find_rings(function: ops.FuncOp) -> list[Ring]:
    flow = LoopFreeFlow(function, distinct_arguments=True)
    roles, dependence = Roles(flow), Dependence(flow.structure)
    blocks = (region for region in find(function, ops.ParallelOp) if level_at(region) is None)
    return [Ring(roles, dependence, block) for block in blocks if find(block, ops.EventOp)]
