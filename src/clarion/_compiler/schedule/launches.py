"""From fused work to launches: a shape-free kernel, and the arguments that give it its shape."""

import struct
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from operator import itemgetter

from clarion._compiler.instructions import POSITION_SLOT, Param, Target, View
from clarion._compiler.operations import REDUCTIONS, TERM
from clarion._compiler.planner.expressions import Expression, Fused, walk
from clarion._compiler.planner.limits import accumulator_bytes
from clarion._compiler.planner.statements import Slots
from clarion._compiler.scalar.casts import param_type, part_count
from clarion._compiler.scalar.lowering import KernelNode
from clarion._compiler.schedule import (
    cpu_source,
    cpu_tuning,
    gpu_source,
    gpu_tuning,
    product_source,
    product_tuning,
)
from clarion._compiler.schedule.costs import cost_of
from clarion._compiler.schedule.kernel import (
    OTHER,
    UNIT,
    ZERO,
    Access,
    KernelSource,
    KernelSpec,
)
from clarion._compiler.schedule.nest import make_nest
from clarion._core.activity import Cost
from clarion._core.dtypes import INT64

_STRIDE_CLASSES = {0: ZERO, 1: UNIT}


class Launch:
    """A kernel with its arguments: a buffer for each slot, then one struct.

    The first ``read_only`` slots are not written. The struct is ``constants``, then the tape's
    numbers at ``places``, laid out as the :mod:`struct` format ``layout`` says. Place 0 holds
    zero, and the place of an input's base is its slot. With ``counters``, one more buffer follows
    the slots': that many 32-bit zeros, which the kernel leaves as it found them.
    """

    def __init__(
        self,
        source: KernelSource,
        groups: int,
        group_size: int,
        reads: Collection[int],
        writes: Collection[int],
        constants: bytes,
        places: Sequence[int],
        layout: str,
        counters: int = 0,
        work: Fused | Cost | None = None,
    ) -> None:
        self.work = work
        self.likeness: object = hash((source.name, constants))
        self.counters = counters
        self.source = source
        self.groups = groups
        self.sizes = (groups * group_size,), (group_size,), None
        self.reads = reads
        self.writes = writes
        self.slots = buffer_order(reads, writes)
        self.read_only = len(self.slots) - len(writes)
        pack, gather = _packer(layout), itemgetter(*places)
        self.pack: Callable[[Sequence[float]], bytes] = (
            (lambda numbers: constants + pack(*gather(numbers)))
            if len(places) > 1
            else (lambda numbers: constants + pack(gather(numbers)))
        )

    def kernel_text(self) -> tuple[str, str]:
        return self.source.name, self.source.text

    def cost(self) -> Cost:
        return cost_of(self.work) if isinstance(self.work, Fused) else self.work or Cost()


@lru_cache(maxsize=1024)
def _packer(layout: str) -> Callable[..., bytes]:
    return struct.Struct(layout + "0q").pack


def buffer_order(reads: Collection[int], writes: Collection[int]) -> list[int]:
    return [*(slot for slot in reads if slot not in writes), *writes]


class Scheduled:
    """Fused work with its views and params numbered, and its nest tuned."""

    def __init__(self, fused: Fused, target: Target, may_split: bool) -> None:
        self._target, self._fused = target, fused
        views: dict[View, int] = {}
        self._params: list[Param] = []
        numbers: dict[Expression, int] = {}
        nodes: list[KernelNode] = []
        for expression in walk(value for _, value in fused.stores):
            operation, source = expression.operation, expression.leaf
            if isinstance(source, View):
                operation = "position" if source.slot == POSITION_SLOT else operation
                args = [views.setdefault(source, len(views))]
            elif isinstance(source, Param):
                args = [len(self._params)]
                self._params.append(source)
            else:
                args = [numbers[operand] for operand in expression.operands]
            numbers[expression] = len(nodes)
            nodes.append(KernelNode(operation, expression.dtype, tuple(args)))
        self._nodes = tuple(nodes)
        self._loads = [view for view in views if view.slot != POSITION_SLOT]
        self._outs = [out for out, _ in fused.stores]
        self._stores = tuple(
            [(views.setdefault(out, len(views)), numbers[value]) for out, value in fused.stores]
        )
        self._views = list(views)

        # A scattered store costs more than a scattered load.
        weights = [view for view in self._loads + self._outs * 2 if not fused.is_per_row(view)]
        nest = make_nest(fused.shape, fused.axes, self._views, weights)
        if target.schedule == "cpu":
            self._nest, self.tuning = cpu_tuning.tune(
                nest, target, may_split, fused.has_phases, len(nodes)
            )
        elif (accesses := self._product_accesses()) and (
            tuned := product_tuning.tune(nest, self._views, accesses, target, may_split)
        ):
            self._nest, self.tuning = tuned
        else:
            self._nest = nest
            held = sum(accumulator_bytes(x) for x in numbers if x.operation in REDUCTIONS)
            self.tuning = gpu_tuning.tune(
                nest, self._views, target, may_split, fused.has_phases, held
            )

    def _product_accesses(self) -> tuple[int, int, int] | None:
        for node in self._nodes:
            if node.operation == TERM:
                left, right = (self._nodes[operand].args[0] for operand in node.args)
                return left, right, self._stores[0][0]
        return None

    def launch(self, slots: Slots, partials: int | None = None) -> Launch:
        """``partials`` is the slot for a kernel that merges its own splits."""
        nest, tuning = self._nest, self.tuning
        reads = {view.slot: None for view in self._loads}
        writes = [view.slot for view in self._outs]
        buffers = {slot: number for number, slot in enumerate(buffer_order(reads, writes))}
        stride_sets: dict[tuple[int, ...], int] = {}
        accesses = []
        for view, strides in zip(self._views, nest.strides):
            buffer = buffers.get(view.slot)
            accesses.append(
                Access(buffer, view.dtype, stride_sets.setdefault(strides, len(stride_sets)))
            )
        classes = tuple(
            [tuple([_STRIDE_CLASSES.get(s, OTHER) for s in each]) for each in stride_sets]
        )
        spec = KernelSpec(
            tuning.variant,
            self._nodes,
            self._stores,
            tuple(accesses),
            classes,
            len(nest.kept),
            len(nest.reduced),
            tuple(tuning.arguments),
        )

        # The order is that of the struct in KernelWriter.
        offsets = [
            view.offset // INT64.itemsize if view.slot == POSITION_SLOT else view.offset
            for view in self._views
        ]
        indices = [*nest.kept, *nest.reduced, *tuning.arguments.values()]
        indices += [s for each in stride_sets for s in each if s not in _STRIDE_CLASSES]
        index = "q" if tuning.variant.is_wide else "i"
        constants = struct.pack(f"{len(offsets)}q{len(indices)}{index}0q", *offsets, *indices)
        places = [min(slots.addressed_like.get(slot, slot), 0) for slot in buffers]
        packing = f"{len(buffers)}q"
        for param in self._params:
            places += range(param.place, param.place + part_count(param.dtype))
            packing += param_type(param.dtype).char * part_count(param.dtype)
        return Launch(
            _source(self._target.schedule, spec),
            tuning.groups,
            tuning.variant.group_size,
            reads,
            writes if partials is None else [*writes, partials],
            constants,
            places,
            packing,
            0 if partials is None else gpu_tuning.most_split_groups(self._target),
            self._fused,
        )


@lru_cache(maxsize=2048)
def _source(family: str, spec: KernelSpec) -> KernelSource:
    if spec.variant.blocking is not None:
        return product_source.write(spec)
    return cpu_source.write(spec) if family == "cpu" else gpu_source.write(spec)
