"""Laying out the shadows of one launch's arguments. ``rewrite/shadows.cl`` says what they hold."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._sanitizer.memory import Memory, Written
from clarion._sanitizer.rewrite.provenance import Object, shift_of

CELL_BYTES = 16
_ABSENT = 128


class Shadow(NamedTuple):
    """Where an argument's cells and flags begin, if it has any."""

    shift: int = 0
    cells: int | None = None
    flag_shift: int = 0
    flags: int | None = None

    def words(self) -> list[int]:
        """Return the two words that ``_cs_argument`` has for it."""
        pairs = ((self.shift, self.cells), (self.flag_shift, self.flags))
        return [shift | (_ABSENT if first is None else first << 8) for shift, first in pairs]


@dataclass
class _Flagged:
    written: Written
    origin: int
    nbytes: int
    first: int
    count: int


class Shadows:
    """The shadows of one launch: cells to detect races, and flags for the bytes that are written.

    Arguments that overlap share a shadow. Memory that the kernel cannot write needs no cells, and
    memory that is wholly written needs no flags.
    """

    def __init__(self, arguments: Sequence[tuple[Object, Memory]], wants_flags: bool) -> None:
        self.of: dict[Object, Shadow] = {}
        self.cells = 0
        self._flags: list[NDArray[np.bool_]] = []
        self.changing: list[_Flagged] = []
        for cluster in _clusters([each for each in arguments if each[0].granule]):
            self._add(cluster, wants_flags)

    def _add(self, cluster: list[tuple[Object, Memory]], wants_flags: bool) -> None:
        start = cluster[0][1].origin
        nbytes = max(memory.origin + memory.nbytes for _, memory in cluster) - start
        distances = [memory.origin - start for _, memory in cluster]
        shift = shift_of(math.gcd(*distances, *(each.granule for each, _ in cluster)))
        flag_shift = shift_of(math.gcd(*distances, *(each.part for each, _ in cluster)))
        is_written = any(each.is_written and memory.is_writable for each, memory in cluster)
        cells, flags = self.cells if is_written else None, None
        self.cells += (nbytes >> shift) * is_written
        if wants_flags and (written := cluster[0][1].written):
            flags = self._add_flags(written, start, nbytes >> flag_shift, flag_shift, is_written)
        for (each, _), distance in zip(cluster, distances):
            self.of[each] = Shadow(
                shift,
                cells if cells is None else cells + (distance >> shift),
                flag_shift,
                flags if flags is None else flags + (distance >> flag_shift),
            )

    def _add_flags(
        self, written: Written, start: int, count: int, shift: int, may_change: bool
    ) -> int | None:
        if not count or (part := written.part(start, count << shift)) is None:
            return None
        first, are_set = sum(map(len, self._flags)), np.zeros(count, np.bool_)
        if part.any():
            part.reshape(count, 1 << shift).all(axis=1, out=are_set)
        self._flags.append(are_set)
        self.changing += [_Flagged(written, start, count << shift, first, count)] * may_change
        return first

    def flags(self) -> NDArray[np.bool_] | None:
        return np.concatenate(self._flags) if self._flags else None

    @property
    def flags_to_read(self) -> int:
        return max((each.first + each.count for each in self.changing), default=0)

    def keep(self, flags: NDArray[np.bool_]) -> None:
        """Record which bytes the kernel has written, from the flags that were read back."""
        for each in self.changing:
            each.written.set(each.origin, each.nbytes, flags[each.first : each.first + each.count])


def _clusters(arguments: list[tuple[Object, Memory]]) -> Iterator[list[tuple[Object, Memory]]]:
    by_root: dict[Hashable, list[tuple[Object, Memory]]] = defaultdict(list)
    for each in sorted(arguments, key=lambda each: each[1].origin):
        by_root[each[1].root].append(each)
    for members in by_root.values():
        cluster: list[tuple[Object, Memory]] = []
        for each in members:
            if cluster and each[1].origin >= max(x.origin + x.nbytes for _, x in cluster):
                yield cluster
                cluster = []
            cluster.append(each)
        yield cluster
