import pytest
from lsp.editor import Editor


@pytest.fixture(scope="session")
def editor(tmp_path_factory):
    editor = Editor(tmp_path_factory.mktemp("a project"), "-DWIDTH=32")
    yield editor
    assert editor.quit() == 0
