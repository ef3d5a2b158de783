"""Optimisations of data movement, for every target."""
