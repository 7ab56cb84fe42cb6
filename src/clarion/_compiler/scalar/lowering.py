"""From a kernel's operations on NumPy dtypes to the scalar IR, in passes over each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from clarion._compiler.operations import ARG_REDUCTIONS, REDUCTIONS
from clarion._compiler.scalar import casts
from clarion._compiler.scalar.elementwise import apply
from clarion._compiler.scalar.ir import Graph, Parts, Value
from clarion._compiler.scalar.reducers import Reducer, reducer
from clarion._core.dtypes import BOOL, INT64, DType


class KernelNode(NamedTuple):
    operation: str
    dtype: DType
    args: tuple[int, ...]
    """The numbers of earlier nodes; for a load, position or origin, of an access; or of a param."""


class Store(NamedTuple):
    access: int
    parts: Parts
    place: Value | None = None
    """For a scatter: how many elements further it writes, unless that is NOWHERE."""

    @property
    def values(self) -> Parts:
        return self.parts if self.place is None else (*self.parts, self.place)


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
        return reduced + [value for store in self.stores for value in store.values]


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
        if operation in ("load", "position", "origin", "param"):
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
            continue
        if operation == "gather":
            values.append(_gathered(dtype, nodes[args[0]].args[0], operands[0][0] + operands[1][0]))
        else:
            values.append(
                operands[0] if operation == "scatter" else apply(operation, operands, dtype)
            )
        ready.append(phase)

    # Stores come last, because a pass may load again what an earlier one loaded.
    places = {x: values[nodes[x].args[1]][0] for _, x in stores if nodes[x].operation == "scatter"}
    is_per_element = {access: varies[access] or node in places for access, node in stores}
    if any(is_per_element[access] and ready[node] == len(passes) for access, node in stores):
        passes.append(Pass())
    row_stores: list[Store] = []
    for access, node in stores:
        parts = tuple(casts.to_memory(part, nodes[node].dtype) for part in values[node])
        store = Store(access, parts, places.get(node))
        (passes[-1].stores if is_per_element[access] else row_stores).append(store)
    return Lowered(graph, passes, row_stores)


def _gathered(dtype: DType, access: int, element: Value) -> Parts:
    count, stored = casts.part_count(dtype), casts.memory_type(dtype)
    places = [element] if count == 1 else [element * 2, element * 2 + 1]
    return tuple(
        casts.from_memory(element.graph.make("gather", stored, (place,), access), dtype)
        for place in places
    )


def _leaf(graph: Graph, operation: str, dtype: DType, number: int, varies: Sequence[bool]) -> Parts:
    if operation == "param":
        names = param_names(number, dtype)
        params = tuple(graph.make("param", casts.param_type(dtype), (), name) for name in names)
        return (params[0].to(BOOL),) if dtype is BOOL else params
    if operation == "origin":
        origin = graph.make("position", INT64, (), (number, 0))
        origin.varies = varies[number]
        return (origin,)
    parts = []
    for part in range(casts.part_count(dtype)):
        stored = graph.make(operation, casts.memory_type(dtype), (), (number, part))
        stored.varies = varies[number]
        parts.append(casts.from_memory(stored, dtype))
    return tuple(parts)
