"""From Choreo source to IR."""
