"""Teams and events: what a ring computes, and what each way of breaking it is called."""

import pytest

from .running import result, run

RING = """__co__ void f(f16 [128, K] a, f16 [8, K] b, f32 [128, 8] c, int rounds) {
  parallel by 1 : block {
    shared event landed[2], spent[2];
    shared f16 [128, 16] sa[2];
    shared f16 [8, 16] sb[2];
    foreach round in [rounds] parallel g by 3 : group-4, t by 128 : thread {
      inthreads.async (g == 0 && t == 0) foreach k in [K / 16] {
        wait spent[k % 2];
        tma.copy.async<landed[k % 2]> a.subspan(128, 16).at(0, k) => sa[k % 2];
        tma.copy.async<landed[k % 2]> b.subspan(8, 16).at(0, k) => sb[k % 2];
        trigger landed[k % 2];
      }
      inthreads.async (g > 0) {
        acc = mma.fill.f32 0;
        if (round == 0) trigger spent;
        foreach n in [K / 16] {
          wait landed[n % 2];
          mma.row.row acc, sa[n % 2].subspan(64, 16).at(g - 1, 0), sb[n % 2];
          trigger spent[n % 2];
        }
        mma.store acc, c.subspan(64, 8).at(g - 1, 0);
      }
    }
  }
}"""
_DEPTH = 80
_ARGUMENTS = {"K": _DEPTH, "a": [1] * 128 * _DEPTH, "b": [*range(_DEPTH)] * 8, "rounds": 2}
_PRODUCT = [sum(range(_DEPTH))] * 128 * 8
_MULTIPLY = "mma.row.row acc"
_RELEASE = "trigger spent[n % 2];"


def changed(*replacements: tuple[str, str]) -> str:
    source = RING
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(
    "replacements",
    [
        [],
        [(" && t == 0", "")],
        [(" && t == 0", ""), (", t by 128 : thread", "")],
        [("spent[2];", "spent[2] = ready;"), ("if (round == 0) trigger spent;", "")],
        [
            ("wait landed[n % 2]", "wait landed.at(n)"),
            ("wait spent[k % 2]", "wait spent.at(k % 4)"),
        ],
        [("landed[2], spent", "landed[2]; shared event<256> spent")],
        [("if (round == 0) trigger spent;", ""), ("spent[2];", "spent[2]; trigger spent;")],
        [(_MULTIPLY, "p = mma.row.row.async acc"), (_RELEASE, f"wait p; {_RELEASE}")],
        [
            ("trigger landed[k % 2];", "trigger landed[k % 2] after f;"),
            ("tma.copy.async<landed[k % 2]> b", "f = dma.copy.async b"),
        ],
    ],
)
def test_a_ring_multiplies(replacements: list[tuple[str, str]], checked: bool) -> None:
    seed = len(str(replacements))
    assert result(changed(*replacements), "c", seed=seed, checked=checked, **_ARGUMENTS) == _PRODUCT


@pytest.mark.parametrize(
    ("code", "lines", "replacements"),
    [
        ("deadlock", {8, 17}, [("if (round == 0) trigger spent;", "")]),
        ("deadlock", {8, 17}, [(_RELEASE, "")]),
        ("deadlock", {8, 17}, [(_RELEASE, "if (t > 0) trigger spent[n % 2];")]),
        ("read-before-full", {9, 18}, [("sa[n % 2]", "sa[(n + 1) % 2]")]),
        (
            "read-before-full",
            {9, 10, 18},
            [("wait landed[n % 2];", ""), (_RELEASE, f"wait landed[n % 2]; {_RELEASE}")],
        ),
        (
            "write-before-release",
            {9, 10, 18},
            [(_RELEASE, ""), (_MULTIPLY, f"{_RELEASE} {_MULTIPLY}")],
        ),
        (
            "write-before-release",
            {9, 10, 18},
            [
                (
                    "if (round == 0) trigger spent;",
                    "if (round == 0) trigger spent; if (round == 0) trigger spent;",
                )
            ],
        ),
        (
            "mma-in-flight",
            {9, 10, 18, 19},
            [(_MULTIPLY, "p = mma.row.row.async acc"), (_RELEASE, f"{_RELEASE} wait p;")],
        ),
        (
            "mma-in-flight",
            {18, 19},
            [(_MULTIPLY, "p = mma.row.row.async acc"), (_RELEASE, f"acc += 1; wait p; {_RELEASE}")],
        ),
        ("data-race", {21}, [("8).at(g - 1, 0)", "8).at(g / 3, 0)"), ("fill.f32 0", "fill.f32 g")]),
    ],
)
def test_a_broken_ring_has_one_fault_in_every_order(
    code: str, lines: set[int], replacements: list[tuple[str, str]]
) -> None:
    for seed in range(3):
        ran = run(changed(*replacements), seed=seed, **_ARGUMENTS)
        assert (ran.code, ran.lines) == (code, lines)


def test_a_deadlock_names_each_team_and_slot() -> None:
    fault = run(changed(("if (round == 0) trigger spent;", "")), **_ARGUMENTS).outcome.fault
    assert "the team on line 7 waits for generation 0 of `spent[0]`" in fault.message
    assert "the team on line 13 waits for generation 0 of `landed[0]`" in fault.message
    assert fault.is_cycle


def test_a_wait_that_outlasts_its_triggerer_is_no_cycle() -> None:
    ran = run(changed(("n in [K / 16]", "n in [K / 16 + 1]")), **_ARGUMENTS)
    assert (ran.code, ran.lines, ran.outcome.fault.is_cycle) == ("deadlock", {17}, False)


def test_repeated_priming_is_skipped() -> None:
    ran = run(changed(("if (round == 0) ", "")), **_ARGUMENTS)
    assert (ran.code, ran.buffers["c"]) == (None, _PRODUCT)
    assert {warning.code for warning in ran.outcome.warnings} == {"repeated-priming"}


def block(body: str) -> str:
    return f"""__co__ void f(s32 [8] x, s32 [8] y) {{ parallel by 1 : block {{
    shared event e, ring[2]; shared s32 [8] s; {body} }} }}"""


def teams(first: str, second: str, rest: str = "") -> str:
    return f"""parallel t by 8 : thread {{
    inthreads.async (t < 4) {{ {first} }} inthreads.async (t >= 4) {{ {second} }} {rest} }}"""


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("event-mismatch", teams("trigger e; trigger e;", "wait e;")),
        ("event-mismatch", teams("dma.copy.async<e> x => s; trigger e;", "")),
        ("event-mismatch", teams("dma.copy.async<e> x => s;", "")),
        ("event-mismatch", teams("dma.copy.async<e> x => s;", "trigger e; wait e;")),
        (
            "event-mismatch",
            teams("trigger e; wait ring[0]; trigger e;", "trigger ring[0]; wait e;"),
        ),
        ("deadlock", teams("wait e;", "")),
        ("deadlock", teams("if (x.at(t) > 0) trigger e;", "wait e;")),
        ("deadlock", teams("trigger ring[0];", "wait ring.at(2);")),
        ("deadlock", teams("wait e;", "", "sync.shared; trigger e;")),
        ("read-before-full", teams("trigger e; s.at(t) = 1;", "wait e; y.at(t) = s.at(t - 4);")),
        (
            "read-before-full",
            teams("dma.copy.async<e> x => s; y.at(t) = s.at(t); trigger e;", "wait e;"),
        ),
        ("use-before-wait", teams("f = dma.copy.async x => s; y.at(t) = s.at(t); wait f;", "")),
        ("double-wait", teams("f = dma.copy.async x => s; trigger e after f; wait f;", "wait e;")),
        ("data-race", teams("trigger e; y.at(t) = 1;", "wait e; y.at(t) = y.at(t - 4);")),
        ("data-race", teams("trigger e;", "wait e; y.at(0) += 1;")),
        ("out-of-bounds", teams("trigger ring[t];", "")),
        ("divergent-barrier", teams("sync.shared;", "")),
    ],
)
def test_faults_of_events(code: str, body: str) -> None:
    assert {run(block(body), seed=seed).code for seed in range(4)} == {code}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (teams("wait e; y.at(t) = s.at(t + 4);", "s.at(t) = t; trigger e;"), [4, 5, 6, 7]),
        (
            teams(
                "wait ring[t / 2]; y.at(t) = s.at(4 + t);", "s.at(t) = t; trigger ring[t / 2 - 2];"
            ),
            [4, 5, 6, 7],
        ),
        (teams("wait e; y.at(t) = s.at(t);", "dma.copy.async<e> x => s; trigger e;"), [9, 8, 7, 6]),
        (
            teams("s.at(t) = t; inthreads (t < 2) {} y.at(t) = s.at(3 - t); trigger e;", "wait e;"),
            [3, 2, 1, 0],
        ),
        (
            teams("wait e; y.at(t) = 1;", "wait ring[0]; dma.copy x => s; trigger e;", "").replace(
                "parallel", "trigger ring; parallel"
            ),
            [1] * 4,
        ),
        (
            f"{teams('dma.copy.async<e> x => s; trigger e;', '')} wait e; y.at(0) = s.at(7);",
            [2, 0, 0, 0],
        ),
        (
            teams("trigger e;", "wait e;")
            + teams("s.at(t) = 5; trigger e;", "wait e; y.at(t - 4) = s.at(0);"),
            [5] * 4,
        ),
        ("trigger ring[0]; trigger ring[0];" + teams("wait ring.at(2); y.at(t) = 1;", ""), [1] * 4),
        (teams("trigger e; trigger e; y.at(t) = 2;", ""), [2] * 4),
        (
            "parallel t by 4 : thread { event<4> all; s.at(t) = t;"
            " trigger all; wait all; y.at(t) = s.at(3 - t); }",
            [3, 2, 1, 0],
        ),
    ],
)
def test_events_order_what_they_should(body: str, expected: list[int]) -> None:
    for seed in range(4):
        assert result(block(body), "y", seed=seed, x=range(9, 1, -1))[:4] == expected


@pytest.mark.parametrize(
    ("condition", "source", "copies"),
    [("t < 3", "0", 1), ("g > 0", "0", 1), ("g > 0", "g", 2), ("g > 0 && t < 2", "g * 4 + t", 4)],
)
def test_a_copy_runs_once_for_each_party(condition: str, source: str, copies: int) -> None:
    """The copy moves elements down by one, so a second run would move them on."""
    text = f"""__co__ void f(s32 [12, 1] x, s32 [12, 1] y) {{
      parallel g by 3 : group, t by 4 : thread inthreads.async ({condition}) {{
        moved = dma.copy x.subspan(1, 1).at({source}, 0) => shared;
        dma.copy y.subspan(1, 1).at({source}, 0) => x.subspan(1, 1).at({source}, 0);
        dma.copy moved.data => y.subspan(1, 1).at({source}, 0);
      }} }}"""
    assert sum(result(text, "y", x=[1] * 12)) == copies


def test_a_team_meets_without_those_who_have_not_yet_declined() -> None:
    body = """parallel t by 8 : thread {
      int role = x.at(t);
      inthreads.async (role == 0) { wait e; y.at(t) = s.at(t); }
      inthreads.async (role == 1) { dma.copy x => s; if (t == 7) trigger e; }
    }"""
    assert result(block(body), "y", x=[0, 1] * 4) == [0] * 8


def test_teams_may_share_the_declaration_of_a_counter() -> None:
    shared = changed(
        ("      inthreads.async (g == 0", "      mutable int o = 0; inthreads.async (g == 0"),
        ("wait spent[k % 2]", "wait spent.at(o++)"),
        ("wait landed[n % 2]", "wait landed.at(o)"),
        ("sb[n % 2];", "sb[o++ % 2];"),
    )
    assert result(shared, "c", **_ARGUMENTS) == _PRODUCT


def test_seeds_vary_the_order_of_teams() -> None:
    source = block(teams("if (t == 0) print(1);", "if (t == 4) print(2);"))
    assert {run(source, seed=seed).outcome.output for seed in range(12)} == {b"12", b"21"}
