"""Finding the lines and operations inside a launch that runs many steps."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarion._core.activity import Batch
from clarion._core.callsite import Site
from clarion._runtime.executable import instructions_of
from clarion._runtime.runtime import runtime_of

_MOST_KEPT = 1024


class Contents(NamedTuple):
    steps: int
    sites: tuple[tuple[Site, int], ...]
    """Each place in the program, with its number of steps."""
    operations: tuple[str, ...]


@dataclass(eq=False, slots=True, kw_only=True)
class Located(Batch):
    """A batch, with what was on its tape."""

    contents: Contents


class Batches:
    """Reading a tape takes longer than running it, so a batch that repeats is read once."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Contents] = {}

    def located(self, batch: Batch, pool: Any, queue: Any) -> Located:
        """Call it at the launch, while the queue's tape still holds the batch's entries."""
        tape = next(each for each in runtime_of(pool.device).tapes if each.queue is queue)
        positions = range(tape.length) if batch.positions is None else batch.positions
        # Batches of one length that agree at a few places are taken for the same. Code objects are
        # slow to hash, and the contents keep them alive, so their ids serve as keys.
        probes = map(tape.site, [*positions[:: len(positions) // 6 + 1], positions[-1]])
        key = batch.kind, len(positions), *[(id(code), at) for code, at in probes]
        if (contents := self._known.get(key)) is None:
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            sites = {(id(site[0]), site[1]): site for site in map(tape.site, positions)}
            counts = Counter((id(code), at) for code, at in map(tape.site, positions))
            # A bundle's cost already names its operations.
            entries = instructions_of(tape) if batch.kind == "interpreted" else ()
            names = dict.fromkeys(entry.operation.name for entry in entries)
            contents = self._known[key] = Contents(
                len(positions),
                tuple([(sites[each], count) for each, count in counts.items()]),
                tuple(names),
            )
        return Located(batch.launch, batch.kind, contents=contents)
