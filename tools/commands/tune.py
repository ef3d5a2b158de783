"""`choreo tune`: the tuner of `choreo.jit`, on arguments that the command line describes."""

import argparse
import pkgutil
import re
import runpy
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, cast

import numpy

from choreo_dialect.diagnostics import CompileError
from choreo_dialect.scalar_table import ROWS

from ...frontend.instance_names import instance_name
from ...jit.elements import STREAM, is_real
from ...jit.errors import KernelError, TuningError
from ...jit.native import HOST
from ...jit.settings import Settings
from ...jit.signatures import Parameter, Signature, TemplateSignature, Type
from ...jit.tuning.judge import Rules
from ...jit.tuning.layouts import Array, dtype_of
from ...jit.tuning.outputs import Tolerance
from ...jit.tuning.space import OPTIONS, Candidate, Subject, candidates_in
from ...jit.tuning.tuned import Tuned
from ...jit.tuning.worker import manifest_of
from ..errors import ToolError
from ..options import Options

_ELEMENTS = {alias: name for name, row in ROWS.items() for alias in (name, *row.aliases)}


def tune(data: bytes, name: str, options: Options, flags: argparse.Namespace) -> int:
    warnings.showwarning = _show_warning
    tried = _pairs("--try", flags.tried)
    space = {key: [_value(word) for word in text.split(",")] for key, text in tried.items()}
    device = 0 if options.is_for_gpu else HOST
    try:
        subject = Subject(data, name, flags.function or "", _settings(options, flags))
        candidates = candidates_in(space, None)
        signature = _signature(subject, candidates, device)
        subject.function = subject.function or signature.name
        arguments = _arguments(signature, flags)
        tolerance, scratch = Tolerance(flags.rtol, flags.atol), tuple(flags.scratch or ())
        rules = Rules(_reference(flags.reference), tolerance, scratch, flags.timeout)
        tuned = Tuned(subject, candidates, rules, budget=flags.budget, jobs=flags.jobs)
        report = tuned.report(arguments, {}, device, flags.retune)
    except CompileError as error:
        raise ToolError("", f"{str(error).rstrip()}\n") from None
    except (TuningError, KernelError, ValueError, TypeError, ImportError) as error:
        raise ToolError(str(error)) from None
    if report.remembered:
        print("This is the report of an earlier run; --retune searches again.", file=sys.stderr)
    print(f"{report}\nbest: {_as_flags(report.best, subject)}")
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"choreo: warning: {message}", file=sys.stderr)


def _pairs(flag: str, words: Iterable[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words or ():
        if not (found := re.fullmatch(r"(\w+)=(.+)", word)):
            raise ToolError(f"{flag} takes NAME=VALUE, not '{word}'")
        if found[1] in pairs:
            raise ToolError(f"{flag} has {found[1]} twice")
        pairs[found[1]] = found[2]
    return pairs


def _value(word: str) -> int | bool | str:
    """Anything but a plain integer or a truth value keeps its spelling, as a macro needs."""
    if re.fullmatch(r"0|-?[1-9][0-9]*", word):
        return int(word)
    return {"true": True, "false": False}.get(word, word)


def _settings(options: Options, flags: argparse.Namespace) -> Settings:
    names = (name for name in Settings.__annotations__ if name in Options._fields)
    given = {n: getattr(options, n) for n in names if getattr(options, n) != getattr(Options(), n)}
    stated = {"arch": flags.arch, "machine": flags.machine_file}
    return cast(Settings, given | {name: value for name, value in stated.items() if value})


def _signature(subject: Subject, candidates: Sequence[Candidate], device: int) -> Signature:
    """Under the first candidate that the checks accept."""
    refusals: list[CompileError] = []
    for candidate in candidates:
        try:
            manifest = manifest_of(subject.recipe(candidate), device)
        except CompileError as error:
            refusals.append(error)
            continue
        instances = tuple(instance_name(each.name[-1], [""]) for each in manifest.templates)
        signatures = [each for each in manifest.signatures if not each.name.startswith(instances)]
        signatures += map(_as_signature, manifest.templates)
        wanted = subject.function.split("::")[-1]
        matches = [each for each in signatures if wanted in ("", each.name)]
        if len({each.name for each in matches}) == 1:
            return matches[0]
        names = ", ".join(dict.fromkeys(each.name for each in signatures))
        problem = f"there is no function `{wanted}`" if wanted else "name one with --function"
        raise ToolError(f"{problem}; the file has {names or 'none'}")
    raise refusals[0]


def _as_signature(template: TemplateSignature) -> Signature:
    """An element type that is a parameter of the template keeps its name."""
    parameters = tuple(
        Parameter(name, Type(_ELEMENTS.get(word, word), tuple(dims)), written=False)
        for name, word, dims in template.patterns
    )
    return Signature(template.name[-1], parameters, (Type("auto"),), prints=False)


def _arguments(signature: Signature, flags: argparse.Namespace) -> list[object]:
    random = numpy.random.default_rng(0)
    stated = _pairs("--arg", flags.values)
    given = {name: _argument(name, text, random) for name, text in stated.items()}
    sizes = {name: _size(text) for name, text in _pairs("--shape", flags.shapes).items()}
    parameters = signature.parameters
    if unknown := given.keys() - {each.name for each in parameters}:
        raise ToolError(f"`{min(unknown)}` is no parameter of {signature}")
    if unknown := sizes.keys() - {dim for each in parameters for dim in each.type.dims}:
        raise ToolError(f"{min(unknown)} is no extent of {signature}")
    for name, (_, dims), _ in parameters:
        shape = numpy.shape(given.get(name or "", 0))
        sizes = {d: n for d, n in zip(dims, shape, strict=False) if isinstance(d, str)} | sizes
    return [
        given[name] if name in given else _made_up(name, type, sizes, random)
        for name, type, _ in parameters
    ]


def _size(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise ToolError(f"'{text}' is not a size")
    return int(text)


def _argument(name: str, text: str, random: numpy.random.Generator) -> Any:
    if text.endswith(".npy"):
        with suppress(EOFError):
            return numpy.load(text)
    if (found := re.fullmatch(r"(\w+) *\[(.*)\]", text)) and found[1] in _ELEMENTS:
        shape = [_size(word.strip()) for word in found[2].split(",")]
        return _random_array(_ELEMENTS[found[1]], shape, random)
    with suppress(ValueError):
        return float(value) if isinstance(value := _value(text), str) else value
    raise ToolError(f"--arg {name} takes a number, a type such as f32[64,64], or a .npy file")


def _made_up(
    name: str | None, type: Type, sizes: dict[str, int], random: numpy.random.Generator
) -> object:
    if type.element == STREAM:
        return None
    if not type.dims or None in type.dims or type.element not in ROWS:
        example = f"'{name}=f32[{','.join('64' for _ in type.dims)}]'" if type.dims else f"{name}=1"
        raise ToolError(f"give `{type} {name}` a value, as with --arg {example}")
    if missing := [dim for dim in type.dims if isinstance(dim, str) and dim not in sizes]:
        raise ToolError(f"give the extent {missing[0]} of `{name}` with --shape {missing[0]}=SIZE")
    shape = [sizes[dim] if isinstance(dim, str) else dim or 0 for dim in type.dims]
    return _random_array(type.element, shape, random)


def _random_array(element: str, shape: Sequence[int], random: numpy.random.Generator) -> Array:
    """Small integers, so that sums do not overflow and most indices are valid."""
    values = random.uniform(-1, 1, shape) if is_real(element) else random.integers(0, 4, shape)
    return values.astype(dtype_of(element))


def _reference(text: str | None) -> Callable[..., object] | str | None:
    """A Choreo function's name stays as it is; `file.py:f` and `module:f` are Python's."""
    if not text or not (found := re.fullmatch(r"(.*[^:]):([\w.]+)", text)):
        return text

    def blamed(error: Exception) -> ToolError:
        return ToolError(f"the reference {text} failed: {error!r}")

    try:
        is_file = found[1].endswith(".py")
        function = runpy.run_path(found[1])[found[2]] if is_file else pkgutil.resolve_name(text)
    except Exception as error:
        raise blamed(error) from None

    @wraps(function)
    def call(*arguments: object) -> object:
        try:
            return function(*arguments)
        except Exception as error:
            raise blamed(error) from None

    return call


def _as_flags(best: Candidate, subject: Subject) -> str:
    """As the other commands take them. A template's values are for the code that calls it."""
    words: list[str] = []
    for name, value in best.items():
        if name in subject.template_names:
            words.append(f"{name}={value}")
        elif name not in OPTIONS:
            words.append(f"-D{name}={int(value) if isinstance(value, bool) else value}")
        elif name == "band":
            words.append(f"--band={value}")
        elif name == "persistent" and value > 1:  # Only the pass and Python take a count.
            words.append(f"persistent={value}")
        elif value:
            words.append(f"--pipeline={value}" if name == "stages" else f"--{name}")
        elif name == "persistent":
            words.append("--no-persistent")
    return shlex.join(words)
