"""A Choreo function as a `torch.library` custom op."""

import keyword
import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from importlib import import_module
from typing import Any, cast

import numpy

from .elements import STREAM, is_real, numpy_name
from .errors import ArgumentError
from .function import Function, packed
from .signatures import Parameter, Signature, Term

torch: Any = import_module("torch")


def define(name: str, function: Function, backward: Function | None) -> Any:
    if not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"the name of a custom op has the form 'namespace::name', unlike {name!r}")
    forward = _Operator(function)
    gradients = _Gradients(forward, _Operator(backward)) if backward else None
    defined = forward.register(name)
    if gradients:
        gradients.register(defined, f"{name}_backward")
    return defined


def _dtype(element: str) -> Any:
    return getattr(torch, numpy_name(element))


def _schema_type(position: int, parameter: Parameter) -> str:
    element, dims = parameter.type
    if dims:
        return f"Tensor(a{position}!)" if parameter.written else "Tensor"
    return "bool" if element == "bool" else "float" if is_real(element) else "SymInt"


def _schema_name(position: int, name: str | None) -> str:
    """torch.compile writes it into Python code."""
    if not (name and name.isascii() and name.isidentifier()):
        return f"argument{position + 1}"
    return f"{name}_" if keyword.iskeyword(name) or name == "self" else name


class _Operator:
    """Its arguments are the function's, less the streams: an op runs on the current one."""

    def __init__(self, function: Function) -> None:
        if not isinstance(function, Function):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError(f"custom_op() takes Choreo functions, not {type(function).__name__}")
        self.function, first = function, function.signatures[0]
        self.name = first.name
        self.positions = [
            n for n, each in enumerate(first.parameters) if each.type.element != STREAM
        ]
        self.parameters = [first.parameters[n] for n in self.positions]
        self.result_count = len(first.results)
        if len({self._schema(each, first) for each in function.signatures}) > 1:
            raise TypeError(
                f"{self.name}(): the overloads of one op may differ only in the elements and "
                "shapes of their buffers"
            )
        if any(t.element == "auto" for each in function.signatures for t in each.results):
            raise TypeError(f"{self.name}(): state the result's type, which only C++ knows")

    @staticmethod
    def _schema(signature: Signature, named: Signature) -> str:
        names = (
            *(parameter.name for parameter in named.parameters),
            *[None] * len(signature.parameters),
        )
        arguments = (
            f"{_schema_type(n, parameter)} {_schema_name(n, names[n])}"
            for n, parameter in enumerate(signature.parameters)
            if parameter.type.element != STREAM
        )
        results = ", ".join(["Tensor"] * len(signature.results))
        results = results if len(signature.results) == 1 else f"({results})"
        return f"({', '.join(arguments)}) -> {results}"

    def register(self, name: str) -> Any:
        first = self.function.signatures[0]
        mutated = [
            _schema_name(n, each.name)
            for n, each in enumerate(first.parameters)
            if each.type.dims and each.written
        ]
        schema = self._schema(first, first)
        defined = torch.library.custom_op(name, self.run, mutates_args=mutated, schema=schema)
        defined.register_fake(self.fake)
        return defined

    def _with_streams(self, given: Sequence[Any]) -> list[Any]:
        by_position = dict(zip(self.positions, given, strict=True))
        return list(map(by_position.get, range(len(self.function.signatures[0].parameters))))

    def _call(self, given: Sequence[Any], prepare: Callable[[Any], Any]) -> Any:
        passed = [
            prepare(each.detach().resolve_neg()) if parameter.type.dims else each
            for parameter, each in zip(self.parameters, given, strict=True)
        ]
        result = self.function(*self._with_streams(passed))
        for parameter, tensor, used in zip(self.parameters, given, passed, strict=True):
            if parameter.type.dims and parameter.written and used.data_ptr() != tensor.data_ptr():
                tensor.copy_(used)
        return result

    def run(self, *given: Any) -> Any:
        """An op must take tensors of any strides, so where the function cannot, it gets copies."""
        try:
            result = self._call(given, lambda tensor: tensor)
        except ArgumentError:
            result = self._call(given, torch.Tensor.contiguous)
        results = (result,) if self.result_count == 1 else result or ()
        return packed([self._tensor(each, n, given) for n, each in enumerate(results)])

    def _tensor(self, result: Any, position: int, given: Sequence[Any]) -> Any:
        if isinstance(result, torch.Tensor):
            return result
        if isinstance(result, numpy.ndarray):  # PyTorch does not know the types of ml_dtypes.
            array = cast(Any, result)
            bits = array.view(f"int{8 * array.itemsize}")
            return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))
        dtype = _dtype(self._overload(given).results[position].element)
        return torch.full((), result, dtype=dtype, device=_device_of(given))

    def fake(self, *given: Any) -> Any:
        signature, arguments = self._overload(given), self._with_streams(given)
        extents = (
            torch.library.get_ctx().new_dynamic_size(min=1)
            if term is None
            else _value(term, arguments)
            for term in signature.extents
        )
        tensors = [
            torch.empty(
                [next(extents) for _ in dims], dtype=_dtype(element), device=_device_of(given)
            )
            for element, dims in signature.results
        ]
        return packed(tensors)

    def _overload(self, given: Sequence[Any]) -> Signature:
        arguments = self._with_streams(given)
        for signature in self.function.signatures:
            if all(map(_suits, signature.parameters, arguments)):
                return signature
        tensors = (
            f"{each.dtype} {list(each.shape)}" for each in given if isinstance(each, torch.Tensor)
        )
        raise ArgumentError(f"{self.name}(): {self.function!r} does not take {', '.join(tensors)}")


def _suits(parameter: Parameter, given: Any) -> bool:
    element, dims = parameter.type
    return not dims or (
        (given.dtype, given.ndim) == (_dtype(element), len(dims))
        and all(n == dim for n, dim in zip(given.shape, dims, strict=True) if isinstance(dim, int))
    )


def _device_of(given: Sequence[Any]) -> Any:
    return next((each.device for each in given if isinstance(each, torch.Tensor)), "cpu")


def _quotient(a: Any, b: Any) -> Any:
    """Truncated, as in C++."""
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "div": _quotient,
    "rem": lambda a, b: a - b * _quotient(a, b),
    "min": torch.sym_min,
    "max": torch.sym_max,
    "eq": operator.eq,
    "ge": operator.ge,
    "all": lambda a, b: a & b,
    "any": lambda a, b: a | b,
}


def _value(term: Term, arguments: Sequence[Any]) -> Any:
    """An int, or a SymInt."""
    match term:
        case int():
            return term
        case ["extent", position, axis]:
            return arguments[position].shape[axis]
        case ["number", position]:
            return int(given) if isinstance(given := arguments[position], bool) else given
        case ["choose", condition, then, otherwise]:
            return _value(then if _value(condition, arguments) else otherwise, arguments)
        case _:
            return reduce(_OPERATIONS[term[0]], (_value(each, arguments) for each in term[1:]))


class _Gradients:
    """Matches the parameters of a backward kernel, by name, with what autograd has."""

    def __init__(self, forward: _Operator, backward: _Operator) -> None:
        self.forward, self.backward = forward, backward
        self.inputs = {each.name: n for n, each in enumerate(forward.parameters) if each.name}
        floats = {
            f"grad_{each.name}": n
            for n, each in enumerate(forward.parameters)
            if each.type.dims and is_real(each.type.element)
        }
        self.names = [parameter.name or "" for parameter in backward.parameters]
        self.filled = {
            name: floats[name] for name in self.names if name in floats.keys() - self.inputs
        }
        """The parameters that receive gradients, each with the position of its input."""
        left = [n for name, n in floats.items() if name not in self.filled]
        self.returned = left[0] if left and backward.result_count else None
        self._validate()

    def _validate(self) -> None:
        forward, backward = self.forward, self.backward
        if forward.result_count != 1 or any(
            each.type.dims and each.written for each in forward.parameters
        ):
            raise TypeError(
                f"{forward.name}(): PyTorch differentiates only an op that has one result, and "
                "writes no argument"
            )
        for name, parameter in zip(self.names, backward.parameters, strict=True):
            if name not in {*self.inputs, *self.filled, "grad", "result"}:
                raise TypeError(
                    f"{backward.name}(): `{parameter}` is none of `grad`, `result`, a parameter of "
                    f"{forward.name}(), or `grad_` and the name of one that is a buffer of floats"
                )
            if parameter.type.dims and parameter.written and name not in self.filled:
                raise TypeError(f"{backward.name}(): it may write `{name}`, which autograd owns")
        if backward.result_count > 1:
            raise TypeError(f"{backward.name}(): it may return one gradient, and write the others")
        if self.returned is None and not self.filled:
            raise TypeError(f"{backward.name}(): it neither returns nor writes a gradient")

    def register(self, forward: Any, name: str) -> None:
        """The backward kernel is an op too, so that torch.compile can trace its call."""
        self.call = self.backward.register(name)
        forward.register_autograd(self._differentiate, setup_context=self._save)

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        known = {"result": output} | {name: inputs[n] for name, n in self.inputs.items()}
        needed = {name: known[name] for name in self.names if name in known}
        tensors = {name: each for name, each in needed.items() if isinstance(each, torch.Tensor)}
        ctx.save_for_backward(*tensors.values())
        ctx.tensor_names = list(tensors)
        ctx.numbers = {name: each for name, each in needed.items() if name not in tensors}
        ctx.gradient_types = {
            name: (inputs[n].shape, inputs[n].dtype) for name, n in self.filled.items()
        }

    def _differentiate(self, ctx: Any, grad: Any) -> tuple[Any, ...]:
        known = {"grad": grad, **ctx.numbers}
        known |= zip(ctx.tensor_names, ctx.saved_tensors, strict=True)
        for name, (shape, dtype) in ctx.gradient_types.items():
            known[name] = grad.new_zeros(shape, dtype=dtype)
        result = self.call(*(known[name] for name in self.names))
        found = {self.returned: result} | {n: known[name] for name, n in self.filled.items()}
        for n, parameter in enumerate(self.forward.parameters):
            if ctx.needs_input_grad[n] and n not in found:
                raise RuntimeError(
                    f"{self.backward.name}() gives no gradient for `{parameter.name}`"
                )
        return tuple(map(found.get, range(len(self.forward.parameters))))
