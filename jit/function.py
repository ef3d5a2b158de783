"""A Choreo function as a Python callable."""

import ctypes
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from numbers import Integral
from typing import Any, NoReturn

import numpy

from . import failures, native
from .adapters import as_array, as_scalar, is_always_mutable
from .builds import Definition, Source
from .elements import STREAM, dlpack_type, numpy_dtype, numpy_name
from .errors import ArgumentError, CheckError, KernelError, Unsuitable
from .gpu_arrays import CURRENT_STREAM, TENSOR_TYPES, locate
from .refusals import complaint
from .signatures import Signature, Type
from .variants import Numbers, variant_for

MAX_RANK = 8
_REMEMBERED_CALLS = 1024
FAILURES = (
    (CheckError, "a check failed"),
    (KernelError, "C++ threw something that is not a std::exception"),
    (MemoryError, "out of memory"),
    (TypeError, "the function has run, but its result is of a C++ type that is not a number"),
)


class Hooks:
    """The callbacks of the C++ bridge, for unusual arguments and for every error."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature

    def error(self, position: int, text: str) -> ArgumentError:
        signature = self.signature
        message = f"{signature.name}(): {signature.label(position)} {text}"
        return ArgumentError(message, signature.parameters[position].name)

    def adapt(self, position: int, given: object) -> object:
        element, dims = self.signature.parameters[position].type
        try:
            return as_array(given) if dims else as_scalar(given, element)
        except Exception as error:
            raise self.error(position, f"cannot be passed: {error}") from error

    def refuse(
        self,
        fault: str,
        given: object,
        shapes: list[list[int]],
        exported: tuple[int, int, int],
        devices: tuple[int, int],
    ) -> NoReturn:
        text = complaint(self.signature, fault, given, shapes, exported, devices)
        raise self.error(len(shapes) - 1, text)

    def miscounted(self, count: int) -> NoReturn:
        signature, wanted = self.signature, len(self.signature.parameters)
        if count < wanted:
            raise self.error(count, f"is missing; the function is {signature}")
        raise ArgumentError(f"{signature.name}(): too many arguments ({count}) for {signature}")

    def fail(self, kind: int, message: bytes | None) -> NoReturn:
        error, default = FAILURES[kind]
        text = message.decode(errors="replace") if message else default
        raise error(text if error is CheckError else f"{self.signature.name}(): {text}")


class _Entries(dict[int, int]):
    """The address of a function's entry point, by device."""

    def __init__(self, source: Source, definition: Definition) -> None:
        self._source, self._definition = source, definition

    def __missing__(self, device: int) -> int:
        return self.setdefault(device, self._source.entry(self._definition, device))


class _UnusualArrays:
    """The hooks for calls with strided or empty arrays. They remember recent shapes."""

    def __init__(self, source: Source, definition: Definition, hooks: Hooks) -> None:
        self._source, self._definition, self._hooks = source, definition, hooks
        self.entry = lru_cache(_REMEMBERED_CALLS)(self._entry)
        self._result_shape = lru_cache(_REMEMBERED_CALLS)(partial(source.empty_result, definition))

    def _entry(self, device: int, shapes: Numbers, strides: Numbers) -> int:
        try:
            variant = variant_for(self._definition.signature, shapes, strides)
            return self._source.variant_entry(self._definition, device, variant)
        except Unsuitable as error:
            raise self._hooks.error(error.position, str(error)) from None

    def empty_result(
        self, device: int, shapes: Numbers, integers: tuple[int, ...], arrays: Sequence[object]
    ) -> object:
        try:
            extents = self._result_shape(shapes, integers)
        except Unsuitable as error:
            raise self._hooks.error(error.position, str(error)) from None
        remaining = iter(extents)

        def empty(result: Type) -> object:
            shape = [next(remaining) for _ in result.dims]
            if device == native.HOST:
                return numpy.empty(shape, _result_dtype(result))
            allocate, stream = locate(arrays, device, CURRENT_STREAM)
            return allocate(shape, result.element, device, stream)[0]

        return packed([empty(each) for each in self._definition.signature.results if extents])


class Overload:
    """One definition. `call` takes positional arguments only."""

    def __init__(self, source: Source, definition: Definition) -> None:
        self.signature = signature = definition.signature
        self._hooks = hooks = Hooks(signature)
        types = (parameter.type for parameter in signature.parameters)
        dtypes: list[object] = [numpy_dtype(t.element) if t.dims else None for t in types]
        dtypes += map(_result_dtype, signature.results)
        # To NumPy, None means float64, while no dtype equals False.
        known = tuple(False if dtype is None else dtype for dtype in dtypes)
        self._entries = _Entries(source, definition)
        self._unusual = unusual = _UnusualArrays(source, definition, hooks)
        self.call = native.bind(
            *(_table(signature), self._entries, known),
            *(TENSOR_TYPES, hooks.adapt, is_always_mutable, hooks.refuse, hooks.miscounted),
            *(hooks.fail, locate, failures.synchronize, unusual.entry, unusual.empty_result),
        )
        if any(map(_lacks_dtype, signature.results)):
            self.call = _returning_tensor(self.call, signature)
        if signature.prints:
            self.call = _after_flushing(self.call)

    def positional(self, arguments: Sequence[object], named: Mapping[str, object]) -> list[object]:
        names = [parameter.name for parameter in self.signature.parameters]
        for name in named:
            if name not in names:
                message = f"{self.signature.name}(): `{name}` is no parameter of {self.signature}"
                raise ArgumentError(message, name)
            if names.index(name) < len(arguments):
                raise self._hooks.error(names.index(name), "is given twice")
        ordered = list(arguments)
        for name, type, _ in self.signature.parameters[len(arguments) :]:
            if name not in named and type.element != STREAM:
                self._hooks.miscounted(len(ordered))
            ordered.append(named.get(name or ""))
        return ordered

    def build_for(self, device: int, arguments: Sequence[Any]) -> None:
        shapes = tuple(getattr(each, "shape", ()) for each in arguments)
        if list(map(len, shapes)) != [len(each.type.dims) for each in self.signature.parameters]:
            return  # The call itself will report the mismatch.
        strides = tuple(
            tuple(stride // each.itemsize for stride in each.strides)
            if shape and not each.flags.c_contiguous
            else ()
            for each, shape in zip(arguments, shapes, strict=True)
        )
        _ = self._unusual.entry(device, shapes, strides) if any(strides) else self._entries[device]

    def misfit(self, arguments: Sequence[object], named: Mapping[str, object]) -> int:
        """A score of how badly the argument types match the parameters; lower is better."""
        given = dict(enumerate(arguments))
        count, most = len(arguments) + len(named), len(self.signature.parameters)
        return max(count - most, _required(self.signature) - count, 0) * 100 + sum(
            _misfit(parameter.type, given.get(position, named.get(parameter.name or "")))
            for position, parameter in enumerate(self.signature.parameters)
        )


class Function:
    """Call it with arrays and numbers, by position or by name."""

    def __init__(self, overloads: Sequence[Overload]) -> None:
        self._overloads = overloads
        self._only = overloads[0].call if len(overloads) == 1 else None
        self._preferences: dict[object, list[Overload]] = {}
        self.signatures = tuple(overload.signature for overload in overloads)
        self.__name__ = self.signatures[0].name
        self.__doc__ = "\n".join(map(str, self.signatures))

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._only is None:
            return self._dispatch(arguments, named)
        if named:
            return self._only(*self._overloads[0].positional(arguments, named))
        return self._only(*arguments)

    def __repr__(self) -> str:
        return f"<Choreo function {'; '.join(map(str, self.signatures))}>"

    def build_for(self, device: int, arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
        """Builds what a call on a device would, for arrays laid out as these NumPy arrays are."""
        closest = min(self._overloads, key=lambda each: each.misfit(arguments, named))
        closest.build_for(device, closest.positional(arguments, named))

    def _dispatch(self, arguments: Sequence[object], named: Mapping[str, object]) -> Any:
        """Calls the overload that fits best among those that accept the arguments."""
        key = (*named, *map(_features, (*arguments, *named.values())))
        if (preferred := self._preferences.get(key)) is None:
            preferred = sorted(self._overloads, key=lambda each: each.misfit(arguments, named))
            self._preferences[key] = preferred
        refusals: list[tuple[Signature, ArgumentError]] = []
        for overload in preferred:
            try:
                return overload.call(*overload.positional(arguments, named) if named else arguments)
            except ArgumentError as error:
                refusals.append((overload.signature, error.with_traceback(None)))
        prefix = f"{self.__name__}(): "
        lines = [f"\n  {each}: {str(error).removeprefix(prefix)}" for each, error in refusals]
        message = f"{prefix}no overload takes these arguments{''.join(lines)}"
        raise ArgumentError(message, refusals[0][1].parameter)


def packed(results: Sequence[Any]) -> Any:
    """The results as a call returns them: None, a single value, or a tuple."""
    return results[0] if len(results) == 1 else tuple(results) or None


def _features(given: object) -> tuple[type, object, object]:
    """All that `_misfit` looks at."""
    return type(given), getattr(given, "dtype", None), getattr(given, "ndim", None)


def _misfit(declared: Type, given: object) -> int:
    _, dtype, rank = _features(given)
    is_exact = str(dtype).removeprefix("torch.") == numpy_name(declared.element)
    if declared.dims or rank:
        return 10 * (not is_exact) + 20 * (rank != len(declared.dims))
    if is_exact:
        return 0
    # As in C++, where a literal is a bool, an int or a double.
    if isinstance(given, bool):
        order = ("bool", "s32")
    elif isinstance(given, Integral):
        order = ("s32", "s64", "u64", "u32", "s16", "u16", "s8", "u8", "f64", "f32")
    else:
        order = ("f64", "f32")
    return 1 + (order.index(declared.element) if declared.element in order else len(order))


def _required(signature: Signature) -> int:
    """How many arguments a call needs: streams at the end may be left out."""
    types = enumerate(parameter.type.element for parameter in signature.parameters)
    return max((position + 1 for position, element in types if element != STREAM), default=0)


def _table(signature: Signature) -> bytes:
    """A `Table` of bridge.h, and its `Parameter`s."""
    numbers = [len(signature.parameters), _required(signature)]
    first_use: dict[str, int] = {}
    for position, (_, (element, dims), written) in enumerate(signature.parameters):
        extents = [0] * MAX_RANK
        for axis, dim in enumerate(dims):
            if not isinstance(dim, str):
                extents[axis] = dim or 0
            elif dim in first_use:
                extents[axis] = ~first_use[dim]
            else:
                first_use[dim] = position * MAX_RANK + axis
        numbers += [*dlpack_type(element), len(dims), written, element == STREAM, *extents]
    return struct.pack(f"P{len(numbers)}q", ctypes.addressof(failures.ALARM), *numbers)


def _after_flushing(call: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps what Python has printed ahead of what the kernel prints."""

    def flush_and_call(*arguments: object) -> Any:
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        return call(*arguments)

    return flush_and_call


def _lacks_dtype(result: Type) -> bool:
    return bool(result.dims) and numpy_dtype(result.element) is None


def _result_dtype(result: Type) -> numpy.dtype[Any] | None:
    """The NumPy dtype of an array result. A type that NumPy lacks uses same-width integers."""
    if _lacks_dtype(result):
        return numpy.dtype(f"int{dlpack_type(result.element)[1]}")
    return numpy_dtype(result.element) if result.dims else None


def _returning_tensor(call: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    name = signature.name
    dtypes = [numpy_name(t.element) if _lacks_dtype(t) else None for t in signature.results]

    def call_and_wrap(*arguments: object) -> Any:
        if not (torch := sys.modules.get("torch")):
            raise ImportError(f"{name}() returns a type that NumPy lacks: pip install ml_dtypes")

        def wrap(result: Any, dtype: str | None) -> Any:
            if dtype and isinstance(result, numpy.ndarray):
                return torch.from_numpy(result).view(getattr(torch, dtype))
            return result

        results = call(*arguments)
        return tuple(map(wrap, results, dtypes)) if len(dtypes) > 1 else wrap(results, dtypes[0])

    return call_and_wrap
