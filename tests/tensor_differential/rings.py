"""Warp-specialised products: a producer fills a ring of stages, and consumers multiply them."""

from .copies import Loader, Stages
from .draft import Draft, Index
from .kernels import LANES, Grid, Reference
from .outputs import Output
from .problems import Limits, draw_problem
from .protocols import Ring, passes
from .sums import Place, Sums

_SHARED_BYTES = 100 << 10
"""For the stages. The tiles of the result take up to three times 40 KiB more."""


class Specialised:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        is_warpgroup = draft.chance(0.75)
        self.consumers = draft.choose("consumers", [1] * 8 + [2] * 7 + [3] * 4 + [4, 6])
        self.problem = problem = draw_problem(
            draft, is_warpgroup, self.consumers, 1, Limits(trips=9)
        )
        self.producer = draft.pick([0, 0, self.consumers, draft.random.randint(0, self.consumers)])
        draft.features.add(f"producer in group {self.producer}")
        self.producers = draft.choose(
            "producer", ["group code", "a thread", "a thread", "all threads"]
        )
        self.share_body = self.consumers > 3 or draft.chance(0.65)
        if self.consumers > 1:
            draft.features.add(f"consumers with {'one body' if self.share_body else 'a body each'}")
        self.grid, self.reference = Grid(draft, problem, 0.35), Reference(draft, problem)
        places = [
            "outside the events",
            "inside the events",
            "inside the events",
            "inside the teams",
        ]
        self.rounds = draft.choose("rounds", places) if self.grid.is_persistent else None
        lasts = self.rounds in ("inside the events", "inside the teams")
        self.counting = draft.choose(
            "passes", ["k"] * 4 + ["a variable"] + ["all rounds"] * 2 * lasts
        )
        self.rings = self._draw_rings()
        self.sides = problem.a, problem.b
        self.loaders = [Loader(draft, side) for side in self.sides]
        self.stages = [Stages(draft, s, self._ring(n).stages) for n, s in enumerate(self.sides)]

        homes = ["consumers"] * 5 + ["all groups", "block code"] * (
            self.rounds != "inside the teams"
        )
        self.home = draft.choose("sums declared by", homes)
        self.sums = Sums(draft, problem, may_load=self.home == "consumers")
        self.output = Output(draft, self.sums, self._routes())
        self.probes = draft.maybe("elements of a stage read", 0.12)
        may_be_stale = not self.probes and not self.output.is_touched and draft.chance(0.5)
        if may_be_stale and self.loaders[0].leave_stale_rows():
            draft.features.add("stale rows")
        self.has_idle_event = draft.maybe("a release that nobody waits for", 0.08)

    def _draw_rings(self) -> list[Ring]:
        draft, most = self.draft, _SHARED_BYTES // self.problem.stage_bytes
        match draft.choose("events", ["one ring"] * 5 + ["two landed events", "two rings"]):
            case "one ring":
                rings = [Ring(draft, ["landed"], "spent", most)]
            case "two landed events":
                rings = [Ring(draft, ["has_a", "has_b"], "spent", most)]
            case _:
                rings = [Ring(draft, [f"has_{name}"], f"spent_{name}", most) for name in "ab"]
        trips, stages = self.problem.k.tiles, rings[0].stages
        relation = (
            "below" if trips < stages else "no multiple of" if trips % stages else "a multiple of"
        )
        draft.features.add(f"trips {relation} the stages")
        return rings

    def _ring(self, side: int) -> Ring:
        return self.rings[side % len(self.rings)]

    def _routes(self) -> list[str]:
        routes = ["global", "global", "private tile"]
        routes += ["block tile"] * 2 * (self.rounds != "inside the teams")
        return routes + ["group tile", "tile in turns"] * (self.share_body and self.consumers <= 3)

    def write(self) -> None:
        draft, output = self.draft, self.output
        in_groups = not self.grid.is_persistent and all(
            r.priming != "block code" for r in self.rings
        )
        in_groups = in_groups and draft.maybe("events declared by groups", 0.1)
        with self.grid.blocks():
            if self.rounds != "outside the events" and not in_groups:
                self._declare_events()
            for stages in self.stages:
                draft.line(stages.declaration())
            output.declare()
            with self.grid.tiles(here=self.rounds != "inside the teams") as tile:
                if self.rounds == "outside the events":
                    self._declare_events()
                output.before_groups(Place(tile))
                if self.home == "block code":
                    self.sums.declare(Place(tile))
                self._region(tile, declares_events=in_groups)
                output.after_groups(Place(tile))
        if self.probes:
            self.reference.expect_elements()
        self.reference.expect(output)

    def _declare_events(self) -> None:
        for ring in self.rings:
            ring.declare(self.consumers * self.problem.width)
        if self.has_idle_event:
            self.draft.line("shared event finished;")

    def _region(self, tile: tuple[Index, Index], *, declares_events: bool) -> None:
        draft, problem, groups = self.draft, self.problem, self.consumers + 1
        threads = f", t by {problem.width} : thread" * (self.producers != "group code")
        with draft.block(f"parallel g by {groups} : {problem.level}{threads}"):
            if declares_events:
                self._declare_events()
            if self.home == "all groups":
                self.sums.declare(Place(tile))
            teams = [self._produce, self._consume]
            for team in teams if draft.chance(0.8) else teams[::-1]:
                team()

    def _produce(self) -> None:
        draft = self.draft
        thread = f" && t == {draft.pick([0, 0, 0, 5, self.problem.width - 1])}"
        with (
            draft.block(
                f"inthreads.async (g == {self.producer}{thread * (self.producers == 'a thread')})"
            ),
            self.grid.tiles(here=self.rounds == "inside the teams") as tile,
            passes(draft, self.rings, self.problem.k.count, self.counting),
        ):
            copies = [
                list(self.loaders[n].copies(tile[n], "k", self.stages[n].at(self._ring(n).stage)))
                for n in range(2)
            ]
            events = [(ring, event) for ring in self.rings for event in ring.landed]
            parts = copies if len(events) == 2 else [copies[0] + copies[1]]
            for (ring, event), part in zip(events, parts, strict=True):
                if event == ring.landed[0]:
                    ring.wait_spent()
                ring.deliver(event, part)

    def _group_of(self, consumer: int) -> int:
        return (self.producer + 1 + consumer) % (self.consumers + 1)

    def _share_of(self, consumer: Index) -> tuple[Index, Index]:
        down, across = self.problem.m.groups, self.problem.n.groups
        if isinstance(consumer, int):
            return divmod(consumer, across)
        if 1 in (down, across):
            return (consumer, 0) if across == 1 else (0, consumer)
        return f"({consumer}) / {across}", f"({consumer}) % {across}"

    def _consume(self) -> None:
        producer, last = self.producer, self.consumers
        if not self.share_body or last == 1:
            for consumer in range(last):
                self._consumer(f"g == {self._group_of(consumer)}", consumer)
        elif producer == 0:
            self._consumer("g > 0", "g - 1")
        elif producer == last:
            self._consumer(f"g < {last}", "g")
        else:
            self._consumer(f"g != {producer}", f"(g + {last - producer}) % {last + 1}")

    def _consumer(self, condition: str, number: Index) -> None:
        draft, trips = self.draft, self.problem.k.count
        with draft.block(f"inthreads.async ({condition})"):
            for ring in (ring for ring in self.rings if ring.priming == "consumers"):
                with draft.block("if (round == 0)" if self.rounds == "inside the events" else None):
                    ring.prime()
            with self.grid.tiles(here=self.rounds == "inside the teams") as tile:
                place = Place(tile, self._share_of(number))
                if self.home == "consumers":
                    self.sums.declare(place)
                stores_in_loop = draft.maybe("a store under `if (k == last)`", 0.12)
                with passes(draft, self.rings, trips, self.counting):
                    self._use_stage(place, number)
                    if stores_in_loop:
                        with draft.block(f"if (k == {trips} - 1)"):
                            self._store(place)
                if not stores_in_loop:
                    self._store(place)
                if self.has_idle_event:
                    draft.line("trigger finished;")

    def _use_stage(self, place: Place, number: Index) -> None:
        draft = self.draft
        for ring in self.rings:
            ring.wait_landed()
        a, b = (self.stages[n].at(self._ring(n).stage) for n in range(2))
        self.sums.multiply((a, b), place)
        if self.probes and (number == 0 or isinstance(number, str)):
            lanes = f"parallel t by {LANES} : thread" if self.producers == "group code" else None
            with draft.block(lanes), draft.block(f"if (g == {self._group_of(0)} && t < {LANES})"):
                at = f"{place.tile[0]}, {place.tile[1]}, k, t"
                draft.line(f"seen.at({at}) = {self.reference.element(a, 't')};")
        commit = draft.choose("mma.commit", ["before the release", "after the release", "nowhere"])
        if commit == "before the release":
            draft.line("mma.commit;")
        for ring in self.rings:
            ring.release()
        if commit == "after the release":
            draft.line("mma.commit;")

    def _store(self, place: Place) -> None:
        if self.output.route != "tile in turns":
            self.output.store(place)
            return
        for consumer in range(self.consumers):
            with self.draft.block(f"inthreads (g == {self._group_of(consumer)})"):
                self.output.store(Place(place.tile, self._share_of(consumer)))
