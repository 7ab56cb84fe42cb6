"""A program's syntax tree and types. Nodes refer to the source by the positions of its tokens."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from clarion._opencl_c.tokens import Token

Runs: TypeAlias = tuple[tuple[int, int], ...]
"""The offset and size of each run of bytes that holds data rather than padding."""


class Space(enum.IntEnum):
    """An address space, numbered as in clang and in ``bounds.cl``."""

    GLOBAL = 1
    LOCAL = 2
    CONSTANT = 3
    PRIVATE = 4
    GENERIC = 5


@dataclass(eq=False)
class Type:
    kind: str
    """integer, float, vector, pointer, array, struct, union, void or opaque."""
    size: int
    alignment: int
    space: Space
    element: Type | None = None
    """The element of a vector or an array, or what a pointer points to."""
    count: int = 0
    runs: Runs = ()
    """Empty for a union, where any of the bytes may be unused."""
    is_volatile: bool = False
    part: int = 0
    """The size of each lane, member and gap in it is a multiple of this many bytes."""
    name: str = ""
    """As clang spells it, with its qualifiers."""

    @property
    def inner(self) -> Type:
        assert self.element is not None
        return self.element

    @property
    def is_record(self) -> bool:
        return self.kind in ("struct", "union")

    @property
    def is_composite(self) -> bool:
        return self.is_record or self.kind == "vector"

    @property
    def is_integral(self) -> bool:
        return (self.inner if self.kind == "vector" else self).kind == "integer"


@dataclass(eq=False)
class Variable:
    name: str
    type: Type
    position: int
    owner: Function | None
    is_parameter: bool = False
    is_static: bool = False
    starts_unset: bool = False
    is_addressed: bool = False

    @property
    def has_bounds(self) -> bool:
        """Whether it is a pointer whose bounds can be kept in a second variable."""
        return self.type.kind == "pointer" and self.is_private and not self.is_addressed

    @property
    def is_private(self) -> bool:
        return self.type.space is Space.PRIVATE and not self.is_static


@dataclass(eq=False)
class Function:
    name: str
    result: Type
    is_kernel: bool = False
    is_called: bool = False
    is_trusted: bool = False
    """Whether it is from Clarion's own header, and so is not rewritten."""
    parameters: list[Variable] = field(default_factory=list)
    body: Node | None = None
    callees: set[Function] = field(default_factory=set)
    error: str | None = None
    """Why it could not be parsed."""

    @property
    def is_rewritten(self) -> bool:
        return self.body is not None and not self.is_trusted

    def reachable(self) -> set[Function]:
        found, pending = set(), [self]
        while pending:
            if (function := pending.pop()) not in found:
                found.add(function)
                pending += function.callees
        return found


@dataclass(eq=False)
class Node:
    """A node that covers the tokens from ``start`` up to ``stop``. Implicit casts have no nodes."""

    kind: str
    start: int
    stop: int
    type: Type
    children: list[Node] = field(default_factory=list)
    operator: str = ""
    variable: Variable | None = None
    function: Function | None = None
    constant: int | None = None
    """Its value if it is a constant divisor or index."""
    field_offset: int = 0
    name_position: int = 0
    converted: Type | None = None
    """The type that it is implicitly converted to."""

    @property
    def bare(self) -> Node:
        """The node inside any parentheses."""
        return self.children[0].bare if self.kind == "parentheses" else self

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)


@dataclass
class Unit:
    tokens: list[Token]
    declarations: list[Node]
    """The prototypes and definitions of functions, in order."""

    @property
    def functions(self) -> list[Function]:
        return list({each.function: None for each in self.declarations if each.function})
