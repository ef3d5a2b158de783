from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, WARPGROUP, Level
from choreo_dialect.materialize import Materializer, insert_check
from choreo_dialect.obligations import Obligation
from choreo_dialect.ops.base import UNIT, flag
from choreo_dialect.ops.fragments import fragments_in, group_statement
from choreo_dialect.ops.parallel import hand_over_launch, level_at, levels_around
from choreo_dialect.provenance import location_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestor_in, ancestors, find, move_to_end, walk
from choreo_dialect.types import INDEX

from ..analysis.future_pools import needed_by
from ..analysis.roles import constant_count, nest_of
from ..base import FunctionPass


class FormGroups(FunctionPass):
    """Give every product statement a group region, and every nest with products or events a block.

    In block code such a statement runs for each group that has its fragment. A block with no group
    region is one warpgroup, and a thread region with no group around it is one group.
    """

    name = "choreo-form-groups"
    needs = ("resolve-with",)

    def is_due(self, function: ops.FuncOp) -> bool:
        return any(map(_lacks_a_level, walk(function)))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not find(function, (ops.GroupOp, ops.EventOp)):
            return
        regions, builder, meaning = find(function, ops.ParallelOp), Builder(function), Symbolic()
        for region in regions:
            region.level = region.at_level.word
        for region in (r for r in regions if find(r, (ops.GroupOp, ops.EventOp, ops.SignalOp))):
            is_alone = region.at_level is Level.THREAD and level_at(region) is not Level.GROUP
            if is_alone and find(region, ops.GroupOp):
                is_warpgroup = constant_count(meaning, region) == WARPGROUP
                region = _surround(region, Level.GROUP, builder)
                region.warpgroup = flag(is_warpgroup)
            if region.at_level is not Level.BLOCK and level_at(region) is None:
                _surround(region, Level.BLOCK, builder)
        for block in (r for r in find(function, ops.ParallelOp) if level_at(r) is None):
            if find(block, (ops.GroupOp, ops.EventOp)):
                _form_groups_in(block, builder)
                _limit_threads(block, meaning, diagnostics)


def _lacks_a_level(op: Operation) -> bool:
    needed = Level.GROUP.and_outer if isinstance(op, ops.GroupOp) else Level.BLOCK
    is_concerned = isinstance(op, ops.GroupOp | ops.EventOp)
    return is_concerned and levels_around(op) & needed != needed


def _surround(op: Operation, level: Level, builder: Builder) -> ops.ParallelOp:
    one = [builder.before(op).index(1)]
    region = builder.add(ops.ParallelOp, one, bodies=[[INDEX]], level=level.word)
    move_to_end(op, region.block)
    hand_over_launch(op, region)
    return region


def _form_groups_in(block: ops.ParallelOp, builder: Builder) -> None:
    groups = [r for r in find(block, ops.ParallelOp) if r.at_level is Level.GROUP]
    statements = [op for op in find(block, ops.GroupOp) if level_at(op) is Level.BLOCK]
    models = [_model(op, groups) for op in statements]
    for op, model in zip(statements, models, strict=True):
        counts = [builder.index(1)]
        if model:
            counts = Materializer(builder.before(op)).values(Symbolic().polys(model.counts))
        region = builder.before(op).add(
            ops.ParallelOp, counts, bodies=[[INDEX] * len(counts)], level=Level.GROUP.word
        )
        region.warpgroup = model.warpgroup if model else UNIT
        move_to_end(op, region.block)


def _model(statement: Operation, groups: list[ops.ParallelOp]) -> ops.ParallelOp | None:
    """A region of the groups that have the statement's fragments, if the block has any."""
    own, using = fragments_in(statement), set[Operation]()
    for fragment in own:  # and those that statements tie to them
        for user in dict.fromkeys(map(group_statement, needed_by(fragment.result))):
            using.update(ancestors(user))
            own += [other for other in fragments_in(user) if other not in own]
    scope = (own[0] if own else statement).parent
    in_scope = [r for r in groups if scope and ancestor_in(scope, r)]
    return next(iter([r for r in groups if r in using] or in_scope or groups), None)


def _limit_threads(block: ops.ParallelOp, meaning: Symbolic, diagnostics: Diagnostics) -> None:
    for top in (r for r in find(block, ops.ParallelOp) if level_at(r) is Level.BLOCK):
        if not find(top, (ops.GroupOp, ops.SignalOp, ops.EventOp)):
            continue
        nest = nest_of(meaning, top)
        if nest is None and find(top, (ops.SignalOp, ops.EventOp)):
            message = "events in a region whose count is only known at run time are not supported"
            diagnostics.error(location_of(top), "unsupported", message)
        elif nest and nest.size > MOST_THREADS:
            message = f"this region has {nest.size} threads, but with products or events a block"
            diagnostics.error(location_of(top), "limit", f"{message} has at most {MOST_THREADS}")
        elif nest is None:
            threads = product(meaning.polys(top.counts)) * top.width
            message = ["this region has ", threads, f" threads, and at most {MOST_THREADS} fit"]
            insert_check(
                Obligation(le(threads, MOST_THREADS), "limit", message), Builder.around(top)
            )
