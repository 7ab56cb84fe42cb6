"""From a kernel's operations on NumPy dtypes to the scalar IR, in passes over each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from clarion._compiler.operations import ARG_REDUCTIONS, REDUCTIONS
from clarion._compiler.scalar import casts
from clarion._compiler.scalar.elementwise import apply
from clarion._compiler.scalar.ir import Graph, Parts, Value
from clarion._compiler.scalar.reducers import Reducer, reducer
from clarion._core.dtypes import BOOL, DType


class KernelNode(NamedTuple):
    operation: str
    dtype: DType
    args: tuple[int, ...]
    """The numbers of earlier nodes; for a load or position, of an access; or of a param."""


class Store(NamedTuple):
    access: int
    parts: Parts


class Reduction(NamedTuple):
    number: int
    reducer: Reducer
    results: Parts
    """Leaves that stand for the reducer's final state."""


@dataclass
class Pass:
    """One walk over the elements of a row. A map is a single pass without reductions."""

    reductions: list[Reduction] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)

    @property
    def outputs(self) -> list[Value]:
        reduced = [value for each in self.reductions for value in each.reducer.inputs]
        return reduced + [value for store in self.stores for value in store.parts]


class Lowered(NamedTuple):
    graph: Graph
    passes: list[Pass]
    row_stores: list[Store]


def param_names(number: int, dtype: DType) -> list[str]:
    return [f"p{number}_re", f"p{number}_im"] if dtype.kind == "c" else [f"p{number}"]


def lower(
    nodes: Sequence[KernelNode], stores: Sequence[tuple[int, int]], varies: Sequence[bool]
) -> Lowered:
    """``stores`` pairs an access with a node. ``varies`` tells which accesses move along a row."""
    graph = Graph()
    passes = [Pass()]
    values: list[Parts] = []
    # For each node, the first pass in which it is known.
    ready: list[int] = []
    for number, (operation, dtype, args) in enumerate(nodes):
        if operation in ("load", "position", "param"):
            values.append(_leaf(graph, operation, dtype, args[0], varies))
            ready.append(0)
            continue
        operands = [values[arg] for arg in args]
        phase = max(ready[arg] for arg in args)
        if operation in REDUCTIONS:
            merger = reducer(operation, operands)
            results = tuple(
                graph.make("result", value.dtype, (), (number, part))
                for part, value in enumerate(merger.inputs)
            )
            passes += [Pass() for _ in range(len(passes), phase + 1)]
            passes[phase].reductions.append(Reduction(number, merger, results))
            values.append(results[-1:] if operation in ARG_REDUCTIONS else results)
            ready.append(phase + 1)
        else:
            values.append(apply(operation, operands, dtype))
            ready.append(phase)

    # Stores come last, because a pass may load again what an earlier one loaded.
    if any(varies[access] and ready[node] == len(passes) for access, node in stores):
        passes.append(Pass())
    row_stores: list[Store] = []
    for access, node in stores:
        parts = tuple(casts.to_memory(part, nodes[node].dtype) for part in values[node])
        (passes[-1].stores if varies[access] else row_stores).append(Store(access, parts))
    return Lowered(graph, passes, row_stores)


def _leaf(graph: Graph, operation: str, dtype: DType, number: int, varies: Sequence[bool]) -> Parts:
    if operation == "param":
        names = param_names(number, dtype)
        params = tuple(graph.make("param", casts.param_type(dtype), (), name) for name in names)
        return (params[0].to(BOOL),) if dtype is BOOL else params
    parts = []
    for part in range(casts.part_count(dtype)):
        stored = graph.make(operation, casts.memory_type(dtype), (), (number, part))
        stored.varies = varies[number]
        parts.append(casts.from_memory(stored, dtype))
    return tuple(parts)
