"""Upstream MLIR as text: `func`, `scf`, `arith`, `math` and `memref`."""
