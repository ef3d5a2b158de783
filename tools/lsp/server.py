"""Speaks the protocol. One thread reads messages, and another compiles and answers in order."""

import asyncio
import gc
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import NamedTuple, TypeVar

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from choreo_dialect.diagnostics import Location

from ..deep_stack import with_deep_stack
from ..errors import ToolError
from ..options import Options
from .completion import completions
from .diagnostics import diagnostics, failure
from .highlights import LEGEND, semantic_tokens
from .index import Index, canonical
from .positions import Positions
from .revision import Revision, Superseded
from .shapes import hover, inlay_hints

T = TypeVar("T")

_ALLOCATIONS_PER_COLLECTION = 200_000


class _Document(NamedTuple):
    uri: str
    version: int | None
    revision: Revision


class Server(LanguageServer):
    def __init__(self, options: Options) -> None:
        super().__init__("choreo", version("choreo"), lsp.TextDocumentSyncKind.Full)  # pyright: ignore[reportUnknownMemberType]
        self.options = options
        self.documents: dict[str, _Document] = {}
        self.was_shut_down = False
        self._compiler = ThreadPoolExecutor(1)
        self._checks: set[asyncio.Task[None]] = set()

    def refresh(self, uri: str) -> None:
        """Check the file again. Changes that come faster than the checks are taken together."""
        self.forget(uri)
        opened = self.workspace.get_text_document(uri)
        revision = Revision(to_fs_path(uri) or "untitled.co", opened.source, self.options)
        document = self.documents[uri] = _Document(uri, opened.version, revision)
        check = asyncio.create_task(self._check(document))
        self._checks.add(check)  # asyncio does not keep a task alive
        check.add_done_callback(self._checks.discard)

    def forget(self, uri: str) -> None:
        if document := self.documents.pop(uri, None):
            document.revision.is_superseded = True

    def publish(self, uri: str, found: list[lsp.Diagnostic], version: int | None = None) -> None:
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, version))

    async def _check(self, document: _Document) -> None:
        revision = document.revision

        def check() -> list[lsp.Diagnostic]:
            if revision.is_superseded:
                raise Superseded
            return diagnostics(revision, self._positions(document))

        try:
            found = await self._in_turn(check)
        except ToolError as error:
            found = [failure(error.render("choreo").strip())]
        except Exception as error:
            found = [failure(f"internal error: {error!r}")]
        if not revision.is_superseded:
            self.publish(document.uri, found, document.version)

    async def answer(self, uri: str, question: Callable[[Index, Positions], T]) -> T | None:
        """Of the file as it is now, even if it changes before the question's turn."""
        if not (document := self.documents.get(uri)):
            return None
        return await self._in_turn(
            lambda: question(document.revision.index, self._positions(document))
        )

    def _positions(self, document: _Document) -> Positions:
        return Positions(document.revision, document.uri, self.workspace.position_codec)

    def _in_turn(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._compiler.submit(with_deep_stack, work))


def _track_documents(server: Server) -> None:
    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def _(params: lsp.DidOpenTextDocumentParams) -> None:
        server.refresh(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def _(params: lsp.DidChangeTextDocumentParams) -> None:
        server.refresh(params.text_document.uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    def _(params: lsp.DidSaveTextDocumentParams) -> None:
        for uri in server.documents.keys() - {params.text_document.uri}:  # any may include it
            server.refresh(uri)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def _(params: lsp.DidCloseTextDocumentParams) -> None:
        server.forget(params.text_document.uri)
        server.publish(params.text_document.uri, [])

    @server.feature(lsp.SHUTDOWN)
    def _(_params: None) -> None:
        server.was_shut_down = True
        for uri in list(server.documents):
            server.forget(uri)


def _answer_requests(server: Server) -> None:
    @server.feature(lsp.TEXT_DOCUMENT_HOVER)
    async def _(params: lsp.HoverParams) -> lsp.Hover | None:
        return await server.answer(
            params.text_document.uri,
            lambda index, positions: hover(index, positions, positions.place(params.position)),
        )

    @server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
    async def _(params: lsp.InlayHintParams) -> list[lsp.InlayHint] | None:
        return await server.answer(
            params.text_document.uri,
            lambda index, positions: inlay_hints(index, positions, params.range),
        )

    @server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["."]))
    async def _(params: lsp.CompletionParams) -> list[lsp.CompletionItem] | None:
        return await server.answer(
            params.text_document.uri,
            lambda index, positions: completions(index, positions.place(params.position)),
        )

    @server.feature(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, LEGEND)
    async def _(params: lsp.SemanticTokensParams) -> lsp.SemanticTokens | None:
        return await server.answer(params.text_document.uri, semantic_tokens)

    @server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
    async def _(params: lsp.DefinitionParams) -> lsp.Location | None:
        def definition(index: Index, positions: Positions) -> lsp.Location | None:
            entity = index.entity_at(positions.place(params.position))
            return entity and positions.location(entity.declaration)

        return await server.answer(params.text_document.uri, definition)

    @server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
    async def _(params: lsp.ReferenceParams) -> list[lsp.Location] | None:
        return await _references(server, params)


async def _references(server: Server, params: lsp.ReferenceParams) -> list[lsp.Location] | None:
    """In all the open files, since others may include the one that has the declaration."""
    sought = await server.answer(
        params.text_document.uri,
        lambda index, positions: index.entity_at(positions.place(params.position)),
    )
    if not sought:
        return None

    def mentions(index: Index, positions: Positions) -> dict[Location, lsp.Location]:
        namesakes = (each for each in index.entities.values() if each.name == sought.name)
        return {
            canonical(span.start): positions.location(span)
            for entity in namesakes
            if entity.identity == sought.identity
            for span in entity.mentions
            if params.context.include_declaration or span != entity.declaration
        }

    found: dict[Location, lsp.Location] = {}
    for uri in list(server.documents):
        found |= await server.answer(uri, mentions) or {}
    return [found[at] for at in sorted(found)]


def serve(options: Options) -> int:
    """Until the client ends it. Gives the exit status that the protocol asks for."""
    # The copy is for the protocol alone, which a plug-in's `print` would corrupt.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with_deep_stack(Revision("empty.co", "", options).check)  # a bad flag fails here, and once
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    server = Server(options)
    _track_documents(server)
    _answer_requests(server)
    server.start_io(stdout=output)
    return 0 if server.was_shut_down else 1
