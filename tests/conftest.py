import os
from pathlib import Path

# Tests share precompiled headers with each other, and leave the user's own cache alone.
os.environ.setdefault("CHOREO_CACHE_DIR", str(Path(__file__).parent.parent / "build" / "cache"))
