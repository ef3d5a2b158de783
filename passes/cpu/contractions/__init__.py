"""The parts of `choreo-form-contractions`.

`updates` finds `sum += a * b`. For a `nest` of loops around it, `operands` follows the factors back
through staged tiles, `space` makes axes of the loops, and `results` follows the sums forward.
`plan` decides where the sums are computed, and `rewrite` changes the IR. Sums that have more to
come, and `computed` factors, go through scratch memory in `blocks`.
"""
