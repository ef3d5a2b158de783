from pathlib import Path

import pytest
from choreo import jit


@pytest.fixture(scope="module")
def kernels_path() -> Path:
    return Path(__file__).with_name("kernels.co")


@pytest.fixture(scope="module")
def k(kernels_path: Path) -> object:
    return jit.load(kernels_path)
