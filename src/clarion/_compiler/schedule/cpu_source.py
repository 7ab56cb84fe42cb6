"""The CPU schedule's kernels, from the skeletons in ``cpu.cl``."""

from collections.abc import Callable, Sequence

from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.emit import Scope
from clarion._compiler.scalar.ir import Value, choose, required
from clarion._compiler.scalar.lowering import Pass, Store
from clarion._compiler.schedule.cpu_tuning import WIDTH
from clarion._compiler.schedule.kernel import OTHER, UNIT, ZERO, KernelSource, KernelSpec
from clarion._compiler.schedule.writer import KernelWriter, values_of
from clarion._compiler.templates import Templates
from clarion._core.dtypes import BOOL

_TEMPLATES = Templates(__package__, "cpu.cl")
_fill = _TEMPLATES.fill

# Merging with each of these in turn leaves the merge of all eight lanes in the first.
_LANE_EXCHANGES = ("s45670123", "s23016745", "s10325476")
_MAX_KEPT_VALUES = _MAX_STAGED = 2
# Lines that are a power of two apart would compete for one set of the cache.
_PADDING = 16
_BYTES_AHEAD, _LINES_AHEAD = 4096, 4


def write(spec: KernelSpec) -> KernelSource:
    return _CpuWriter(spec).write()


def prelude() -> str:
    return _fill("prelude")


class _CpuWriter(KernelWriter):
    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec, WIDTH)
        self._vector_axis = (self.reduced if spec.variant.skeleton == "rows" else self.kept)[-1]
        self._depth = spec.variant.depth
        self._i = f"i{self.kept[-1]}"
        self._staged: list[int] = []

    def write(self) -> KernelSource:
        skeleton = self.spec.variant.skeleton
        tiles = [self._tile("kept", self.kept, "item")]
        if skeleton == "map":
            tiles += self._stage() if self.spec.variant.is_resident else []
            line = self._vectors(self._i, self._step(Scope(WIDTH), self.passes[0]))
        else:
            tiles.append(self._tile("reduced", self.reduced, "split"))
            line = self._rows() if skeleton == "rows" else self._columns()
        lines = self._lines("kept", self.kept, line)
        body = _fill("map" if skeleton == "map" else "reduce", tiles=tiles, lines=lines)
        return self.finish(body, [prelude()])

    def _vectors(
        self, i: str, body: str | list[str], in_block: bool = False, is_hot: bool = True
    ) -> str:
        """A loop over the vectors of a tile's line, or of a block. A reduction counts them."""
        is_twice = is_hot and self.spec.variant.is_packed
        return _fill(
            "vectors_then_tail" if is_twice else "vectors",
            i=i,
            first="block" if in_block else "kept_start",
            stop="block_stop" if in_block else "kept_stop",
            further=", ++v" * bool(self.reduced),
            body=body,
        )

    def _strip(self, body: str | list[str], is_hot: bool = False) -> str:
        return _fill("strip", vectors=self._vectors(self._i, body, is_hot=is_hot))

    def _stage(self) -> list[str]:
        side, accesses = self._depth, self.spec.accesses
        loads = [x for x in self.unloaded(Scope(WIDTH), self.passes[0].outputs) if x.op == "load"]
        transposed = {
            load.detail[0]: c_type(load.dtype)
            for load in loads
            if self.spec.stride_classes[accesses[load.detail[0]].strides] == (UNIT, OTHER)
            and self.parts(load.detail[0]) == 1
        }
        self._staged = list(transposed)[:_MAX_STAGED]
        sizes = {"side": side, "pitch": side + _PADDING}
        return [
            _fill(
                "stage",
                access=x,
                type=transposed[x],
                address=self.address(x, 0),
                ahead=self._lines_ahead(x, 1),
                **sizes,
            )
            for x in self._staged
        ]

    def _lines_ahead(self, access: int, axis: int) -> str:
        itemsize = self.spec.accesses[access].dtype.itemsize
        return f"{_LINES_AHEAD * itemsize} * {self.stride(access, axis)}"

    def _prefetch(self, access: int, address: str) -> list[str]:
        """A strip of columns is several streams already."""
        if self.spec.variant.skeleton == "columns" or not self._is_contiguous(access):
            return []
        ahead = self._lines_ahead(access, 0) if self._staged else _BYTES_AHEAD
        return [f"PREFETCH({address}, {ahead})"]

    def _tile(self, space: str, axes: range, number: str) -> str:
        length, lines = self.extent(axes[-1:]), self.extent(axes[:-1])
        return _fill("tile", space=space, number=number, length=length, lines=lines)

    def _lines(self, space: str, axes: range, body: str) -> str:
        indices = self.unravel(f"{space}_line", axes[:-1])
        return _fill("lines", space=space, indices=indices, body=body)

    def _rows(self) -> str:
        scope = Scope(WIDTH)
        # Loads and plain arithmetic are as cheap to repeat as to keep.
        costly = [
            value
            for value in sorted(self.kept_for_later(), key=lambda value: value.number)
            if any(each.op == "call" and each.varies for each in required([value]))
        ][:_MAX_KEPT_VALUES]
        code = [f"{scope.type_of(x)} kept{x.number}[{self._depth}];" for x in costly]
        for work in self.passes:
            self._compute(scope, self.per_row(scope, work.outputs))
            code += self.start_totals(scope, work)
            keep = {x: f"kept{x.number}[v]" for x in scope.missing(work.outputs) if x in costly}
            row = scope.child()
            names = self._compute(row, [*keep, *work.outputs])
            row.lines += [f"{place} = {name};" for place, name in zip(keep.values(), names)]
            blocks = _fill(
                "rows_blocks",
                start=self.start_blocks(scope, work),
                vectors=self._vectors(
                    f"i{self.reduced[-1]}", self._step(row, work, mask_tail=True), in_block=True
                ),
                fold=self.fold_blocks(scope, work),
            )
            code.append(_fill("rows_pass", lines=self._lines("reduced", self.reduced, blocks)))
            scope.names |= keep
            for reduction in work.reductions:
                for exchange in _LANE_EXCHANGES:
                    other = self.variables("total", reduction, f".{exchange}")
                    self.merge_into(scope, "total", reduction, other)
            self.name_results(scope, work, ".s00000000")
        for store in self.row_stores:
            for part, name in enumerate(self._compute(scope, store.parts)):
                scope.lines.append(f"*({self.split_address(store.access, part)}) = ({name}).s0;")
        return _fill("rows_line", i=self._i, passes=code + scope.take())

    def _columns(self) -> str:
        results = Scope(WIDTH)
        code: list[str] = []
        for work in self.passes:
            scope = results.child()
            for reduction in work.reductions:
                for array, _ in self.totals(reduction, f"[{self._depth}]"):
                    code.append(f"{scope.type_of(array)} {array.detail};")
                scope.assign(*zip(*self.totals(reduction, "[v]")))
            code.append(self._strip(scope.take()))
            self._compute(scope, self.per_row(scope, work.outputs))
            block = _fill(
                "columns_block",
                r=f"i{self.reduced[-1]}",
                start=self.start_blocks(scope, work),
                step=self._step(scope.child(), work),
                fold=self.fold_blocks(scope, work, "[v]"),
            )
            blocks = _fill("columns_blocks", strip=self._strip(block, is_hot=True))
            code.append(self._lines("reduced", self.reduced, blocks))
            self.name_results(results, work, "[v]")
        self._compute(results, values_of(self.row_stores))
        self._store(results, self.row_stores, self.split_address)
        return "\n".join([*code, self._strip(results.take())])

    def _step(self, scope: Scope, work: Pass, mask_tail: bool = False) -> list[str]:
        """One vector of a pass."""
        self._compute(scope, work.outputs)
        for reduction in work.reductions:
            inputs = reduction.reducer.inputs
            if mask_tail:
                in_row = self.graph.variable("(LANES < (int8)((int)count))", BOOL)
                inputs = choose(in_row, inputs, reduction.reducer.identity)
            self.merge_into(scope, "block", reduction, inputs)
        self._store(scope, work.stores, self.address)
        return scope.take()

    def _step_of(self, access: int) -> str:
        """How far apart the lanes of an access lie in memory."""
        stride = self.stride(access, self._vector_axis)
        return stride if self.parts(access) == 1 else f"2 * {stride}"

    def _is_contiguous(self, access: int) -> bool:
        return self.stride_class(access, self._vector_axis) == UNIT and self.parts(access) == 1

    def _positions(self, access: int) -> str:
        first, step = self.position(access), self.stride(access, self._vector_axis)
        if step == "0":
            return f"(long8)({first})"
        # The lanes of a tail must not lead a gather beyond its array.
        lanes = "TAIL_LANES(count)" if self.spec.accesses[access].is_indexed else "LANES"
        return f"(long8)({first}) + CONVERT(long8, {lanes}) * (long8)({step})"

    def _compute(self, scope: Scope, values: Sequence[Value]) -> list[str]:
        whole, tail = [], []
        for value in self.unloaded(scope, values):
            access, part = value.detail
            address, step = self.address(access, part), self._step_of(access)
            if access in self._staged:
                step = str(self._depth + _PADDING)
                address = f"staged{access} + (i1 - kept_start) * {step} + (i0 - kept_first_line)"
            if value.op == "position":
                scope.let(value, self._positions(access))
            elif self.stride_class(access, self._vector_axis) == ZERO:
                scope.let(value, f"({scope.type_of(value)})(*({address}))")
            else:
                name = scope.names[value] = f"v{value.number}"
                scope.lines.append(f"{scope.type_of(value)} {name};")
                gather = f"{name} = GATHER({c_type(value.dtype)}, {address}, {step}"
                is_contiguous = self._is_contiguous(access)
                whole.append(
                    f"LOAD({c_type(value.dtype)}, {address}, {name})"
                    if is_contiguous
                    else f"{gather}, 8);"
                )
                whole += self._prefetch(access, address)
                tail.append(f"{gather}, count);")
        if whole:
            scope.lines.append(_fill("whole_or_tail", whole=whole, tail=tail))
        return scope.compute(values)

    def _store(
        self, scope: Scope, stores: Sequence[Store], address_of: Callable[[int, int], str]
    ) -> None:
        whole, tail = [], []
        for access, parts, place in stores:
            for part, name in enumerate(scope.compute(parts)):
                address = address_of(access, part)
                if place is not None:
                    (places,), steps = scope.compute([place]), (self._step_of(access), len(parts))
                    scatter = "SCATTER_AT({}, {}, {}, {}".format(address, *steps, places)
                    whole.append(f"{scatter}, 8, {name})")
                    tail.append(f"{scatter}, count, {name})")
                    continue
                scatter = f"SCATTER({address}, {self._step_of(access)}"
                if self._is_contiguous(access):
                    whole.append(f"STORE({c_type(parts[0].dtype)}, {address}, {name})")
                else:
                    whole.append(f"{scatter}, 8, {name})")
                whole += self._prefetch(access, address)
                tail.append(f"{scatter}, count, {name})")
        if whole:
            scope.lines.append(_fill("whole_or_tail", whole=whole, tail=tail))
