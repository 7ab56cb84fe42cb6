"""Converting libclang's types to the sanitizer's."""

import math
from dataclasses import replace
from typing import Any

from clarion._sanitizer.rewrite.tree import Runs, Space, Type

# Keyed by libclang's type kinds. An atomic type counts as an integer.
_KINDS = dict.fromkeys((*range(3, 21), 106), "integer") | {
    2: "void", 21: "float", 22: "float", 31: "float", 32: "float", 101: "pointer", 105: "struct",
    112: "array", 177: "integer", 113: "vector", 114: "array", 176: "vector",
}  # fmt: skip
_INVALID, _UNION, _EVENT = 0, 3, 158
# A struct with more runs of data between its padding than this is treated like a union.
_MAX_RUNS = 32
_POINTER_SIZE = 8


class Types:
    def __init__(self) -> None:
        self._known: dict[int | None, Type] = {None: Type("void", 0, 1, Space.PRIVATE)}

    def of(self, type: Any, decay: bool = False) -> Type:
        """Convert a type. ``decay`` turns an array parameter into a pointer."""
        key = None if type._kind_id == _INVALID else type.data[0]
        found = self._known.get(key) or self._convert(key, type)
        if decay and found.kind == "array":
            return Type("pointer", _POINTER_SIZE, _POINTER_SIZE, Space.PRIVATE, found.element)
        return found

    def _convert(self, key: int | None, written: Any) -> Type:
        type = written.get_canonical()
        kind = _KINDS.get(type._kind_id, "opaque")
        if kind == "struct" and type.get_declaration()._kind_id == _UNION:
            kind = "union"
        if type._kind_id == _EVENT:
            kind = "integer"
        space = Space(type.get_address_space() or Space.PRIVATE)
        # libclang crashes if it is asked for the size of a built-in function.
        is_data = kind not in ("void", "opaque")
        # The canonical type lacks any alignment that a typedef added, so ask the written one.
        sizes = (max(type.get_size(), 0), max(written.get_align(), 1)) if is_data else (0, 1)
        result = self._known[key] = Type(kind, *sizes, space)
        result.is_volatile = type.is_volatile_qualified()
        if kind == "pointer":
            result.element = self.of(type.get_pointee())
        elif kind in ("array", "vector"):
            element = self.of(type.element_type)
            result.element = replace(element, space=space)
            result.count = result.size and type.element_count
        result.runs, result.part = self._runs(result, type), self._part(result, type)
        result.name = type.spelling
        return result

    def _part(self, result: Type, type: Any) -> int:
        if result.is_record:
            members = [
                (x.get_field_offsetof() // 8, self.of(x.type).part) for x in type.get_fields()
            ]
            return math.gcd(result.size, *(each for member in members for each in member))
        return result.inner.part if result.kind in ("array", "vector") else result.size

    def _runs(self, result: Type, type: Any) -> Runs:
        parts: list[tuple[int, Type]] = []
        if result.kind == "vector":
            return ((0, result.count * result.inner.size),)
        if result.kind == "struct":
            parts = [(x.get_field_offsetof() // 8, self.of(x.type)) for x in type.get_fields()]
        elif result.kind == "array" and result.inner.runs != ((0, result.inner.size),):
            count = min(result.count, _MAX_RUNS + 1)
            parts = [(number * result.inner.size, result.inner) for number in range(count)]
        elif result.kind != "union":
            return ((0, result.size),)
        runs: list[tuple[int, int]] = []
        for start, part in parts:
            for offset, size in part.runs:
                if runs and sum(runs[-1]) == start + offset:
                    runs[-1] = (runs[-1][0], runs[-1][1] + size)
                else:
                    runs.append((start + offset, size))
        return tuple(runs) if len(runs) <= _MAX_RUNS else ()
