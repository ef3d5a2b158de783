"""What `choreo explain` says of tensor copies, products and rings."""

import json
import re
from pathlib import Path

import pytest
from checks.marks import functions_in
from choreo.tools.errors import ToolError
from choreo.tools.explain.command import explanation
from choreo.tools.options import Options
from explain.explaining import explain

TESTS = Path(__file__).parents[1]
GEMM, EARLY_RELEASE = (
    (TESTS / "programs" / "pipelines" / f"{kind}_ring_release_order.co").read_text()
    for kind in ("ok", "bug")
)
FAULTY = functions_in(TESTS / "rings" / "faulty.co")


def ring_of(page):
    (function,) = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    (ring,) = function["rings"]
    return ring


def test_the_figures_of_a_product():
    lines = {" ".join(line.split()) for line in explain(GEMM, "M=256,N=128,K=512").text.split("\n")}
    flops = 2 * 256 * 128 * 512
    moved = 2 * (2 * 256 * 512 + 2 * 128 * 512) + 4 * 256 * 128
    assert {
        "line 4 landed event 3 slots",
        "count 32",
        "bound to landed",
        "shape M = 64, N = 64, K = 16",
        f"products {flops / 1e6:.4g} MFLOPs",
        f"global {flops / moved:.1f} FLOPs per byte",
        "sa 48 KiB",
        "in all 72.05 KiB (73776 B), 32% of what a block may have on sm_90",
        "line 4 ring (landed, spent) proved for all sizes",
    } <= lines
    assert any(line.startswith("TMA at line 12") for line in lines)


def test_each_stage_is_filled_used_and_released_in_turn():
    ring = ring_of(explain(GEMM, "K=448").page)
    assert ring["teams"] == ["team (g=0, t=0)", "team g=1", "team g=2"]
    assert ring["stages"] == [f"{name}, stage {n}" for name in ("sa", "sb") for n in range(3)]
    bars = {(b["start"], b["end"], b["kind"]) for b in ring["bars"] if b["lane"] == "sb, stage 0"}
    starts, ends, kinds = zip(*sorted(bars), strict=True)
    assert kinds == ("fill", "use", "release") * 3
    assert all(end <= start for end, start in zip(ends, starts[1:], strict=False))


def test_the_failing_run_overlaps_a_filling_with_a_use():
    result = explain(EARLY_RELEASE)
    ring = ring_of(result.page)
    assert result.has_failed and not result.text
    fill, use = (b for b in ring["bars"] if b["is_faulty"] and b["lane"] == "sa, stage 0")
    assert fill["start"] < use["start"] < fill["end"]
    assert [text for _, text in ring["schedule"]] == re.findall(
        r"note: \d\. ([^;\n]*)", result.warnings
    )


@pytest.mark.parametrize(
    "name",
    ["barrier_in_the_cycle", "a_slot_runs_ahead", "global_read_too_early", "last_block_only"],
)
def test_the_fault_is_marked(name):
    assert any(bar["is_faulty"] for bar in ring_of(explain(FAULTY[name]).page)["bars"])


def test_without_a_page_or_with_another_error_nothing_is_explained():
    with pytest.raises(ToolError):
        explanation(EARLY_RELEASE.encode(), "k.co", Options(), [], with_page=False)
    with pytest.raises(ToolError):
        explain(FAULTY["a_future_is_not_bound"])
