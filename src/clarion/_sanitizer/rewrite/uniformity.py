"""Finding the conditions that are the same across a work-group, and so need no vote."""

import re
from collections.abc import Callable, Mapping

from clarion._sanitizer.rewrite.tree import Function, Node, Variable

_UNIFORM_CALL = re.compile(r"get_(?:group_id|local_size|global_size|num_groups|work_dim)|min|max")
_PURE = ("number", "parentheses", "binary", "conditional", "cast", "unevaluated")
_BRANCHING = ("if", "for", "while", "do")


class Uniformity:
    """Which variables of a function are uniform, that is, equal across the group.

    A variable is uniform if it is only given uniform values, at places that the whole group
    reaches. A statement with a barrier is such a place, since the group votes on the way there.
    """

    def __init__(
        self, function: Function, parents: Mapping[Node, Node], has_barrier: Callable[[Node], bool]
    ) -> None:
        self._parents, self._has_barrier = parents, has_barrier
        self._uniform: set[Variable] = set()
        if any(node.kind == "goto" for node in parents):
            return
        changes = [(variable, node) for node in parents if (variable := _changed_by(node))]
        self._uniform = {
            node.variable for node in parents if node.kind == "variable" and node.variable
        }
        self._uniform |= (
            set(function.parameters) if function.is_kernel and not function.is_called else set()
        )
        self._uniform = {
            x
            for x in self._uniform
            if not x.is_addressed and not x.type.element and not x.type.is_record and x.is_private
        }
        self._uniform -= {
            variable for variable, node in changes if not self._is_reached_by_all(node)
        }
        while varying := {
            variable
            for variable, node in changes
            if variable in self._uniform and not all(map(self.holds, node.children))
        }:
            self._uniform -= varying

    def holds(self, node: Node) -> bool:
        if node.kind == "name":
            return node.variable is None or node.variable in self._uniform
        if node.kind == "call":
            return (
                bool(_UNIFORM_CALL.fullmatch(node.operator))
                and not node.function
                and all(map(self.holds, node.children))
            )
        is_pure = node.kind in _PURE or (node.kind == "unary" and node.operator in "+-~!")
        return is_pure and all(map(self.holds, node.children))

    def _is_reached_by_all(self, node: Node) -> bool:
        while (parent := self._parents.get(node)) is not None:
            is_skippable = parent.kind in ("switch", "conditional") or parent.operator in (
                "&&",
                "||",
            )
            is_body = node is parent.children[0 if parent.kind == "do" else -1]
            if is_skippable or (
                parent.kind in _BRANCHING
                and (
                    not self._has_barrier(parent)
                    or (is_body and any(x.kind == "continue" for x in node.walk()))
                )
            ):
                return False
            node = parent
        return True


def _changed_by(node: Node) -> Variable | None:
    if node.kind == "variable":
        return node.variable
    is_change = node.kind == "update" or node.operator in ("=", "++", "--")
    return node.children[0].bare.variable if is_change else None
