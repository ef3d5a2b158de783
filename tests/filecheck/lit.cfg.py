import os
import sys

import lit.formats

config = globals()["config"]
config.name = "choreo"
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.test_source_root, "..", "..", "build", "lit")
config.test_format = lit.formats.ShTest()
config.suffixes = [".co", ".mlir", ".test"]
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
for name in ("HOME", "CXX", "CHOREO_CACHE_DIR", "XDG_CACHE_HOME"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

# Host text is left out of what is matched, as its comments speak of the ops.
config.substitutions += [
    ("%opt", "choreo-opt %s --no-print-debuginfo --remarks --verify-diagnostics"),
    ("%checked", "choreo-check,choreo-lower-shapes,choreo-canonicalize,choreo-cse"),
    ("%match", "grep -v choreo.host | filecheck %s"),
]
