"""The failure of a tool, as opposed to a fault in the user's program."""


class ToolError(Exception):
    """Has a one-line message. `output` is what a failed child process printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output

    def render(self, tool: str) -> str:
        """What to print. With no message, the output says it all."""
        return f"{self.output}{tool}: error: {self}\n" if str(self) else self.output
