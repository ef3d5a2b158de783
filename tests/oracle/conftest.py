from pathlib import Path

import pytest

from .launching import Launcher
from .needs import need


@pytest.fixture(scope="session")
def nvcc() -> Path:
    return need("nvcc")


@pytest.fixture(scope="session")
def launcher(nvcc: Path, tmp_path_factory: pytest.TempPathFactory) -> Launcher:
    return Launcher(tmp_path_factory.mktemp("launcher"))
