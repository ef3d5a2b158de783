"""Calibration on code that we did not write: Triton's products are exact, and damage shows."""

import json
import re
from subprocess import CompletedProcess

import ml_dtypes
import numpy as np
import pytest

from .build import HERE
from .launching import Argument, Launcher, TensorMap, fault_of

_FOLDER = HERE / "triton_products"
_TYPES = {
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
    "fp32": np.float32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "i8": np.int8,
    "i32": np.int32,
}
_SEEDS = range(4)


class Product:
    def __init__(self, name: str) -> None:
        self.ptx = (_FOLDER / f"{name}.ptx").read_text()
        self.facts = json.loads(self.ptx.partition("\n")[0].removeprefix("//"))

    def damaged(self, pattern: str, replacement: str = "") -> "Product":
        self.ptx, count = re.subn(pattern, replacement, self.ptx)
        assert count, pattern
        return self

    def run(self, launcher: Launcher, seed: int) -> tuple[CompletedProcess[str], int]:
        """Also counts the wrong elements. Tensor maps get ragged edges in all three dimensions."""
        facts, tile = self.facts, self.facts["tile"]
        m, n, k = 2 * tile[0], 2 * tile[1], 7 * tile[2]
        if facts["maps"]:
            m, n, k = m - 8, n - 8, k - 16 // np.dtype(_TYPES[facts["element"]]).itemsize
        random = np.random.default_rng(seed)
        a, b = random.integers(-3, 4, (m, k)), random.integers(-3, 4, (n, k))
        c = np.zeros((m, n), _TYPES[facts["sum"]])
        factors = [
            np.ascontiguousarray(matrix if major == "k" else matrix.T).astype(
                _TYPES[facts["element"]]
            )
            for matrix, major in zip((a, b), facts["majors"], strict=True)
        ]
        ran = launcher.launch(
            self.ptx,
            [*self._arguments([*factors, c]), k, 0, 0],  # Triton adds two unused pointers.
            blocks=(2, 2),
            threads=32 * facts["warps"],
            shared=facts["shared"],
            seed=seed,
        )
        return ran, np.count_nonzero(c != (1 + facts["doubles_a"]) * a @ b.T)

    def _arguments(self, arrays: list[np.ndarray]) -> list[Argument]:
        if not self.facts["maps"]:
            return [*arrays]
        return [
            argument
            for array, layout in zip(arrays, self.facts["maps"], strict=True)
            for argument in (TensorMap(array, **layout), *array.shape, array.shape[1], 1)
        ]


@pytest.mark.parametrize("name", sorted(path.stem for path in _FOLDER.glob("*.ptx")))
def test_product_is_exact(name: str, launcher: Launcher) -> None:
    for seed in _SEEDS:
        ran, wrong = Product(name).run(launcher, seed)
        assert (ran.returncode, ran.stderr, wrong) == (0, "", 0)


_TRY_WAIT = r"(mbarrier\.try_wait\S* complete, \[\S*\]), (%r\d+);"
_DAMAGE = {
    "no wait for a load": (_TRY_WAIT, "mov.pred complete, 1;", "still being written"),
    "no wait for a product": (r"wgmma\.wait_group\S* 1;", "", "still being read"),
    "one more product in flight": (r"(wgmma\.wait_group\S*) 1;", r"\1 2;", "still being read"),
    "no last wait": (r"wgmma\.wait_group\S* 0;", "", "accumulator whose wgmma is in flight"),
    "no wait for the store": (r"cp\.async\.bulk\.wait_group.*", "", "bulk copy outstanding"),
    "no proxy fence": (r"fence\.proxy\.async.*", "", "missing fence.proxy.async"),
    "no barrier": (r"bar\.sync 0;", "", "oracle: error"),
    "the other phase": (
        _TRY_WAIT,
        r".reg .b32 other; xor.b32 other, \2, 1; \1, other;",
        "still being written|deadlock",
    ),
    "a phase that never changes": (_TRY_WAIT, r"\1, 0;", "still being written|deadlock"),
    "too many bytes": (r"(expect_tx.*), \d+;", r"\1, 99999;", "deadlock"),
}


@pytest.mark.parametrize("damage", _DAMAGE)
@pytest.mark.parametrize("seed", [0, 2])
def test_damage_is_a_fault(damage: str, seed: int, launcher: Launcher) -> None:
    pattern, replacement, message = _DAMAGE[damage]
    ran, _ = Product("bf16_swizzle128").damaged(pattern, replacement).run(launcher, seed)
    assert re.search(message, fault_of(ran)), ran.stderr


def test_no_wait_for_cp_async_is_a_fault(launcher: Launcher) -> None:
    ran, _ = Product("mma_sync_s8_sm80").damaged(r"cp\.async\.wait_group.*").run(launcher, 0)
    assert "still being written" in fault_of(ran)


@pytest.mark.parametrize("tensor", range(3))
def test_a_wrong_swizzle_in_a_map_spoils_the_result(tensor: int, launcher: Launcher) -> None:
    product = Product("bf16_swizzle128")
    product.facts["maps"][tensor]["swizzle"] = 0
    ran, wrong = product.run(launcher, 0)
    assert ran.returncode == 0 and wrong > 1000


def test_a_wrong_swizzle_in_a_descriptor_spoils_the_result(launcher: Launcher) -> None:
    product = Product("bf16_swizzle128")
    (descriptor,) = set(re.findall(r"or\.b64 .*, (\d{19});", product.ptx))
    ran, wrong = product.damaged(descriptor, str(int(descriptor) ^ 3 << 62)).run(launcher, 0)
    assert ran.returncode == 0 and wrong > 1000
