"""A matrix product and the work that is fused after it, from the skeleton in ``products.cl``."""

from functools import partial

from clarion._compiler.instructions import BASE_ALIGNMENT
from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.emit import Scope
from clarion._compiler.schedule.gpu_source import GpuWriter
from clarion._compiler.schedule.kernel import UNIT, KernelSource, KernelSpec
from clarion._compiler.schedule.writer import values_of
from clarion._compiler.templates import Templates
from clarion._core import dtypes

_fill = Templates(__package__, "products.cl").fill


def write(spec: KernelSpec) -> KernelSource:
    return _ProductWriter(spec).write()


class _ProductWriter(GpuWriter):
    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        assert spec.variant.blocking is not None
        self._blocking = spec.variant.blocking
        self._dtype = spec.accesses[self._blocking.left].dtype
        # Signed overflow is undefined.
        self._number = self._dtype if self._dtype.kind == "f" else dtypes.unsigned(self._dtype)

    def write(self) -> KernelSource:
        blocking, (*planes, row, column) = self._blocking, self.kept
        operands = [
            self._operand("left", blocking.left, blocking.left_run, row, column),
            self._operand("right", blocking.right, blocking.right_run, column, row),
        ]
        moves = {part: [each[part] for each in operands] for part in ("fetch", "stash")}
        body = _fill(
            "product",
            group_size=self.spec.variant.group_size,
            depth=self.spec.variant.depth,
            tall=blocking.tall,
            wide=blocking.wide,
            across=blocking.across,
            number=c_type(self._number),
            row=f"i{row}",
            column=f"i{column}",
            rows=self.extent([row]),
            columns=self.extent([column]),
            terms=self.extent(self.reduced),
            indices=self.unravel("plane", planes),
            locate=[each["locate"] for each in operands],
            **moves,
            **(self._with_mma(moves) if blocking.uses_mma else self._with_vectors(moves)),
            **self._epilogue(),
        )
        return self.finish(body)

    def _operand(self, side: str, access: int, run: int, own: int, other: int) -> dict[str, str]:
        """It is read along whichever of its axes is contiguous."""
        (term,), extent = self.reduced, "HEIGHT" if side == "left" else "WIDTH"
        vector, held = c_type(self._number, run), f"{side}_held[n]"
        # With even terms before odd ones, those that neighbours write lie in different banks.
        is_shuffled = self._blocking.uses_mma
        level, apart = (
            ("(k / 2 + k % 2 * (DEPTH / 2))", "(DEPTH / 2)") if is_shuffled else ("k", "1")
        )
        place = f"{side}_filled + {level} * {side}_pitch + line"
        if is_along_terms := self.stride_class(access, term) == UNIT:
            term_of, line_of = f"run % (DEPTH / {run}) * {run}", f"run / (DEPTH / {run})"
        else:
            term_of, line_of = f"run / ({extent} / {run})", f"run % ({extent} / {run}) * {run}"
        if is_along_terms and run > 1:
            writes = [f"({place})[{j} * {apart} * {side}_pitch] = {held}.s{j};" for j in range(run)]
        else:
            writes = [f"*(local {vector} *)({place}) = {held};"]
        shared = {"side": side, "term_of": term_of, "line_of": line_of, "vector": vector}
        locate = _fill(
            "locate",
            extent=extent,
            run=run,
            own=f"i{own}",
            other=f"i{other}",
            term=f"i{term}",
            length=self.extent([own]),
            lines_in_run=1 if is_along_terms else run,
            address=self.address(access, 0),
            **shared,
        )
        fetch = _fill("fetch", stride=self.stride(access, term), **shared)
        return {"locate": locate, "fetch": fetch, "stash": _fill("stash", writes=writes, **shared)}

    def _with_vectors(self, moves: dict[str, list[str]]) -> dict[str, str]:
        """A work-item's rows, and its columns, are runs that one access to local memory reads."""
        reads, places = [], []
        for side, array, count, index, lane, lanes in (
            ("left", "a", self._blocking.tall, "i", "y", "DOWN"),
            ("right", "b", self._blocking.wide, "j", "x", "ACROSS"),
        ):
            run = min(count, BASE_ALIGNMENT // self._dtype.itemsize)
            vector = c_type(self._number, run)
            places.append(f"({index} / {run} * {lanes} + {lane}) * {run} + {index} % {run}")
            for first in range(0, count, run):
                place = f"{side}_tile + k * {side}_pitch + {first} * {lanes} + {lane} * {run}"
                name = f"{array}_{first}"
                parts = [f"{name}.s{j}" for j in range(run)] if run > 1 else [name]
                reads.append(f"const {vector} {name} = *(local const {vector} *)({place});")
                reads.append(" ".join(f"{array}[{first + j}] = {x};" for j, x in enumerate(parts)))
        is_real = self._dtype.kind == "f"
        multiply_add = "fma(a[i], b[j], sums[i][j])" if is_real else "a[i] * b[j] + sums[i][j]"
        return {
            "place": _fill("place"),
            "loop": _fill("loop", reads=reads, multiply_add=multiply_add, **moves),
            "row_of": places[0],
            "column_of": places[1],
        }

    def _with_mma(self, moves: dict[str, list[str]]) -> dict[str, str]:
        row_of = "y / 8 * 8 * TALL + i * 8 + y % 8"
        fragments = partial(_fill, "fragments", row_of=row_of)
        return {
            "place": _fill("place_for_mma"),
            "loop": _fill(
                "loop_with_mma",
                first_fragments=fragments(which=0, first=0),
                next_fragments=fragments(which="(step + 1) % 2", first="(step + 1) * 4 % DEPTH"),
                **moves,
            ),
            "row_of": row_of,
            "column_of": "x / 4 * 4 * WIDE + j / 2 * 8 + x % 4 * 2 + j % 2",
        }

    def _epilogue(self) -> dict[str, list[str]]:
        scope, ((reduction,),) = Scope(1), [work.reductions for work in self.passes]
        scope.names[reduction.results[0]] = f"(({c_type(self._dtype)})shared[y * right_pitch + x])"
        loads = self.unloaded(scope, values_of(self.row_stores))
        scope.names |= {load: f"r{load.number}[j]" for load in loads}
        for access, parts, _ in self.row_stores:
            for part, name in enumerate(scope.compute(parts)):
                scope.lines.append(f"*({self.split_address(access, part)}) = {name};")
        return {
            "registers": [f"{c_type(load.dtype)} r{load.number}[WIDE];" for load in loads],
            "loads": [f"r{load.number}[j] = {self._read(load, 'is_own')};" for load in loads],
            "stores": scope.take(),
        }
