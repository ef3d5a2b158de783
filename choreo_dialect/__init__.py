"""The Choreo dialect: `ops`, `types`, their meaning as integer `algebra`, and `diagnostics`.

This module imports none of them, so that tools which only need diagnostics start without xDSL.
"""
