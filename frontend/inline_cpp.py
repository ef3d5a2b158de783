"""The few texts of `__cpp__` that have a meaning, which are replaced by Choreo tokens."""

import re

from .source import ReadError
from .token_buffer import TokenBuffer
from .tokens import Token, string_value, tokenize

_REGISTER_COUNT = (
    r'(?:__)?asm(?:__)?\s+(?:__)?volatile(?:__)?\s*\(\s*"\s*'
    r'setmaxnreg\.(?:inc|dec)\.sync\.aligned\.u32\s+\w+\s*;\s*"[\s:]*(?:"memory"\s*)?\)\s*;?'
)
_CUDA_VARIABLES = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def replace_inline_cpp(tokens: TokenBuffer, index: int) -> None:
    """Replace the statement `__cpp__("..");` at `index` by a block, if its text is known."""
    end = index + 2
    if tokens[index + 1].kind != "(":
        return
    while tokens[end].kind == "STRING":
        end += 1
    if tokens[end].kind != ")" or tokens[end + 1].kind != ";":
        return
    try:
        text = b"".join(map(string_value, tokens.read[index + 2 : end])).decode(errors="replace")
    except ReadError:
        return
    keyword = tokens[index]
    # A raw string keeps `\n` as two characters.
    meaning = _meaning(text.replace("\\n", " ").strip(), keyword)
    if meaning is None:
        return
    block = tokens.expand([Token("{", "{", keyword.at), *meaning, Token("}", "}", keyword.at)])
    for token in block:
        token.use_end = tokens[end].end
    tokens.read[index : end + 2] = block


def _meaning(text: str, keyword: Token) -> list[Token] | None:
    if "setmaxnreg" in text:
        return [] if re.fullmatch(_REGISTER_COUNT, text) else None
    words = list(tokenize(text, keyword.at))
    guard = words[: _guard_length(words)]
    rest = " ".join(word.text for word in words[len(guard) :])
    if rest not in ("return ;", "{ return ; }") or any(w.text in _CUDA_VARIABLES for w in guard):
        return None
    # The text stays `__cpp__`, so that an error in this statement can name it.
    return [*guard, Token("yield", keyword.text, keyword.at), Token(";", ";", keyword.at)]


def _guard_length(words: list[Token]) -> int:
    """The number of tokens in a leading `if (..)`."""
    if [word.kind for word in words[:2]] != ["if", "("]:
        return 0
    depth = 0
    for length, word in enumerate(words[1:], 2):
        depth += (word.kind == "(") - (word.kind == ")")
        if word.kind in (";", "{", "}"):
            break
        if not depth:
            return length
    return 0
