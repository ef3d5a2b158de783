"""What loading and calling kernels raise, besides `CompileError`."""


class CompileWarning(UserWarning):
    """The compiler's warnings and remarks about a file, as the command-line tools print them."""


class ArgumentError(TypeError, ValueError):
    """An argument does not suit its parameter, so nothing has run."""

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class KernelError(RuntimeError):
    """C++ that the kernel called has thrown an exception."""


class CheckError(KernelError):
    """A run-time check has failed. The text is `file:line:col: runtime error: ... [code]`."""

    @property
    def code(self) -> str:
        return str(self).rpartition("[")[2].removesuffix("]")


class TuningError(RuntimeError):
    """The tuner has found no candidate that it knows to be right."""


class Unsuitable(Exception):
    """Becomes an `ArgumentError`: the position of an array, and what is wrong with it."""

    def __init__(self, position: int, text: str) -> None:
        super().__init__(text)
        self.position = position
