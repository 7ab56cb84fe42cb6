"""What the GPU and CPU skeletons share: arguments, addresses and accumulators."""

from collections.abc import Iterable, Sequence

from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.casts import memory_type, param_type, part_count
from clarion._compiler.scalar.emit import Scope, helper_definitions
from clarion._compiler.scalar.ir import Parts, Value, required
from clarion._compiler.scalar.lowering import Pass, Reduction, Store, lower, param_names
from clarion._compiler.scalar.reducers import add_compensated
from clarion._compiler.schedule.kernel import (
    OTHER,
    UNIT,
    ZERO,
    KernelSource,
    KernelSpec,
    named_source,
)
from clarion._compiler.templates import Templates
from clarion._core.dtypes import FLOAT64

_TEMPLATES = Templates(__package__, "writer.cl")


class KernelWriter:
    """In the source, axis ``d`` has extent ``args.nd`` and index ``id``; access ``k`` is ``ak``.

    A reduction has a ``block`` accumulator for a few elements and a ``total`` that blocks are
    folded into, with compensation where it is a sum of floats.
    """

    def __init__(self, spec: KernelSpec, width: int) -> None:
        self.spec = spec
        self.width = width
        self.kept = range(spec.kept_rank)
        self.reduced = range(spec.kept_rank, spec.kept_rank + spec.reduced_rank)
        varies = [
            not self.reduced or any(self.stride_class(access, axis) for axis in self.reduced)
            for access in range(len(spec.accesses))
        ]
        self.graph, self.passes, self.row_stores = lower(spec.nodes, spec.stores, varies)

    # Addresses

    def stride_class(self, access: int, axis: int) -> int:
        return self.spec.stride_classes[self.spec.accesses[access].strides][axis]

    def stride(self, access: int, axis: int) -> str:
        known = {ZERO: "0", UNIT: "1"}.get(self.stride_class(access, axis))
        return known or f"args.s{self.spec.accesses[access].strides}_{axis}"

    def element(self, access: int) -> str:
        """How many elements from its start an access is, at the current indices."""
        terms = [
            f"i{axis}" if stride == "1" else f"i{axis} * {stride}"
            for axis in (*self.kept, *self.reduced)
            if (stride := self.stride(access, axis)) != "0"
        ]
        return " + ".join(terms) or "0"

    def parts(self, access: int) -> int:
        return part_count(self.spec.accesses[access].dtype)

    def address(self, access: int, part: int, further: str = "") -> str:
        element = self.element(access) + further
        if self.parts(access) == 1:
            return f"a{access} + ({element})"
        return f"a{access} + 2 * (long)({element}) + {part}"

    def position(self, access: int) -> str:
        """A position's value, or how many elements from its start an indexed access has come."""
        is_indexed = self.spec.accesses[access].is_indexed
        return f"(long)({self.element(access)})" if is_indexed else self.address(access, 0)

    def split_address(self, access: int, part: int) -> str:
        """A row's place among the results, which the splits of a reduction fill one by one."""
        return self.address(access, part, f" + split * {self.extent(self.kept)}")

    def extent(self, axes: Sequence[int]) -> str:
        return " * ".join(f"args.n{axis}" for axis in axes) or "1"

    def unravel(self, flat: str, axes: Sequence[int]) -> list[str]:
        """Define the indices of these axes from a count over all of them."""
        lines = []
        for axis in reversed(axes[1:]):
            lines.append(f"const index outside{axis} = (uindex){flat} / (uindex)args.n{axis};")
            lines.append(f"const index i{axis} = {flat} - outside{axis} * args.n{axis};")
            flat = f"outside{axis}"
        return [*lines, f"const index i{axes[0]} = {flat};"] if axes else []

    def unloaded(self, scope: Scope, values: Iterable[Value]) -> list[Value]:
        """The loads and positions that these values need and the scope does not have."""
        return [value for value in scope.missing(values) if value.op in ("load", "position")]

    def per_row(self, scope: Scope, values: Iterable[Value]) -> list[Value]:
        """What these values need that is the same all along a row."""
        return [value for value in scope.missing(values) if not value.varies]

    def kept_for_later(self) -> set[Value]:
        """The values of a resident row that one pass computes and a later one reads."""
        known: set[Value] = set()
        kept: set[Value] = set()
        for work in self.passes if self.spec.variant.is_resident else ():
            new = required(work.outputs, known)
            wanted = [*work.outputs, *(arg for value in new for arg in value.args)]
            kept.update(value for value in wanted if value in known and value.varies)
            known.update(value for value in new if value.op != "position")
        return kept

    # Accumulators

    def variables(self, role: str, reduction: Reduction, subscript: str = "") -> Parts:
        return tuple(
            self.graph.variable(f"{role}{reduction.number}_{part}{subscript}", value.dtype)
            for part, value in enumerate(reduction.reducer.inputs)
        )

    def totals(self, reduction: Reduction, subscript: str = "") -> list[tuple[Value, Value]]:
        """The variables that last through a pass, each with its first value."""
        variables = self.variables("total", reduction, subscript)
        if reduction.reducer.is_compensated:
            variables += self.variables("error", reduction, subscript)
        return list(zip(variables, reduction.reducer.identity * 2))

    def declare(self, scope: Scope, variables: Iterable[tuple[Value, Value]]) -> None:
        for variable, first in variables:
            (name,) = scope.compute([first])
            scope.lines.append(f"{scope.type_of(variable)} {variable.detail} = {name};")

    def start_totals(self, scope: Scope, work: Pass) -> list[str]:
        for reduction in work.reductions:
            self.declare(scope, self.totals(reduction))
        return scope.take()

    def start_blocks(self, scope: Scope, work: Pass) -> list[str]:
        for reduction in work.reductions:
            self.declare(scope, zip(self.variables("block", reduction), reduction.reducer.identity))
        return scope.take()

    def merge_into(self, scope: Scope, role: str, reduction: Reduction, other: Parts) -> None:
        variables = self.variables(role, reduction)
        scope.assign(variables, reduction.reducer.merge(variables, other))

    def fold_blocks(
        self, scope: Scope, work: Pass, subscript: str = "", are_few: bool = False
    ) -> list[str]:
        """A total of few blocks needs no compensation."""
        for reduction in work.reductions:
            totals = self.variables("total", reduction, subscript)
            blocks = self.variables("block", reduction)
            if reduction.reducer.is_compensated and not are_few:
                errors = self.variables("error", reduction, subscript)
                for total, error, block in zip(totals, errors, blocks):
                    scope.assign((total, error), add_compensated(total, error, block))
            else:
                scope.assign(totals, reduction.reducer.merge(totals, blocks))
        return scope.take()

    def name_results(self, scope: Scope, work: Pass, subscript: str = "") -> None:
        for reduction in work.reductions:
            for result, total in zip(
                reduction.results, self.variables("total", reduction, subscript)
            ):
                scope.names[result] = total.detail

    # The kernel around the body

    def finish(
        self, body: str, prelude: Sequence[str] = (), own_buffers: Sequence[str] = ()
    ) -> KernelSource:
        spec = self.spec
        buffers = len({access.buffer for access in spec.accesses} - {None})
        written = {spec.accesses[access].buffer for access, _ in spec.stores}
        values = self.graph.values.values()
        uses_fp64 = any(value.dtype is FLOAT64 for value in values)
        text = _TEMPLATES.fill(
            "kernel",
            extensions=[_TEMPLATES.fill("fp64")] if uses_fp64 else [],
            helpers=[*prelude, *helper_definitions(values, self.width)],
            fields=self._fields(buffers),
            group_size=spec.variant.group_size,
            buffers=[
                f"global {'' if buffer in written else 'const '}uchar *restrict buffer{buffer},"
                for buffer in range(buffers)
            ]
            + [*own_buffers],
            index_type=self._index_type,
            pointers=[self._pointer(number, written) for number in range(len(spec.accesses))],
            body=body,
        )
        return named_source(spec.variant.skeleton, [text], buffers + len(own_buffers))

    @property
    def _index_type(self) -> str:
        return "long" if self.spec.variant.is_wide else "int"

    def _fields(self, buffers: int) -> list[str]:
        spec = self.spec
        indices = [f"n{axis}" for axis in (*self.kept, *self.reduced)] + list(spec.tuning_names)
        for number, classes in enumerate(spec.stride_classes):
            indices += [f"s{number}_{axis}" for axis, each in enumerate(classes) if each == OTHER]
        groups = [
            ("long", [f"offset{number}" for number in range(len(spec.accesses))]),
            (self._index_type, indices),
            ("long", [f"base{number}" for number in range(buffers)]),
        ]
        groups += [
            (c_type(param_type(node.dtype)), param_names(node.args[0], node.dtype))
            for node in spec.nodes
            if node.operation == "param"
        ]
        return [f"{name} {', '.join(members)};" for name, members in groups]

    def _pointer(self, number: int, written: set[int | None]) -> str:
        buffer, dtype = self.spec.accesses[number][:2]
        if buffer is None:
            return f"const long a{number} = args.offset{number};"
        pointer = f"global {'' if buffer in written else 'const '}{c_type(memory_type(dtype))} *"
        start = f"buffer{buffer} + (args.base{buffer} + args.offset{number})"
        return f"{pointer}const a{number} = ({pointer})({start});"


def values_of(stores: Iterable[Store]) -> list[Value]:
    return [value for store in stores for value in store.values]
