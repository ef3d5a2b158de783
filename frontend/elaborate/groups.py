"""Which groups run an `mma` statement: warps or warpgroups, and how many."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Block

from choreo_dialect.algebra.poly import ONE, Poly
from choreo_dialect.diagnostics import Note
from choreo_dialect.levels import WARP, WARPGROUP, Level

from .. import syntax
from .accumulators import Accumulator
from .context import Part, Region


class GroupSet(NamedTuple):
    """The groups of one region."""

    node: syntax.Parallel
    is_warpgroup: bool
    instances: Poly | None

    def __str__(self) -> str:
        noun = "warpgroup" if self.is_warpgroup else "warp"
        return f"{self.instances} {noun}{'' if self.instances == ONE else 's'}"


class _BlockAccumulator(NamedTuple):
    """One that block code declares. It lives through the regions from `first_region` on."""

    name: syntax.Name
    scope: Block
    first_region: int
    checks: list[Callable[[bool], None]]


@dataclass(eq=False, repr=False)
class Groups(Part):
    _in_block_code: dict[Accumulator, _BlockAccumulator] = field(
        default_factory=dict[Accumulator, _BlockAccumulator]
    )
    _thread_groups: dict[syntax.Parallel, GroupSet] = field(
        default_factory=dict[syntax.Parallel, GroupSet]
    )
    """The thread regions that multiply with no group around them. Each is one group."""

    def running(self, node: syntax.Statement) -> GroupSet | None:
        """Check the place of an `mma` statement, and give its groups. None in block code."""
        regions = {region.level: region for region in self.context.open_regions}
        if not regions:
            message = "this must stand inside a `parallel` region, whose groups run it"
            self.errors.reject(node, "misplaced", message)
        group, threads = regions.get(Level.GROUP), regions.get(Level.THREAD)
        groups = group and GroupSet(group.node, group.is_warpgroup, group.instances)
        if threads is None:
            return groups
        self._require_whole_group(node, threads, groups)
        if groups is None:
            groups = GroupSet(threads.node, threads.instances != WARP, ONE)
            self._thread_groups[threads.node] = groups
        return groups

    def _require_whole_group(
        self, node: syntax.Statement, threads: Region, groups: GroupSet | None
    ) -> None:
        sizes = [WARPGROUP if groups.is_warpgroup else WARP] if groups else [WARPGROUP, WARP]
        if threads.instances is not None and threads.instances.constant not in sizes:
            wanted = " or ".join(map(str, sizes))
            message = f"`mma` needs a whole group of {wanted} threads, not {threads.instances}"
            self.errors.error(threads.node, "mma-shape", message, Note(node.at, "it is used here"))

    def declare_in_block_code(self, accumulator: Accumulator, name: syntax.Name) -> None:
        first = len(self.context.regions)
        self._in_block_code[accumulator] = _BlockAccumulator(name, self.ir.block, first, [])

    def check_when_known(
        self, accumulator: Accumulator, groups: GroupSet | None, check: Callable[[bool], None]
    ) -> None:
        """Tell `check` whether warpgroups run a statement. For block code, later regions say."""
        if groups:
            check(groups.is_warpgroup)
        else:
            self._in_block_code[accumulator].checks.append(check)

    def finish(self) -> None:
        for accumulator, declared in self._in_block_code.items():
            sets = self._sets_in_scope(declared)
            if accumulator.accumulates:
                self._require_alike(declared.name, sets)
            for check in declared.checks:
                check(sets[0].is_warpgroup if sets else True)

    def _sets_in_scope(self, declared: _BlockAccumulator) -> list[GroupSet]:
        sets: list[GroupSet] = []
        for region in self.context.regions[declared.first_region :]:
            if not declared.scope.is_ancestor(region.op):
                continue
            if region.level is Level.GROUP:
                sets.append(GroupSet(region.node, region.is_warpgroup, region.instances))
            elif region.node in self._thread_groups:
                sets.append(self._thread_groups[region.node])
        return sets

    def _require_alike(self, name: syntax.Name, sets: list[GroupSet]) -> None:
        known = [groups for groups in sets if groups.instances is not None]
        for groups in known[1:]:
            if (groups.is_warpgroup, groups.instances) != (
                known[0].is_warpgroup,
                known[0].instances,
            ):
                message = f"this region has {groups}, but `{name.text}` belongs to {known[0]}"
                notes = (
                    Note(name.at, "it is declared here, and each group has its own"),
                    Note(known[0].node.at, "these are its groups"),
                )
                self.errors.error(groups.node, "shape-mismatch", message, *notes)
