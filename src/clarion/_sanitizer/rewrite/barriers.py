"""Detecting barrier divergence.

A group votes on each condition that decides whether a barrier is reached, and follows its first
work-item, so that all arrive together even in a faulty kernel. Counting arrivals would not work: on
a CPU driver, a barrier that only some work-items reach has no meaning.
"""

import re
from collections.abc import Callable, Iterable

from clarion._sanitizer.rewrite.intervals import BARRIER
from clarion._sanitizer.rewrite.tree import Node
from clarion._sanitizer.rewrite.workspace import Workspace

COPY = re.compile(r"async_work_group_(?:strided_)?copy")
WAIT = re.compile(r"wait_group_events")
_COLLECTIVE = re.compile(rf"{BARRIER.pattern}|{COPY.pattern}|{WAIT.pattern}|work_group_\w+")


class Barriers:
    """Finds barriers and adds votes. Here a barrier is any call that the whole group must make."""

    def __init__(self, work: Workspace) -> None:
        self._work = work
        self._first: dict[Node, Node | None] = {}
        self.is_uniform: Callable[[Node], bool] = lambda condition: False
        """Whether a condition in the current function is the same across the group."""

    def first_in(self, nodes: Iterable[Node]) -> Node | None:
        """Return the first barrier in these nodes, or in the functions that they call."""
        for node in nodes:
            if node not in self._first:
                self._first[node] = None
                self._first[node] = self._search(node)
            if self._first[node] is not None:
                return self._first[node]
        return None

    def _search(self, node: Node) -> Node | None:
        if node.kind == "call" and node.function and node.function.body:
            return self.first_in([*node.children, node.function.body])
        if node.kind == "call" and _COLLECTIVE.fullmatch(node.operator):
            return node
        return None if node.kind == "unevaluated" else self.first_in(node.children)

    def between(self, scope: Node, start: int, stop: int) -> Node | None:
        """Return the first barrier that ``scope`` reaches between these token positions."""
        calls = [x for x in scope.walk() if x.kind == "call" and start <= x.start < stop]
        return self.first_in(calls)

    def vote(self, barrier: Node, cause: Node, value: str) -> str:
        action = "copy" if re.match("async|wait", barrier.operator) else "barrier"
        return f"_cs_vote(_cs, {self._work.site(barrier, action, cause=cause)}, {value})"

    def needing_vote(self, condition: Node, controlled: Iterable[Node]) -> Node | None:
        """Return a barrier that the condition controls, if the group must vote on it."""
        barrier = self.first_in(controlled) if self._work.is_thorough else None
        return None if barrier is None or self.is_uniform(condition) else barrier

    def agreed(self, condition: Node, text: str, controlled: Iterable[Node]) -> str:
        """Return a condition's text, wrapped in a vote if it needs one."""
        barrier = self.needing_vote(condition, controlled)
        if barrier is None or condition.type.kind == "vector":
            return text
        return self.vote(barrier, condition, f"!!({text})")
