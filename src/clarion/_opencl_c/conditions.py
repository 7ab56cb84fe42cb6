"""The value of an ``#if`` whose macros have been expanded. Arithmetic is C's, in 64 bits."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clarion._opencl_c.tokens import Location, Token, source_error

_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d{0,19})(u?l{0,2}|l{1,2}u)")
_CHARACTER = re.compile(r"L?'(?:\\x([\da-fA-F]+)|\\([0-7]{1,3})|\\([^xuU])|([^\\]))")
_ESCAPES = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v"))
_PRECEDENCE = {
    symbol: level
    for level, symbols in enumerate(
        ["?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"], 1
    )
    for symbol in symbols.split()
}
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "<<": lambda a, b: a << b % 64,
    ">>": lambda a, b: a >> b % 64,
}


class _Number(NamedTuple):
    value: int
    is_unsigned: bool = False


def _wrapped(value: int, is_unsigned: bool) -> _Number:
    bias = 0 if is_unsigned else 1 << 63
    return _Number((value + bias) % (1 << 64) - bias, is_unsigned)


def is_true(tokens: Sequence[Token], where: Location) -> bool:
    parser = _Parser(tokens, where)
    result = parser.expression(1)
    parser.expect("")
    return result.value != 0


class _Parser:
    def __init__(self, tokens: Sequence[Token], where: Location) -> None:
        self._remaining = [Token("end", "", False, where), *reversed(tokens)]

    def expect(self, text: str) -> None:
        if (token := self._remaining.pop()).text != text:
            raise _unexpected(token)

    def expression(self, lowest: int) -> _Number:
        left = self._operand()
        while (level := _PRECEDENCE.get(self._remaining[-1].text, 0)) >= lowest:
            symbol = self._remaining.pop().text
            if symbol == "?":
                first = self.expression(1)
                self.expect(":")
                second = self.expression(1)
                chosen = first if left.value else second
                left = _wrapped(chosen.value, first.is_unsigned or second.is_unsigned)
                continue
            right = self.expression(level + 1)
            is_unsigned = left.is_unsigned or (right.is_unsigned and symbol not in ("<<", ">>"))
            a, b = (_wrapped(each.value, is_unsigned).value for each in (left, right))
            if symbol in _TESTS:
                left = _Number(int(_TESTS[symbol](a, b)))
            else:
                left = _wrapped(_ARITHMETIC[symbol](a, b), is_unsigned)
        return left

    def _operand(self) -> _Number:
        token = self._remaining.pop()
        if token.text == "(":
            inner = self.expression(1)
            self.expect(")")
            return inner
        if token.text in ("+", "-", "~", "!"):
            value, is_unsigned = self._operand()
            if token.text == "!":
                return _Number(int(not value))
            return _wrapped({"+": value, "-": -value, "~": ~value}[token.text], is_unsigned)
        if token.kind == "name":
            return _Number(int(token.text == "true"))
        if token.kind == "character" and (match := _CHARACTER.match(token.text)):
            hexadecimal, octal, escaped, plain = match.groups()
            if hexadecimal or octal:
                return _wrapped(int(hexadecimal, 16) if hexadecimal else int(octal, 8), False)
            return _Number(ord(plain or _ESCAPES.get(escaped, escaped)))
        if not (match := _INTEGER.fullmatch(token.text.lower())):
            raise _unexpected(token)
        value = int(match[1], 8 if match[1].isdecimal() and match[1][0] == "0" else 0)
        return _wrapped(value, "u" in match[2] or value >= 1 << 63)


def _unexpected(token: Token) -> Exception:
    found = repr(token.text[:40]) if token.text else "end"
    return source_error(token.location, f"unexpected {found} in the condition of an #if")
