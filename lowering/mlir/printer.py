"""Prints legalized IR as upstream MLIR."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import users
from choreo_dialect.types import ForeignType, PointerType, element_type

from ..expressions import NotLegalized
from . import arithmetic, atomics, maths, memory, transfers
from .arithmetic import as_computed, as_stored
from .code import Code, Index, listed
from .control import Control, Flag, Result, Returned, is_register
from .interface import Interface, passed_values, spelled
from .memory import View
from .messages import Messages
from .spaces import Spaces, reserves
from .types import Memref, Type, Value, computed_type, info_of
from .unit import Unit, string


def print_mlir(module: ModuleOp, *, whole_copies: bool = False) -> bytes:
    """Raises NotLegalized unless the module has been through the MLIR pipeline."""
    interface = Interface(module)
    unit = Unit(interface.symbols)
    messages = Messages(unit)
    texts = [
        FunctionPrinter(op, interface, messages, whole_copies).print() for op in interface.functions
    ]
    for call in interface.first_calls:
        callee, cpp = interface.callees[call], spelled(call).encode(errors="surrogateescape")
        texts.append(
            f"func.func private @{callee.symbol}({listed(callee.parameters)}){callee.arrow}"
            f" attributes {{llvm.emit_c_interface, cpp = {string(cpp)}}}"
            f" {unit.location(location_of(call))}"
        )
    return unit.module(texts, location_of(module)).encode()


class FunctionPrinter(Control):
    def __init__(
        self, function: ops.FuncOp, interface: Interface, messages: Messages, whole_copies: bool
    ) -> None:
        super().__init__(function, Code(messages.unit, location_of(function)))
        self.interface, self.messages, self.whole_copies = interface, messages, whole_copies
        self.signature = interface.functions[function]
        self.spaces, self.meaning = Spaces(function), Symbolic()

    def print(self) -> str:
        code, function, signature = self.code, self.function, self.signature
        parameters: list[str] = []
        for argument, passed in zip(function.block.args, signature.parameters, strict=True):
            value = code.fresh(passed.type, name_of(argument) or "argument")
            parameters.append(f"{value}: {passed} {code.unit.location(location_of(argument))}")
            self.values[argument] = as_computed(code, value, argument.type)
        self.state[Flag(function, ops.ReturnOp)] = "i1"
        results = list(map(Result, range(len(signature.results))))
        for key, passed in zip(results, signature.results, strict=True):
            self.state[key] = passed.type
        self.block(list(function.block.ops), frozenset())
        code.location = location_of(function.block.last_op or function)
        code.finish("return", list(map(self.current, results)))
        header = f"func.func @{signature.symbol}({listed(parameters)}){signature.arrow}"
        return code.function(f"{header} attributes {{llvm.emit_c_interface}}")

    def indices(self, values: Iterable[SSAValue]) -> list[Index]:
        known = ((value, ops.constant_of(value)) for value in values)
        return [self.values[value] if n is None else int(n) for value, n in known]

    def operands(self, values: Iterable[SSAValue]) -> list[Value]:
        return [self.values[value] for value in values]

    def simple(self, op: Operation) -> None:
        def make() -> Value | None:
            return self._scalar(op) or self._memory(op) or self._effect(op)

        if value := self.code.named(make, name_of(op.results[0]) if op.results else None):
            self.values[op.results[0]] = value

    def _scalar(self, op: Operation) -> Value | None:
        code = self.code
        match op:
            case ops.ConstantOp():
                return code.constant(op.value.value, computed_type(op.result.type))
            case ops.BinaryOp():
                a, b = self.operands(op.operands)
                return arithmetic.binary(code, op.kind.data, a, b, info_of(op.result.type))
            case ops.CompareOp():
                a, b = self.operands(op.operands)
                return arithmetic.compare(code, op.kind.data, a, b, info_of(op.lhs.type))
            case ops.UnaryOp():
                value = self.values[op.input]
                return arithmetic.unary(code, op.kind.data, value, info_of(op.result.type))
            case ops.CastOp() if isinstance(op.input.type, ForeignType):
                return self.values[op.input]  # The external function has this result type.
            case ops.CastOp():
                types = info_of(op.input.type), info_of(op.result.type)
                return arithmetic.cast(code, self.values[op.input], *types)
            case ops.ChooseOp():
                return code.select(*self.operands(op.operands))
            case ops.MathOp():
                type = info_of(op.inputs[0].type)
                return maths.builtin(code, op.kind.data, self.operands(op.inputs), type)
            case _:
                return None

    def _memory(self, op: Operation) -> Value | None:
        """The ops on memory that give a value."""
        code = self.code
        match op:
            case ops.ExtentOp():
                return memory.extent(code, self.values[op.source], op.axis)
            case ops.LoadOp() if op.view in self.state:
                return self.current(op.view)
            case ops.LoadOp():
                loaded = memory.load(code, self.values[op.view], self.indices(op.indices))
                return as_computed(code, loaded, op.result.type)
            case ops.StridedOp():
                return self._strided(op)
            case ops.SelectOp():
                return self._select(op)
            case ops.AddressOp() if not all(isinstance(u, ops.AtomicOp) for u in users(op.result)):
                view = self.view(op.view)
                start = memory.offset_of(code, view.value)
                offset = code.dot(self.indices(op.indices), view.strides, start)
                return memory.pointer(code, view.value, offset, view.value.memref.space)
            case ops.AtomicOp() if isinstance(at := op.address.owner, ops.AddressOp):
                place = self.values[at.view], self.indices(at.indices)
                old = atomics.update(code, op, *place, self.operands(op.values))
                return as_computed(code, old, op.result.type)
            case ops.SlotsOp() if reserves(op.result):
                data = reserves(op.result)[0].result
                element, space = self.spaces.element(data), self.spaces.of(data)
                return memory.new_slots(code, element, space, *self.indices([op.count]))
            case ops.ReserveOp():
                return memory.reserve(code, self.values[op.slots], *self.indices(op.operands[1:]))
            case ops.OverlapOp():
                first, *other = (self.view(view, valid=True) for view in op.views)
                if not other:
                    return transfers.coincide(code, first)
                return transfers.overlap(code, first, other[0])
            case ops.DisjointOp():
                pairs = zip(op.operands[::2], self.indices(op.operands[1::2]), strict=True)
                views = [View(self.values[buffer], [count], [1]) for buffer, count in pairs]
                return transfers.disjoint(code, views, op.written_count, or_same=bool(op.or_same))
            case _:
                return None

    def _effect(self, op: Operation) -> Value | None:
        code = self.code
        match op:
            case ops.AllocOp():
                self._declare(op)
            case ops.StoreOp():
                self._store(op)
            case ops.CopyOp():
                sides = self.view(op.source), self.view(op.destination)
                if op.may_alias:
                    transfers.move(code, *sides, whole=self.whole_copies)
                else:
                    transfers.copy(code, *sides, whole=self.whole_copies)
            case ops.FillOp():
                transfers.fill(code, self.view(op.view), self.values[op.value])
            case ops.FillOutsideOp():
                box = self.indices(op.sizes), self.indices(op.origin)
                transfers.fill_outside(code, self.view(op.view), self.values[op.value], *box)
            case ops.PrintOp():
                self.messages.show(code, op, self.operands(op.values))
            case ops.CheckOp():
                self._check(op)
            case ops.CallOp():
                return self._call(op)
            case ops.ReturnOp():
                self._return(op)
            case ops.NullOp() | ops.AddressOp() | ops.HostCastOp() | ops.HostLiteralOp():
                pass  # Their users print them.
            case ops.SlotsOp() | ops.CompleteOp():
                pass  # A deferred copy is done at once.
            case _:
                raise NotLegalized(op)
        return None

    def view(self, view: SSAValue, *, valid: bool = False) -> View:
        """With `valid`, only the part of a ragged view that exists."""
        value = self.values[view]
        if isinstance(op := view.owner, ops.AllocOp) and not op.sizes:
            return View(value, (), ())
        if not isinstance(op, ops.StridedOp):
            raise NotLegalized(users(view)[0])
        sizes, strides = self.indices(op.valid if valid else op.sizes), self.indices(op.strides)
        return View(value, sizes, strides)

    def _strided(self, op: ops.StridedOp) -> Value:
        source = self.values[op.source]
        if self._is_whole_buffer(op):
            return source
        offset = self.code.add(memory.offset_of(self.code, source), *self.indices([op.offset]))
        geometry = self.indices(op.sizes), self.indices(op.strides)
        return memory.reinterpret(self.code, source, offset, *geometry)

    def _is_whole_buffer(self, op: ops.StridedOp) -> bool:
        if isinstance(op.source.owner, Operation) and not isinstance(op.source.owner, ops.AllocOp):
            return False
        whole, polys = self.meaning.layout(op.source), self.meaning.polys
        geometry = tuple(polys(op.sizes)), tuple(polys(op.strides))
        return ops.constant_of(op.offset) == 0 and geometry == (whole.sizes, whole.strides)

    def _select(self, op: ops.SelectOp) -> Value:
        code, options, space = self.code, self.operands(op.options), self.spaces.of(op.result)
        if len({option.type for option in options}) > 1:
            options = [memory.pointer(code, o, memory.offset_of(code, o), space) for o in options]
        chosen = options.pop()
        for position, option in reversed(list(enumerate(options))):
            is_chosen = code.compare("eq", self.values[op.index], code.index(position))
            chosen = code.select(is_chosen, option, chosen)
        return chosen

    def _declare(self, op: ops.AllocOp) -> None:
        buffer, element = op.result, self.spaces.element(op.result)
        if is_register(op):
            self.state[buffer] = (
                element if isinstance(element, Memref) else computed_type(element_type(buffer))
            )
            return
        sizes, space = self.indices(op.sizes), self.spaces.of(buffer)
        self.values[buffer] = memory.allocate(self.code, element, sizes, space, name_of(buffer))
        self.messages.require_memory(self.code, op, self.values[buffer], sizes)
        if any(isinstance(user, ops.ReturnOp) for user in users(buffer)):
            self.state[Returned(buffer)] = "i1"

    def release(self, op: Operation) -> None:
        code = self.code
        if not isinstance(op, ops.AllocOp | ops.SlotsOp) or op.result not in self.values:
            return
        buffer, key = self.values[op.result], Returned(op.result)
        if isinstance(op, ops.SlotsOp):
            memory.free_slots(code, buffer)
        elif key not in self.state or (is_result := code.truth(self.current(key))) is False:
            memory.free(code, buffer)
        elif is_result is None:
            with code.region(f"scf.if {code.negate(self.current(key))}"):
                memory.free(code, buffer)

    def _store(self, op: ops.StoreOp) -> None:
        if not isinstance(op.value.type, PointerType):
            value = self.values[op.value]
        elif isinstance(op.value.owner, ops.NullOp):
            value = self.placeholder(self.spaces.element(op.view))
        else:
            value = self._as(self.values[op.value], self.spaces.element(op.view))
        if op.view in self.state:
            self.state[op.view] = value
        else:
            value = self._as(value, self.spaces.element(op.view))
            memory.store(self.code, self.values[op.view], self.indices(op.indices), value)

    def _as(self, value: Value, type: Type) -> Value:
        """The value with the type that a signature or a buffer has for it."""
        if isinstance(type, Memref):
            return memory.cast(self.code, value, type)
        return as_stored(self.code, value, type)

    def _check(self, op: ops.CheckOp) -> None:
        code, holds = self.code, self.values[op.condition]
        if code.truth(holds):
            return
        with code.region(f"scf.if {code.negate(holds)}"):
            self.messages.show(code, op, self.operands(op.values))

    def _call(self, op: ops.CallOp) -> Value | None:
        symbol, parameters, results = self.interface.callees[op]
        pairs = zip(self.operands(passed_values(op)), parameters, strict=True)
        arguments = [self._as(value, parameter.type) for value, parameter in pairs]
        if not results:
            return self.code.call(symbol, *arguments)
        (result,) = results
        value = self.code.result_of(symbol, result.type, *arguments)
        return as_computed(self.code, value, result.scalar)

    def _return(self, op: ops.ReturnOp) -> None:
        for position, returned in enumerate(op.values):
            self._hand_over(op, returned, position)

    def _hand_over(self, op: ops.ReturnOp, returned: SSAValue, position: int) -> None:
        value, type = self.values[returned], self.signature.results[position].type
        if isinstance(type, Memref):
            if Returned(returned) not in self.state:
                raise NotLegalized(op)
            if any(a and b and a != b for a, b in zip(value.memref.shape, type.shape, strict=True)):
                return  # A check has failed before it.
            self.state[Returned(returned)] = self.code.constant(True, "i1")
        self.state[Result(position)] = self._as(value, type)
