"""The DMA target as its users see it: through the tools, on the simulator."""

import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from choreo import jit

from .generated import run_batch
from .machines import FILES

BIN = Path(sys.executable).parent


def tool(name, *arguments, source, tmp_path):
    (tmp_path / "k.co").write_text(source)
    command = [BIN / name, *arguments, "k.co"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)


def run(source, tmp_path, *flags):
    return tool("choreo", "run", "--target=dma", *flags, source=source, tmp_path=tmp_path)


@pytest.mark.parametrize("machine", FILES)
def test_generated_programs_agree_with_the_interpreter(machine):
    first = 15 * list(FILES).index(machine)
    counts, problems = run_batch(range(first, first + 15), machine)
    assert not problems, "\n".join(problems)
    assert counts["co_transfer"] >= 5


STREAM = """
__co__ void total(f32 [8, 4] x, f32 [4] sum) {
  foreach i in [8] {
    row = dma.copy x.chunkat(i, _) => local;
    foreach j in [4] sum.at(j) += row.data.at(0, j);
  }
}
int main() {
  auto x = choreo::make_spandata<f32>(8, 4);
  auto sum = choreo::make_spandata<f32>(4);
  x.fill(1), sum.fill(0);
  total(x, sum);
  std::cout << sum[3];
}
"""


@pytest.mark.parametrize(
    ("machine", "flags", "percent"),
    [("cubes", [], 0), ("cubes", ["--pipeline"], 88), ("rows", ["--pipeline"], 88)],
)
def test_the_report_shows_what_pipelining_overlaps(tmp_path, machine, flags, percent):
    done = run(STREAM, tmp_path, f"--machine={FILES[machine]}", *flags)
    assert done.stdout == "8"
    assert done.stderr.startswith(f"dma: 8 descriptors, 128 bytes, {percent}% overlapped")


OWN_DESCRIPTORS = """
__co__ void nothing() {}
int main(int, char** words) {
  alignas(8) static char memory[4096] = {1};
  char* const local = static_cast<char*>(choreo_scratchpad_base(CHOREO_LOCAL));
  choreo_dma_descriptor d = {local, memory, CHOREO_LOCAL, CHOREO_GLOBAL, 1, 2, {2, 8},
                             {8, 1}, {16, 1}};
  unsigned channel = 1;
  switch (words[1][0]) {
    case 'r': d.rank = 3; break;
    case 'e': d.size[1] = 256; break;
    case 'a': d.source = memory + 4; break;
    case 's': d.source_stride[0] = 12; break;
    case 't': d.source_stride[0] = 1, d.source_stride[1] = 8; break;
    case 'c': channel = 2; break;
    case 'o': d.destination = local + 65528; break;
    case 'g': d.source_space = CHOREO_SHARED; break;
  }
  choreo_dma_start(channel, &d);
  std::cout << int(local[0]);
  choreo_dma_wait(0);
  std::cout << int(local[0]);
  choreo_dma_wait(1);
  std::cout << int(local[0]);
}
"""


def test_the_simulator_lands_late_and_refuses_what_the_machine_cannot_do(tmp_path):
    flags = "build", f"--machine={FILES['planes']}", "-o", "program"
    built = tool("choreo", *flags, source=OWN_DESCRIPTORS, tmp_path=tmp_path)
    assert built.returncode == 0, built.stderr

    def call(word):
        return subprocess.run([tmp_path / "program", word], capture_output=True, text=True)

    assert call("legal").stdout == "-1-11"
    for word, reason in {
        "rank": "the rank is 3",
        "extent": "an extent is 256",
        "address": "the source is misaligned",
        "stride": "a stride of the source is 12 bytes",
        "transpose": "does not transpose",
        "channel": "there is no channel 2",
        "overrun": "the destination is not within",
        "global": "the source is not within",
    }.items():
        done = call(word)
        assert done.returncode and reason in done.stderr, word


# In the order of their declarations, these take 320 KiB. Their live peak is 256.
STAGGERED = """
void at(const char* name, u8* p) {
  std::cout << name << (p - static_cast<u8*>(choreo_scratchpad_base(CHOREO_LOCAL))) / 1024 << " ";
}
__co__ void staggered() {
  local u8 [65536] a;
  local u8 [131072] b;
  call at("a", a); call at("b", b); call at("a", a);
  local u8 [131072] c;
  call at("c", c); call at("b", b);
}
int main() { staggered(); }
"""


def test_buffers_fit_their_live_peak_and_callees_get_the_scratchpad(tmp_path):
    done = run(STAGGERED, tmp_path, "--local-bytes=256K")
    at = {word[0]: int(word[1:]) for word in done.stdout.split()}
    assert {at["b"], at["c"]} == {0, 128}, done.stderr
    assert at["c"] <= at["a"] <= at["c"] + 64


def test_a_layout_that_does_not_fit_is_refused_with_its_map(tmp_path):
    (tmp_path / "m.toml").write_text("[dma]\nalignment = 16\n[local]\nbytes = 24\n")
    source = "__co__ void f() {\n  local u8 [9] a, b;\n  call use(a, b);\n}\n"
    done = run(source, tmp_path, "--machine=m.toml")
    assert "takes 25 bytes of the local scratchpad, which has 24 [scratchpad-o" in done.stderr
    assert "has bytes 0 to 9" in done.stderr and "has bytes 16 to 25" in done.stderr


def test_a_users_attribute_reaches_the_driver_through_saved_ir(tmp_path):
    source = """
    __co__ void f(f32 [4] x) { t = dma.copy x => local; }
    extern "C" void choreo_dma_start(unsigned, const choreo_dma_descriptor* d) {
      std::cout << d->attributes << " " << (d->destination_space == CHOREO_LOCAL);
    }
    extern "C" void choreo_dma_wait(unsigned) {}
    extern "C" void* choreo_scratchpad_base(choreo_space) { return new double[2]; }
    int main() { f(choreo::make_spandata<f32>(4)); }
    """

    def step(name, *flags, text):
        (tmp_path / "k.mlir").write_text(text)
        command = [BIN / name, *flags, "k.mlir"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    ir = tool("choreo-opt", "--no-print-debuginfo", source=source, tmp_path=tmp_path).stdout
    lines = [line + ' {chip.priority = "high"}' * ("choreo.dma" in line) for line in ir.split("\n")]
    lowered = step("choreo-opt", "--target=dma", "-p", "choreo-to-dma", text="\n".join(lines))
    assert "chip.priority" in lowered
    flags = "run", "--target=dma", "-DCHOREO_DMA_SIMULATOR=0"
    assert step("choreo", *flags, text=lowered) == 'chip.priority = "high" 1'


def test_a_call_from_python_runs_on_the_simulator(tmp_path):
    source = "__co__ auto f(s32 [N] x) { t = dma.copy x => local; return t.data; }"
    values = numpy.arange(20, dtype="int32")
    assert jit.compile(source, machine=FILES["rows"]).f(values).tolist() == values.tolist()
    (tmp_path / "m.toml").write_text("[local]\nbytes = 64")
    with pytest.raises(jit.CheckError, match="scratchpad-overflow"):
        jit.compile(source, machine=tmp_path / "m.toml").f(values)
    with pytest.raises(ValueError, match="cannot read"):
        jit.compile(source, machine=tmp_path / "none.toml")
