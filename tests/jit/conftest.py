from pathlib import Path

import pytest
from choreo import jit
from jit.caching import own_cache  # noqa: F401


@pytest.fixture(scope="module")
def kernels_path() -> Path:
    return Path(__file__).with_name("kernels.co")


@pytest.fixture(scope="module")
def k(kernels_path: Path) -> object:
    return jit.load(kernels_path)
