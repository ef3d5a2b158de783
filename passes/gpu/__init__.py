"""The passes of the CUDA back end: `choreo-gpu-a` is the class `GpuA` in `a.py`."""

OPTIMIZE_CUDA = (
    "lower-shapes",
    "canonicalize",
    "guard-arguments",
    "cse",
    "gpu-map-blocks",
    "gpu-spread-loops",
    "hoist-invariants",
    "mark-aliasing",
    "prune-guard",
    "canonicalize",
)
_LEGALIZE = (
    "lower-shapes",
    "gpu-map-blocks",
    "gpu-stage-overlaps",
    "gpu-share-futures",
    "lower-futures",
    "split-barriers",
    "gpu-privatize",
    "legalize-views",
    "legalize-dma",
    "canonicalize",
    "cse",
)
BUILD_KERNELS = (
    "gpu-launch",
    "gpu-size-buffers",
    "gpu-elect",
    "gpu-plan-memory",
    "gpu-choose-copies",
    "gpu-place-barriers",
    "gpu-mirror",
    "plan-buffers",
)
"""All that may run on IR which has kernels already."""
LOWER_CUDA = _LEGALIZE + BUILD_KERNELS
