"""From the syntax tree to IR: name resolution, types and shape inference.

Each family of constructs is a `Part`, which names the other parts that it uses. All share the
function's `Context`. `elaborator` puts them together.
"""
