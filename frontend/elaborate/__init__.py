"""From the syntax tree to IR: name resolution, types and shape inference.

Each module adds one family of constructs to the function builder, on top of the one before:
`context`, `scalars`, `shapes`, `views`, `calls`, `expressions`, `declarations`, `transfers`,
`loops`, `statements`, `functions`.
"""
