"""A Choreo plug-in for an imaginary chip."""

from choreo.targets import Cpu
from choreo.tools.plugins import Plugin

from .dialect import NPU
from .select import Select


class Npu(Cpu):
    """Its core runs C++, so it inherits the CPU's passes, printer and compiler."""

    name = "npu"
    title = "the NPU"


# Selection precedes the checks, so that they prove the op's obligation.
PLUGIN = Plugin(
    dialects=[NPU],
    passes=[Select],
    targets=[Npu],
    add_passes=["npu-select before choreo-check for npu"],
)
