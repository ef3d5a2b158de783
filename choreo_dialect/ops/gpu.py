"""The ops that only the CUDA back end makes."""

from .base import ChoreoOp

GPU_OPS: tuple[type[ChoreoOp], ...] = ()
