"""Printers from legalized IR to source code."""
