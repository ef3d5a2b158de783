"""C++ functions for `call`, each with the Python that stands in for it in the interpreter.

They only move elements, so one stand-in serves every element type.
"""

from choreo_dialect.interpreter import Elements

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


STAND_INS = {"mirror": _mirror, "spoil": _spoil, "evens": _evens, "shove": _shove}


def call(draft: Draft, source: str, target: str, may_write_source: bool, is_filled: bool) -> None:
    """Both views are contiguous. Unless `target` is filled already, all of it is written."""
    name = draft.pick(["mirror", *["spoil"] * may_write_source, *["evens", "shove"] * is_filled])
    parameters = f"{'const ' * (name != 'spoil')}{draft.element}* a, {draft.element}* b, long n"
    draft.host_functions[name] = f"void {name}({parameters}) {{ {_BODIES[name]} }}"
    count = f"__min(|{source}|, |{target}|)" if draft.is_symbolic else f"|{target}|"
    draft.line(f"call {name}({source}, {target}, {count});")
