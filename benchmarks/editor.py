"""The CPU time from an edit to its diagnostics, beside that of `choreo check` on the same text.

Run it as `python -m benchmarks.editor [FILE...]`, on Linux, with the `lsp` extra.
"""

import asyncio
import ctypes
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

CHOREO = str(Path(sys.executable).with_name("choreo"))
EXAMPLES = Path(__file__).parents[1] / "examples"
JOINED = (("matmul", "convolution", "transpose"), ("flash_attention", "add"))
EDITS = 5


def hundred_lines(names: tuple[str, ...]) -> str:
    return "".join((EXAMPLES / f"{name}.co").read_text() for name in names)


def edited(text: str, number: int, *, is_finished: bool) -> str:
    """Each version has another statement in its first function."""
    body = text.index(") {\n", text.index("__co__")) + len(") {\n")
    return f"{text[:body]}  typed = {number}{';' if is_finished else ' +;'}\n{text[body:]}"


def check_seconds(path: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([CHOREO, "check", path], capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(f"cannot read the CPU time of process {pid}")
    return clock.value


async def measure(path: Path, versions: list[str]) -> tuple[float, float]:
    """The medians for the server and the command, without the first version, which fills caches."""
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue[object]()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: published.put_nowait(params)
    )
    await client.start_io(CHOREO, "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    clock, uri = cpu_clock(client._server.pid), path.as_uri()
    item = lsp.TextDocumentItem(uri, "choreo", 0, "")
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
    await published.get()
    server, command = [], []
    for number, text in enumerate(versions, 1):
        path.write_text(text)
        command.append(check_seconds(path))
        document = lsp.VersionedTextDocumentIdentifier(number, uri)
        change, start = lsp.TextDocumentContentChangeWholeDocument(text), time.clock_gettime(clock)
        client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        await published.get()
        server.append(time.clock_gettime(clock) - start)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return median(server[1:]), median(command[1:])


def main() -> None:
    files = {name: Path(name).read_text() for name in sys.argv[1:]}
    files = files or {" + ".join(names): hundred_lines(names) for names in JOINED}
    print("| File | Lines | Edit | Server | `choreo check` | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            for edit in ("valid", "syntax error"):
                versions = [edited(text, n, is_finished=edit == "valid") for n in range(EDITS + 1)]
                server, command = asyncio.run(measure(Path(folder, "edited.co"), versions))
                times = f"{1e3 * server:.0f} ms | {1e3 * command:.0f} ms | {server / command:.2f}"
                print(f"| {name} | {len(text.splitlines())} | {edit} | {times} |")


if __name__ == "__main__":
    main()
