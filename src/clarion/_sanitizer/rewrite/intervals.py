"""Finding which parts of a kernel can run between the same two barriers.

An interval is named by the barrier that begins it, or by the kernel's body. Accesses to local
memory that share no interval cannot race. It is safe to overlook a barrier, since that only merges
intervals.
"""

import re
from typing import TypeAlias

from clarion._opencl_c.tokens import Token
from clarion._sanitizer.rewrite.tree import Function, Node

Intervals: TypeAlias = frozenset[Node] | None
"""The intervals in which some code may run, or None if it may run in any."""

BARRIER = re.compile(r"(?:work_group_)?barrier")
_LOCAL_FENCE = "CLK_LOCAL_MEM_FENCE"
_IN_FENCES = {_LOCAL_FENCE, "CLK_GLOBAL_MEM_FENCE", "|", "(", ")"}


def intervals_in(function: Function, tokens: list[Token]) -> dict[Node, frozenset[Node]]:
    """Return the intervals of each node. They are known only in a kernel that is never called."""
    body = function.body
    if body is None or function.is_called or any(each.kind == "goto" for each in body.walk()):
        return {}
    flow = _Flow(body, tokens)
    if function.is_kernel and flow.barriers:
        flow.through(body, frozenset([body]), set())
    return flow.found


class _Flow:
    def __init__(self, body: Node, tokens: list[Token]) -> None:
        self.found: dict[Node, frozenset[Node]] = {}
        self.barriers = {each for each in body.walk() if _orders_local_memory(each, tokens)}

    def through(self, node: Node, before: frozenset[Node], jumps: set[Node]) -> frozenset[Node]:
        """Return the intervals after a statement. Those at a break or continue go in ``jumps``."""
        if node in self.barriers:
            return frozenset([node])
        if not any(node.start <= each.start < node.stop for each in self.barriers):
            return self._straight(node, before, jumps)
        if node.kind == "block":
            for child in node.children:
                before = self.through(child, before, jumps)
            return before
        if node.kind == "if":
            condition, *branches = node.children
            ends = [self.through(each, before, jumps) for each in branches]
            skipped = self._straight(condition, before, jumps)
            return frozenset().union(*ends, skipped if len(ends) == 1 else ())
        if node.kind in ("for", "while", "do"):
            return self._loop(node, before)
        # Barriers in any other statement, such as a switch, are overlooked.
        return self._straight(node, before, jumps)

    def _loop(self, loop: Node, head: frozenset[Node]) -> frozenset[Node]:
        body, jumps = loop.children[0 if loop.kind == "do" else -1], set[Node]()
        while (wider := head | self.through(body, head, jumps) | jumps) != head:
            head = wider
        for each in loop.children:
            if each is not body:
                self._straight(each, head, jumps)
        return head

    def _straight(
        self, node: Node, intervals: frozenset[Node], jumps: set[Node]
    ) -> frozenset[Node]:
        for each in node.walk():
            self.found[each] = intervals
            if each.kind in ("break", "continue"):
                jumps |= intervals
        return intervals


def _orders_local_memory(node: Node, tokens: list[Token]) -> bool:
    if node.kind != "call" or node.function or not BARRIER.fullmatch(node.operator):
        return False
    words = {each.text for each in tokens[node.children[1].start : node.children[1].stop]}
    return _LOCAL_FENCE in words and words <= _IN_FENCES
