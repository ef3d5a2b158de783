"""The -W flags, the two formats of diagnostics, and `--stats`."""

import json
import re
from pathlib import Path

import pytest
from checks.marks import checked
from choreo.passes.analysis.run_time_checks import left_to_run_time, proved
from choreo.tools.commands.statistics import statistics
from choreo.tools.errors import ToolError
from choreo.tools.options import Options

from choreo_dialect.module import functions

MIXED = """__co__ void f(f32 [10] x, s32 [4] slots, f32 [4] y) {
  parallel p by 4 tile = dma.copy x.chunkat(p) => local;
  parallel p by 4 y.at(slots.at(p)) = p;
  parallel p by 4 x.at(0) = p;
}
"""
REMAINDER, POSSIBLE, RACE = "chunk-remainder", "possible-race", "data-race"


@pytest.mark.parametrize(
    ("flags", "errors", "warnings"),
    [
        ("", {RACE}, {REMAINDER}),
        ("all", {RACE}, {REMAINDER, POSSIBLE}),
        ("possible-race", {RACE}, {REMAINDER, POSSIBLE}),
        ("no-possible-race all", {RACE}, {REMAINDER}),
        ("no-chunk-remainder", {RACE}, set()),
        ("no-chunk-remainder chunk-remainder", {RACE}, {REMAINDER}),
        ("error", {RACE, REMAINDER}, set()),
        ("error no-error", {RACE}, {REMAINDER}),
        ("all error no-error=chunk-remainder", {RACE, POSSIBLE}, {REMAINDER}),
        ("error=possible-race", {RACE, POSSIBLE}, {REMAINDER}),
        ("no-data-race", {RACE}, {REMAINDER}),
        ("no-error=data-race", set(), {REMAINDER, RACE}),
        ("error no-error=data-race", {REMAINDER}, {RACE}),
        ("no-error=data-race no-data-race", set(), {REMAINDER}),
    ],
)
def test_warning_flags(flags, errors, warnings):
    reported = checked(MIXED, Options(warnings=tuple(flags.split()))).diagnostics.reported
    assert {d.code for d in reported if d.severity == "error"} == errors
    assert {d.code for d in reported if d.severity == "warning"} == warnings


def test_an_unknown_warning_is_refused():
    with pytest.raises(ToolError, match="unknown warning option '-Wno-such'"):
        checked(MIXED, Options(warnings=("no-such",)))


def test_a_warning_that_is_off_is_not_checked_at_run_time():
    source = "__co__ void f(f32 [N] x) { parallel p by 4 t = dma.copy x.chunkat(p) => local; }"
    on, off = (checked(source, Options(warnings=w)) for w in ((), ("no-chunk-remainder",)))
    assert REMAINDER in statistics(on.module)
    assert REMAINDER not in statistics(off.module)


def test_text_has_the_line_a_caret_and_notes():
    source = "__co__ void f(f32 [4] x) {\n\t/* 宽 */ x.at(4) = 0;\n}\n"
    assert checked(source).report().split("\n") == [
        "case.co:2:12: error: index 4 is outside `x`, whose shape is [4] [out-of-bounds]",
        "\t/* 宽 */ x.at(4) = 0;",
        "\t         ~~^~~~~",
        "case.co:1:15: note: `x` is declared here",
        "__co__ void f(f32 [4] x) {",
        "              ^~~~~~~~~",
        "",
    ]


def test_json_has_the_same_facts():
    warning, error = json.loads(checked(MIXED, Options(diagnostics_format="json")).report())
    assert (warning["severity"], warning["code"], warning["line"]) == ("warning", REMAINDER, 2)
    place = {"file": "case.co", "line": 4, "column": 21}
    assert error == {
        **place,
        "severity": "error",
        "code": RACE,
        "message": "threads p=0 and p=1 both write x[0]",
        "notes": [{**place, "message": f"thread p={p} writes it here"} for p in (0, 1)],
    }


def test_one_error_names_each_copy_that_it_disturbs():
    source = """__co__ void f(f32 [4] x, f32 [4] y, f32 [4] z) {
      a = dma.copy.async x => y;
      b = dma.copy.async x => z;
      x.at(0) = 0;
      wait a, b;
    }"""
    (error,) = checked(source).diagnostics.reported
    assert [note.location.line for note in error.notes] == [2, 3]


def test_statistics_say_where_each_check_is():
    source = """__co__ void f(s32 [8] ids, f32 [N] x, int n) {
      x.at(n) = 0;
      x.at(ids.at(0)) = 0;
      foreach i in [8] x.at(ids.at(i)) = 0;
    }"""
    summary, *lines = statistics(checked(source).module).splitlines()
    assert summary.endswith("3 left to run time, 2 argument extents checked")
    places = [re.fullmatch(r"  case.co:(\d):\d+: checked (.*) \[out-of-bounds]", x) for x in lines]
    assert [m.groups() for m in places] == [("2", "on entry"), ("3", "once"), ("4", "in a loop")]


def test_nearly_every_obligation_of_the_examples_is_proved():
    examples = (Path(__file__).parents[2] / "examples").glob("*.co")
    found = [f for path in examples for f in functions(checked(path.read_text()).module)]
    left = sum(check.place != "argument" for f in found for check in left_to_run_time(f))
    done = sum(map(proved, found))
    assert done > 100 and done >= 0.98 * (done + left)
