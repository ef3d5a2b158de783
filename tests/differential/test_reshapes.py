"""`span_as` on a strided view whose shape is only known at run time."""

from itertools import product
from math import prod

from .compare import O0, O2, Batch
from .programs import Call, Memory, Program, Span

_SOURCE = """__co__ auto kernel(s32 [?, ?, ?] x, int a, int b, int c, int d, int e, int f) {
  v = x.view(a, b, c).span_as(d, e, f);
  s32 [d, e, f] y;
  foreach at in [d, e, f] y.at(at) = v.at(at);
  return y;
}
"""


def test_it_fails_only_where_no_strides_express_it() -> None:
    calls = []
    for old in product((1, 2, 3), (1, 2), (1, 2)):
        news = [new for new in product((1, 2, 3, 4, 6), repeat=3) if prod(new) == prod(old)]
        for new, (rows, columns) in product(news, product((0, 1), repeat=2)):
            shape = (old[0], old[1] + rows, old[2] + columns)
            memory = Memory("s32", list(range(prod(shape))))
            calls.append(Call("misfit", [memory], [Span(0, 0, shape), *old, *new]))
    batch = Batch()
    batch.add(Program(_SOURCE, calls, None), [O0, O2], [])
    assert not batch.run()
