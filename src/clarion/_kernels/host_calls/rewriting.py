"""Rewriting ``clarion_call`` and the like into plain OpenCL C, with a number for each site."""

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clarion._compiler.templates import Templates
from clarion._opencl_c.declarations import declarations
from clarion._opencl_c.tokens import Lexer, Location, Token, closing, source_error, spelled

TEMPLATES = Templates(__package__, "header.cl")
MAX_VALUES = 8
CONVERSION = re.compile(r"(%[-+ #0]*\d*(?:\.\d*)?)(hh|hl|h|ll|l|z)?(.?)", re.DOTALL)
_USAGES = {
    "clarion_call": 'clarion_call(host, type, "handler", values...)',
    "clarion_send": 'clarion_send(host, "handler", values...)',
    "clarion_printf": 'clarion_printf(host, "format", values...)',
    "clarion_assert": "clarion_assert(host, condition)",
}


class Site(NamedTuple):
    function: str
    text: str
    """The name of the handler, the format, or the condition."""
    arguments: tuple[str | None, ...]
    """Each string, which never leaves the host, and None for each value."""
    location: Location


def rewritten(tokens: Sequence[Token]) -> tuple[list[Token], list[Site]]:
    result, sites = list(tokens), list[Site]()
    # From the end, so that a call among the arguments of another is ready first.
    for position in reversed(range(len(tokens) - 1)):
        if tokens[position].text in _USAGES and tokens[position + 1].text == "(":
            end = closing(result, position + 1)
            site, replacement = _call(
                result[position], _split(result[position + 2 : end]), len(sites)
            )
            result[position : end + 1] = replacement
            sites.append(site)
    for each in reversed(list(declarations(result))):
        if each.parameters is not None and not each.words.isdisjoint(("kernel", "__kernel")):
            _give_channel(result, each.parameters, each.body)
    return result, sites


def _split(tokens: Sequence[Token]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
        if token.text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _filled(at: Token, text: str, parts: Mapping[str, Sequence[Token]]) -> list[Token]:
    """Tokenize a template at the location of ``at``, replacing the names in ``parts`` by tokens."""
    own = [token for line in Lexer("", text).lines() for token in line.tokens]
    return [x for t in own for x in parts.get(t.text, [at._replace(kind=t.kind, text=t.text)])]


def _string(tokens: Sequence[Token]) -> str | None:
    if not tokens or any(token.kind != "string" for token in tokens):
        return None
    escaped = "".join(token.text[1:-1] for token in tokens).encode()
    return codecs.escape_decode(escaped)[0].decode(errors="replace")  # type: ignore[no-any-return,attr-defined,unused-ignore]


def _call(at: Token, arguments: list[list[Token]], number: int) -> tuple[Site, list[Token]]:
    host, *rest = arguments
    type = rest.pop(0) if at.text == "clarion_call" and rest else []
    is_assertion = at.text == "clarion_assert"
    text = (spelled(rest[0]) if is_assertion else _string(rest[0])) if rest else None
    if text is None or not all(arguments) or (is_assertion and len(rest) > 1):
        raise source_error(at.location, f"expected {_USAGES[at.text]}")
    site = Site(at.text, text, tuple(map(_string, rest[1:])), at.location)
    values = [each for each in rest[1:] if _string(each) is None]
    if len(values) > MAX_VALUES:
        raise source_error(at.location, f"a call to the host takes at most {MAX_VALUES} values")
    if at.text == "clarion_printf":
        _check_format(site)
    packed = [x for each in values for x in _filled(at, "clarion_pack(VALUE),", {"VALUE": each})]
    parts = {"HOST": host, "TYPE": type, "CONDITION": rest[0]}
    parts["ARGUMENTS"] = packed or _filled(at, "{0, 0}", {})
    section = "assert" if is_assertion else "call" if type else "send"
    return site, _filled(at, TEMPLATES.fill(section, site=number, count=len(values)), parts)


def _check_format(site: Site) -> None:
    letters = [match[3] for match in CONVERSION.finditer(site.text) if match[0] != "%%"]
    if unknown := [each for each in letters if not each or each not in "diuoxXfFeEgGcs"]:
        raise source_error(site.location, f"clarion_printf does not know %{unknown[0]}")
    if [each == "s" for each in letters] != [each is not None for each in site.arguments]:
        message = f"the format has {len(letters)} conversions, which its arguments do not match"
        raise source_error(site.location, message)


def _give_channel(tokens: list[Token], opening: int, body: int | None) -> None:
    """Replace a kernel's ``clarion_host`` parameter by two buffers, and rebuild it in the body."""
    start = opening + 1
    for parameter in _split(tokens[start : closing(tokens, opening)]):
        if "clarion_host" in [token.text for token in parameter]:
            if body is not None:
                first = _filled(parameter[0], TEMPLATES.fill("start"), {"NAME": parameter[-1:]})
                tokens[body : body + 1] = first
            buffers = _filled(parameter[0], TEMPLATES.fill("parameters"), {})
            tokens[start : start + len(parameter)] = buffers
            return
        start += len(parameter) + 1
