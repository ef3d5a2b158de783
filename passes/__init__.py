"""Analyses, checks and rewrites of Choreo IR."""
