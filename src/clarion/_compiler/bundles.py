"""Several small launches as one. Launching such a kernel takes longer than running it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from clarion._compiler.instructions import Target
from clarion._compiler.plan import Step
from clarion._compiler.schedule import gpu_source
from clarion._compiler.schedule.kernel import NAME, KernelSource, named_source
from clarion._compiler.schedule.nest import ceil_div
from clarion._compiler.templates import Templates

_fill = Templates(__package__, "bundles.cl").fill
_HEAD = re.compile(r"kernel __attribute__\(\(reqd_work_group_size\(.*\n(void \w+\()")
_WORD = 8
_MOST_KINDS, _MOST_PARAMETER_BYTES = 12, 4096
# A work-item of a GPU takes about a microsecond for each round.
_MOST_ROUNDS = {"gpu": 4, "cpu": 1}
# A copy of gaps has a work-item for each element, on a CPU too.
_MOST_GAPS = 2048
# Larger groups would leave a long expression too few registers.
_LARGEST_GROUP, _GROUPS_PER_UNIT = 512, 2


class Geometry(NamedTuple):
    group_size: int
    most_groups: int
    """More than one where groups can wait for each other."""
    buffers: int
    words: int
    """Of the table."""


class Stretch(NamedTuple):
    """Steps in a row that a bundle of these kinds can run. Each kind has the size of its struct."""

    steps: range
    kinds: Mapping[KernelSource, int]


@lru_cache(maxsize=64)
def geometry(target: Target) -> Geometry:
    room = min(target.max_parameter_size, _MOST_PARAMETER_BYTES) // _WORD
    buffers = 32 if room >= 256 else 16
    if target.schedule == "cpu":
        return Geometry(1, 1, buffers, room - buffers)
    group = max(target.group_size, min(target.largest_group_size, _LARGEST_GROUP))
    groups = target.compute_units * _GROUPS_PER_UNIT if target.has_global_fence else 1
    return Geometry(group, groups, buffers, room - buffers)


def can_join(step: Step, target: Target) -> bool:
    """Whether a step is small and simple enough for a bundle. Ask while its plan is being made."""
    launch, sizes = step.launch, geometry(target)
    most = sizes.group_size * sizes.most_groups * _MOST_ROUNDS[target.schedule]
    most = max(most, _MOST_GAPS) if step.swap else most
    return (
        step.work is not None
        and _works_alone(launch.source)
        and len(launch.slots) < sizes.buffers
        and launch.nbytes < sizes.words * _WORD * 3 // 4
        and launch.items <= most
    )


def find_stretches(steps: Sequence[Step], may_join: Sequence[bool]) -> list[Stretch]:
    """Stretches share their kinds while those are few, so that one compile serves them all."""
    stretches: list[Stretch] = []
    kinds: dict[KernelSource, int] = {}
    first, own = 0, dict[KernelSource, int]()
    for number, joins in enumerate([*may_join, False]):
        launch = steps[number].launch if joins else None
        if launch is None or (len(own) == _MOST_KINDS and launch.source not in own):
            if number > first + 1:
                kinds = kinds if len(kinds | own) <= _MOST_KINDS else {}
                kinds |= own
                stretches.append(Stretch(range(first, number), kinds))
            first, own = number + (not joins), {}
        if launch is not None:
            own[launch.source] = launch.nbytes
    return stretches


@lru_cache(maxsize=2048)
def _works_alone(source: KernelSource) -> bool:
    """Whether each work-item needs nothing but its own number."""
    return not re.search(r"get_local_id|get_group_id|barrier", source.text)


def write(kinds: Sequence[tuple[KernelSource, int]], sizes: Geometry) -> KernelSource:
    pieces, cases = [], []
    for number, (kind, nbytes) in enumerate(kinds):
        name = f"{NAME}_{number}"
        text = _HEAD.sub(r"\1const int global_id,", kind.text).replace(kind.name, name)
        pieces.append(text.replace("get_global_id(0)", "global_id").replace("*restrict ", "*"))
        chosen = [
            f"buffers[table.words[at + {2 + each // _WORD}] >> {8 * (each % _WORD)} & 255]"
            for each in range(kind.buffers)
        ]
        cases.append(
            _fill(
                "case",
                kind=number,
                name=name,
                buffers=", ".join(chosen),
                words=nbytes // _WORD,
                first_word=2 + ceil_div(kind.buffers, _WORD),
                group_size=sizes.group_size,
            )
        )
    is_wide, numbers = sizes.most_groups > 1, range(sizes.buffers)
    text = _fill(
        "bundle",
        pieces=pieces + [gpu_source.fence(), gpu_source.bounded_waits()] * is_wide,
        words=sizes.words,
        group_size=sizes.group_size,
        parameters=[f"global uchar *buffer{x}," for x in numbers],
        space="local" if sizes.group_size > 1 else "private",
        places=[_fill("place", number=x, word=x // _WORD, shift=x % _WORD * 8) for x in numbers],
        body=_fill("across_groups" if is_wide else "in_one_group", step=_fill("step", cases=cases)),
    )
    return named_source("bundle", [text], sizes.buffers)
