"""An editor for tests: pygls's client, talking to a `choreo lsp` process over pipes."""

import asyncio
import sys
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

CHOREO = str(Path(sys.executable).with_name("choreo"))
CURSOR = "‸"
_PATIENCE_SECONDS = 120


def units(text):
    return len(text.encode("utf-16-le")) // 2


def at(fragment, text):
    """`text` with the cursor where `fragment` has it."""
    assert fragment.replace(CURSOR, "") in text
    return text.replace(fragment.replace(CURSOR, ""), fragment, 1)


def places(locations):
    return [(each.range.start.line + 1, each.range.start.character + 1) for each in locations]


class Editor:
    def __init__(self, folder, *flags):
        self.folder, self.texts, self._version = folder, {}, 0
        self._loop = asyncio.new_event_loop()
        self._published = asyncio.Queue()
        self.client = LanguageClient("test", "1")

        @self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def _(params):
            self._published.put_nowait(params)

        self.wait(self.client.start_io(CHOREO, "lsp", *flags))
        self.process = self.client._server
        start = lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=folder.as_uri())
        self.capabilities = self.ask("initialize", start).capabilities
        self.tell("initialized", lsp.InitializedParams())

    def wait(self, awaitable):
        return self._loop.run_until_complete(asyncio.wait_for(awaitable, _PATIENCE_SECONDS))

    def ask(self, method, params):
        async def request():
            return await self.client.protocol.send_request_async(method, params)

        return self.wait(request())

    def tell(self, method, params):
        async def notify():
            self.client.protocol.notify(method, params)

        self.wait(notify())

    def quit(self):
        self.ask("shutdown", None)
        self.tell("exit", None)
        self.wait(self.client.stop())
        self._loop.close()
        return self.process.returncode

    def uri(self, name="a.co"):
        return (self.folder / name).as_uri()

    def write(self, text, name="a.co"):
        """Replaces the buffer, which is never saved. Gives the document, and where CURSOR was."""
        before = text.partition(CURSOR)[0]
        cursor = lsp.Position(before.count("\n"), units(before.rpartition("\n")[2]))
        uri, text = self.uri(name), text.replace(CURSOR, "")
        self._version += 1
        if uri in self.texts:
            document = lsp.VersionedTextDocumentIdentifier(self._version, uri)
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            self.tell("textDocument/didChange", lsp.DidChangeTextDocumentParams(document, [change]))
        else:
            item = lsp.TextDocumentItem(uri, "choreo", self._version, text)
            self.tell("textDocument/didOpen", lsp.DidOpenTextDocumentParams(item))
        self.texts[uri] = text
        return lsp.TextDocumentIdentifier(uri), cursor

    def close(self, name):
        del self.texts[self.uri(name)]
        document = lsp.TextDocumentIdentifier(self.uri(name))
        self.tell("textDocument/didClose", lsp.DidCloseTextDocumentParams(document))

    def published(self, name="a.co"):
        while (params := self.wait(self._published.get())).uri != self.uri(name):
            pass
        return params

    def diagnostics(self, text, name="a.co"):
        self.write(text, name)
        while (params := self.published(name)).version != self._version:
            pass
        return list(params.diagnostics)

    def text_of(self, span, uri=None):
        """What a range on one line covers."""
        uri = uri or self.uri()
        text = self.texts.get(uri) or (self.folder / uri.rpartition("/")[2]).read_text()
        line = text.split("\n")[span.start.line].encode("utf-16-le")
        return line[2 * span.start.character : 2 * span.end.character].decode("utf-16-le")

    def hover(self, text, name="a.co"):
        found = self.ask("textDocument/hover", lsp.HoverParams(*self.write(text, name)))
        return found and "\n".join(found.contents.value.split("\n")[1:-2])

    def definition(self, text, name="a.co"):
        return self.ask("textDocument/definition", lsp.DefinitionParams(*self.write(text, name)))

    def references(self, text, name="a.co", *, with_declaration=True):
        context = lsp.ReferenceContext(with_declaration)
        params = lsp.ReferenceParams(context, *self.write(text, name))
        return self.ask("textDocument/references", params)

    def completions(self, text, name="a.co"):
        items = self.ask("textDocument/completion", lsp.CompletionParams(*self.write(text, name)))
        return {item.label: item.detail for item in items}

    def with_hints(self, text):
        """The text as the editor shows it, with each inlay hint in guillemets."""
        document, _ = self.write(text)
        lines = text.split("\n")
        everything = lsp.Range(lsp.Position(0, 0), lsp.Position(len(lines), 0))
        hints = self.ask("textDocument/inlayHint", lsp.InlayHintParams(document, everything))
        for hint in reversed(hints):
            line, column = lines[hint.position.line], hint.position.character
            lines[hint.position.line] = f"{line[:column]}«{hint.label}»{line[column:]}"
        return "\n".join(lines)

    def tokens(self, text):
        """Each semantic token as `text:type.modifier..`."""
        params = lsp.SemanticTokensParams(self.write(text)[0])
        data = self.ask("textDocument/semanticTokens/full", params).data
        legend = self.capabilities.semantic_tokens_provider.legend
        found, line, column = [], 0, 0
        for lines, columns, length, type, bits in zip(*[iter(data)] * 5, strict=True):
            line, column = line + lines, columns + (0 if lines else column)
            span = lsp.Range(lsp.Position(line, column), lsp.Position(line, column + length))
            modifiers = [each for n, each in enumerate(legend.token_modifiers) if bits >> n & 1]
            found.append(f"{self.text_of(span)}:{'.'.join([legend.token_types[type], *modifiers])}")
        return found
