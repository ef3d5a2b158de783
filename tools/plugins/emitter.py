"""xDSL's kind of target, which only writes a module out, as one of ours."""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target as XdslTarget

from ...targets.base import Target, Toolchain
from ...targets.cpu import Cpu


class Emitter(Target):
    """It gets the checked IR, and lowers nothing."""

    kind: type[XdslTarget]
    optimizations = lowerings = ()

    @property
    def toolchain(self) -> Toolchain:
        return Cpu().toolchain

    def has_lowered(self, function: object) -> bool:
        return False

    def print(self, module: ModuleOp) -> bytes:
        self.kind().emit(Context(), module, text := StringIO())
        return text.getvalue().encode(errors="surrogateescape")


def emitter_for(target: type[XdslTarget]) -> type[Target]:
    class Named(Emitter):
        kind = target
        name = title = target.name
        flag = f"--target={target.name}"

    return Named
