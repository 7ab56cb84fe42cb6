"""Laying out the shadows of one launch's arguments. ``rewrite/shadows.cl`` says what they hold."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._sanitizer.memory import Memory, Written
from clarion._sanitizer.rewrite.provenance import Object

CELL_BYTES = 16


class Shadow(NamedTuple):
    """Where an argument's cells and flags begin, if it has any."""

    shift: int = 0
    cells: int | None = None
    flags: int | None = None


@dataclass
class _Flagged:
    written: Written
    origin: int
    nbytes: int
    first: int
    count: int


class Shadows:
    """Arguments that overlap share one. Memory that the kernel cannot write needs no cells, and
    memory that is wholly set needs no flags.
    """

    def __init__(self, arguments: Sequence[tuple[Object, Memory]], wants_flags: bool) -> None:
        self.of: dict[Object, Shadow] = {}
        self.cells = 0
        self._flags: list[NDArray[np.bool_]] = []
        self._changing: list[_Flagged] = []
        for cluster in _clusters([each for each in arguments if each[0].granule]):
            self._add(cluster, wants_flags)

    def _add(self, cluster: list[tuple[Object, Memory]], wants_flags: bool) -> None:
        start = cluster[0][1].origin
        nbytes = max(memory.origin + memory.nbytes for _, memory in cluster) - start
        granule = math.gcd(*(n for x, m in cluster for n in (1 << x.shift, m.origin - start)))
        shift, count = granule.bit_length() - 1, nbytes // granule
        is_written = any(each.is_written and memory.is_writable for each, memory in cluster)
        cells, flags = self.cells if is_written else None, None
        self.cells += count * is_written
        written = cluster[0][1].written if wants_flags and count else None
        if written and (part := written.part(start, count * granule)) is not None:
            flags = sum(map(len, self._flags))
            are_set = np.zeros(count, np.bool_)
            if part.any():
                part.reshape(count, granule).all(axis=1, out=are_set)
            self._flags.append(are_set)
            self._changing += [_Flagged(written, start, count * granule, flags, count)] * is_written
        for each, memory in cluster:
            further = (memory.origin - start) // granule
            self.of[each] = Shadow(
                shift, *(x if x is None else x + further for x in (cells, flags))
            )

    def flags(self) -> NDArray[np.bool_] | None:
        return np.concatenate(self._flags) if self._flags else None

    @property
    def flags_to_read(self) -> int:
        return max((each.first + each.count for each in self._changing), default=0)

    def keep(self, flags: NDArray[np.bool_]) -> None:
        """Remember what the kernel has set."""
        for each in self._changing:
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
