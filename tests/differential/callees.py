"""C++ functions for `call`, each with the Python that stands in for it in the interpreter.

They only move elements, so one stand-in serves every element type.
"""

from choreo_dialect.interpreter import Elements, Fault

from .draft import Draft

_BODIES = {
    "mirror": "for (long i = 0; i < n; ++i) b[i] = a[n - 1 - i];",
    "spoil": "for (long i = 0; i < n; ++i) b[i] = a[i], a[i] = a[n - 1];",
    "evens": "for (long i = 1; i < n; i += 2) b[i - 1] = a[i];",
    "shove": "while (--n) b[n] = b[n - 1]; b[0] = a[0];",
}


def _mirror(a: Elements, b: Elements, n: int) -> None:
    for i in range(n):
        b.write(i, a.read(n - 1 - i))


def _spoil(a: Elements, b: Elements, n: int) -> None:
    for i in range(n):
        b.write(i, a.read(i))
        a.write(i, a.read(n - 1))


def _evens(a: Elements, b: Elements, n: int) -> None:
    for i in range(1, n, 2):
        b.write(i - 1, a.read(i))


def _shove(a: Elements, b: Elements, n: int) -> None:
    for i in reversed(range(1, n)):
        b.write(i, b.read(i - 1))
    b.write(0, a.read(0))


def _fill_n(a: Elements, n: int, value: int) -> None:
    for i in range(n):
        a.write(i, value)


def _give_up(a: Elements, now: int) -> None:
    a.write(0, 7)
    if now:
        raise Fault(THROWN, "a callee throws")


THROWN = "thrown"
"""In place of a diagnostic code, for a run that a callee ends."""
THROWERS = {
    "give_up": "void give_up({}* a, bool now) {{ *a = 7; if (now) throw 1; }}",
    "look_up": "void look_up({}* a, bool now) {{ *a = 7; std::string(1, 0).at(now); }}",
}
"""The second one throws without saying so."""
STAND_INS = {"mirror": _mirror, "spoil": _spoil, "evens": _evens, "shove": _shove}
STAND_INS |= {"std::fill_n": _fill_n, **dict.fromkeys(THROWERS, _give_up)}


def call(draft: Draft, source: str, target: str, may_write_source: bool, is_filled: bool) -> None:
    """Both views are contiguous. Unless `target` is filled already, all of it is written."""
    name = draft.pick(["mirror", *["spoil"] * may_write_source, *["evens", "shove"] * is_filled])
    parameters = f"{'const ' * (name != 'spoil')}{draft.element}* a, {draft.element}* b, long n"
    draft.host_functions[name] = f"void {name}({parameters}) {{ {_BODIES[name]} }}"
    count = f"__min(|{source}|, |{target}|)" if draft.is_symbolic else f"|{target}|"
    draft.line(f"call {name}({source}, {target}, {count});")
