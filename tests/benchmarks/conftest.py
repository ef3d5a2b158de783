"""Makes `benchmarks` the checkout's package, and not the one of that name that xDSL installs."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_spec = spec_from_file_location("benchmarks", Path(__file__).parents[2] / "benchmarks/__init__.py")
sys.modules["benchmarks"] = module_from_spec(_spec)
