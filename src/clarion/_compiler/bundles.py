"""Several small launches as one. Launching such a kernel takes longer than running it."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from clarion._compiler.instructions import Target
from clarion._compiler.plan import Step
from clarion._compiler.planner.expressions import Fused
from clarion._compiler.schedule.gpu_tuning import power_of_two
from clarion._compiler.schedule.kernel import NAME, KernelSource, named_source
from clarion._compiler.schedule.launches import Field, Launch, buffer_order
from clarion._compiler.schedule.nest import ceil_div
from clarion._compiler.templates import Templates
from clarion._core.activity import Cost

_fill = Templates(__package__, "bundles.cl").fill
_HEAD = re.compile(r"kernel __attribute__\(\(reqd_work_group_size\(.*\n(void \w+\()")
_WORD = 8
_MOST_BUFFERS, _MOST_KINDS, _MOST_PARAMETER_BYTES = 32, 12, 4096
_SHORT_TABLE = 512
# A field of no bytes makes the next start at a whole word.
_ALIGN: Field = (0, 0)
# A work-item of a GPU takes about a microsecond for each round.
_MOST_ROUNDS = {"gpu": 4, "cpu": 1}


def can_join(step: Step, target: Target) -> bool:
    """Whether a step is small and simple enough for a bundle. Ask while its plan is being made."""
    launch, most = step.launch, _group_size(target) * _MOST_ROUNDS[target.schedule]
    return step.work is not None and _works_alone(launch.source) and launch.items <= most


def find_stretches(
    steps: Sequence[Step], may_join: Sequence[bool], target: Target
) -> list[tuple[int, int]]:
    """The first step of each bundle, and the step after its last."""
    return [
        (first, stop) for first, stop in _stretches(steps, may_join, target) if stop > first + 1
    ]


def _group_size(target: Target) -> int:
    return 1 if target.schedule == "cpu" else max(target.group_size, target.largest_group_size)


def _stretches(
    steps: Sequence[Step], may_join: Sequence[bool], target: Target
) -> Iterator[tuple[int, int]]:
    first, slots, kinds, used = 0, set[int](), set[KernelSource](), _WORD
    for number, step in enumerate(steps):
        launch = step.launch
        needed = _WORD + _padded(len(launch.slots)) + launch.nbytes
        if not may_join[number]:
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


class Bundle(Launch):
    def __init__(self, steps: Sequence[Step], target: Target) -> None:
        launches, group = [step.launch for step in steps], _group_size(target)
        writes = {slot: None for launch in launches for slot in launch.writes}
        slots = buffer_order({slot: None for launch in launches for slot in launch.slots}, writes)
        lengths = {launch.source: launch.nbytes // _WORD for launch in launches}
        kinds = sorted(lengths)
        fields: list[Field] = []
        used = 0
        for launch in launches:
            fields += [_ALIGN, (4, launch.items), (4, kinds.index(launch.source))]
            fields += [*[(1, slots.index(slot)) for slot in launch.slots], *launch.fields]
            used += _WORD + _padded(len(launch.slots)) + launch.nbytes
        size = _SHORT_TABLE if used < _SHORT_TABLE else _room(target) // _WORD * _WORD
        fields += [(_WORD, 0)] * ((size - used) // _WORD)
        words = tuple([(kind, lengths[kind]) for kind in kinds])
        source = _source(words, max(power_of_two(len(slots)), 4), size // _WORD, group)
        super().__init__(source, 1, group, slots, len(slots) - len(writes), fields, Cost())
        self._parts = [launch.work for launch in launches]

    def parts(self) -> Sequence[Fused | Cost]:
        return self._parts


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
