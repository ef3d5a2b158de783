"""The command-line tools. The rest of `choreo.tools` also serves `choreo.jit`."""
