"""What functions share across a file: helpers, templates and the constants of its C++."""

import re
from collections.abc import Iterable, Iterator, Sequence

from choreo_dialect.diagnostics import Diagnostics, Location, Note

from . import syntax
from .helper_exits import remove_early_exits
from .host_constants import HostConstants, assertions
from .source import ReadError, Source, encode
from .substitution import substituted
from .templates import instantiate, named_instances, require_unassigned_parameters
from .token_buffer import TokenBuffer
from .tokens import END


class SharedCode:
    def __init__(self, constants: HostConstants, diagnostics: Diagnostics) -> None:
        self.constants = constants
        self.helpers: dict[str, syntax.Function] = {}
        self.templates: list[syntax.Function] = []
        self.lacks_an_instance = False
        """Whether C++ names one with arguments that could not be read."""
        self._diagnostics = diagnostics

    def declare_helper(self, tokens: TokenBuffer) -> None:
        """Before it is parsed: it may name itself, and if it is broken its uses say no more."""
        index = depth = 0
        while (token := tokens[index]).kind not in (END, "{", ";"):
            depth += (token.kind == "[") - (token.kind == "]")
            index += 1
            if not depth and token.kind == "NAME" and tokens[index].kind == "(":
                void = syntax.Type(token.at, None, syntax.TypeName(token.at, "void"), None, None)
                name = syntax.Name(token.at, token.text)
                stand_in = syntax.Function(token.at, void, name, [], None, is_broken=True)
                self.helpers.setdefault(token.text, stand_in)
                return

    def admit(
        self, function: syntax.Function, *, is_helper: bool
    ) -> list[syntax.HostText | syntax.Function]:
        """What stands in its place. A template stands there until its instances are known."""
        function.namespaces = self.constants.namespaces
        used = self.constants.used_by(function)
        function = substituted(function, used) if used else function
        checks = [syntax.HostText(function.at, encode(text)) for text in assertions(used)]
        try:
            require_unassigned_parameters(function)
            if is_helper:
                self._add_helper(function)
            elif not function.template:
                return [function, *checks]
            elif function.body:
                self._add_template(function)
                return [function, *checks]
        except ReadError as error:
            error.report(self._diagnostics)
        return [*checks]

    def _add_helper(self, helper: syntax.Function) -> None:
        earlier = self.helpers.get(helper.name.text)
        if earlier and earlier.body:
            if helper.body:
                raise _redefinition("a helper", helper, earlier)
            return
        if helper.body:
            remove_early_exits(helper)
        self.helpers[helper.name.text] = helper

    def _add_template(self, template: syntax.Function) -> None:
        for earlier in self.templates:
            if (earlier.name.text, earlier.namespaces) == (template.name.text, template.namespaces):
                raise _redefinition("a template", template, earlier)
        self.templates.append(template)

    def with_instances(
        self,
        pieces: Iterable[syntax.HostText | syntax.Function],
        code: str,
        sources: Sequence[Source],
    ) -> Iterator[syntax.HostText | syntax.Function]:
        """`code` is all the C++, in which instances are named."""
        self.constants.catch_up()
        for piece in pieces:
            if not isinstance(piece, syntax.Function) or not piece.template:
                yield piece
                continue
            mentions = list(named_instances(piece, code, self.constants))
            self.lacks_an_instance |= not all(arguments for arguments, _ in mentions)
            named = [
                (arguments, _place_of(piece.name.text, written, sources) or piece.name.at)
                for arguments, written in mentions
                if arguments
            ]
            try:
                yield from list(instantiate(piece, named))
            except ReadError as error:
                error.report(self._diagnostics)


def _redefinition(kind: str, function: syntax.Function, earlier: syntax.Function) -> ReadError:
    message = f"`{function.name.text}` is already defined, and {kind} cannot be overloaded"
    note = Note(earlier.name.at, "it was defined here")
    return ReadError(function.name.at, message, [note], "redefinition")


def _place_of(name: str, arguments: str, sources: Sequence[Source]) -> Location | None:
    mention = re.compile(rf"\b{name}\s*<{re.escape(arguments)}>")
    matches = ((source, mention.search(source.text)) for source in sources)
    return next((source.locate(found.start()) for source, found in matches if found), None)
