import os
import sys

import lit.formats
from choreo.passes.registry import PIPELINES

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

# `%hopper(gpu-elect)` prints the IR after the pipeline for sm_90, cut off after that pass.
to_cuda = "choreo-opt %s --no-print-debuginfo --target cuda --arch sm_90 -p choreo-check"
to_cuda += ",choreo-optimize-cuda"
for name in PIPELINES["choreo-lower-cuda"]:
    to_cuda += f",choreo-{name}" + "{defer=true}" * (name == "lower-futures")
    config.substitutions.append((rf"%hopper\({name}\)", to_cuda))

# `%dma(dma-describe) %planes` does so for one of the DMA machines, after the remarks.
to_dma = "choreo-opt %s --no-print-debuginfo --remarks -p choreo-check"
for name in PIPELINES["choreo-lower-dma"]:
    to_dma += f",choreo-{name}" + "{defer=true}" * (name == "lower-futures")
    config.substitutions.append((rf"%dma\({name}\)", to_dma))
for name in ("rows", "planes", "cubes"):
    machine = os.path.join(config.test_source_root, "..", "dma", "limits", f"{name}.toml")
    config.substitutions.append((f"%{name}", f"--machine={machine} 2>&1"))
