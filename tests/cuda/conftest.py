import shutil

import pytest

from .emulation import Emulator


@pytest.fixture(scope="session")
def emulator(tmp_path_factory: pytest.TempPathFactory) -> Emulator:
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture(scope="session")
def nvcc() -> str:
    return shutil.which("nvcc") or pytest.skip("nvcc is missing: the CUDA output was NOT compiled")
