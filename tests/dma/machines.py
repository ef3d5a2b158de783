"""Three unlike DMA machines."""

from pathlib import Path

from choreo.tools.machine_file import read_machine
from choreo.tools.options import Options

FILES = {path.stem: path for path in sorted(Path(__file__).with_name("limits").glob("*.toml"))}


def on(machine: str, options: Options = Options()) -> Options:  # noqa: B008
    return options._replace(target="dma", chip=read_machine(str(FILES[machine])))
