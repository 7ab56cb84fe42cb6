"""Preprocessing tokens, each of which knows where the user wrote it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from clarion._core.errors import BuildError

_SPLICE = re.compile(r"\\[ \t]*\n")
TOKEN = re.compile(
    r"""
      (?P<space>[^\S\n]+ | //[^\n]* | /\*.*?\*/)
    | (?P<newline>\n)
    | (?P<string>L?"(?:\\.|[^"\\\n])*")
    | (?P<character>L?'(?:\\.|[^'\\\n])+')
    | (?P<name>(?:[^\W\d]|\$)[\w$]*)
    | (?P<number>\.?\d(?:[eEpP][+-]|[\w.])*)
    | (?P<other>\.\.\. | <<= | >>= | -> | \+\+ | -- | << | >> | && | \|\| | \#\# | /\*
        | [-+*/%&|^<>=!]= | .)
    """,
    re.VERBOSE | re.DOTALL,
)
_LONGEST_QUOTE = 500
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Location(NamedTuple):
    file: str
    line: int
    column: int
    text: str
    """The whole line."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Token(NamedTuple):
    kind: str
    """A group of :data:`TOKEN`, or ``"directive"`` for a line that the compiler must see."""
    text: str
    follows_space: bool
    location: Location
    """For a token from a macro's body, where the outermost macro was used."""
    macros: tuple[tuple[str, Location], ...] = ()
    """The macros that produced it, outermost first, each with its place in that macro's body."""
    hidden: frozenset[str] = frozenset()
    """The macros that may not expand it again."""


class Line(NamedTuple):
    """A logical line, and the range of physical ones that it spans, counted from zero."""

    tokens: list[Token]
    start: int
    stop: int


def source_error(
    location: Location, message: str, kind: type[BuildError] = BuildError
) -> BuildError:
    error = kind(f"{location}: error: {message}\n{location.text[:_LONGEST_QUOTE]}")
    error.log = str(error)
    return error


class Lexer:
    """Splits a file into lines of tokens.

    To obey ``#line``, the caller changes ``name`` and ``shift``, the offset of line numbers.
    """

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.shift = 0
        self.physical = text.split("\n")
        self._text = _SPLICE.sub("", text) + "\n"
        lengths = [len(_SPLICE.sub("", line + "\n")) for line in self.physical]
        self._starts = [0, *accumulate(lengths)][:-1]

    def lines(self) -> Iterator[Line]:
        tokens: list[Token] = []
        start, follows_space = 0, True
        for match in TOKEN.finditer(self._text):
            kind = match.lastgroup or ""
            if kind == "space":
                follows_space = True
                continue
            row = bisect_right(self._starts, match.start()) - 1
            if kind == "newline":
                yield Line(tokens, start, row + 1)
                tokens, start, follows_space = [], row + 1, True
                continue
            column = match.start() - self._starts[row] + 1
            location = Location(self.name, row + 1 + self.shift, column, self.physical[row])
            if match[0] == "/*":
                raise source_error(location, "this comment is never closed")
            tokens.append(Token(kind, match[0], follows_space, location))
            follows_space = False


def spelled(tokens: Sequence[Token]) -> str:
    """Join tokens into text, with a space wherever the source had white space."""
    return "".join([" " * token.follows_space + token.text for token in tokens]).lstrip()


def as_text(tokens: Sequence[Token]) -> str:
    """Return source that a compiler reads as these tokens."""
    return " ".join([f"\n{x.text}\n" if x.kind == "directive" else x.text for x in tokens])


def closing(tokens: Sequence[Token], opening: int) -> int:
    """Return the position of the bracket that closes the one at ``opening``."""
    opener, depth = tokens[opening].text, 0
    for position in range(opening, len(tokens)):
        text = tokens[position].text
        depth += (text == opener) - (text == _CLOSERS[opener])
        if not depth:
            return position
    raise source_error(tokens[opening].location, f"this {opener} is never closed")
