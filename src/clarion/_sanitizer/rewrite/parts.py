"""Tracking the unset lanes and members of a vector or a struct when it is copied.

A value in transit has a variable with a bit for each part. ``shadows.cl`` moves those bits from and
to the shadows of memory.
"""

from __future__ import annotations

from typing import NamedTuple

from clarion._sanitizer.rewrite.provenance import Touch, shift_of
from clarion._sanitizer.rewrite.tree import Space, Type, Variable
from clarion._sanitizer.rewrite.workspace import Workspace

RETURNED = "_cs->returned_parts"
# A copy of a value with more parts than this counts as wholly set.
_MAX_PARTS = 64


def are_followed(work: Workspace, type: Type) -> bool:
    count = type.size >> shift_of(type.part)
    return work.is_thorough and type.is_composite and 0 < count <= _MAX_PARTS


class Parts(NamedTuple):
    """The variable that says which parts of one value are unset."""

    name: str
    type: Type

    @classmethod
    def spare(cls, work: Workspace, type: Type) -> Parts:
        parts = cls(work.name("parts"), type)
        work.hoisted[parts.name] = f"_cs_parts {parts.name};"
        return parts

    @classmethod
    def of_parameter(cls, parameter: Variable) -> Parts:
        return cls(f"_cs_parts_at{parameter.position}", parameter.type)

    @property
    def shift(self) -> int:
        return shift_of(self.type.part)

    def all_set(self) -> str:
        return f"{self.name} = 0;"

    def followed(self, memory: str, writes: bool) -> str:
        """Return the statement that moves the bits to or from the memory that was just accessed."""
        call = f"_cs_follow(_cs, {memory}, {int(writes)}, {self.name}, {self.shift})"
        runs = self.type.runs or ((0, self.type.size),)
        data = sum((1 << (size >> self.shift)) - 1 << (start >> self.shift) for start, size in runs)
        return f"{call};" if writes else f"{self.name} = _cs_among({call}, {data}UL);"

    def starting(self, work: Workspace, variable: Variable) -> str:
        """Return the statement, if any, that copies the bits to a new variable's flags."""
        whole = work.object_of(variable)
        sizes = (self.type.size, self.type.part)
        work.provenance.access(Touch(frozenset([whole]), Space.PRIVATE, *sizes, True, is_copy=True))
        if (flags := work.flags_of(whole)) is None:
            return ""
        return (
            f"_cs_set_own_parts({flags}, sizeof {flags}, {whole.shift}, {self.name}, {self.shift});"
        )
