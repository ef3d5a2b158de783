"""The events of a ring, and what its producer and consumers do with them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from .copies import Copy
from .draft import Draft, listed


class Ring:
    """`landed` has one name, or several that share the one release."""

    def __init__(self, draft: Draft, landed: Sequence[str], spent: str, most_stages: int) -> None:
        self.draft, self.landed, self.spent = draft, landed, spent
        self.stages = draft.choose(
            "stage count", [n for n in (1, 2, 2, 3, 3, 4, 5) if n <= most_stages]
        )
        self.priming = draft.choose("priming", ["consumers"] * 4 + ["ready"] * 4 + ["block code"])
        self.has_lone_events = self.stages == 1 and draft.chance(0.5)
        self.position = "k"
        """The number of the pass, as `.at` takes it."""

    def declare(self, releasers: int) -> None:
        draft, length = self.draft, "" if self.has_lone_events else f"[{self.stages}]"
        landed = listed(name + length for name in self.landed)
        spent = self.spent + length + " = ready" * (self.priming == "ready")
        if draft.maybe("event<N>", 0.06):
            draft.line(f"shared event {landed};")
            draft.line(f"shared event<{releasers}> {spent};")
        else:
            draft.line(f"{draft.pick(['shared '] * 4 + [''])}event {landed}, {spent};")
        if self.priming == "block code":
            self.prime()

    def prime(self) -> None:
        draft = self.draft
        if self.has_lone_events or draft.chance(0.2):
            draft.line(f"trigger {self.spent};")
        else:
            slot = draft.pick(["[s]", "[s]", ".at(s)"])
            draft.line(f"foreach s in [{self.stages}] trigger {self.spent}{slot};")

    @property
    def stage(self) -> str | int:
        position = self.position if self.position.isidentifier() else f"({self.position})"
        return f"{position} % {self.stages}" if self.stages > 1 else 0

    def slot(self, event: str) -> str:
        if self.has_lone_events:
            return event
        spelling = self.draft.choose("slots", ["[]", ".at"])
        return f"{event}[{self.stage}]" if spelling == "[]" else f"{event}.at({self.position})"

    def deliver(self, event: str, copies: Iterable[Copy]) -> None:
        """Starts the copies, and triggers the event."""
        draft, bound, waited = self.draft, [], []
        for copy in copies:
            ways = ["bound"] * 4 + ["after"] * 3 + ["waited for", "synchronous"]
            match way := draft.choose("copies", ways):
                case "bound":
                    draft.line(copy.text(f".async<{self.slot(event)}>"))
                case "synchronous":
                    draft.line(copy.text())
                case _:
                    (bound if way == "after" else waited).append(future := draft.fresh("f"))
                    draft.line(f"{future} = {copy.text('.async')}")
        if waited:
            draft.line(f"wait {listed(waited)};")
        draft.line(f"trigger {self.slot(event)}{f' after {listed(bound)}' if bound else ''};")

    def wait_landed(self) -> None:
        self.draft.line(f"wait {listed(map(self.slot, self.landed))};")

    def wait_spent(self) -> None:
        self.draft.line(f"wait {self.slot(self.spent)};")

    def release(self) -> None:
        self.draft.line(f"trigger {self.slot(self.spent)};")


@contextmanager
def passes(draft: Draft, rings: Sequence[Ring], trips: str, counting: str) -> Iterator[None]:
    """The loop of one team. All teams count in the same way, or they would use different stages."""
    if counting == "a variable":
        draft.line(f"mutable int {listed(f'{ring.spent}_at = 0' for ring in rings)};")
    for ring in rings:
        ring.position = {
            "a variable": f"{ring.spent}_at",
            "all rounds": f"round * {trips} + k",
        }.get(counting, "k")
    with draft.block(f"foreach k in [{trips}]"):
        yield
        for ring in rings if counting == "a variable" else ():
            wrapping = f"{ring.position} = ({ring.position} + 1) % {2 * ring.stages};"
            draft.line(draft.pick([f"++{ring.position};", wrapping]))
