"""choreo.jit.autotune and `choreo tune`."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from choreo import jit
from choreo.jit.native import HOST
from choreo.jit.tuning.outputs import Tolerance
from choreo.jit.tuning.report import Failure, Progress
from choreo.jit.tuning.search import Search
from choreo.jit.tuning.snapshot import Arguments, Outline, Snapshot
from choreo.jit.tuning.space import Subject, candidates_in
from numpy.testing import assert_array_equal
from oracle.needs import need

from . import oracle_gpu

TUNABLE = Path(__file__).with_name("tunable.co")
SLOW, QUICK, WRONG, CRASHING, HANGING, THROWING, TIRING, REFUSED = *range(7), 100


def bump(x, step):
    x += step


def fates(report, name="WAY"):
    return {trial.candidate[name]: trial.status for trial in report.trials}


def tune(*words, cwd=None):
    command = [Path(sys.executable).with_name("choreo"), "tune", *words]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def test_the_fastest_right_candidate_wins_and_is_remembered(capsys):
    space = {"WAY": [WRONG, REFUSED, CRASHING, SLOW, QUICK]}
    tuned, x = jit.autotune(TUNABLE, "bump", space, reference=bump), np.arange(9, dtype=np.int32)
    tuned(x, step=3)
    assert_array_equal(x, np.arange(9) + 3)
    assert "building 0/5" in capsys.readouterr().err

    report = jit.autotune(TUNABLE, "bump", space, reference=bump).tune(x, step=3)
    assert report.remembered and report.best == {"WAY": QUICK} and not capsys.readouterr().err
    wanted = {QUICK: "ok", SLOW: "ok", WRONG: "wrong", REFUSED: "refused", CRASHING: "crashed"}
    assert fates(report) == wanted
    assert "wrong: `x` has 5 at [1], not 4; 8 of 9 elements differ" in str(report)
    assert "[out-of-bounds]" in str(report) and "crashed: Aborted" in str(report)


@pytest.mark.slow
def test_it_survives_hangs_exceptions_and_crashes_while_timing():
    space = {"WAY": [HANGING, THROWING, TIRING, SLOW]}
    tuned = jit.autotune(TUNABLE, "bump", space, reference=bump, timeout=2)
    report = tuned.tune(np.zeros(4, np.int32), 1)
    assert fates(report) == {
        SLOW: "ok",
        HANGING: "timed out",
        THROWING: "failed",
        TIRING: "crashed",
    }


@pytest.mark.slow
@pytest.mark.parametrize("reference", [lambda x, y: 2 * x, "plainly_doubled"])
def test_an_output_that_is_right_already_hides_no_mistake(reference):
    x = np.arange(1, 6, dtype=np.float32)
    tuned = jit.autotune(TUNABLE, "doubled", {"WAY": [WRONG, QUICK]}, reference=reference)
    assert fates(tuned.tune(x, 2 * x)) == {QUICK: "ok", WRONG: "wrong"}


@pytest.mark.slow
def test_no_winner_is_guessed():
    x = np.zeros(4, np.int32)
    with pytest.raises(jit.TuningError, match="WAY=1 disagrees with WAY=2: `x` has"):
        jit.autotune(TUNABLE, "bump", {"WAY": [WRONG, QUICK]})(x, 1)
    with pytest.raises(jit.TuningError, match="no candidate is right\nWAY=2  wrong"):
        jit.autotune(TUNABLE, "bump", {"WAY": [WRONG]}, reference=bump)(x, 1)
    assert not x.any()


@pytest.mark.slow
def test_what_starts_a_new_search(monkeypatch):
    def is_remembered(size, step, **options):
        tuned = jit.autotune(TUNABLE, "bump", {"WAY": [QUICK]}, **options)
        return tuned.tune(np.zeros(size, np.int32), step).remembered

    assert [is_remembered(*case) for case in ((2, 1), (2, 1), (3, 1), (2, 5))] == [0, 1, 0, 0]
    assert [is_remembered(2, step, key=lambda x, _: x.shape) for step in (1, 5)] == [0, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert not is_remembered(2, 1)


@pytest.mark.slow
def test_a_variant_for_strides_is_built_before_the_clock_starts(monkeypatch):
    x, y = np.arange(10, dtype=np.float32), np.zeros(10, np.float32)
    arguments = x[::-2], y[::2]
    kernel = jit.load(TUNABLE, defines={"WAY": QUICK}).doubled
    kernel.build_for(HOST, arguments, {})
    with monkeypatch.context() as patch:
        patch.delattr("choreo.jit.builds.cached_build")
        kernel(*arguments)
    y[:] = 0
    jit.autotune(TUNABLE, "doubled", {"WAY": [QUICK]}, reference=lambda x, y: 2 * x)(*arguments)
    assert_array_equal(y, [18, 0, 14, 0, 10, 0, 6, 0, 2, 0])


@pytest.mark.slow
def test_a_reference_gets_tensors():
    torch = pytest.importorskip("torch")
    x, y = torch.arange(1.0, 8), torch.zeros(7)
    space = {"WAY": [WRONG, QUICK]}
    jit.autotune(TUNABLE, "doubled", space, reference=lambda x, y: torch.add(x, x, out=y))(x, y)
    assert torch.equal(y, 2 * x)


@pytest.mark.slow
def test_each_of_several_results_is_compared(tmp_path):
    source = "__co__ auto f(f32 [N] x) { f32 [N] y; dma.copy x => y; return {y, N + WAY}; }"
    (path := tmp_path / "f.co").write_text(source)
    tuned = jit.autotune(path, "f", {"WAY": [1, 0]}, reference=lambda x: (x, len(x)))
    report = tuned.tune(np.arange(3, dtype=np.float32))
    assert report.best == {"WAY": 0} and report.trials[1].reason == "result 2 is 4, not 3"


TEMPLATE = """
#include "scale.co"
template <typename T, int TILE> __co__ auto scaled(T [N] x) {
  T [N] y;
  local T [TILE] tile;
  foreach s in [N / TILE] {
    dma.copy x.subspan(TILE).at(s) => tile;
    foreach i in [TILE] y.at(s * TILE + i) = scale(tile.at(i));
  }
  return y;
}
"""


@pytest.mark.slow
def test_templates_and_included_files(tmp_path):
    def tuned(space):
        return jit.autotune(path, "scaled", space, reference=lambda x: 3 * x)

    (path := tmp_path / "scaled.co").write_text(TEMPLATE)
    library = "template <typename U> __co_inline__ U scale(U v) { return FACTOR * v; }\n"
    (tmp_path / "scale.co").write_text(library)
    space, x = {"TILE": [0, 5, 4], "FACTOR": 3}, np.arange(1, 13, dtype=np.float64)
    assert_array_equal(tuned(space)(x), 3 * x)
    assert fates(tuned(space).tune(x), "TILE") == {4: "ok", 5: "wrong", 0: "refused"}
    with pytest.raises(jit.TuningError, match="`U` is another template's parameter"):
        tuned({"TILE": 4, "FACTOR": 3, "U": "f64"})(x)
    done = tune(path, "--try=TILE=4", "--try=FACTOR=3", "--arg=x=f64[12]")
    assert done.stdout.endswith("best: TILE=4 -DFACTOR=3\n"), done.stderr

    (tmp_path / "scale.co").write_text(library.replace("*", "+"))
    with pytest.raises(jit.TuningError, match="no candidate is right"):
        tuned(space)(x)


STAGED = """
__co__ auto staged(f32 [N] x) {
  f32 [N] y;
  parallel b by 2 : block foreach s in [N / TILE / 2] {
    tile = dma.copy x.subspan(TILE).at(b * (N / TILE / 2) + s) => shared;
    parallel t by 8 : thread foreach i in [TILE / 8]
      y.at((b * (N / TILE / 2) + s) * TILE + i * 8 + t) = 2 * tile.data.at(i * 8 + t);
  }
  return y;
}
"""


@pytest.mark.slow
def test_on_a_gpu(tmp_path, monkeypatch):
    need("nvcc")
    gpu, path = oracle_gpu.install(monkeypatch), tmp_path / "staged.co"
    path.write_text(STAGED)
    tensor, values = sys.modules["torch"].Tensor.of, np.arange(1, 129, dtype=np.float32)
    space = [{"TILE": 24}, {"TILE": 1 << 20}, {"TILE": 16, "stages": 2}]
    tuned = jit.autotune(
        path, "staged", space, reference=lambda x: tensor(2 * x.numpy()), shared_bytes=48 << 10
    )
    with gpu.new_stream():
        assert_array_equal(tuned(x := tensor(values)).numpy(), 2 * values)
        assert fates(tuned.tune(x), "TILE") == {16: "ok", 24: "wrong", 1 << 20: "refused"}
    done = tune(path, "--target=cuda", "--try=TILE=16", "--try=stages=2", "--shape=N=128")
    assert done.stdout.endswith("best: -DTILE=16 --pipeline=2\n"), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--try WAY", "--try takes NAME=VALUE"),
        ("--try stages=1", "stages must be 0, or from 2 to 8"),
        ("--try WAY=1", "name one with --function; the file has bump, doubled"),
        ("--try WAY=100 --function bump", "[out-of-bounds]"),
        ("--try WAY=1 --function bump", "with --shape N=SIZE"),
        ("--try WAY=1 --function bump --shape N=4", "as with --arg step=1"),
        ("--try WAY=1 --function doubled --shape N=4 --reference no.py:f", "no.py:f failed"),
    ],
)
def test_mistakes_on_the_command_line(words, message, tmp_path):
    done = tune(TUNABLE, *words.split(), cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_spaces():
    space = {"A": np.array([1, 2, 2]), "B": "f32", "C": range(2)}
    found = candidates_in(space, lambda each: each["A"] > each["C"])
    assert [(each["A"], each["C"]) for each in found] == [(1, 0), (2, 0), (2, 1)]
    for bad in ({"WAY": []}, {"a b": [1]}, {"stages": [9]}, {"WAY": [[1]]}, [3]):
        with pytest.raises((TypeError, ValueError)):
            jit.autotune(TUNABLE, "bump", bad)
    with pytest.warns(UserWarning, match="`WYA` is tuned, but tunable.co never uses it"):
        jit.autotune(TUNABLE, "bump", {"WYA": [1]})


def test_names_are_macros_template_values_or_options():
    source = b"// template <int PAD>\ntemplate <typename T, int TILE = 4> __co__ void f() {}"
    subject = Subject(source, "f.co", "f", {"defines": {"PAD": 0, "K": 1}})
    recipe = subject.recipe({"TILE": 8, "PAD": 2, "band": 4})
    assert recipe.template_values == {"TILE": 8}
    assert (recipe.settings["defines"], recipe.settings["band"]) == (("K=1", "PAD=2"), 4)


def test_copies_keep_strides_overlaps_and_alignment():
    base = np.arange(40, dtype=np.float32).reshape(5, 8)
    given = {0: base[::-1, 1::2], 1: base[2], "other": np.ones(3, ml_dtypes.bfloat16), 2: 1.5}
    copies = Arguments(Snapshot.of(Outline.of("f", given)), HOST)
    copies.restore([0, 1, "other"])
    for slot, original in given.items():
        assert_array_equal(copies.values[slot], original)
    copies.values[1][1] = -1
    assert (copies.values[0][2, 0], base[2, 1]) == (-1, 17)
    assert copies.values[0].strides == given[0].strides
    assert (copies.values[0].ctypes.data - given[0].ctypes.data) % 4096 == 0


@pytest.mark.parametrize(
    ("dtype", "got", "wanted", "is_right"),
    [
        ("f4", [1.00001, 1e-6, np.nan, np.inf], [1, 0, np.nan, np.inf], True),
        ("f4", [1.001], [1], False),
        ("f4", [np.nan], [1], False),
        ("f4", [0, 0], [1e-20, 2e-20], False),
        ("f4", [0, 1, 1e9], [1, 1, 1e9], False),
        ("f2", [1.004], [1], True),
        ("i8", [2**60], [2**60 + 1], False),
        ("f4", [1, 1], [1], False),
    ],
)
def test_default_tolerances(dtype, got, wanted, is_right):
    assert (not Tolerance().mismatch(np.array(got, dtype), np.array(wanted))) == is_right


def test_a_budget_is_kept_and_spent_near_the_leader():
    class Modelled(Search):
        def _build(self, trials):
            for trial in (each for each in trials if each.candidate["A"] == 0):
                trial.reject(Failure("refused", ""))

        def _race(self, trials):
            for trial in trials:
                trial.seconds = 1 + abs(trial.candidate["A"] - 7) + abs(trial.candidate["B"] - 2)

    search = Modelled(SimpleNamespace(verify=lambda _: None), 1, Progress("f", False))
    report = search.run(candidates_in({"A": range(12), "B": range(12)}, None), 24)
    assert report.best == {"A": 7, "B": 2}
    assert sum(trial.status == "ok" for trial in report.trials) == 24
