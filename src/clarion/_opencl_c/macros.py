"""Macros and their expansion."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from clarion._opencl_c.limits import MAX_EXPANDED_TOKENS, MAX_MACRO_DEPTH, LimitError
from clarion._opencl_c.tokens import TOKEN, Token, source_error, spelled

_VARIADIC = "__VA_ARGS__"
# With # and ##, a token can double in length at every step, so a long one counts as several.
_CHARACTERS_PER_TOKEN = 8


class Macro(NamedTuple):
    parameters: tuple[str, ...] | None
    is_variadic: bool
    body: Sequence[Token]


def parse_definition(name: Token, rest: Sequence[Token]) -> Macro:
    if not rest or rest[0].text != "(" or rest[0].follows_space:
        return Macro(None, False, rest)
    texts = [token.text for token in rest]
    if ")" not in texts:
        raise source_error(name.location, f"the parameters of {name.text} are never closed")
    end = texts.index(")")
    parameters = [text for text in texts[1:end] if text not in (",", "...")]
    is_variadic = texts[end - 1] == "..."
    if is_variadic and texts[end - 2] in ("(", ","):
        parameters.append(_VARIADIC)
    return Macro(tuple(parameters), is_variadic, rest[end + 1 :])


class _Input:
    def __init__(self, tokens: Iterable[Token]) -> None:
        self._rest = iter(tokens)
        self.pushed: list[Token] = []

    def take(self) -> Token | None:
        return self.pushed.pop() if self.pushed else next(self._rest, None)


class Expander:
    """Expands macros. Each token carries the macros that made it, so that none of them recurses."""

    def __init__(self) -> None:
        self.macros: dict[str, Macro] = {}
        self._produced = self._counter = 0

    def expand(self, tokens: Iterable[Token], in_condition: bool = False) -> Iterator[Token]:
        source = _Input(tokens)
        while (token := source.take()) is not None:
            macro = self.macros.get(token.text)
            if in_condition and token.text == "defined":
                yield token
                while (operand := source.take()) is not None:
                    yield operand
                    if operand.text != "(":
                        break
            elif macro is None or token.text in token.hidden:
                yield self._built_in(token) if token.text.startswith("__") else token
            elif macro.parameters is None:
                source.pushed += reversed(self._substitute(token, macro, {}, token.hidden))
            elif (following := source.take()) is not None and following.text == "(":
                arguments, end = _arguments(token, macro, source)
                hidden = token.hidden & end.hidden
                source.pushed += reversed(self._substitute(token, macro, arguments, hidden))
            else:
                source.pushed += [following] if following else []
                yield token

    def _built_in(self, token: Token) -> Token:
        if token.text == "__LINE__":
            return token._replace(kind="number", text=str(token.location.line))
        if token.text == "__FILE__":
            return token._replace(kind="string", text=f'"{_escaped(token.location.file)}"')
        if token.text == "__COUNTER__":
            self._counter += 1
            return token._replace(kind="number", text=str(self._counter - 1))
        return token

    def _substitute(
        self, use: Token, macro: Macro, arguments: dict[str, list[Token]], hidden: frozenset[str]
    ) -> list[Token]:
        if len(use.macros) >= MAX_MACRO_DEPTH:
            message = f"macros nest more than {MAX_MACRO_DEPTH} deep"
            raise source_error(use.location, message, LimitError)
        self._count_tokens(use, 1 + len(macro.body) + sum(map(len, arguments.values())))
        hidden = _with_name(hidden, use.text)
        body, position = macro.body, 0
        expanded: dict[str, list[Token]] = {}
        result: list[Token] = []
        # What stands to the left of a ##, which is nothing if that was an empty argument.
        left: list[Token] = []
        is_pasted = False
        while position < len(body):
            token, position = body[position], position + 1
            following = body[position].text if position < len(body) else ""
            if token.text == "##":
                is_pasted = True
                continue
            trail = (*use.macros, (use.text, token.location))
            piece = [Token(token.kind, token.text, token.follows_space, use.location, trail)]
            if token.text == "#" and following in arguments:
                piece = [piece[0]._replace(kind="string", text=_quoted(arguments[following]))]
                position += 1
                self._count_tokens(use, len(piece[0].text) // _CHARACTERS_PER_TOKEN)
            elif token.text in arguments:
                piece = arguments[token.text]
                if not is_pasted and following != "##":
                    if token.text not in expanded:
                        expanded[token.text] = list(self.expand(piece))
                    piece = expanded[token.text]
                piece = _spaced(piece, token.follows_space)
                self._count_tokens(use, len(piece))
            if not (is_pasted and left and result):
                result += piece
            elif left[-1].text == "," and macro.is_variadic and token.text in arguments:
                # GNU C drops the comma before absent variable arguments.
                result[-1:] = [left[-1], *piece] if piece else []
            elif piece:
                result[-1:] = [_joined(result[-1], piece[0]), *piece[1:]]
                self._count_tokens(use, len(result[-len(piece)].text) // _CHARACTERS_PER_TOKEN)
            left, is_pasted = piece or (left if is_pasted else []), False
        result = _spaced(result, use.follows_space)
        return [Token(*x[:5], x.hidden | hidden if x.hidden else hidden) for x in result]

    def _count_tokens(self, use: Token, tokens: int) -> None:
        self._produced += tokens
        if self._produced > MAX_EXPANDED_TOKENS:
            message = f"macros expand to more than {MAX_EXPANDED_TOKENS:,} tokens"
            raise source_error(use.location, message, LimitError)


@lru_cache(maxsize=1024)
def _with_name(names: frozenset[str], name: str) -> frozenset[str]:
    """Add a name to a set. The cache lets tokens share sets, which are far larger than a token."""
    return names | {name}


def _arguments(use: Token, macro: Macro, source: _Input) -> tuple[dict[str, list[Token]], Token]:
    """Read a macro call's arguments. Return each parameter's tokens, and the closing ``)``."""
    names = macro.parameters or ()
    found: list[list[Token]] = [[]]
    depth = 0
    while (token := source.take()) is not None and (depth or token.text != ")"):
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth and not (macro.is_variadic and len(found) == len(names)):
            found.append([])
        else:
            found[-1].append(token)
    if token is None:
        raise source_error(use.location, f"the arguments of the macro {use.text} are never closed")
    if macro.is_variadic and len(found) == len(names) - 1:
        found.append([])
    if len(found) != len(names) and (names or found != [[]]):
        message = f"the macro {use.text} takes {len(names)} arguments, not {len(found)}"
        raise source_error(use.location, message)
    return dict(zip(names, found)), token


def _spaced(tokens: list[Token], follows_space: bool) -> list[Token]:
    if not tokens or tokens[0].follows_space == follows_space:
        return tokens
    return [tokens[0]._replace(follows_space=follows_space), *tokens[1:]]


def _joined(left: Token, right: Token) -> Token:
    match = TOKEN.fullmatch(left.text + right.text)
    if match is None:
        raise source_error(left.location, f"pasting {left.text} and {right.text} makes no token")
    return left._replace(kind=match.lastgroup or "", text=match[0], hidden=frozenset())


def _quoted(tokens: Sequence[Token]) -> str:
    literals = ("string", "character")
    escaped = [x._replace(text=_escaped(x.text)) if x.kind in literals else x for x in tokens]
    return f'"{spelled(escaped)}"'


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
