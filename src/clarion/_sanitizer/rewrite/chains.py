"""Numbering the chains of calls that lead from a kernel to each function.

Each call adds a constant to its caller's number, so a finding can name its chain almost for free.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clarion._opencl_c.tokens import Location
from clarion._sanitizer.rewrite.tree import Function, Node, Unit

_MAX_CHAINS = 1 << 24


class _Call(NamedTuple):
    caller: Function
    node: Node


class Chains:
    def __init__(self, unit: Unit) -> None:
        self._tokens = unit.tokens
        self._calls: dict[Function, list[_Call]] = defaultdict(list)
        for caller in unit.functions:
            for node in caller.body.walk() if caller.body else ():
                if node.kind == "call" and node.function:
                    self._calls[node.function].append(_Call(caller, node))
        self._counts: dict[Function, int] = {}
        self._steps: dict[Node, int] = {}
        for function in unit.functions:
            self._count(function)

    def _count(self, function: Function) -> int:
        if function not in self._counts:
            # Stop any recursion here. OpenCL C forbids it, but the parser accepts it.
            self._counts[function] = 0
            count = int(function.is_kernel)
            for caller, node in self._calls[function]:
                self._steps[node] = count
                count += self._count(caller)
            self._counts[function] = count
        return self._counts[function]

    def step(self, call: Node) -> int:
        return self._steps.get(call, 0) % _MAX_CHAINS

    def callers(self, function: Function, number: int) -> Iterator[tuple[str, Location]]:
        """Yield each caller's name and the place of its call, innermost first."""
        if self._counts.get(function, 0) > _MAX_CHAINS:
            return
        for caller, node in self._calls[function]:
            if 0 <= (rest := number - self._steps[node]) < self._counts[caller]:
                yield caller.name, self._tokens[node.start].location
                yield from self.callers(caller, rest)
