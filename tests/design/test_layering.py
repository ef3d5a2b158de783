"""Each folder imports only those below it, as docs/architecture.md says."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_MANAGER = {"passes", "targets"}
_ANALYSES = {"passes.analysis", *_MANAGER}
_COMMON = {"passes.common", *_ANALYSES}
_SHARED = {"passes.optimize", "passes.legalize", *_COMMON}
_STAGES = {"frontend", "lowering", "runtime", *_ANALYSES}
MAY_IMPORT = {
    "choreo_dialect": set(),
    "frontend": set(),
    "lowering": set(),
    "runtime": set(),
    "targets": {"lowering"},
    "passes": {"targets"},
    "passes.analysis": _MANAGER,
    "passes.common": _ANALYSES,
    "passes.check": _COMMON,
    "passes.optimize": _COMMON,
    "passes.legalize": _COMMON,
    "passes.cpu": _SHARED,
    "passes.gpu": _SHARED,
    "passes.dma": _SHARED,
    "tools": _STAGES,
    "tools.commands": {"tools", "tools.explain", "tools.lsp", "jit", *_STAGES},
    "tools.explain": {"tools", "tools.commands", *_STAGES},
    "tools.lsp": {"tools", *_STAGES},
    "jit": {"tools", *_STAGES},
}


def layer_of(parts):
    parts = parts[1:] if parts[:1] == ["choreo"] else parts
    return next((name for n in (2, 1) if (name := ".".join(parts[:n])) in MAY_IMPORT), None)


def imported_layers(path):
    package = list(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            for name in node.names:
                yield layer_of([*base, *filter(None, (node.module or "").split(".")), name.name])


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_go_downwards(layer):
    files = (ROOT / layer.replace(".", "/")).rglob("*.py")
    own = [path for path in files if layer_of(list(path.relative_to(ROOT).parts)) == layer]
    assert own
    allowed = {None, layer, "choreo_dialect", *MAY_IMPORT[layer]}
    strays = {(path.name, found) for path in own for found in imported_layers(path)}
    assert not {stray for stray in strays if stray[1] not in allowed}
