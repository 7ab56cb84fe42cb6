"""Joining separately compiled sources into one that means the same."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from clarion._opencl_c.declarations import TAGS, declarations
from clarion._opencl_c.tokens import Token, closing

_INLINE = {"inline", "__inline", "__inline__"}


def linked(units: Sequence[list[Token]]) -> list[Token]:
    """Return the tokens of one source that holds all of these translation units.

    A type that an earlier unit has already defined is left out. A name with internal linkage gets
    a suffix if another unit uses the same name.
    """
    if len(units) == 1:
        return units[0]
    joined: list[Token] = []
    earlier: set[tuple[str, ...]] = set()
    names = [{each.text for each in unit if each.kind == "name"} for unit in units]
    taken: set[str] = set()
    for number, unit in enumerate(units):
        elsewhere = set[str]().union(*names[:number], *names[number + 1 :])
        items = list(_items(unit))
        renamed = {x for item in items for x in _internal_names(item)} & elsewhere
        own: set[tuple[str, ...]] = set()
        for item in items:
            types = _type_names(item)
            if types and _texts(_with_suffix(item, renamed, number)) in earlier:
                continue
            renamed |= types & taken
            joined += (item := _with_suffix(item, renamed, number))
            own.add(_texts(item))
        earlier |= own
        taken |= {each for item in items for each in _type_names(item)}
    return joined


def _texts(tokens: Sequence[Token]) -> tuple[str, ...]:
    return tuple(each.text for each in tokens)


def _items(tokens: list[Token]) -> Iterator[list[Token]]:
    """Split a unit into its declarations, definitions and directives at file scope."""
    bodies = {each.body for each in declarations(tokens)}
    start = position = 0
    while position < len(tokens):
        token, is_body = tokens[position], position in bodies
        position = closing(tokens, position) + 1 if token.text in "({" else position + 1
        if is_body or token.text == ";" or (token.kind == "directive" and position == start + 1):
            yield tokens[start:position]
            start = position
    yield tokens[start:]


def _internal_names(item: list[Token]) -> Iterator[str]:
    """Yield the names of the functions and variables that no other unit can refer to."""
    for each in declarations(item):
        is_inline = bool(each.words & _INLINE) and each.words.isdisjoint(
            ("extern", "kernel", "__kernel")
        )
        if "static" in each.words or is_inline or ("sampler_t" in each.words and each.is_variable):
            yield each.name


def _type_names(item: list[Token]) -> set[str]:
    """Return an item's typedefs, tags and enumerators, or none if it defines anything else."""
    declared = list(declarations(item))
    if any("typedef" not in each.words for each in declared):
        return set()
    found = {each.name for each in declared}
    for position in [x for x, each in enumerate(item) if each.text == "{"]:
        before = _texts(item[max(position - 2, 0) : position])
        found |= {before[1]} if len(before) == 2 and before[0] in TAGS else set()
        if "enum" in before:
            pairs = pairwise(item[position : closing(item, position)])
            found |= {b.text for a, b in pairs if a.text in "{," and b.kind == "name"}
    return found


def _with_suffix(item: list[Token], names: set[str], number: int) -> list[Token]:
    """Rename these names in an item, but not members, whose struct another unit may define."""
    result, members_end = item[:], 0
    for position, token in enumerate(item):
        before = _texts(item[max(position - 2, 0) : position])
        if token.text == "{" and not {"struct", "union"}.isdisjoint(before):
            members_end = max(members_end, closing(item, position))
        is_member = before[-1:] in ((".",), ("->",)) or (
            position < members_end and item[position + 1].text in ";,["
        )
        if token.text in names and not is_member:
            result[position] = token._replace(text=f"{token.text}_{number + 1}_")
    return result
