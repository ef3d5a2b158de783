"""Calling kernels from Python."""
