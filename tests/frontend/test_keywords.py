"""The accelerator language reserves no word."""

import pytest
from choreo.frontend.importer import import_choreo

from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.module import functions

WORDS = [
    *("mma", "tma", "event", "trigger", "frag", "apply", "copy", "reduce_max", "ready", "stream"),
    *("cluster", "f8", "f8_e4m3", "tf32", "min", "max", "schedule", "s4"),
]
PROGRAMS = [
    "void f(f32 [4] @) { @.at(0) = |@| + @.span(0); g = dma.copy @.subspan(2) => local; }",
    "void f(f32 [@, @] x) { foreach i in @ x.at(i, 0) = (@) - 1; if (@) x.at(0, 0) = 1; }",
    "void f(f32 [4] x) { f32 [4] @[2]; foreach i in 4 @[0].at(i) = 0; dma.copy @[0] => x; }",
    "int f() { mutable @ = 3; @ += 1; @++; if (@ < 2) @ = 1; return @; }",
    "int f() { @ = {2, 3}; s : @ [(1), (0)]; call k<@(0)>(@(1)); return s(0); }",
    "int f() { @ : [2, 3]; mutable n = 0; foreach i in @ [[@(0)]] n += 1; return n; }",
    "void f(f32 [4] x) { @ = dma.copy.async x => local; wait @; call k(@.data); }",
    "void f(f32 [4] x) { parallel @ by 4 x.at(@) = 0; with @ in 4 foreach @ x.at(@) = 1; }",
]


def imported(text: str) -> str:
    diagnostics = Diagnostics()
    (function,) = functions(import_choreo(f"__co__ {text}".encode(), "f.co", {}, diagnostics))
    assert diagnostics.render() == ""
    return " ".join(op.name for op in function.walk())


@pytest.mark.parametrize("word", WORDS)
def test_each_word_is_an_ordinary_name(word):
    for program in PROGRAMS:
        assert imported(program.replace("@", word)) == imported(program.replace("@", "plain"))


@pytest.mark.parametrize("type", ["f8", "f8_e4m3", "f8_e5m2", "tf32"])
def test_the_new_types_stand_wherever_f16_does(type):
    program = """@ [4] f(@ [4] x, global @ mdspan<1> y, @ v) {
      @ [x.span] z; shared @ [4] s; @ a = v; mutable @ b; @ mdspan[2] m;
      z.at(0) = __to<@>(a) + @(b) + (@)v + |@|;
      call k<@, 1>();
      return z;
    }"""
    assert imported(program.replace("@", type))


def test_a_word_may_be_a_keyword_and_a_name_in_one_function():
    assert imported(
        """void f(f16 [64, 16] mma, f32 [64, 64] tma) { parallel by 1 : group-4 {
          event event, ready = ready; trigger = 1; f8 f8 = trigger;
          frag = mma.fill f8; mma.row.row frag, mma, mma; mma.store frag, tma;
          trigger event; wait ready;
        } }"""
    )
