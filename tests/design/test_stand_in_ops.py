"""Ops that the package has never heard of are respected, from what they say of themselves."""

from typing import ClassVar

import pytest
from choreo.tools import ir_text
from choreo.tools.driver import Compilation
from choreo.tools.options import Options
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, opt_prop_def, traits_def
from xdsl.traits import MemoryReadEffect
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

from choreo_dialect import ops
from choreo_dialect.algebra.formula import eq
from choreo_dialect.diagnostics import CompileError
from choreo_dialect.effects import Access, Effect, Executor, Kind
from choreo_dialect.obligations import Obligation
from choreo_dialect.traversal import enclosing, find


@irdl_op_definition
class Silent(IRDLOperation):
    name = "npu.silent"
    tile = operand_def()


@irdl_op_definition
class Reader(IRDLOperation):
    name = "npu.reader"
    tile = operand_def()
    traits = traits_def(MemoryReadEffect())


@irdl_op_definition
class Clear(ops.ChoreoOp):
    name = "npu.clear"
    tile = operand_def()
    EFFECTS: ClassVar = Effect.NONE

    def accesses(self):
        return [Access(self, Kind.WRITE, self.tile)]

    def obligations(self, meaning):
        size = meaning.layout(self.tile).sizes[0]
        yield Obligation(eq(size, 16), "shape-mismatch", ["the engine clears 16, not ", size])


@irdl_op_definition
class Stream(ops.AsyncOp):
    name = "npu.stream"
    source = operand_def()
    destination = operand_def()
    future = operand_def()
    asynchronous = opt_prop_def(UnitAttr)
    in_flight = opt_prop_def(UnitAttr)
    EFFECTS: ClassVar = Effect.NONE
    EXECUTOR: ClassVar = Executor.PARTY

    def accesses(self):
        return [Access(self, Kind.READ, self.source), Access(self, Kind.WRITE, self.destination)]


@irdl_op_definition
class Doorbell(ops.ChoreoOp):
    name = "npu.doorbell"
    EFFECTS: ClassVar = Effect.SYNCHRONIZES


@pytest.fixture(autouse=True)
def npu_dialect(monkeypatch):
    plain = ir_text.new_context

    def with_npu():
        context = plain()
        context.load_dialect(Dialect("npu", [Silent, Reader, Clear, Stream, Doorbell]))
        return context

    monkeypatch.setattr(ir_text, "new_context", with_npu)


GLOBAL, LOCAL, SHARED = (f"!choreo.spanned<f32[16], {s}>" for s in ("global", "local", "shared"))
ONE = "!choreo.spanned<f32[1], global>"


def compiled(body, *passes, **options):
    text = f"""choreo.func @k(%x: {GLOBAL}) {{
      %c0 = choreo.constant 0 : si64
      %c1 = choreo.constant 1 : si64
      %c4 = choreo.constant 4 : si64
      %c16 = choreo.constant 16 : si64
      {body}
    }}"""
    compilation = Compilation(text.encode(), "k.mlir", Options(**options))
    compilation.check()
    compilation.run(passes)
    return compilation


def staged(op):
    return f"""%t = choreo.alloc [%c16] : {LOCAL}
      choreo.dma %x to %t
      "{op}"(%t) : ({LOCAL}) -> ()
      %v = choreo.load %t[%c0] : f32
      choreo.print ["", ""](%v)"""


@pytest.mark.parametrize(("op", "copies"), [("npu.silent", 1), ("npu.clear", 1), ("npu.reader", 0)])
def test_a_copy_stays_unless_the_op_only_reads_the_tile(op, copies):
    assert len(find(compiled(staged(op), "elide-copies").module, ops.DmaOp)) == copies


@pytest.mark.parametrize(("op", "stays"), [('"npu.doorbell"() : () -> ()', True), ("", False)])
def test_a_load_stays_behind_an_op_that_synchronizes(op, stays):
    body = f"""choreo.for %i = %c0 to %c4 {{
        {op}
        %v = choreo.load %x[%c0] : f32
        choreo.print ["", ""](%v)
      }}"""
    (load,) = find(compiled(body, "hoist-invariants").module, ops.LoadOp)
    assert bool(enclosing(load, ops.ForOp)) == stays


def test_its_obligations_are_checked():
    body = f"""%v = choreo.window %x[%c1] from [%c0] : {ONE}
      "npu.clear"(%v) : ({ONE}) -> ()"""
    with pytest.raises(CompileError, match="the engine clears 16, not 1"):
        compiled(body)


def test_its_writes_race():
    body = f"""choreo.parallel %p by %c4 {{
        "npu.clear"(%x) : ({GLOBAL}) -> ()
        %v = choreo.load %x[%p] : f32
      }}"""
    with pytest.raises(CompileError, match="data-race"):
        compiled(body)


def streamed(rest):
    return f"""choreo.parallel %p by %c4 {{
        %t = choreo.alloc [%c16] : {SHARED}
        %f = choreo.future
        "npu.stream"(%x, %t, %f) <{{asynchronous}}> : ({GLOBAL}, {SHARED}, !choreo.future) -> ()
        {rest}
      }}"""


READ = "%v = choreo.load %t[%p] : f32\n"


@pytest.mark.parametrize(
    ("rest", "code"), [("", "missing-wait"), (READ + "choreo.wait %f", "use-before-wait")]
)
def test_an_asynchronous_op_must_be_waited_for(rest, code):
    with pytest.raises(CompileError, match=code):
        compiled(streamed(rest))


def test_a_party_runs_it_once_and_the_gpu_orders_it():
    body = streamed("choreo.wait %f\n" + READ + "choreo.store %x[%p] = %v")
    compilation = compiled(body, target="cuda")
    assert isinstance(find(compilation.module, Stream)[0].parent_op(), ops.OnceOp)
    compilation.lower()
    (stream,) = find(compilation.module, Stream)
    (barrier,) = (op for op in stream.parent.ops if op.name == "choreo.sync")
    assert stream.is_before_in_block(barrier)


def test_a_gpu_elects_one_thread_for_an_op_that_says_nothing():
    body = f"""choreo.parallel %b by %c1 : block {{
        "npu.silent"(%x) : ({GLOBAL}) -> ()
      }}"""
    compilation = compiled(body, target="cuda")
    compilation.lower()
    leader = enclosing(find(compilation.module, Silent)[0], ops.ParallelOp)
    assert (str(leader.at_level), ops.constant_of(leader.counts[0])) == ("thread", 1)


def test_no_printer_passes_over_it():
    with pytest.raises(CompileError, match=r"npu\.silent is not in a form that can be printed"):
        compiled(staged("npu.silent")).to_cpp()


def test_stock_passes_understand_our_ops():
    compilation = compiled(f"""%a = choreo.alloc [%c16] : {LOCAL}
      %b = choreo.alloc [%c16] : {LOCAL}
      %unused = choreo.alloc [%c16] : {LOCAL}
      %i = choreo.binary add %c1, %c4 : si64
      %j = choreo.binary add %c1, %c4 : si64
      %v = choreo.load %x[%i] : f32
      choreo.store %a[%i] = %v
      choreo.store %b[%j] = %v""")
    compilation.apply([CommonSubexpressionElimination(), DeadCodeElimination()])
    kinds = (ops.AllocOp, ops.BinaryOp, ops.StoreOp)
    assert [len(find(compilation.module, kind)) for kind in kinds] == [2, 1, 2]
