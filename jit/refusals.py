"""The messages for the faults that the bridge finds in arguments."""

from collections.abc import Sequence

from .elements import STREAM, dlpack_name, dlpack_type, is_real, numpy_name
from .native import HOST
from .signatures import Signature

_PLAIN = {
    "version": "uses a version of DLPack other than 1",
    "device": "is neither in CPU memory nor on a CUDA device",
    "storage": "has no memory behind it",
    "misaligned": "is not aligned to the size of its elements; pass a copy",
    "read-only": "is read-only, but the function may write to it",
    "unversioned": "comes through a DLPack before 1.0, which cannot say that it may be written",
}


def complaint(
    signature: Signature,
    fault: str,
    given: object,
    shapes: Sequence[list[int]],
    exported: tuple[int, int, int],
    devices: tuple[int, int],
) -> str:
    """What is wrong with `given`. `shapes` are those of the arguments up to and including it.

    `devices` are that of the first array, and its own.
    """
    declared, shape = signature.parameters[len(shapes) - 1].type, shapes[-1]
    match fault:
        case "type":
            return f"must be {_wanted(declared.element, bool(declared.dims))}, not {_kind(given)}"
        case "range":
            return f"is outside the range of {declared}{_limits(declared.element)}"
        case "dtype":
            dtype = str(getattr(given, "dtype", None) or dlpack_name(*exported))
            dtype = dtype.removeprefix("torch.")
            wanted = numpy_name(declared.element)
            return f"has the dtype {dtype}, but is declared as {declared}, which takes {wanted}"
        case "rank":
            return f"has rank {len(shape)} (the shape {shape}), but is declared as {declared}"
        case "shape":
            return (
                f"has the shape {shape}, but is declared as {declared}{_named(signature, shapes)}"
            )
        case "elsewhere":
            first = signature.label(next(n for n, shape in enumerate(shapes) if shape))
            theirs, own = ("the CPU" if n == HOST else f"cuda:{n}" for n in devices)
            return f"is on {own}, but {first} is on {theirs}; all arrays must be on one device"
        case "extent":
            return f"has the shape {shape}, but each extent must fit in an int"
        case _:
            return _PLAIN[fault]


def _wanted(element: str, is_buffer: bool) -> str:
    if element == STREAM:
        return "a stream, its handle or None"
    if is_buffer:
        return f"an array of {numpy_name(element)}"
    return "a bool" if element == "bool" else "a real number" if is_real(element) else "an integer"


def _kind(given: object) -> str:
    return "None" if given is None else type(given).__name__


def _limits(element: str) -> str:
    if is_real(element):
        return ""
    bits = dlpack_type(element)[1]
    low = -(1 << bits - 1) if element.startswith("s") and element != STREAM else 0
    return f" ({low} to {low + (1 << bits) - 1})"


def _named(signature: Signature, shapes: Sequence[list[int]]) -> str:
    """Where the named extents that the last shape contradicts got their values."""
    first: dict[str, tuple[int, int]] = {}
    notes: dict[str, str] = {}
    for position, shape in enumerate(shapes):
        for dim, extent in zip(signature.parameters[position].type.dims, shape, strict=True):
            if isinstance(dim, str):
                value, source = first.setdefault(dim, (extent, position))
                if value != extent:
                    notes[dim] = f", and {dim} is {value} in {signature.label(source)}"
    return "".join(notes.values())
