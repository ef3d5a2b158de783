"""The passes of the CUDA back end: `choreo-gpu-a` is the class `GpuA` in `a.py`."""

LOWER_CUDA: tuple[str, ...] = ()
