"""What is known of the functions that the C++ text declares."""

from dataclasses import dataclass


@dataclass(eq=False, repr=False)
class HostDeclaration:
    """One declaration in the C++ text of something that `call` may name."""

    scopes: tuple[str, ...]
    after: int
    """How many Choreo functions stand above it."""
    opened: set[str]
    """The namespaces that a `using namespace` anywhere in the file names."""
    arities: range = range(1 << 16)
    elements: tuple[str | None, ...] = ()
    """For each parameter that is plainly a pointer to an element type, that type."""
    read_only: frozenset[int] = frozenset()
    """The positions of the parameters that are pointers to const."""
    may_throw: bool = True
    result: str | None = None
    """The scalar type that it plainly returns."""


@dataclass(eq=False, repr=False)
class HostFunction:
    """What the C++ text tells about all that has one name, in any scope.

    `by_reference` has the parameters that are references, and not to const, in some overload.
    `device` is whether some overload is marked as device code. `is_seen_to_throw`: a body of that
    name has a `throw`, or names a function that is seen to.
    """

    declarations: list[HostDeclaration]
    by_reference: frozenset[int] = frozenset()
    device: bool = False
    is_seen_to_throw: bool = False

    @property
    def is_relied_on(self) -> bool:
        return any(each.read_only or not each.may_throw for each in self.declarations)
