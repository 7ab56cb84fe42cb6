"""What a program declares at file scope, found from its tokens without a parser."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clarion._opencl_c.tokens import Token, closing

_ATTRIBUTES = ("__attribute__", "__attribute")
TAGS = ("struct", "union", "enum")


class Declaration(NamedTuple):
    name: str
    words: frozenset[str]
    """The qualifiers, type names and ``*`` that come before the name."""
    rank: int = 0
    """How many pairs of square brackets follow the name."""
    parameters: int | None = None
    """For a function, the position of the parenthesis that opens its parameter list."""
    body: int | None = None
    """For a function's definition, the position of its brace."""

    @property
    def is_variable(self) -> bool:
        return self.parameters is None and self.words.isdisjoint(("typedef", "extern"))


def declarations(tokens: Sequence[Token]) -> Iterator[Declaration]:
    words: list[str] = []
    name, rank, position = "", 0, 0
    parameters: int | None = None
    is_initializer = False
    while position < len(tokens):
        kind, text = tokens[position][:2]
        if text in _ATTRIBUTES and position + 1 < len(tokens):
            position += text != tokens[position + 1].text == "("
            position = closing(tokens, position) if tokens[position].text == "(" else position
        elif text in (",", ";") or (text == "{" and parameters is not None):
            if name:
                body = position if text == "{" else None
                yield Declaration(name, frozenset(words), rank, parameters, body)
            position = closing(tokens, position) if text == "{" else position
            words = [word for word in words if word != "*"] if text == "," else []
            name, rank, parameters, is_initializer = "", 0, None, False
        elif text in ("(", "[", "{"):
            if not is_initializer:
                rank += text == "["
                words += ["{"] * (text == "{")
                parameters = position if text == "(" and parameters is None else parameters
            position = closing(tokens, position)
        elif text == "=":
            is_initializer = True
        elif (kind == "name" or text == "*") and not is_initializer and parameters is None:
            words += [name] if name else []
            is_word = text == "*" or text in TAGS or (bool(words) and words[-1] in TAGS)
            words += [text] if is_word else []
            name = "" if is_word else text
        position += 1
