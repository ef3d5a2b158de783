"""The failure of a tool, as opposed to a fault in the user's program."""


class ToolError(Exception):
    """Has a one-line message. `output` is what a failed child process printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
