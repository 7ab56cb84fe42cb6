"""Rewriting the statements of one function."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from clarion._opencl_c.tokens import closing
from clarion._sanitizer.rewrite.barriers import Barriers
from clarion._sanitizer.rewrite.expressions import Expressions
from clarion._sanitizer.rewrite.parts import RETURNED, Parts, are_followed
from clarion._sanitizer.rewrite.provenance import STORED
from clarion._sanitizer.rewrite.tree import Node, Space, Variable
from clarion._sanitizer.rewrite.uniformity import Uniformity
from clarion._sanitizer.rewrite.workspace import ASSEMBLY, Workspace, address_of, sequenced

_JOIN = "_cs_join();"
_LOOPS = ("for", "while", "do")
_JUMPS = ("return", "break", "continue", "goto")
_STATEMENTS = ("block", "if", "switch", "label", "declaration", "asm", *_LOOPS, *_JUMPS)


class Statements:
    """Rewrites a function's body. ``leaving`` is code to run before each return."""

    def __init__(self, work: Workspace, barriers: Barriers, body: Node, leaving: str) -> None:
        self._work, self._barriers, self._body, self._leaving = work, barriers, body, leaving
        self._expressions = Expressions(work, barriers, self._block_with_value)
        self._parents = {child: node for node in body.walk() for child in node.children}
        self._has_barrier = barriers.first_in([body]) is not None
        if self._has_barrier and work.is_thorough:
            uniformity = Uniformity(
                work.function, self._parents, lambda x: bool(barriers.first_in([x]))
            )
            barriers.is_uniform = uniformity.holds
        # For each jump that goes to a vote first: its code, and the label of the vote.
        self._detours: dict[Node, tuple[int, str]] = {}

    def body(self) -> str:
        """Return the body without braces, since local variables must be in the outermost scope."""
        text = self._inside(self._body)
        if self._has_barrier:
            has_result = "_cs_result" in self._work.hoisted
            text += f"_cs_end: {_JOIN} {'return _cs_result;' * has_result}"
        return text + self._leaving

    def _stop(self, node: Node) -> int:
        """Return the end of a statement with its semicolon, which clang usually leaves out."""
        tokens = self._work.tokens
        is_closed = tokens[node.stop - 1].text == ";" or self._last(node).kind == "block"
        return node.stop + (not is_closed and tokens[node.stop].text == ";")

    def _last(self, node: Node) -> Node:
        is_nested = node.kind in ("if", "switch", "label", "for", "while") or self._is_marked(node)
        return self._last(node.children[-1]) if is_nested else node

    def _is_marked(self, node: Node) -> bool:
        """Whether a node is a loop with an attribute in front."""
        return node.kind == "other" and bool(node.children) and node.children[-1].kind in _LOOPS

    def _inside(self, block: Node) -> str:
        end = self._stop(block.children[-1]) if block.children else block.start + 1
        rest = self._work.between(end, block.stop - 1)
        return self._sequence(block.children, block.start + 1) + rest

    def _block_with_value(self, block: Node) -> str:
        *others, last = block.children or [block]
        if last.kind in _STATEMENTS:
            return self._statement(block)
        before = self._sequence(others, block.start + 1)
        return f"{{ {before} {self._expressions.escaping(last)}; }}"

    def _sequence(self, nodes: Sequence[Node], position: int) -> str:
        parts = []
        for has_barrier, group in groupby(nodes, lambda x: bool(self._barriers.first_in([x]))):
            run = list(group)
            vote = "" if has_barrier else self._vote_on_jumps(run)
            for node in run:
                loop = node.children[-1] if self._is_marked(node) else node
                if loop.kind == "for" and loop.children[0].kind == "declaration":
                    parts.append(self._marking(loop.children[0]))
                pragmas = self._work.between(position, node.start)
                parts.append(self._reporting_afterwards(node, pragmas))
                position = self._stop(node)
            parts.append(vote)
            parts += [_JOIN] * bool(self._barriers.first_in([self._parents[run[0]]]))
        return " ".join(parts)

    def _reporting_afterwards(self, node: Node, pragmas: str) -> str:
        work = self._work
        if work.is_thorough or work.misses is not None or not self._runs_to_its_end(node):
            return f"{pragmas} {self._statement(node)}"
        misses = work.misses = []
        text = f"{pragmas} {self._statement(node)}"
        work.misses = None
        if not misses:
            return text
        before = " ".join(f"_cs_miss {name}; {name}.count = 0;" for name, _ in misses)
        flushes = " ".join(f"_cs_flush(_cs, {site}, {name});" for name, site in misses)
        counts = " | ".join(f"{name}.count" for name, _ in misses)
        return f"{before} {text} if (_CS_UNLIKELY({counts})) {{ {flushes} }}\n"

    def _runs_to_its_end(self, node: Node) -> bool:
        """Whether a node is a simple statement or an innermost loop, and has only one way out."""
        is_loop = node.kind in _LOOPS
        if not is_loop and node.kind in _STATEMENTS and node.kind != "declaration":
            return False
        exits = ("return", "goto", "label", *_LOOPS, *(() if is_loop else _JUMPS))
        inner = [each for child in node.children for each in child.walk()]
        return not (any(each.kind in exits for each in inner) or self._barriers.first_in([node]))

    def _nested(self, node: Node) -> str:
        """Rewrite the body of another statement, with the pragmas that come before it."""
        return f"{{ {self._sequence([node], self._start(node))} }}"

    def _start(self, node: Node) -> int:
        start = node.start
        while self._work.tokens[start - 1].kind == "directive":
            start -= 1
        return start

    def _statement(self, node: Node) -> str:
        work = self._work
        if node.kind == "block":
            return f"{{ {self._inside(node)} }}\n"
        if node.kind in _JUMPS:
            return self._jump(node)
        if node.kind == "declaration":
            return self._declaration(node)
        if node.kind == "asm":
            is_addressing = any(each.type.kind in ("pointer", "array") for each in node.children)
            may_write = is_addressing or re.search(r'"memory"|\[', work.plain(node)) is not None
            work.note_gap(node, ASSEMBLY + " that may access memory" * may_write, may_write)
            for operand in node.children:
                place = self._expressions.place(operand)
                work.provenance.flow(STORED, place.sources if place else ())
                self._expressions.escaping(operand)
            return work.between(node.start, self._stop(node))
        if self._is_marked(node):
            return work.between(node.start, node.children[-1].start) + self._statement(
                node.children[-1]
            )
        if node.kind in _STATEMENTS:
            return self._control(node)
        is_empty = work.tokens[node.start].text == ";"
        return ";" if is_empty else f"{self._expressions.text(node)};\n"

    def _control(self, node: Node) -> str:
        work, children = self._work, node.children
        condition: Node | None
        if node.kind in ("if", "switch", "while"):
            condition, bodies = children[0], children[1:]
        elif node.kind == "do":
            condition, bodies = children[1], children[:1]
        else:
            condition, bodies = self._for_condition(node), children[-1:]
        parts, position = [], node.start
        for child in children:
            start, stop = child.start, child.stop
            if child in bodies:
                text, start, stop = self._nested(child), self._start(child), self._stop(child)
            elif node.kind == "label":
                text = work.plain(child)
            elif child.kind == "declaration":
                text = self._declared(child)
            else:
                text = self._expressions.text(child)
            if child is condition:
                text = self._agreed(node, child, text)
            parts += [work.between(position, start), text]
            position = stop
        return " ".join([*parts, work.between(position, self._stop(node))])

    def _for_condition(self, node: Node) -> Node | None:
        tokens = self._work.tokens
        end = closing(tokens, node.start + 1) if node.kind == "for" else 0
        header = [child for child in node.children if child.start < end]
        return next(
            (x for x in header if tokens[x.start - 1].text == tokens[x.stop].text == ";"), None
        )

    def _agreed(self, node: Node, condition: Node, text: str) -> str:
        repeats = node.kind in _LOOPS
        controlled = [x for x in node.children if repeats or x is not condition]
        barrier = self._barriers.needing_vote(condition, controlled)
        if node.kind == "switch" and barrier:
            vote = self._barriers.vote(barrier, condition, text)
            return f"({self._work.type_of(condition)}){vote}"
        return self._barriers.agreed(condition, text, controlled)

    # Variables

    def _marking(self, declaration: Node) -> str:
        return " ".join(marking(self._work, x.variable) for x in declaration.children if x.variable)

    def _declaration(self, node: Node) -> str:
        work, after = self._work, []
        for whole in [work.object_of(each.variable) for each in node.children if each.variable]:
            if whole.space is Space.LOCAL:
                # Another work-item may be the one that stores a pointer to it.
                bounds = work.bounds_at(whole, address_of(f"&{whole.name}", whole.space))
                after += work.remembered(whole, bounds)
        return " ".join([self._marking(node), self._declared(node), *after])

    def _declared(self, node: Node) -> str:
        work, replaced = self._work, []
        for declarator in node.children:
            variable = declarator.variable
            if variable is None or variable.is_static or variable.type.space is Space.LOCAL:
                continue
            name = Node("name", variable.position, variable.position + 1, variable.type)
            if not declarator.children:
                # Initialise it, or a compiler may assume that the unset value is never used, and
                # drop the checks.
                is_simple = (
                    variable.type.kind in ("integer", "float", "pointer")
                    and name.stop == declarator.stop
                )
                is_last = work.words[name.stop].strip() in (",", ";")
                replaced += [(name, f"{variable.name} = 0")] * (is_simple and is_last)
                continue
            (inner,) = declarator.children
            if parts := self._expressions.parts_for(inner, variable.type):
                statements: list[str] = []
                copy = work.let(statements, inner, self._expressions.copied(inner, parts).text)
                statements.append(parts.starting(work, variable))
                replaced.append((inner, sequenced(statements, copy)))
                continue
            if not variable.has_bounds:
                replaced.append((inner, self._expressions.escaping(inner)))
                continue
            while work.words[inner.start] == "{" and inner.children:
                inner = inner.children[0]
            value = self._expressions.value(inner)
            work.provenance.flow(variable, value.sources)
            replaced.append((inner, self._expressions.into(work.bounds_of(variable), value, name)))
        return work.spliced(node, replaced)

    # Jumps

    def _jump(self, node: Node) -> str:
        work, statements = self._work, []
        result = node.children[0] if node.kind == "return" and node.children else None
        if result is not None:
            type = work.function.result
            parts = Parts.spare(work, type) if are_followed(work, type) else None
            value = self._expressions.copied(result, parts)
            if work.function.result.kind == "void":
                statements.append(f"{value.text};")
            else:
                statements.append(f"_cs_result = {value.text};")
            statements += [f"{RETURNED} = {parts.name};"] if parts else []
            if work.function.result.kind == "pointer":
                work.provenance.flow(work.function, value.sources)
                statements.append(f"*_cs_result_bounds = {value.bounds};")
            if not self._has_barrier and len(statements) == 1 and work.function.result.size:
                return f"return {value.text};\n"
        if node in self._detours:
            code, label = self._detours[node]
            return f"{{ {' '.join(statements)} _cs_jump = {code}; goto {label}; }}\n"
        return f"{{ {' '.join(statements)} {_JOIN * self._has_barrier} {self._taken(node)} }}\n"

    def _taken(self, jump: Node) -> str:
        if jump.kind != "return":
            return self._work.plain(jump) + ";"
        is_void = self._work.function.result.kind == "void"
        if not is_void:
            self._work.hoisted["_cs_result"] = "_cs_result_type _cs_result;"
        if self._has_barrier and self._skipped(jump, jump.stop) is None:
            return "goto _cs_end;"
        return f"{self._leaving} return;" if is_void else "return _cs_result;"

    def _vote_on_jumps(self, run: list[Node]) -> str:
        """Return the vote for a run of barrier-free statements whose jumps may skip a barrier.

        The vote comes after the run, so the conditions that lead to a jump may differ freely.
        """
        if not (self._work.is_thorough and self._barriers.first_in([self._parents[run[0]]])):
            return ""
        jumps = list(self._leaving_jumps(run))
        skipped = {jump: self._skipped(jump, run[-1].stop) for jump in jumps}
        cause, barrier = next(((x, y) for x, y in skipped.items() if y), (None, None))
        if cause is None or barrier is None:
            return ""
        work, codes = self._work, dict[str, int]()
        label, own = work.name("vote"), work.name("own")
        # Jumps that skip a barrier get the low codes, and only they are voted on.
        for jump in sorted(jumps, key=lambda jump: skipped[jump] is None):
            self._detours[jump] = (codes.setdefault(self._taken(jump), len(codes) + 1), label)
        voted = max(self._detours[jump][0] for jump in jumps if skipped[jump])
        work.hoisted["_cs_jump"] = "uint _cs_jump = 0;"
        branches = " ".join(f"if (_cs_chosen == {code}) {{ {x} }}" for x, code in codes.items())
        return (
            f"{label}: {_JOIN} {{ const uint {own} = _cs_jump <= {voted} ? _cs_jump : 0; "
            f"uint _cs_chosen = {self._barriers.vote(barrier, cause, own)}; "
            f"{f'if (!_cs_chosen && !{own}) _cs_chosen = _cs_jump;' if voted < len(codes) else ''} "
            f"_cs_jump = 0; {branches} }}\n"
        )

    def _leaving_jumps(self, run: Sequence[Node]) -> Iterator[Node]:
        for node in [each for statement in run for each in statement.walk()]:
            if node.kind in _JUMPS and not run[0].start <= self._target(node).start < run[-1].stop:
                yield node

    def _enclosing(self, node: Node, kinds: Sequence[str]) -> list[Node]:
        found = []
        while node in self._parents:
            node = self._parents[node]
            found += [node] if node.kind in kinds else []
        return found

    def _target(self, jump: Node) -> Node:
        tokens = self._work.tokens
        if jump.kind == "goto":
            name = tokens[jump.start + 1].text
            return next(
                x for x in self._body.walk() if (x.kind, tokens[x.start].text) == ("label", name)
            )
        if jump.kind == "return":
            return self._body
        return self._enclosing(jump, _LOOPS if jump.kind == "continue" else (*_LOOPS, "switch"))[0]

    def _skipped(self, jump: Node, end_of_run: int) -> Node | None:
        """Return a barrier that a work-item would miss by jumping, or would reach one more time."""
        barriers, target = self._barriers, self._target(jump)
        loops = [each for each in self._enclosing(jump, _LOOPS) if each.start > target.start]
        start, stop = jump.start, target.stop
        if jump.kind == "goto":
            start, stop = sorted([jump.start, target.start])
        elif jump.kind == "break" and target.kind != "switch":
            loops.append(target)
        found = barriers.between(self._body, start, stop) or barriers.first_in(loops)
        if found is None and jump.kind == "continue":
            # It would miss the vote on a later jump.
            later = [x for x in target.walk() if x.kind in _JUMPS and x.start >= end_of_run]
            skips = [self._skipped(x, x.stop) for x in later if x.kind != "continue"]
            found = next(filter(None, skips), None)
        return found


def marking(work: Workspace, variable: Variable) -> str:
    """Return the statement, if any is needed, that initialises a variable's flags."""
    flags = work.flags_of(work.object_of(variable))
    state = "_CS_IS_UNSET" if variable.starts_unset else "_CS_IS_SET"
    return f"_cs_mark({flags}, sizeof {flags}, {state});" if flags else ""
