"""Several small launches as one. Launching such a kernel takes longer than running it."""

import re
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from clarion._compiler.instructions import Target
from clarion._compiler.plan import Step
from clarion._compiler.schedule.gpu_tuning import power_of_two
from clarion._compiler.schedule.kernel import NAME, KernelSource, named_source
from clarion._compiler.schedule.launches import Launch, buffer_order
from clarion._compiler.schedule.nest import ceil_div
from clarion._compiler.templates import Templates
from clarion._core.activity import Cost

_fill = Templates(__package__, "bundles.cl").fill
_HEAD = re.compile(r"kernel __attribute__\(\(reqd_work_group_size\(.*\n(void \w+\()")
_WORD = 8
_MOST_BUFFERS, _MOST_KINDS, _MOST_PARAMETER_BYTES = 32, 12, 4096
_SHORT_TABLE = 512
# A work-item of a GPU takes about a microsecond for each round.
_MOST_ROUNDS = {"gpu": 4, "cpu": 1}


class Bundle(NamedTuple):
    launch: Launch
    steps: Sequence[Step]


def find_bundles(
    steps: Sequence[Step], numbers: Sequence[float], target: Target
) -> dict[int, Bundle]:
    """By the number of its first step. ``numbers`` are those of any run of the plan."""
    group = 1 if target.schedule == "cpu" else max(target.group_size, target.largest_group_size)
    found = {}
    for first, stop in _stretches(steps, numbers, group, target):
        if stop - first > 1:
            members = steps[first:stop]
            launch = _Bundled([step.launch for step in members], numbers, group, target)
            found[first] = Bundle(launch, members)
    return found


def _stretches(
    steps: Sequence[Step], numbers: Sequence[float], group: int, target: Target
) -> Iterator[tuple[int, int]]:
    first, slots, kinds, used = 0, set[int](), set[KernelSource](), _WORD
    for number, step in enumerate(steps):
        launch = step.launch
        needed = _WORD + _padded(len(launch.slots)) + len(launch.pack(numbers))
        is_small = launch.sizes[0][0] <= group * _MOST_ROUNDS[target.schedule]
        if not (is_small and _works_alone(launch.source)):
            yield first, number
            first, slots, kinds, used = number + 1, set(), set(), _WORD
            continue
        slots, kinds, used = {*slots, *launch.slots}, {*kinds, launch.source}, used + needed
        is_full = len(slots) > _MOST_BUFFERS or len(kinds) > _MOST_KINDS or used > _room(target)
        # A swap changes what a slot means.
        if is_full or (number and steps[number - 1].swap):
            yield first, number
            first, slots, kinds, used = number, set(launch.slots), {launch.source}, _WORD + needed
    yield first, len(steps)


def _room(target: Target) -> int:
    return min(target.max_parameter_size, _MOST_PARAMETER_BYTES) - _MOST_BUFFERS * _WORD


def _padded(nbytes: int) -> int:
    return ceil_div(nbytes, _WORD) * _WORD


@lru_cache(maxsize=2048)
def _works_alone(source: KernelSource) -> bool:
    """Whether each work-item needs nothing but its own number."""
    return not re.search(r"get_local_id|get_group_id|barrier", source.text)


class _Bundled(Launch):
    def __init__(
        self, launches: Sequence[Launch], numbers: Sequence[float], group: int, target: Target
    ) -> None:
        self._launches, self.likeness = launches, object()
        self.reads = {slot: None for launch in launches for slot in launch.reads}
        self.writes = {slot: None for launch in launches for slot in launch.writes}
        slots = buffer_order(self.reads, self.writes)
        self.slots = slots + slots[-1:] * (max(power_of_two(len(slots)), 4) - len(slots))
        self.read_only, self.counters, self.groups = len(slots) - len(self.writes), 0, 1
        self.sizes = (group,), (group,), None
        lengths = {launch.source: len(launch.pack(numbers)) for launch in launches}
        kinds = sorted(lengths)
        parts = [
            (
                struct.pack("q", kinds.index(launch.source) << 32 | launch.sizes[0][0])
                + _indices([slots.index(slot) for slot in launch.slots]),
                launch.pack,
            )
            for launch in launches
        ]
        used = sum(len(head) + len(pack(numbers)) for head, pack in parts)
        size = _SHORT_TABLE if used < _SHORT_TABLE else _room(target) // _WORD * _WORD
        end = bytes(size - used)
        self.pack = lambda numbers: b"".join([head + pack(numbers) for head, pack in parts]) + end
        words = tuple([(kind, lengths[kind] // _WORD) for kind in kinds])
        self.source = _source(words, len(self.slots), size // _WORD, group)

    def cost(self) -> Cost:
        costs = [launch.cost() for launch in self._launches]
        return Cost(
            sum(cost.nbytes for cost in costs),
            sum(cost.flops for cost in costs),
            any(cost.is_double for cost in costs),
            tuple({name: None for cost in costs for name in cost.operations}),
        )


def _indices(places: Sequence[int]) -> bytes:
    eights = [places[first : first + _WORD] for first in range(0, len(places), _WORD)]
    words = [sum(place << 8 * byte for byte, place in enumerate(eight)) for eight in eights]
    return struct.pack(f"{len(words)}q", *words)


@lru_cache(maxsize=256)
def _source(
    kinds: Sequence[tuple[KernelSource, int]], buffers: int, words: int, group: int
) -> KernelSource:
    pieces, cases = [], []
    for number, (kind, length) in enumerate(kinds):
        name = f"{NAME}_{number}"
        text = _HEAD.sub(r"\1const int global_id,", kind.text).replace(kind.name, name)
        pieces.append(text.replace("get_global_id(0)", "global_id").replace("*restrict ", "*"))
        chosen = [
            f"buffers[table.words[at + {each // _WORD}] >> {8 * (each % _WORD)} & 255]"
            for each in range(kind.buffers)
        ]
        sizes = {"words": length, "first_word": ceil_div(kind.buffers, _WORD), "group_size": group}
        cases.append(_fill("case", kind=number, name=name, buffers=", ".join(chosen), **sizes))
    names = [f"buffer{number}" for number in range(buffers)]
    text = _fill(
        "bundle",
        pieces=pieces,
        words=words,
        group_size=group,
        parameters=[f"global uchar *{name}," for name in names],
        buffers=", ".join(names),
        cases=cases,
    )
    return named_source("bundle", [text], buffers)
