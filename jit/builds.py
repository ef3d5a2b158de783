"""A source file, and the library built from it for each kind of device."""

import os
import re
import warnings
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from choreo_dialect.diagnostics import CompileError
from choreo_dialect.strides import Strides

from ..tools.cache import cached_build
from ..tools.compiler import Compiler
from ..tools.devices import installed_architecture
from ..tools.errors import ToolError
from ..tools.forks import without_forks
from ..tools.options import Options
from ..tools.store import Store, digest
from ..tools.toolchain import build_for
from . import failures
from .errors import CompileWarning, Unsuitable
from .native import HOST, Library
from .signatures import Manifest, Signature, TemplateSignature

if TYPE_CHECKING:
    from .empty_calls import EmptyCalls
    from .variants import Numbers

Name = tuple[str, ...]
_DEVICE_CODE = re.compile(rb"__(co_)?device__|__global__|cuda|\.cuh")


class Definition(NamedTuple):
    """A function of one library."""

    name: Name
    signature: Signature
    number: int
    refusal: str
    """The errors that kept the function out of the library, or ""."""


class Built(NamedTuple):
    library: Library
    definitions: list[Definition]
    warnings: str
    templates: list[TemplateSignature]


class Source:
    def __init__(self, data: bytes, name: str, options: Options, arch: str | None) -> None:
        # An explicit target replaces the default one for its kind of device.
        self._gpu_target = options.target if options.is_for_gpu else "cuda"
        options = options._replace(target="cpu") if options.is_for_gpu else options
        self.data, self.name, self.options, self._arch = data, name, options, arch
        # A later build must find the same headers, even if the working directory has changed.
        folders = build_for(name, options).in_any_folder().include_dirs
        self._later = options._replace(include_dirs=folders)
        self._built: dict[str, Built] = {}
        self._variants: dict[object, Built | Unsuitable] = {}
        self._warned: set[str] = set()
        self._instance = ""

    @property
    def templates(self) -> list[TemplateSignature]:
        return next(iter(self._built.values())).templates

    def with_instance(self, spelling: str, symbol: str) -> "Source":
        """A copy of this source that builds one instance of a template."""
        data = self.data + f"\n\nCHOREO_INSTANCE({spelling});\n".encode()
        source = Source(data, self.name, self._later, self._arch)
        source._gpu_target, source._warned = self._gpu_target, self._warned
        source._instance = symbol
        return source

    def load(self) -> list[Definition]:
        """Builds for the CPU, or for a GPU if only nvcc takes the file's C++."""
        with as_compile_errors():
            Compiler()  # Report a missing compiler before blaming the file.
            mark = _DeviceOnlyMark(self)
            built = self._try_gpu() if mark.is_set() else None
            try:
                built = built or self._build(self.options)
            except ToolError as error:
                built = self._try_gpu(error) if self._may_be_for_gpu() else None
                if not built:
                    raise
                mark.set()
        self._warn(built)
        return built.definitions

    def entry(self, wanted: Definition, device: int) -> int:
        """The address of a function's entry point for a device, which is built on first use."""
        built, number = self._find(wanted, device)
        self._warn(built)
        return self._entry_in(built, number, device)

    def variant_entry(self, wanted: Definition, device: int, strides: tuple[Strides, ...]) -> int:
        """As `entry`, for the variant with these strides, which is a library of its own."""
        dense, number = self._find(wanted, device)
        key = dense.library, number, strides
        if key not in self._variants:
            try:
                with as_compile_errors():
                    self._variants[key] = self._build_variant(dense, number, device, strides)
            except Unsuitable as error:
                self._variants[key] = error
        if isinstance(built := self._variants[key], Unsuitable):
            raise built.with_traceback(None)
        self._warn(built)
        return self._entry_in(built, number, device)

    def empty_result(
        self, wanted: Definition, shapes: "Numbers", integers: Sequence[int]
    ) -> list[int]:
        """The shape of the result of a call that has an empty array, and so nothing to do."""
        with as_compile_errors():
            return self._empty_calls.result_shape(wanted.number, shapes, integers)

    @cached_property
    def _empty_calls(self) -> "EmptyCalls":
        from .empty_calls import EmptyCalls

        return EmptyCalls(self.data, self.name, self._options_for(self._first_device))

    @property
    def _first_device(self) -> int:
        """The device that `load` built for."""
        return HOST if self.options.target in self._built else 0

    def _options_for(self, device: int) -> Options:
        return self._later if device == HOST else self.gpu_options(device)

    def _find(self, wanted: Definition, device: int) -> tuple[Built, int]:
        with as_compile_errors():
            built = self._build(self._options_for(device))
            named = (each for each in built.definitions if each.name == wanted.name)
            found = next((each for each in named if each.signature.is_like(wanted.signature)), None)
            if not found:
                where = "the CPU" if device == HOST else "CUDA"
                raise ToolError(f"built for {where}, {self.name} has no `{wanted.signature}`")
        if found.refusal:
            raise CompileError(found.refusal)
        return built, found.number

    @staticmethod
    def _entry_in(built: Built, number: int, device: int) -> int:
        if device != HOST:
            failures.watch(built.library, device)
        return built.library.entry(number)

    def gpu_options(self, device: int) -> Options:
        """The options for a device's architecture. Without a driver, any will do: no call runs."""
        found = None if self._arch else installed_architecture(device)
        arch = found.name if found else self._arch or self.options.arch
        return self._later._replace(target=self._gpu_target, arch=arch)

    def _may_be_for_gpu(self) -> bool:
        """Whether to try nvcc after a failed CPU build: only given a sign of a GPU or its code."""
        has_signs = _DEVICE_CODE.search(self.data) or b"include" in self.data
        return bool(has_signs or self._arch or installed_architecture())

    def _try_gpu(self, on_cpu: ToolError | None = None) -> Built | None:
        try:
            Compiler(self.options._replace(target=self._gpu_target).machine.toolchain)
        except ToolError:
            return None
        try:
            return self._build(self.gpu_options(0))
        except (ToolError, CompileError) as error:
            if on_cpu and _DEVICE_CODE.search(self.data):
                on_cpu.output += f"\nNor does it build for CUDA: {_text_of(error)}"
            return None

    def _build(self, options: Options) -> Built:
        def translate() -> tuple[bytes, str]:
            from .translation import translate  # a cached build never needs xDSL

            return translate(self.data, self.name, options, self._instance)

        kind = options.arch if options.is_for_gpu else options.target
        if kind not in self._built:
            key = ["jit", self.data, self.name, repr(options), self._instance]
            path, text = cached_build(key, build_for(self.name, options), translate)
            library, manifest = Library(path, self.name), Manifest.decode(text)
            definitions = [
                Definition((*library.namespaces(n), each.name), each, n, manifest.refusals[n])
                for n, each in enumerate(manifest.signatures)
            ]
            self._built.setdefault(
                kind, Built(library, definitions, manifest.warnings, manifest.templates)
            )
        return self._built[kind]

    def _build_variant(
        self, dense: Built, number: int, device: int, strides: tuple[Strides, ...]
    ) -> Built:
        options = self._options_for(device)

        def translate() -> tuple[bytes, str]:
            from .translation import translate_variant

            variable = self._a_variable(dense)
            return translate_variant(self.data, self.name, options, number, strides, variable)

        key = ["jit variant", self.data, self.name, repr(options), repr((number, strides))]
        path, remarks = cached_build(key, build_for(self.name, options), translate)
        return dense._replace(library=Library(path, self.name), warnings=remarks)

    def _a_variable(self, dense: Built) -> str | None:
        """A variable that the file's C++ defines, if any. Those of CUDA's runtime do not count."""
        from .state import variables_of

        if self._first_device == HOST:
            return next(variables_of(self._built[self.options.target].library.path), None)
        named = set(re.findall(r"\w+", self.data.decode(errors="replace")))
        return next((name for name in variables_of(dense.library.path) if name in named), None)

    def _warn(self, built: Built) -> None:
        if built.warnings and built.warnings not in self._warned:
            self._warned.add(built.warnings)
            warnings.warn(CompileWarning(built.warnings.rstrip()), stacklevel=5)  # the user's


class _DeviceOnlyMark:
    """A note in the cache that spares later loads a CPU build that would fail."""

    def __init__(self, source: Source) -> None:
        self.store = Store()
        self.key = digest(["device only", source.data, source.name, repr(source.options)])

    def is_set(self) -> bool:
        return self.store.lookup(self.key) is not None

    def set(self) -> None:
        with suppress(OSError), self.store.workspace() as folder:
            open(empty := os.path.join(folder, "mark"), "x").close()
            self.store.publish(self.key, empty, "", {})


def _text_of(error: ToolError | CompileError) -> str:
    return f"{error}\n{error.output}".strip() if isinstance(error, ToolError) else str(error)


@contextmanager
def as_compile_errors() -> Generator[None]:
    try:
        with without_forks():
            yield
    except ToolError as error:
        raise CompileError(_text_of(error)) from None
    except CompileError as error:
        raise error.with_traceback(None) from None  # the compiler's own frames help nobody
