"""What a plug-in declares."""

from collections.abc import Callable, Iterable
from typing import Any

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.target import Target as XdslTarget

from ...targets.base import Target


class Plugin(Universe):
    """An xDSL `Universe` that can also put passes into the pipeline, as `--add-passes` does."""

    def __init__(
        self,
        *,
        dialects: Iterable[Dialect] = (),
        passes: Iterable[type[ModulePass]] = (),
        targets: Iterable[type[Target | XdslTarget]] = (),
        add_passes: Iterable[str] = (),
    ) -> None:
        super().__init__(
            all_dialects=_by_name(dialects),
            all_passes=_by_name(passes),
            all_targets=_by_name(targets),
        )
        self.add_passes = (add_passes,) if isinstance(add_passes, str) else tuple(add_passes)


def _by_name(items: Iterable[Any]) -> dict[str, Callable[[], Any]]:
    named: dict[str, Callable[[], Any]] = {}
    for item in items:
        if item.name in named:
            raise ValueError(f"the name '{item.name}' is used twice")
        named[item.name] = lambda item=item: item
    return named
