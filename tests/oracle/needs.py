"""For fixtures: a missing tool skips a test, but fails it in CI."""

import os
from pathlib import Path

import pytest

from .toolkit import MissingToolError, find_tool


def need(tool: str) -> Path:
    try:
        return find_tool(tool)
    except MissingToolError as error:
        if os.environ.get("CI"):
            pytest.fail(str(error))
        pytest.skip(f"{error}; this CUDA code was NOT tested")
