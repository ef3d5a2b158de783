import pytest
from choreo.targets.chip import Chip
from choreo.tools.errors import ToolError
from choreo.tools.machine_file import read_machine


def read(tmp_path, data):
    (tmp_path / "m.toml").write_bytes(data)
    return read_machine(str(tmp_path / "m.toml"))


def test_every_key_has_a_default(tmp_path):
    assert read(tmp_path, b"") == Chip()


def test_a_file_from_windows_reads_the_same(tmp_path):
    text = '[dma]\nmax_rank = 2\npad = true\n[local]\nbytes = "4K"\n[shared]\nbytes = 0\n'
    expected = Chip(max_rank=2, pad=True, local_bytes=4096, shared_bytes=0)
    assert read(tmp_path, text.encode()) == expected
    assert read(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig")) == expected


@pytest.mark.parametrize(
    ("data", "place", "words"),
    [
        (b"[dma]\n# max_rnk = 1\n  max_rnk = 2", "3:3", "did you mean `max_rank`?"),
        (b"channels = 2", "1:1", "it belongs under [dma]"),
        (b"\n[cache]", "2:2", "the tables are [dma], [local], [shared]"),
        (b"[dma]\nmax_rank = 9", "2:1", "from 1 to 8"),
        (b"[dma]\nchannels = true", "2:1", "a whole number"),
        (b"[dma]\nalignment = 12", "2:1", "a power of two"),
        (b"[dma]\npad = 1", "2:1", "true or false"),
        (b"[local]\nbytes = 1\n[shared]\nbytes = -1", "4:1", "a number of bytes"),
        (b"dma.max_extent = 0", "1:5", "from 1 to"),
        (b"[dma]\nmax_rank 2", "2:10", "[syntax]"),
        (b"\xff\xfe\0", "1:1", "[syntax]"),
        pytest.param(b"a = " + b"[" * 5000, "1:1", "[limit]", id="deep"),
        pytest.param(b"#" * 100_000, "1:1", "[limit]", id="long"),
    ],
)
def test_a_fault_is_located(tmp_path, data, place, words):
    with pytest.raises(ToolError) as raised:
        read(tmp_path, data)
    assert f"m.toml:{place}: error: " in raised.value.output
    assert words in raised.value.output
