"""Neovim, set up with the lines of the manual and nothing else."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from lsp.editor import CHOREO

PAGE = Path(__file__).parents[2] / "docs/editor.md"
REPORT = """
local function hints() return vim.lsp.inlay_hint.get({ bufnr = 0 }) end
vim.wait(120000, function() return #vim.diagnostic.get(0) > 0 and #hints() > 0 end)
io.stdout:write(vim.json.encode({
  message = vim.diagnostic.get(0)[1].message,
  hint = hints()[1].inlay_hint.label,
  comment = vim.fn.synIDattr(vim.fn.synID(1, 1, 1), "name"),
}))
"""


def test_neovim_shows_diagnostics_and_hints(tmp_path):
    has_client = ["nvim", "--clean", "--headless", "+if !has('nvim-0.11') | cquit | endif", "+q"]
    if not shutil.which("nvim") or subprocess.run(has_client, cwd=tmp_path).returncode:
        pytest.skip("Neovim 0.11 is not installed")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", PAGE.read_text(), re.S)[1])
    (tmp_path / "report.lua").write_text(REPORT)
    (tmp_path / "a.co").write_text(
        "// é\n__co__ void f(f32 [4] x) { /* é */ foreach i in x.span x.at(i + 1) = 0; }\n"
    )
    path = os.pathsep.join((os.path.dirname(CHOREO), os.environ["PATH"]))
    done = subprocess.run(
        ["nvim", "--headless", "-n", "-u", "init.lua", "a.co", "+luafile report.lua", "+qa!"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "HOME": str(tmp_path)},
        capture_output=True,
    )
    assert done.stdout, done.stderr
    seen = json.loads(done.stdout)
    assert "i = 3" in seen["message"]
    assert (seen["hint"], seen["comment"]) == ("< 4", "cCommentL")
