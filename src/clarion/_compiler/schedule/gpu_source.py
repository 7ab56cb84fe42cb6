"""The GPU schedule's kernels, from the skeletons in ``gpu.cl``."""

from collections.abc import Sequence

from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.emit import Scope
from clarion._compiler.scalar.ir import Value, choose
from clarion._compiler.scalar.lowering import Pass, Store
from clarion._compiler.schedule.gpu_tuning import SQUARE
from clarion._compiler.schedule.kernel import OTHER, UNIT, KernelSource, KernelSpec
from clarion._compiler.schedule.writer import KernelWriter, values_of
from clarion._compiler.templates import Templates
from clarion._core.dtypes import BOOL

_TEMPLATES = Templates(__package__, "gpu.cl")
_fill = _TEMPLATES.fill


def write(spec: KernelSpec) -> KernelSource:
    return GpuWriter(spec).write()


def fence() -> str:
    return _fill("fence")


def bounded_waits() -> str:
    return _fill("bounded_waits")


class GpuWriter(KernelWriter):
    """Values that wait in registers are arrays ``rN``, with a place for each element in hand."""

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec, 1)
        variant = spec.variant
        self._chunked = self.kept[:-1] if variant.is_stacked else self.reduced or self.kept
        self._depth = variant.depth
        self._first_place = f"k * {variant.chunk} + " if self.reduced else ""
        self._chunk_fields: dict[str, str | int] = {
            "chunk": variant.chunk,
            "i": f"i{self._chunked[-1]}",
            "length": self.extent(self._chunked[-1:]),
            "element": f"column * {variant.chunk} + j"
            if variant.is_packed or variant.is_stacked
            else "column + j * args.chunks_per_line",
        }
        self._suffix, self._has_tail = "", variant.has_tail

    def write(self) -> KernelSource:
        skeleton = self.spec.variant.skeleton
        write_body = {"map": self._map, "transpose": self._transpose}.get(skeleton, self._reduce)
        if self.spec.variant.merges_splits:
            return self.finish(write_body(), [fence()], _fill("merge_buffers").splitlines())
        return self.finish(write_body())

    def _map(self) -> str:
        (work,), scope = self.passes, Scope(1)
        loads = self._loads(scope, work)
        return _fill(
            "map",
            registers=self._registers(loads),
            locate=self._locate(),
            fetch=self._fetch(scope, loads),
            compute=self._chunk(scope, work),
        )

    def _transpose(self) -> str:
        (work,), scope = self.passes, Scope(1)
        *planes, row, column = self.kept
        pace = self.spec.variant.group_size // SQUARE
        loads = self._loads(scope, work)
        staged = [
            load
            for load in loads
            if self.stride_class(load.detail[0], row) == UNIT
            and self.stride_class(load.detail[0], column) == OTHER
        ]
        direct = [load for load in loads if load not in staged]
        scope.names |= {load: f"square{load.number}[x][y + j * {pace}]" for load in staged}
        scope.names |= {load: self._register(load) for load in direct}
        self._compute(scope, work.outputs)
        rows, columns = self.extent([row]), self.extent([column])
        has_staged = f"top + x < {rows} && left + y + j * {pace} < {columns}"
        has_direct = f"top + y + j * {pace} < {rows} && left + x < {columns}"
        return _fill(
            "transpose",
            # The extra column keeps a column's elements in different banks.
            squares=[f"local {c_type(x.dtype)} square{x.number}[32][33];" for x in staged],
            registers=self._registers(direct),
            indices=self.unravel("plane", planes),
            stage=[
                f"square{x.number}[y + j * {pace}][x] = {self._read(x, has_staged)};"
                for x in staged
            ],
            fetch=[f"{self._register(load)} = {self._read(load, has_direct)};" for load in direct],
            fences="CLK_LOCAL_MEM_FENCE"
            + " | CLK_GLOBAL_MEM_FENCE" * any(map(self._is_updated, staged)),
            compute=scope.take() + self._stores(scope, work.stores),
            row=f"i{row}",
            column=f"i{column}",
            rows=rows,
            columns=columns,
            chunk=self.spec.variant.chunk,
            pace=pace,
        )

    def _reduce(self) -> str:
        is_resident, merges = self.spec.variant.is_resident, self.spec.variant.merges_splits
        kept_for_later = self.kept_for_later()
        scope = Scope(1)
        code: list[str] = []
        trees = ["local int is_last;"] if merges else []
        for number, work in enumerate(self.passes):
            self._compute(scope, self.per_row(scope, work.outputs))
            code += self.start_totals(scope, work)
            # A resident row stays in its registers. Any other is loaded again by each pass.
            row = scope if is_resident else scope.child()
            self._suffix = f"_{number}"
            loads = self._loads(row, work)
            keep = [x for x in row.missing(work.outputs) if x in kept_for_later and x not in loads]
            code.append(
                _fill(
                    "pass",
                    registers=self._registers(loads + keep),
                    repeat="if" if is_resident else "while",
                    depth=self._depth,
                    locate=self._locate(),
                    fetch=self._fetch_batch(row, loads),
                    compute=[
                        *self.start_blocks(row, work),
                        *self._chunk(row, work, keep),
                        *self.fold_blocks(row, work, are_few=is_resident),
                    ],
                )
            )
            row.names |= {value: self._register(value) for value in keep}
            if work.reductions:
                code.append(self._tree(scope, work))
                code += [self._merge_splits(scope, work)] if merges else []
            for reduction in work.reductions:
                arrays = self.variables("tree", reduction, f"[{self.spec.variant.group_size}]")
                trees += [f"local {c_type(array.dtype)} {array.detail};" for array in arrays]
            self.name_results(scope, work)
        if self.row_stores and any(map(self._is_updated, self.graph.values.values())):
            code.append(_fill("before_row_stores"))
        self._compute(scope, values_of(self.row_stores))
        address = self.address if merges else self.split_address
        for access, parts, _ in self.row_stores:
            for part, name in enumerate(scope.compute(parts)):
                scope.lines.append(f"*({address(access, part)}) = {name};")
        return _fill(
            "reduce",
            trees=trees,
            rows=self.extent(self.kept),
            indices=self.unravel("row", self.kept),
            passes=code,
            stores=scope.take(),
        )

    def _tree(self, scope: Scope, work: Pass) -> str:
        """Merge the totals of a row's lanes, and give each lane the result."""
        publish, share = [], []
        for reduction in work.reductions:
            totals = self.variables("total", reduction)
            for total, tree in zip(totals, self.variables("tree", reduction)):
                publish.append(f"{tree.detail}[item] = {total.detail};")
                share.append(f"{total.detail} = {tree.detail}[item - (lane << args.lane_shift)];")
            self.merge_into(
                scope, "total", reduction, self.variables("tree", reduction, "[partner]")
            )
        return _fill("tree", publish=publish, merge=scope.take(), share=share)

    def _merge_splits(self, scope: Scope, work: Pass) -> str:
        """Leave this group's totals in memory. The last group to do so goes on with everyone's."""
        arrays: list[str] = []
        publish, step = [], scope.child()
        for reduction in work.reductions:
            totals = self.variables("total", reduction)
            for total, array in zip(totals, self.variables("partial", reduction)):
                fields = {"name": array.detail, "type": c_type(array.dtype), "number": len(arrays)}
                arrays.append(_fill("partial_array", rows=self.extent(self.kept), **fields))
                publish.append(
                    f"{array.detail}[split * {self.extent(self.kept)}] = {total.detail};"
                )
            loaded = self.variables("loaded", reduction)
            self.declare(step, zip(loaded, self.variables("partial", reduction, "[place]")))
            is_valid = self.graph.variable("is_valid", BOOL)
            self.merge_into(
                step, "block", reduction, choose(is_valid, loaded, reduction.reducer.identity)
            )
        inner = scope.child()
        for reduction in work.reductions:
            inner.assign(*zip(*self.totals(reduction)))
        return _fill(
            "merge_splits",
            arrays=arrays,
            publish=publish,
            rows=self.extent(self.kept),
            restart=inner.take(),
            start=self.start_blocks(inner.child(), work),
            step=step.take(),
            fold=self.fold_blocks(inner.child(), work),
            tree=self._tree(inner, work),
        )

    # Chunks

    def _locate(self) -> str:
        if self.spec.variant.is_stacked:
            planes, length = self.unravel("plane", self.kept[:-2]), self.extent(self.kept[-1:])
            return _fill("locate_stack", i=f"i{self.kept[-1]}", length=length, indices=planes)
        if len(self._chunked) == 1:
            return "const index column = chunk;"
        return _fill("locate", indices=self.unravel("line", self._chunked[:-1]))

    def _each(self, guarded: str, body: Sequence[str]) -> str:
        section = guarded if self._has_tail else "each"
        return _fill(section, body=body, **self._chunk_fields)

    def _whole_or_tail(self, whole: Sequence[str], tail: Sequence[str]) -> str:
        section = "whole_or_tail" if self._has_tail else "whole"
        return _fill(section, whole=whole, tail=tail, **self._chunk_fields)

    def _register(self, value: Value, element: str | int = "j") -> str:
        return f"r{value.number}{self._suffix}[{self._first_place}{element}]"

    def _registers(self, values: Sequence[Value]) -> list[str]:
        places = self._depth * self.spec.variant.chunk
        return [f"{c_type(x.dtype)} r{x.number}{self._suffix}[{places}];" for x in values]

    def _loads(self, scope: Scope, work: Pass) -> list[Value]:
        return [value for value in self.unloaded(scope, work.outputs) if value.op == "load"]

    def _is_packed(self, access: int) -> bool:
        is_contiguous = self.stride_class(access, self._chunked[-1]) == UNIT
        return (
            self.spec.variant.is_packed
            and is_contiguous
            and not self.spec.accesses[access].is_indexed
        )

    def _is_updated(self, value: Value) -> bool:
        """Whether it is a load from a buffer that the kernel writes."""
        accesses = self.spec.accesses
        written = {accesses[access].buffer for access, _ in self.spec.stores}
        return value.op == "load" and accesses[value.detail[0]].buffer in written

    def _read(self, value: Value, is_own: str | None) -> str:
        """A work-item without an element reads another's, unless that would race with its write."""
        if value.op == "position":
            return self.position(value.detail[0])
        address = self.address(*value.detail)
        return (
            f"{is_own} ? *({address}) : 0"
            if is_own and self._is_updated(value)
            else f"*({address})"
        )

    def _fetch_batch(self, scope: Scope, loads: Sequence[Value]) -> str:
        def batch() -> str:
            fetch = self._fetch(scope, loads)
            return _fill("fetch_batch", depth=self._depth, locate=self._locate(), fetch=fetch)

        tail = batch()
        if not (self._has_tail and self.spec.variant.is_packed and len(self._chunked) == 1):
            return tail
        self._has_tail = False
        whole, self._has_tail = batch(), True
        return _fill("batch_or_tail", depth=self._depth, whole=whole, tail=tail)

    def _fetch(self, scope: Scope, loads: Sequence[Value]) -> list[str]:
        """Load a chunk into registers. Past the line's end, the last element is loaded again."""

        is_own = "{element} < {length}".format_map(self._chunk_fields)
        guard = is_own if self._has_tail else None

        def one_by_one(values: Sequence[Value]) -> list[str]:
            body = [f"{self._register(value)} = {self._read(value, guard)};" for value in values]
            return [self._each("each_clamped", body)] if body else []

        scope.names |= {load: self._register(load) for load in loads}
        packed = [load for load in loads if self._is_packed(load.detail[0])]
        code = one_by_one([load for load in loads if load not in packed])
        whole = []
        chunk = self.spec.variant.chunk
        for load in packed:
            vector, name = c_type(load.dtype, chunk), f"packed{load.number}"
            whole.append(
                f"const {vector} {name} = *(global const {vector} *)({self.address(*load.detail)});"
            )
            whole.append(
                " ".join(f"{self._register(load, j)} = {name}.s{j};" for j in range(chunk))
            )
        if packed:
            code.append(self._whole_or_tail(whole, one_by_one(packed)))
        return code

    def _chunk(self, outer: Scope, work: Pass, keep: Sequence[Value] = ()) -> list[str]:
        """Compute, merge and store the chunk that is in registers."""
        scope, chunk = outer.child(), self.spec.variant.chunk
        self._compute(scope, work.outputs)
        scope.lines += [f"{self._register(value)} = {scope.names[value]};" for value in keep]
        for reduction in work.reductions:
            self.merge_into(scope, "block", reduction, reduction.reducer.inputs)
        packed = [store for store in work.stores if self._is_packed(store.access)]
        scope.lines += self._stores(scope, [store for store in work.stores if store not in packed])
        code, whole, tail = [], [], []
        for access, (value,), _ in packed:
            vector, address = c_type(value.dtype, chunk), self.address(access, 0)
            code.append(f"{c_type(value.dtype)} out{access}[{chunk}];")
            scope.lines.append(f"out{access}[j] = {scope.names[value]};")
            elements = ", ".join(f"out{access}[{j}]" for j in range(chunk))
            whole.append(f"*(global {vector} *)({address}) = ({vector})({elements});")
            tail.append(f"*({address}) = out{access}[j];")
        code.append(self._each("each_valid", scope.take()))
        if packed:
            code.append(self._whole_or_tail(whole, [self._each("each_valid", tail)]))
        return code

    def _compute(self, scope: Scope, values: Sequence[Value]) -> None:
        for value in self.unloaded(scope, values):
            scope.let(value, self._read(value, "has_row" if self.reduced else None))
        scope.compute(values)

    def _stores(self, scope: Scope, stores: Sequence[Store]) -> list[str]:
        lines = []
        for access, parts, place in stores:
            names, address = ", ".join(scope.compute(parts)), self.address(access, 0)
            if len(parts) > 1:
                pair = c_type(parts[0].dtype, 2)
                names, address = f"({pair})({names})", f"(global {pair} *)({address})"
            if place is None:
                lines.append(f"*({address}) = {names};")
            else:
                (name,) = scope.compute([place])
                lines.append(f"if ({name} != LONG_MIN) ({address})[{name}] = {names};")
        return lines
