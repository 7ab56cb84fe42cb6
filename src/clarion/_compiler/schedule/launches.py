"""From fused work to launches: a shape-free kernel, and the arguments that give it its shape."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeAlias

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
from clarion._compiler.schedule.costs import total_cost
from clarion._compiler.schedule.kernel import (
    OTHER,
    UNIT,
    ZERO,
    Access,
    KernelSource,
    KernelSpec,
)
from clarion._compiler.schedule.nest import make_nest
from clarion._core.activity import Cost, Described
from clarion._core.dtypes import INT64, DType
from clarion._core.layout import Shape
from clarion._native import Arguments, core

Field: TypeAlias = tuple[int, int] | tuple[int, None, int]
"""Of a kernel's struct: a size in bytes and a value, or a size and a place among the numbers."""


class Launch(core.Launch):
    """A kernel with its arguments: a buffer for each slot, then one struct."""

    def __init__(
        self,
        source: KernelSource,
        groups: int,
        group_size: int,
        slots: list[int],
        read_only: int,
        fields: list[Field],
        work: Fused | Cost,
        counters: int = 0,
        reads: Collection[int] | None = None,
    ) -> None:
        items = groups * group_size
        super().__init__(items, group_size, slots, read_only, counters, source.buffers, fields)
        self.source, self.groups, self.work = source, groups, work
        self.reads, self.writes = slots if reads is None else reads, slots[read_only:]
        self._latest: tuple[bytes, Described] | None = None

    def described(self, arguments: Arguments) -> Described:
        """What a profile keeps of one use of this launch."""
        geometry = self.geometry(arguments)
        if self._latest is None or self._latest[0] != geometry:
            likeness = hash((self.source.name, geometry))
            described = _Described(self.source, self.parts(), arguments.snapshot(), likeness)
            self._latest = geometry, described
        return self._latest[1]

    def parts(self) -> Sequence[Fused | Cost]:
        return [self.work]


@dataclass(eq=False, slots=True)
class _Described:
    source: KernelSource
    parts: Sequence[Fused | Cost]
    registers: Sequence[int]
    likeness: object

    def kernel_text(self) -> tuple[str, str]:
        return self.source.name, self.source.text

    def cost(self) -> Cost:
        return total_cost(self.parts, self.registers)


def buffer_order(reads: Collection[int], writes: Collection[int]) -> list[int]:
    return [slot for slot in reads if slot not in writes] + list(writes)


class Scheduled:
    """Fused work with its views and params numbered, and its nest tuned."""

    def __init__(self, fused: Fused, target: Target, may_split: bool) -> None:
        self._target, self._fused = target, fused
        views: dict[View, int] = {}
        self._params: list[Param] = []
        numbers: dict[Expression, int] = {}
        nodes: list[tuple[str, DType, tuple[int, ...]]] = []
        reductions = []
        for expression in walk([value for _, value in fused.stores]):
            operation, source = expression.operation, expression.leaf
            if source is None:
                args = tuple(map(numbers.__getitem__, expression.operands))
                if operation in REDUCTIONS:
                    reductions.append(expression)
            elif isinstance(source, View):
                operation = "position" if source.slot == POSITION_SLOT else operation
                args = (views.setdefault(source, len(views)),)
            else:
                args = (len(self._params),)
                self._params.append(source)
            numbers[expression] = len(nodes)
            nodes.append((operation, expression.dtype, args))
        self._nodes = tuple(nodes)
        self._loads = [view for view in views if view.slot != POSITION_SLOT]
        self._outs = [out for out, _ in fused.stores]
        self._stores = tuple(
            [(views.setdefault(out, len(views)), numbers[value]) for out, value in fused.stores]
        )
        self._views = list(views)

        # A scattered store costs more than a scattered load.
        weights = self._loads + self._outs * 2
        if fused.axes:
            weights = [view for view in weights if not fused.is_per_row(view)]
        nest = make_nest(fused.shape, fused.axes, self._views, weights)
        has_phases = bool(reductions) and fused.has_phases
        if target.schedule == "cpu":
            self._nest, self.tuning = cpu_tuning.tune(
                nest, target, may_split, has_phases, len(nodes)
            )
        elif (
            reductions
            and (accesses := self._product_accesses())
            and (tuned := product_tuning.tune(nest, self._views, accesses, target, may_split))
        ):
            self._nest, self.tuning = tuned
        else:
            self._nest = nest
            held = sum(map(accumulator_bytes, reductions))
            self.tuning = gpu_tuning.tune(nest, self._views, target, may_split, has_phases, held)

    def _product_accesses(self) -> tuple[int, int, int] | None:
        for operation, _, args in self._nodes:
            if operation == TERM:
                left, right = (self._nodes[operand][2][0] for operand in args)
                return left, right, self._stores[0][0]
        return None

    def launch(self, slots: Slots, partials: int | None = None) -> Launch:
        """``partials`` is the slot for a kernel that merges its own splits."""
        nest, tuning = self._nest, self.tuning
        reads = {view.slot: None for view in self._loads}
        writes = [view.slot for view in self._outs]
        buffers = {slot: number for number, slot in enumerate(buffer_order(reads, writes))}
        stride_sets: list[Shape] = []
        accesses = []
        for view, strides in zip(self._views, nest.strides):
            if strides not in stride_sets:
                stride_sets.append(strides)
            which = stride_sets.index(strides)
            accesses.append((buffers.get(view.slot), view.dtype, which, view.is_indexed))
        classes = tuple([tuple(map(_stride_class, each)) for each in stride_sets])
        source = _source(
            self._target.schedule,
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
        fields: list[Field] = [
            (8, view.offset // INT64.itemsize if view.slot == POSITION_SLOT else view.offset)
            for view in self._views
        ]
        indices = [*nest.kept, *nest.reduced, *tuning.arguments.values()]
        for strides, kinds in zip(stride_sets, classes):
            if OTHER in kinds:
                indices += [stride for stride, kind in zip(strides, kinds) if kind == OTHER]
        fields += zip(repeat(8 if tuning.variant.is_wide else 4), indices)
        fields += [(8, None, min(slots.addressed_like.get(slot, slot), 0)) for slot in buffers]
        for place, dtype in self._params:
            size = param_type(dtype).itemsize
            for part in range(part_count(dtype)):
                fields.append((size, None, place + part))
        return Launch(
            source,
            tuning.groups,
            tuning.variant.group_size,
            [*buffers] if partials is None else [*buffers, partials],
            len(buffers) - len(writes),
            fields,
            self._fused,
            0 if partials is None else gpu_tuning.most_split_groups(self._target),
            reads,
        )


def _stride_class(stride: int) -> int:
    return ZERO if stride == 0 else UNIT if stride == 1 else OTHER


@lru_cache(maxsize=2048)
def _source(family: str, *fields: Any) -> KernelSource:
    """``fields`` are a kernel's spec. Nodes and accesses are plain tuples, the quicker to make."""
    spec = KernelSpec(*fields)
    spec = spec._replace(
        nodes=tuple(map(KernelNode._make, spec.nodes)),
        accesses=tuple(map(Access._make, spec.accesses)),
    )
    if spec.variant.blocking is not None:
        return product_source.write(spec)
    return cpu_source.write(spec) if family == "cpu" else gpu_source.write(spec)
