"""Where added passes run, and how a plug-in's ops and targets come through the compiler."""

import pytest
from choreo.tools.driver import Compilation, compile_with, pipeline
from choreo.tools.errors import ToolError
from choreo.tools.ir_text import print_ir
from choreo.tools.options import Options
from choreo.tools.pass_pipeline import parse_items
from oracle.needs import need
from plugins.samples import HOOKED_BUMP, HUNDRED, IMPORTS

from choreo_dialect.interpreter import Buffer, View, interpret
from choreo_dialect.module import functions


def test_where_passes_are_added():
    added = ("dce", "cse before choreo-check", "dce after cse", "cse after choreo-lower-cpu")
    entries = pipeline(Options(add_passes=(*added, "cse before choreo-elide-copies for cpu")))
    assert entries[:2] == ["cse before choreo-check", "dce after cse"]
    assert entries[entries.index("lower-shapes") - 1] == "dce after choreo-check"
    assert entries[entries.index("elide-copies") - 1] == "cse before choreo-elide-copies"
    assert entries[-1] == "cse after choreo-lower"
    assert "cse after choreo-lower" not in pipeline(Options(add_passes=added, target="cuda"))
    with pytest.raises(ToolError, match="that pass does not run here"):
        pipeline(Options(add_passes=("cse before choreo-elide-copies",), optimize=False))


@pytest.mark.parametrize("text", ["a b", "a,,b", "f(a", "a)", "a{x=}", "f(a)b", "a{x=1"])
def test_a_malformed_list_of_passes(text):
    with pytest.raises(ToolError, match="cannot read the passes"):
        parse_items(text)


def test_options_are_read_as_mlir_reads_them():
    (item,) = parse_items('builtin.module( f.g( a{ to = /a/b.c n=1,-2.5 s="x, y)" on } ) )')
    assert item.anchors == ("f.g",)
    assert item.spec.parameters == {"to": ("/a/b.c",), "n": (1, -2.5), "s": ("x, y)",), "on": ()}


def test_resumed_ir_gets_an_added_pass_once(write):
    write("amounts.py", "AMOUNT = 1")
    options = Options(plugins=(write("p.py", HOOKED_BUMP),))
    first = Compilation(HUNDRED.encode(), "k.co", options)
    first.translate()
    fresh = "choreo.func @g() -> si32 { %c = choreo.constant 200 : si32  choreo.return %c }"
    head, _, tail = print_ir(first.module).rpartition("}")
    text = Compilation(f"{head}{fresh}}}{tail}".encode(), "k.mlir", options).translate()
    assert b"return 101;" in text and b"return 201;" in text


OPS = (
    IMPORTS
    + '''
from typing import ClassVar
from choreo_dialect.effects import Access, Effect, Kind

@irdl_op_definition
class Mac(ops.PureOp):
    name = "x.mac"
    a, b = operand_def(), operand_def()
    result = result_def()
    def to_cpp(self, code):
        return f"{code.value(self.a)} * {code.value(self.b)} + BIAS"
    def interpret(self, a, b):
        return a * b + 1

@irdl_op_definition
class Add(ops.ChoreoOp):
    name = "x.add"
    tile, amount = operand_def(), operand_def()
    EFFECTS: ClassVar = Effect.NONE
    def accesses(self):
        return [Access(self, kind, self.tile) for kind in (Kind.READ, Kind.WRITE)]
    def to_cpp(self, code):
        (rows, columns), (down, across) = code.sizes(self.tile), code.strides(self.tile)
        return f"""
            for (int i = 0; i < {rows}; ++i)
              for (int j = 0; j < {columns}; ++j)
                {code.value(self.tile)}[i * {down} + j * {across}] += {code.value(self.amount)};"""
    def interpret(self, tile, amount):
        for at in tile.indices():
            tile[at] += amount

@irdl_op_definition
class Split(IRDLOperation):
    name = "x.split"
    whole = operand_def()
    tens, ones = result_def(), result_def()
    CPP_PREAMBLE: ClassVar = "struct digits { int tens, ones; };"
    def to_cpp(self, code):
        return "digits{{{0} / 10, {0} % 10}}".format(code.value(self.whole))
    def interpret(self, whole):
        return divmod(whole, 10)

class Select(FunctionPass):
    name = "x-select"
    def run(self, function, diagnostics):
        for op in find(function, ops.CallOp):
            builder, (tile, amount) = Builder.around(op), op.arguments
            parts = builder.insert(Split(operands=[amount], result_types=[amount.type] * 2))
            builder.add(Add, (tile, builder.add(Mac, parts.results, amount.type).result))
            builder.add(Add, (tile, builder.load(tile, [builder.index(0)] * 2)))
            erase(op)

PLUGIN = Plugin(
    dialects=[Dialect("x", [Mac, Add, Split])],
    passes=[Select],
    add_passes=["x-select before choreo-check"],
)
'''
)
PROGRAM = """#define BIAS 1
__co__ void f(s32 [2, N] x, int k) {
  parallel p by N / 2 {
    tile = dma.copy x.subspan(2, 2).at(0, p) => local;
    call add(tile.data, k + p);
    dma.copy tile => x.subspan(2, 2).at(0, p);
  }
}
int main() {
  int x[2][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}};
  f(make_spanview<2>(&x[0][0], {2, 4}), 23);
  for (auto& row : x) for (int each : row) std::cout << each << " ";
}
"""
EXPECTED = [14, 15, 22, 23, 18, 19, 26, 27]


@pytest.mark.parametrize("is_lowered", [False, True])
def test_ops_are_interpreted(write, is_lowered):
    compilation = Compilation(PROGRAM.encode(), "k.co", Options(plugins=(write("p.py", OPS),)))
    compilation.translate() if is_lowered else compilation.check()
    (function,), buffer = functions(compilation.module), Buffer.of(list(range(8)))
    assert interpret(function, [View.dense(buffer, [2, 4]), 23]).fault is None
    assert [cell.value for cell in buffer.cells] == EXPECTED


@pytest.mark.parametrize("flags", ["", pytest.param("--target=cuda", marks=pytest.mark.slow)])
def test_ops_are_printed(write, sh, request, flags):
    write("p.py", OPS), write("k.co", PROGRAM)
    oracle = request.config.rootpath / "tests/oracle/nvcc"
    if flags:
        need("nvcc")
    printed = sh(f"CXXFLAGS=-Wall NVCC={oracle} choreo run k.co --load-plugin p.py {flags}")
    assert printed.split() == list(map(str, EXPECTED))


def test_an_op_that_nobody_prints(write):
    options = Options(plugins=(write("p.py", OPS.replace("def to_cpp", "def other", 1)),))
    with pytest.raises(ToolError) as caught:
        compile_with(PROGRAM.encode(), "k.co", options, Compilation.translate)
    assert caught.value.output.startswith("k.co:5:5: error: x.mac is not in a form that can be")


TOKENS = (
    IMPORTS
    + """
from typing import ClassVar
from xdsl.ir import ParametrizedAttribute, TypeAttribute

@irdl_attr_definition
class Token(ParametrizedAttribute, TypeAttribute):
    name = "x.token"
    CPP_TYPE: ClassVar = "long"

@irdl_op_definition
class Start(IRDLOperation):
    name = "x.start"
    token = result_def(Token)
    def to_cpp(self, code): return "42"

@irdl_op_definition
class Finish(IRDLOperation):
    name = "x.finish"
    token = operand_def(Token)
    def to_cpp(self, code): return f"std::cout << {code.value(self.token)}"

X = Dialect("x", [Start, Finish], [Token])
"""
)
ACROSS_A_BARRIER = """choreo.func @f() {
  %c2 = choreo.constant 2 : si64
  choreo.parallel %t by %c2 : thread {
    %token = "x.start"() : () -> !x.token
    choreo.barrier per block
    "x.finish"(%token) : (!x.token) -> ()
  }
}
choreo.host "int main() { f(); }"
"""


def test_a_value_of_a_plugins_type_outlives_a_barrier(write, sh):
    write("k.mlir", ACROSS_A_BARRIER), write("p.py", TOKENS)
    lowered = "choreo-opt k.mlir --load-plugin p.py -choreo-to-cpp"
    assert sh(lowered + " | choreo run - --load-plugin p.py") == "4242"
    write("p.py", TOKENS.replace("CPP_TYPE", "OTHER"))
    printed = sh("choreo-translate --to-cpp k.mlir --load-plugin p.py", 1)
    assert printed.startswith("k.mlir:4:5: error: x.start gives a !x.token that must be stored")


TARGETS = (
    IMPORTS
    + """
from xdsl.utils.target import Target as XdslTarget
from choreo.targets.base import Toolchain

class Note(FunctionPass):
    name = "note"
    runs_once = True
    def run(self, function, diagnostics):
        self.remark(diagnostics, function, "noted")

class Last(Note):
    name = "last"
    needs = ("note", "lower-shapes")

class Listing(Target):
    name, title, flag = "listing", "a listing", "--target=listing"
    optimizations, lowerings = ("canonicalize", "dce"), ("last",)
    toolchain = Toolchain("C++", "CROSS_CXX", "g++", ("absent-g++",))
    def has_lowered(self, function): return False
    def print(self, module): return " ".join(module.ops.last.passes_run).encode()

class Names(XdslTarget):
    name = "names"
    def emit(self, ctx, module, output):
        output.write(" ".join(op.name for op in module.walk()))

class Gpu(Cuda):
    name = "gpu"
"""
)


def test_targets(write, sh):
    path = write("p.py", TARGETS)

    def translated(target, source=HUNDRED):
        options = Options(plugins=(path,), target=target)
        return compile_with(source.encode(), "k.co", options, Compilation.translate)[0]

    assert translated("listing").endswith(b"note last")
    assert b"choreo.constant choreo.return" in translated("names")
    assert b"__global__" in translated(
        "gpu", "__co__ void f(f32 [8] x) { parallel p by 8 x.at(p) = 0; }"
    )
    write("k.co", HUNDRED)
    assert "CROSS_CXX" in sh("choreo build k.co --load-plugin p.py --target=listing", 1)
    assert "note, last]" in sh("choreo-opt k.co -load-plugin=p.py -choreo-to-listing")
