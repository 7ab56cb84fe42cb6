"""Rewriting a whole program: the signatures and first statements of its functions."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from clarion._compiler.templates import Templates
from clarion._opencl_c.tokens import Location, closing
from clarion._sanitizer.rewrite.barriers import COPY, Barriers
from clarion._sanitizer.rewrite.chains import Chains
from clarion._sanitizer.rewrite.expressions import helper_name
from clarion._sanitizer.rewrite.parts import Parts, are_followed
from clarion._sanitizer.rewrite.provenance import STORED, Object
from clarion._sanitizer.rewrite.statements import Statements, marking
from clarion._sanitizer.rewrite.tree import Function, Node, Space, Type, Unit
from clarion._sanitizer.rewrite.workspace import NO_BOUNDS, Gap, Site, Workspace, address_of

_BOUNDS = Templates(__package__, "bounds.cl")
_SHADOWS = Templates(__package__, "shadows.cl")
_INLINE = ("inline", "__inline", "__inline__")
# A sum of a thousand terms is a tree that is a thousand levels deep.
_RECURSION_LIMIT = 20_000


class Pointer(NamedTuple):
    """A kernel's parameter that points to memory."""

    position: int
    object: Object
    location: Location


class Parameter(NamedTuple):
    name: str
    type: Type
    location: Location


@dataclass
class RewrittenKernel:
    name: str
    location: Location
    parameters: list[Parameter]
    pointers: list[Pointer]
    local_bytes: int
    local_cells: int
    """The bytes of the local variables that it declares, and the cells of their shadow."""
    has_sub_group_barriers: bool = False
    """Whether it has sub-group barriers, which order accesses in a way that is not tracked."""
    gaps: list[Gap] = field(default_factory=list)
    error: str | None = None


class Rewritten(NamedTuple):
    text: str
    kernels: dict[str, RewrittenKernel]
    sites: list[Site]
    objects: list[Object]
    chains: Chains

    @property
    def has_votes(self) -> bool:
        return any(site.action in ("barrier", "copy", "wait") for site in self.sites)

    @property
    def has_globals(self) -> bool:
        return any(x.space is Space.GLOBAL and x.size is not None for x in self.objects)


@contextmanager
def deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def rewrite(unit: Unit, is_thorough: bool, has_generic: bool) -> Rewritten:
    return _Rewriter(unit, is_thorough, has_generic).run()


class _Rewriter:
    def __init__(self, unit: Unit, is_thorough: bool, has_generic: bool) -> None:
        self._unit, self._has_generic = unit, has_generic
        self._work = Workspace(unit, is_thorough)
        self._barriers = Barriers(self._work)
        functions = unit.functions
        self._errors = {
            each: next((x.error for x in each.reachable() if x.error), None) for each in functions
        }
        self._kernels: dict[str, RewrittenKernel] = {}
        for body in [each.body for each in functions if each.body and not self._errors[each]]:
            self._complete_plain_calls(body)

    def _complete_plain_calls(self, body: Node) -> None:
        """Add dummy hidden arguments to each call, for copies of it that are never evaluated."""
        words = self._work.words
        for node in body.walk():
            if node.kind == "call" and (function := node.function) and function.is_rewritten:
                words[node.children[0].bare.start] = helper_name(function)
                comma = ", " if function.parameters else ""
                words[node.stop - 1] = f"{comma}{self._dummy_arguments(function)})"

    def run(self) -> Rewritten:
        work = self._work
        self._rewrite_all()
        work.provenance.solve()
        self._assign_slots()
        work.restart()
        text = self._rewrite_all()
        switches = {"thorough": int(work.is_thorough), "generic": int(self._has_generic)}
        runtime = [_BOUNDS.fill("runtime", slots=self._table_size, **switches)]
        runtime.append(_SHADOWS.fill("runtime" if work.is_thorough else "absent"))
        for function in self._unit.functions:
            if function.name in self._kernels and function.is_kernel:
                gaps = [gap for each in function.reachable() for gap in work.gaps[each]]
                self._kernels[function.name].gaps = sorted(set(gaps))
        objects = list(work.objects.values())
        return Rewritten(
            "\n".join([*runtime, text]), self._kernels, work.sites, objects, work.chains
        )

    def _assign_slots(self) -> None:
        """Give table slots to stored objects. Kernels that are never called can share theirs."""
        stored = [each for each in self._work.objects.values() if each.is_stored]
        shared = [x for x in stored if not x.owner or not x.owner.is_kernel or x.owner.is_called]
        self._work.slots = {each: slot for slot, each in enumerate(shared)}
        for function in self._unit.functions:
            own = [x for x in stored if x.owner is function and x not in self._work.slots]
            self._work.slots |= {each: slot for slot, each in enumerate(own, len(shared))}

    @property
    def _table_size(self) -> int:
        return max(self._work.slots.values(), default=-1) + 1

    def _rewrite_all(self) -> str:
        work, parts, position = self._work, [], 0
        for node in self._unit.declarations:
            function = node.function
            if function and function.is_rewritten and node.start >= position:
                parts.append(work.between(position, node.start))
                parts += self._forms(node, function)
                position = node.stop
        return " ".join([*parts, work.between(position, len(work.words))])

    def _forms(self, node: Node, function: Function) -> Iterator[str]:
        work = self._work
        work.function = function
        if function.is_kernel and node.children:
            self._kernels[function.name] = self._describe(node, function)
        if self._errors[function]:
            return
        if not function.is_kernel or function.is_called:
            yield self._helper(node, function)
        if function.is_kernel and node.children:
            yield self._kernel(node, function)

    def _describe(self, node: Node, function: Function) -> RewrittenKernel:
        work = self._work
        pointers = [
            Pointer(position, work.argument_of(each), work.tokens[each.position].location)
            for position, each in enumerate(function.parameters)
            if each.type.kind == "pointer"
        ]
        parameters = [
            Parameter(each.name, each.type, work.tokens[each.position].location)
            for each in function.parameters
        ]
        declared = self._local_cells(function)
        sizes = sum(each.size or 0 for each, _ in declared), sum(count for _, count in declared)
        location = work.tokens[node.name_position].location
        return RewrittenKernel(
            function.name, location, parameters, pointers, *sizes, error=self._errors[function]
        )

    def _local_cells(self, kernel: Function) -> list[tuple[Object, int]]:
        owners = kernel.reachable()
        return [
            (each, -(-each.size >> each.shift))
            for each in self._work.objects.values()
            if each.space is Space.LOCAL and each.size is not None and each.owner in owners
        ]

    def _signature(self, node: Node, hidden: list[str], renamed: dict[int, str]) -> str:
        work = self._work
        opening = next(x for x in range(node.name_position, node.stop) if work.words[x] == "(")
        end = closing(work.tokens, opening)
        stop = node.children[0].start if node.children else node.stop
        words = {x: renamed.get(x, work.words[x]) for x in range(node.start, stop)}
        if "static" not in words.values():
            # With its checks it may not be inlined, and a non-static inline function has no
            # definition to call.
            words = {x: "" if word in _INLINE else word for x, word in words.items()}
        is_empty = work.between(opening + 1, end) in ("", "void")
        words |= dict.fromkeys(range(opening + 1, end) if is_empty else (), "")
        words[end] = ("" if is_empty else ", ") + ", ".join(hidden) + ")"
        return " ".join(words.values())

    def _hidden(self, function: Function) -> Iterator[tuple[str, str]]:
        """Yield each hidden parameter of a helper, with a dummy argument for it."""
        work, result = self._work, function.result
        yield "private _cs_context *_cs", "_cs"
        yield "const uint _cs_chain", "0"
        for each in function.parameters:
            if are_followed(work, each.type):
                yield f"const _cs_parts {Parts.of_parameter(each).name}", "(_cs_parts)0"
            elif each.type.kind == "pointer":
                yield f"_cs_bounds {work.bounds_of(each)}", NO_BOUNDS
        if result.kind == "pointer":
            yield "private _cs_bounds *_cs_result_bounds", "0"

    def _dummy_arguments(self, function: Function) -> str:
        return ", ".join(argument for _, argument in self._hidden(function))

    def _helper(self, node: Node, function: Function) -> str:
        work = self._work
        hidden = [declaration for declaration, _ in self._hidden(function)]
        renamed = {node.name_position: helper_name(function)}
        if function.is_kernel:
            # Drop the kernel's attributes, which would be errors on a plain function.
            renamed |= dict.fromkeys(range(node.start, node.name_position), "")
            renamed[node.name_position] = f"void {helper_name(function)}"
        signature = self._signature(node, hidden, renamed)
        if not node.children:
            return signature
        body = self._body(node, leaving="")
        marks = [
            Parts.of_parameter(x).starting(work, x)
            if are_followed(work, x.type)
            else marking(work, x)
            for x in function.parameters
        ]
        start = [*work.hoisted.values(), *marks]
        if "_cs_result" in work.hoisted:
            names = [*(each.name for each in function.parameters), self._dummy_arguments(function)]
            start.insert(
                0, f"typedef __typeof__({function.name}({', '.join(names)})) _cs_result_type;"
            )
        return f"{signature} {{\n{' '.join(start)}\n{body} }}\n"

    def _body(self, node: Node, leaving: str) -> str:
        self._work.hoisted = {}
        return Statements(self._work, self._barriers, node.children[0], leaving).body()

    def _kernel(self, node: Node, function: Function) -> str:
        work, kernel = self._work, self._kernels[function.name]
        calls = {x.operator for f in function.reachable() if f.body for x in f.body.walk()}
        has_copies = work.is_thorough and any(map(COPY.fullmatch, calls))
        body = self._body(node, "_cs_leave(_cs);" if has_copies else "")
        kernel.has_sub_group_barriers = work.is_thorough and "sub_group_barrier" in calls
        if kernel.has_sub_group_barriers:
            work.note_gap(node, "races within a work-group, since it has sub-group barriers")

        renamed, start, first = {}, [marking(work, each) for each in function.parameters], 0
        for number, pointer in enumerate(kernel.pointers):
            parameter = function.parameters[pointer.position]
            renamed[parameter.position] = f"_cs_given{number}"
            work.provenance.flow(parameter if parameter.has_bounds else STORED, [pointer.object])
            start.append(
                _BOUNDS.fill(
                    "argument",
                    name=parameter.name or work.name("unnamed"),
                    number=number,
                    space=pointer.object.space.name.lower(),
                    space_number=int(pointer.object.space),
                    address=address_of(parameter.name, pointer.object.space),
                    bounds=work.bounds_of(parameter),
                    object=pointer.object.number,
                )
            )
            start += work.remembered(pointer.object, work.bounds_of(parameter))
        for each, count in self._local_cells(function):
            start.append(f"const uint _cs_cells{each.number} = {first};")
            first += count

        launch = f"_cs_launch_{function.name}"
        hidden = ["global ulong *restrict _cs_records", f"_CS_LAUNCH_PARAMETER({launch})"]
        hidden += [_SHADOWS.fill("parameters")] if work.is_thorough else []
        if work.is_thorough:
            has_local = first or any(
                x.object.space is Space.LOCAL and x.object.granule for x in kernel.pointers
            )
            switches = (has_copies, has_local, kernel.has_sub_group_barriers)
            fields = dict(
                zip(
                    ("has_copies", "has_local", "has_sub_group_barriers"),
                    map(int, map(bool, switches)),
                )
            )
            start.insert(0, _SHADOWS.fill("start", **fields))
        return _BOUNDS.fill(
            "kernel",
            launch=launch,
            arguments=max(len(kernel.pointers), 1),
            signature=self._signature(node, hidden, renamed),
            start=[*work.hoisted.values(), *start],
            body=body,
        )
