"""The errors and warnings of `choreo-check-events`."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.provenance import location_of

from ..analysis.accesses import buffer_name
from ..analysis.rings.faults import Fault, Row
from ..analysis.rings.instructions import Verb
from ..analysis.rings.narration import Narrator
from ..analysis.rings.verdict import Ring
from ..analysis.roles import signals_of


def _is_reported(fault: Fault, diagnostics: Diagnostics) -> bool:
    """As the misuse of a future, after which the analysis goes on as if that were right."""
    is_own = len({step.agent for step in fault.steps}) == 1
    codes = ("missing-wait", *ops.AsyncOp.CONFLICTS * is_own)
    places = (location_of(step.action.op) for step in fault.steps if step.action.site)
    return any(diagnostics.has_error(at, code) for at in places for code in codes)


def report_faults(ring: Ring, diagnostics: Diagnostics) -> None:
    faults = [fault for fault in ring.faults if not _is_reported(fault, diagnostics)]
    alike: dict[object, list[Fault]] = {}
    for fault in faults:
        site = fault.steps[0].action.site
        if (
            fault.row is Row.DATA_RACE
            and site
            and (site.touch.is_global or faults[0].row is fault.row)
        ):
            alike.setdefault(site.touch.root, []).append(fault)
        elif fault.row is faults[0].row:
            alike.setdefault(fault.code, []).append(fault)
    for each in alike.values():
        _report_alike(each, diagnostics)


def _report_alike(faults: Sequence[Fault], diagnostics: Diagnostics) -> None:
    """One error, with the schedule of the shortest run, names all the statements."""
    fault, code = faults[0], faults[0].code
    narrator = Narrator(fault.run)
    at = fault.statements[-1 if fault.row is Row.WRITE_BEFORE_RELEASE else 0]
    if code == "mma-in-flight" and (releases := fault.releases()):
        at = releases[-1].action.op
    left_out, story = narrator.story(fault)
    notes = [
        Note(location_of(line.op), f"{number}. {line.text}")
        for number, line in enumerate(map(narrator.told, story), 1)
    ]
    if left_out:
        signals = "wait or trigger" if left_out == 1 else "waits and triggers"
        notes[0] = notes[0]._replace(
            message=f"{notes[0].message}; {left_out} other {signals} not shown"
        )
    named = {location_of(at).line, *(note.location.line for note in notes)}
    for op, text in (line for each in faults for line in _involved(each, fault)):
        if location_of(op).line not in named:
            named.add(location_of(op).line)
            notes.append(Note(location_of(op), text))
    sizes = fault.run.scenario.describe()
    message = narrator.summary(fault) + (f", when {sizes}" if sizes else "")
    diagnostics.error(location_of(at), code, message, notes)


def _involved(fault: Fault, first: Fault) -> Iterator[tuple[Operation, str]]:
    narrator, sizes = Narrator(fault.run), fault.run.scenario.describe()
    when = f", when {sizes}" if sizes and fault.run is not first.run else ""
    for op, text in map(narrator.told, fault.steps):
        yield op, f"likewise, {text}{when}"
    if fault.code == "mma-in-flight":
        for step in fault.releases() or ():
            yield step.action.op, f"this trigger releases an operand in flight{when}"
    for step in fault.steps if fault.row in (Row.DEADLOCK, Row.STARVED) else ():
        if step.action.verb is Verb.WAIT:
            event, _ = fault.run.skeleton.slots[step.action.slot]
            for trigger in sorted(signals_of(event, ops.TriggerOp), key=location_of):
                yield trigger, f"`{buffer_name(event.result)}` is triggered here"


def warn_of_doubts(ring: Ring, diagnostics: Diagnostics) -> None:
    """`choreo-check-races` warns of all but bound copies, as it may know the elements better."""
    for a, b in ring.doubts:
        if a.touch.is_bound or b.touch.is_bound:
            name = buffer_name(a.touch.root)
            message = f"a copy may be in flight on an element of `{name}` that this touches"
            copy, other = (a, b) if a.touch.is_bound else (b, a)
            note = Note(location_of(copy.touch.op), "the copy starts here")
            diagnostics.warning(location_of(other.touch.op), "possible-race", message, [note])
