"""The forms that a plug-in may take, and what is said of a broken one."""

import re

import pytest
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.errors import ToolError
from choreo.tools.options import Options
from plugins.samples import BUMP, HOOKED_BUMP, HUNDRED, IMPORTS


def returned(*plugins, source=HUNDRED, **options):
    options = Options(plugins=plugins, **options)
    text, _ = compile_with(source.encode(), "k.co", options, Compilation.translate)
    return int(re.search(rb"return (\d+);", text)[1])


@pytest.mark.parametrize(
    "ending",
    ["", "U = Universe(all_passes={'bump': lambda: Bump})", "P = Q = Plugin(passes=[Bump])"],
)
def test_a_file_declares_or_only_defines_its_parts(write, ending):
    write("amounts.py", "AMOUNT = 2")
    path = write("math.py", BUMP + ending)
    assert returned(path) == 100
    assert returned(path, path, add_passes=("bump{times=3}",)) == 106
    assert returned(path, add_passes=("builtin.module(choreo.func(bump{negate}))",)) == 98


@pytest.mark.parametrize("named", ["", "/__init__.py", "/inner.py"])
def test_a_package_or_a_module_of_one(write, named):
    package = f"package{len(named)}"
    write(f"{package}/__init__.py", "from .inner import PLUGIN")
    write(f"{package}/amounts.py", "AMOUNT = 5")
    write(f"{package}/inner.py", HOOKED_BUMP.replace("from amounts", "from .amounts"))
    assert returned(package + named) == 105


def test_plugins_of_one_name_keep_their_own_neighbours(write):
    for folder, amount in (("a", 1), ("b", 20)):
        write(f"{folder}/amounts.py", f"AMOUNT = {amount}")
        write(f"{folder}/plugin.py", HOOKED_BUMP.replace('"bump', f'"bump-{folder}'))
    assert [returned(f"{folder}/plugin.py") for folder in "aba"] == [101, 120, 101]
    assert returned("a/plugin.py", "b/plugin.py") == 121


def test_a_named_package_replaces_its_installed_copy(write, monkeypatch, tmp_path):
    write("site/x-1.dist-info/entry_points.txt", "[xdsl.universe]\nx = twin:PLUGIN\n")
    for folder, amount in (("site", 1), ("work", 2)):
        write(f"{folder}/twin/__init__.py", HOOKED_BUMP.replace("from amounts", "from .amounts"))
        write(f"{folder}/twin/amounts.py", f"AMOUNT = {amount}")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert [returned(), returned("work/twin"), returned("site/twin")] == [101, 102, 101]


PASS = "class P(ModulePass):\n  name = '{}'\n  def apply(self, ctx, op): {}\n"
HOOK = "PLUGIN = Plugin(passes=[P], add_passes=[{!r}])"
BROKEN = {
    "def f(:": r"cannot load the plug-in .*p\.py: .*p\.py:14: SyntaxError",
    "import absent": r"p\.py:14: ModuleNotFoundError.*CHOREO_TRACEBACK=1",
    "raise SystemExit": "SystemExit",
    "": "defines no `Plugin`",
    PASS.format("cse", "pass"): "xDSL and the plug-in .* both define the pass 'cse'",
    PASS.format("choreo-check", "pass"): "Choreo and the plug-in .* the pass 'choreo-check'",
    "P = Plugin(dialects=[Dialect('choreo2'), Dialect('arith')])": "the dialect 'arith'",
    "P = Plugin(dialects=[Dialect('choreo')])": "the dialect 'choreo'",
    "class T(Cpu): name = 'cuda'": "both define the target 'cuda'",
    PASS.format("p", "1 / 0")
    + HOOK.format("p"): r"the pass p failed: .*p\.py:16: ZeroDivisionError",
    PASS.format("p", "pass") + HOOK.format("q"): "there is no pass 'q'",
    PASS.format("p", "pass") + HOOK.format("p after choreo-chek"): "did you mean 'choreo-check'",
    PASS.format("p", "pass") + HOOK.format("p for npu"): "there is no target 'npu'",
    PASS.format("p", "pass") + HOOK.format("p{a=1}"): "it has no options",
    "class P(ModulePass): name = 'p'\n" + HOOK.format("p"): "P lacks apply",
    PASS.format("p", "find(op, ops.ConstantOp)[0].detach()") + HOOK.format("p"): (
        r"k\.co:1:1: error: after the pass p, choreo.func: "
    ),
    "from xdsl.utils.exceptions import PassFailedException as E\n"
    + PASS.format("p", "find(op, ops.ReturnOp)[0].emit_error('', E('no returns here'))")
    + HOOK.format("p"): r"k\.co:1:18: error: no returns here \[p\]",
}


@pytest.mark.parametrize(("text", "message"), BROKEN.items(), ids=BROKEN.values())
def test_a_broken_plugin(write, text, message):
    with pytest.raises(ToolError) as caught:
        returned(write("p.py", IMPORTS + text))
    assert re.search(message, caught.value.render("choreo").partition("\n")[0])


def test_the_tools_report_in_one_line_and_can_show_the_traceback(write, sh):
    write("k.co", HUNDRED)
    write("p.py", IMPORTS + "class T(Cpu):\n  name = 't'\n  def print(self, module): {}[1]")
    assert sh("choreo check k.co --load-plugin no.py", 1).endswith(": there is no such file\n")
    line = "choreo-translate k.co --load-plugin p.py --target=t"
    assert re.fullmatch(r".*: error: a plug-in failed: .*p\.py:16: KeyError: 1; .*\n", sh(line, 1))
    assert "Traceback" in sh("CHOREO_TRACEBACK=1 " + line, 1)
    assert "which the program is made from" in sh(line + " -o p.py", 1)


def test_an_installed_plugin_that_is_broken_can_be_skipped(write, monkeypatch, tmp_path):
    write("site/x-1.dist-info/entry_points.txt", "[a]\nb = c:d\n[xdsl.universe]\nx = absent:U\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    with pytest.raises(ToolError, match=r"installed plug-in x: .*CHOREO_SKIP_PLUGINS=x skips it"):
        returned()
    monkeypatch.setenv("CHOREO_SKIP_PLUGINS", "y,x")
    assert returned() == 100
