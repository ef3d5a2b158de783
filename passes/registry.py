"""Every pass by name, imported only when it is asked for, and the named pipelines."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from ..targets import Cpu, Cuda, Mlir

if TYPE_CHECKING:
    from .base import FunctionPass


CHECK = (
    "resolve-with",
    "promote-variables",
    "guard-priming",
    "form-groups",
    "settle-overflow",
    "insert-checks",
    "map-levels",
    "check-overlap",
    "check-futures",
    "check-barriers",
    "check-events",
    "check-races",
    "check-initialized",
    "check-scratchpad",
    "mark-aliasing",
    "hoist-checks",
    "bound-products",
)

VERDICTS = (
    *("settle-overflow", "insert-checks", "mark-aliasing"),
    *(name for name in CHECK if name.startswith("check-")),
)
"""A function that has been through all of these without an error is checked."""


PIPELINES = {
    "choreo-check": CHECK,
    "choreo-optimize": Cpu.optimizations,
    "choreo-tune-cpu": Cpu.tunings,
    "choreo-lower-cpu": Cpu.lowerings,
    "choreo-to-cpp": CHECK + Cpu.optimizations + Cpu.tunings + Cpu.lowerings,
    "choreo-optimize-cuda": Cuda.optimizations,
    "choreo-lower-cuda": Cuda.lowerings,
    "choreo-to-cuda": CHECK + Cuda.optimizations + Cuda.lowerings,
    "choreo-lower-mlir": Mlir.lowerings,
}

_CLASSES = {
    "form-groups": "common.form_groups:FormGroups",
    "guard-priming": "common.guard_priming:GuardPriming",
    "fuse-products": "optimize.fuse_products:FuseProducts",
    "merge-scales": "optimize.merge_scales:MergeScales",
    "lower-fragments": "cpu.lower_fragments:LowerFragments",
    "interleave-teams": "cpu.interleave_teams:InterleaveTeams",
    "canonicalize": "common.canonicalize:Canonicalize",
    "cse": "common.cse:Cse",
    "lower-shapes": "common.lower_shapes:LowerShapes",
    "map-levels": "common.map_levels:MapLevels",
    "mark-aliasing": "common.mark_aliasing:MarkAliasing",
    "promote-variables": "common.promote_variables:PromoteVariables",
    "resolve-with": "common.resolve_with:ResolveWith",
    "bound-products": "check.bound_products:BoundProducts",
    "check-barriers": "check.check_barriers:CheckBarriers",
    "check-events": "check.check_events:CheckEvents",
    "check-futures": "check.check_futures:CheckFutures",
    "check-initialized": "check.check_initialized:CheckInitialized",
    "check-overlap": "check.check_overlap:CheckOverlap",
    "check-races": "check.check_races:CheckRaces",
    "check-scratchpad": "check.check_scratchpad:CheckScratchpad",
    "drop-checks": "check.drop_checks:DropChecks",
    "hoist-checks": "check.hoist_checks:HoistChecks",
    "insert-checks": "check.insert_checks:InsertChecks",
    "settle-overflow": "check.settle_overflow:SettleOverflow",
    "build-rings": "optimize.build_rings:BuildRings",
    "elide-copies": "optimize.elide_copies:ElideCopies",
    "guard-arguments": "optimize.guard_arguments:GuardArguments",
    "hoist-invariants": "optimize.hoist_invariants:HoistInvariants",
    "pipeline-dma": "optimize.pipeline_dma:PipelineDma",
    "prune-guard": "optimize.prune_guard:PruneGuard",
    "relax-collectives": "optimize.relax_collectives:RelaxCollectives",
    "separate-updates": "optimize.separate_updates:SeparateUpdates",
    "settle-chunks": "optimize.settle_chunks:SettleChunks",
    "split-full-tiles": "optimize.split_full_tiles:SplitFullTiles",
    "transpose-tiles": "optimize.transpose_tiles:TransposeTiles",
    "unpipeline-loads": "optimize.unpipeline_loads:UnpipelineLoads",
    "legalize-dma": "legalize.legalize_dma:LegalizeDma",
    "legalize-views": "legalize.legalize_views:LegalizeViews",
    "lower-futures": "legalize.lower_futures:LowerFutures",
    "plan-buffers": "legalize.plan_buffers:PlanBuffers",
    "screen-for-mlir": "legalize.screen_for_mlir:ScreenForMlir",
    "split-barriers": "legalize.split_barriers:SplitBarriers",
    "batch-copies": "cpu.batch_copies:BatchCopies",
    "borrow-tiles": "cpu.borrow_tiles:BorrowTiles",
    "flatten-indices": "cpu.flatten_indices:FlattenIndices",
    "form-contractions": "cpu.form_contractions:FormContractions",
    "fuse-loops": "cpu.fuse_loops:FuseLoops",
    "interleave-sums": "cpu.interleave_sums:InterleaveSums",
    "jam-loops": "cpu.jam_loops:JamLoops",
    "map-threads": "cpu.map_threads:MapThreads",
    "narrow-loops": "cpu.narrow_loops:NarrowLoops",
    "pack-lanes": "cpu.pack_lanes:PackLanes",
    "peel-borders": "cpu.peel_borders:PeelBorders",
    "recognize-copies": "cpu.recognize_copies:RecognizeCopies",
    "recognize-extremes": "cpu.recognize_extremes:RecognizeExtremes",
    "report-loops": "cpu.report_loops:ReportLoops",
    "scalarize-tiles": "cpu.scalarize_tiles:ScalarizeTiles",
    "screen-hints": "cpu.screen_hints:ScreenHints",
    "serialize-regions": "cpu.serialize_regions:SerializeRegions",
    "speculate-loads": "cpu.speculate_loads:SpeculateLoads",
    "split-loops": "cpu.split_loops:SplitLoops",
    "spread-loops": "cpu.spread_loops:SpreadLoops",
    "stage-lanes": "cpu.stage_lanes:StageLanes",
    "stream-copies": "cpu.stream_copies:StreamCopies",
    "stream-rows": "cpu.stream_rows:StreamRows",
    "stream-stores": "cpu.stream_stores:StreamStores",
    "sweep-columns": "cpu.sweep_columns:SweepColumns",
    "tabulate-columns": "cpu.tabulate_columns:TabulateColumns",
    "unroll-loops": "cpu.unroll_loops:UnrollLoops",
    "vectorize": "cpu.vectorize:Vectorize",
    "widen-indices": "cpu.widen_indices:WidenIndices",
    "gpu-assign-threads": "gpu.assign_threads:GpuAssignThreads",
    "gpu-distribute-fragments": "gpu.distribute_fragments:GpuDistributeFragments",
    "gpu-choose-layouts": "gpu.choose_layouts:GpuChooseLayouts",
    "gpu-select-products": "gpu.select_products:GpuSelectProducts",
    "gpu-skip-zeros": "gpu.skip_zeros:GpuSkipZeros",
    "gpu-select-copies": "gpu.select_copies:GpuSelectCopies",
    "gpu-form-clusters": "gpu.form_clusters:GpuFormClusters",
    "gpu-widen-teams": "gpu.widen_teams:GpuWidenTeams",
    "gpu-narrow-teams": "gpu.narrow_teams:GpuNarrowTeams",
    "gpu-prune-barriers": "gpu.prune_barriers:GpuPruneBarriers",
    "gpu-schedule-products": "gpu.schedule_products:GpuScheduleProducts",
    "gpu-lower-teams": "gpu.lower_teams:GpuLowerTeams",
    "gpu-balance-registers": "gpu.balance_registers:GpuBalanceRegisters",
    "gpu-place-fences": "gpu.place_fences:GpuPlaceFences",
    "gpu-apply-layouts": "gpu.apply_layouts:GpuApplyLayouts",
    "gpu-choose-copies": "gpu.choose_copies:GpuChooseCopies",
    "gpu-admit-in-place": "gpu.admit_in_place:GpuAdmitInPlace",
    "gpu-arrange-tiles": "gpu.arrange_tiles:GpuArrangeTiles",
    "gpu-cache-rows": "gpu.cache_rows:GpuCacheRows",
    "gpu-collapse-loops": "gpu.collapse_loops:GpuCollapseLoops",
    "gpu-map-rows": "gpu.map_rows:GpuMapRows",
    "gpu-narrow-indices": "gpu.narrow_indices:GpuNarrowIndices",
    "gpu-order-axes": "gpu.order_axes:GpuOrderAxes",
    "gpu-tile-registers": "gpu.tile_registers:GpuTileRegisters",
    "gpu-tile-threads": "gpu.tile_threads:GpuTileThreads",
    "gpu-widen-accesses": "gpu.widen_accesses:GpuWidenAccesses",
    "gpu-elect": "gpu.elect:GpuElect",
    "gpu-launch": "gpu.launch:GpuLaunch",
    "gpu-map-blocks": "gpu.map_blocks:GpuMapBlocks",
    "gpu-mirror": "gpu.mirror:GpuMirror",
    "gpu-offload-statements": "gpu.offload_statements:GpuOffloadStatements",
    "gpu-offload-transfers": "gpu.offload_transfers:GpuOffloadTransfers",
    "gpu-place-barriers": "gpu.place_barriers:GpuPlaceBarriers",
    "gpu-plan-memory": "gpu.plan_memory:GpuPlanMemory",
    "gpu-privatize": "gpu.privatize:GpuPrivatize",
    "gpu-share-futures": "gpu.share_futures:GpuShareFutures",
    "gpu-sink-indices": "gpu.sink_indices:GpuSinkIndices",
    "gpu-size-buffers": "gpu.size_buffers:GpuSizeBuffers",
    "gpu-spread-loops": "gpu.spread_loops:GpuSpreadLoops",
    "gpu-stage-overlaps": "gpu.stage_overlaps:GpuStageOverlaps",
}


def load(short_name: str) -> "type[FunctionPass]":
    module, _, name = _CLASSES[short_name].partition(":")
    return getattr(import_module(f".{module}", __package__), name)


PASSES: "dict[str, Callable[[], type[FunctionPass]]]" = {
    f"choreo-{name}": partial(load, name) for name in _CLASSES
}
