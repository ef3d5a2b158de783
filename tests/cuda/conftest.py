import pytest
from oracle.needs import need

from .emulation import Emulator


@pytest.fixture(scope="session")
def emulator(tmp_path_factory: pytest.TempPathFactory) -> Emulator:
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture(scope="session")
def nvcc() -> str:
    return str(need("nvcc"))
