import os
import tempfile

import lit.formats

config = globals()["config"]
config.name = "choreo-npu"
config.test_format = lit.formats.ShTest()
config.suffixes = [".co", ".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = tempfile.mkdtemp(prefix="choreo-npu-")
for name in ("HOME", "PYTHONPATH", "CXX", "CHOREO_CACHE_DIR"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
