"""The passes that `--add-passes` and plug-ins put into the pipeline."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .errors import ToolError
from .options import Options
from .pass_pipeline import parse_items, unknown_pass

STAGES = ("choreo-check", "choreo-optimize", "choreo-tune", "choreo-lower")
_FORM = re.compile(r"(.*?)(?:\s+(before|after)\s+([\w-]+))?(?:\s+for\s+([\w-]+))?", re.DOTALL)


class Addition(NamedTuple):
    """As text, it is an entry of a pipeline."""

    passes: str
    side: str
    anchor: str
    """A stage, or a pass."""
    is_required: bool = False
    """Whether it is an error if the anchor is not in the pipeline."""

    def __str__(self) -> str:
        return f"{self.passes} {self.side} {self.anchor}"

    @property
    def mark(self) -> str:
        """What a function records, so that IR which is saved and resumed does not get it twice."""
        return "added_" + re.sub(r"[^A-Za-z0-9]+", "_", str(self))


def addition_in(entry: str) -> Addition | None:
    found = _FORM.fullmatch(entry)
    return Addition(found[1], found[2], found[3]) if found and found[2] else None


def additions(options: Options) -> list[Addition]:
    """Those for the target of `options`: first the plug-ins', then those of the flags."""
    catalog, chosen = options.catalog, dict[str, Addition]()
    for text in (*catalog.added_passes, *options.add_passes):
        found = _FORM.fullmatch(text.strip())
        assert found
        passes, side, anchor, target = found.groups()
        # `choreo-lower-cpu` is what choreo-opt calls the stage `choreo-lower` of one target.
        stage, _, suffix = (anchor := anchor or STAGES[0]).rpartition("-")
        if stage in STAGES and suffix in catalog.targets.makers:
            anchor, target = stage, target or suffix
        for name in (item.spec.name for item in parse_items(passes)):
            if name not in catalog.passes.owners:
                raise unknown_pass(name, catalog)
        if anchor not in (*STAGES, *catalog.passes.makers):
            raise unknown_pass(anchor, catalog)
        if not target or issubclass(options.target_class, catalog.target(target)):
            addition = Addition(passes, side or "after", anchor, text in options.add_passes)
            chosen[str(addition)] = addition
    return list(chosen.values())


def with_additions(stages: Sequence[Sequence[str]], added: Iterable[Addition]) -> list[list[str]]:
    """The entries of each of `STAGES`. A pass is an anchor where it first runs."""
    pending = list(added)

    def around(anchors: Sequence[str], entries: Iterable[str]) -> Iterator[str]:
        here = [each for each in pending if each.anchor in anchors]
        pending[:] = (each for each in pending if each not in here)
        for side in ("before", "after"):
            for each in (each for each in here if each.side == side):
                names = [item.spec.name for item in parse_items(each.passes)]
                yield from around(names, [str(each)])
            yield from entries if side == "before" else ()

    def each_with_its_own(entries: Sequence[str]) -> Iterator[str]:
        for entry in entries:
            yield from around((entry.partition("{")[0], f"choreo-{entry}"), [entry])

    pairs = zip(STAGES, stages, strict=True)
    result = [list(around([name], each_with_its_own(entries))) for name, entries in pairs]
    for each in pending:
        if each.is_required:
            hint = f"name a stage instead: {', '.join(STAGES)}"
            raise ToolError(f"cannot add '{each}', as that pass does not run here; {hint}")
    return result
