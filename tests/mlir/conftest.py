import pytest

from .lowering import need_tools


@pytest.fixture(autouse=True)
def _tools() -> None:
    need_tools()
