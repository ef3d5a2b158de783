"""IR as text: it holds every op, loses nothing, stays readable, and may be damaged."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from choreo.tools.driver import Compilation, compile_with, with_deep_stack
from choreo.tools.errors import ToolError
from choreo.tools.ir_text import parse_ir, print_ir
from choreo.tools.options import Options
from choreo.tools.toolchain import Build, compile_cpp

from choreo_dialect.diagnostics import CompileError, Diagnostics
from choreo_dialect.ops import Choreo
from choreo_dialect.provenance import location_of

TESTS = Path(__file__).parents[1]
SAVED = Path(__file__).with_name("saved_version_1.mlir")
FORMATS = sorted((TESTS / "filecheck" / "dialect").glob("version_*.mlir"))
PROGRAMS = sorted((TESTS / "programs").glob("*/*.co"))


def parsed(text: str):
    diagnostics = Diagnostics()
    module = parse_ir(text.encode(), "saved.mlir", diagnostics)
    assert diagnostics.render() == ""
    return module


def test_the_samples_of_the_format_have_every_op_clause_and_type():
    texts = [path.read_text() for path in FORMATS]
    ops = [op for text in texts for op in parsed(text).walk()]
    used = {(op.name, field) for op in ops for field in ("", *op.properties)}
    defined = {
        (op.name, field)
        for op in Choreo.operations
        for field in ("", *op.get_irdl_definition().properties)
    }
    loops = ("choreo.foreach", "choreo.for")  # they share their options
    used |= {(loop, field) for name, field in used if name in loops for loop in loops}
    assert defined - used == set()
    generic = "".join(print_ir(parsed(text), generic=True) for text in texts)
    for attribute in Choreo.attributes:
        assert re.search(rf"[!#]choreo[.<]{attribute.name.partition('.')[2]}\b", generic)


def outcome(compilation: Compilation):
    try:
        return compilation.to_cpp()
    except CompileError as error:
        return [(found.location, found.code) for found in error.diagnostics]


def sampled(path: Path):
    """Tensor programs are slow to translate, and those named `_forms` have all their ops."""
    is_slow = path.parent.name == "tensor" and not path.stem.endswith("_forms")
    return pytest.param(path, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(
    "path", list(map(sampled, PROGRAMS)), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_program_goes_through_text_unchanged(path):
    def compare():
        defines = re.findall(rb"(?<= -D)\S+", b"".join(re.findall(rb"// flags:.*", data)))
        options = Options(defines=tuple(define.decode() for define in defines), optimize=False)
        direct = Compilation(data, path.name, options)
        text = print_ir(direct.module)
        resumed = Compilation(text.encode(), "saved.mlir", options)
        assert resumed.report() == ""
        assert print_ir(resumed.module) == text
        if not direct.diagnostics.has_errors:
            assert outcome(resumed) == outcome(direct)

    data = path.read_bytes()
    with_deep_stack(compare)


def test_saved_ir_keeps_its_meaning(tmp_path):
    cpp, _ = compile_with(SAVED.read_bytes(), SAVED.name, Options(), Compilation.to_cpp)
    compile_cpp(cpp, Build("saved.co", (), (), False, True), str(tmp_path / "saved"))
    ran = subprocess.run([tmp_path / "saved"], capture_output=True, text=True, check=True)
    assert ran.stdout == "[4, 4] 10 0 8.000000\n"


@pytest.mark.parametrize("generic", [False, True])
def test_a_newer_format_is_named_even_if_it_does_not_parse(generic):
    text = print_ir(parsed(SAVED.read_text()), generic=generic)
    text = text.replace("version = #choreo<number 2>", "version = #choreo<number 12>")
    diagnostics = Diagnostics()
    parse_ir(text.replace("choreo.dma", "choreo.beam").encode(), "new.mlir", diagnostics)
    (error,) = diagnostics.reported
    assert "format version 12" in error.message


def damaged(text: str, generator: random.Random) -> str:
    """Cut short, or with a line lost, or with one word in the place of a similar one."""
    style = generator.random()
    if style < 0.05:
        return text[: generator.randrange(len(text))]
    if style < 0.2:
        lines = text.splitlines(keepends=True)
        del lines[generator.randrange(len(lines))]
        return "".join(lines)
    words = list(re.finditer(generator.choice([r"%\w+", r"\b\d+|\?", r"[a-z]\w+", r"\S"]), text))
    old, new = generator.choices(words, k=2)
    return text[: old.start()] + new[0] + text[old.end() :]


@pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.slow)])
def test_damaged_ir_compiles_or_gets_a_located_error(count):
    text = print_ir(parsed(SAVED.read_text()), locations=False)
    refused = 0
    for seed in range(count):
        data = damaged(text, random.Random(seed)).encode()
        try:
            compile_with(data, "damaged.mlir", Options(), Compilation.to_cpp)
        except ToolError as error:
            assert re.match(r"damaged\.mlir:\d+:\d+: (error|warning): ", error.output), seed
            refused += 1
    assert count // 2 < refused < count


@pytest.mark.parametrize(
    "path", [*FORMATS, TESTS.parent / "examples/matmul.co"], ids=lambda p: p.name
)
def test_the_generic_form_comes_back_from_mlir_opt(path):
    if not (tool := shutil.which("mlir-opt-19")):
        pytest.skip("mlir-opt-19 is not installed")
    module = Compilation(path.read_bytes(), path.name).module
    theirs = subprocess.run(
        [tool, "--allow-unregistered-dialect", "--mlir-print-debuginfo"],
        input=print_ir(module, generic=True, aliases=True),
        capture_output=True,
        text=True,
    )
    assert "#loc1 = loc(" in theirs.stdout, theirs.stderr
    returned = Compilation(theirs.stdout.encode(), "<stdin>").module
    assert returned.is_structurally_equivalent(module)
    assert list(map(location_of, returned.walk())) == list(map(location_of, module.walk()))
