"""Rewriting calls of the built-in functions that access memory or wait for other work-items."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Protocol

from clarion._sanitizer.rewrite import images
from clarion._sanitizer.rewrite.barriers import COPY, WAIT
from clarion._sanitizer.rewrite.intervals import BARRIER
from clarion._sanitizer.rewrite.parts import Parts, are_followed
from clarion._sanitizer.rewrite.places import Access, Place, Use
from clarion._sanitizer.rewrite.provenance import RECAST
from clarion._sanitizer.rewrite.tree import Node, Space, Type
from clarion._sanitizer.rewrite.workspace import Value, Workspace, address_of, sequenced

_VECTOR = re.compile(r"v(load|store)(a?)(_half)?(\d*)(?:_rt[ezpn])?")
_ATOMIC = re.compile(r"atom(?:ic)?_(?!work_item_fence)(\w+?)(?:_explicit)?")
_SECOND_RESULT = re.compile(r"fract|frexp|lgamma_r|modf|remquo|sincos")
_IMAGE = re.compile(r"(read|write)_image(?:f|i|ui|h)")
_SAME_POINTER = re.compile(r"to_(?:global|local|private)|__builtin_assume_aligned")
_NO_ACCESS = re.compile(r"printf|(?:__builtin_)?prefetch|get_fence")
_READ = Use.READ | Use.NEEDS_ALL


class Expressions(Protocol):
    """The part of the expression rewriter that a call needs for its arguments."""

    work: Workspace

    def text(self, node: Node) -> str: ...

    def value(self, node: Node) -> Value: ...


def call(expressions: Expressions, node: Node) -> Value | None:
    """Rewrite a call of a built-in function. Return None if only its arguments need rewriting."""
    work, name = expressions.work, node.operator
    for pattern, rewrite in _REWRITES:
        if match := pattern.fullmatch(name):
            return rewrite(_Call(expressions, node), match)
    addresses = [x for x in node.children[1:] if x.type.kind in ("pointer", "array")]
    if spaces := {x.type.inner.space for x in addresses if x.bare.kind != "string"}:
        may_write = not spaces <= {Space.PRIVATE, Space.CONSTANT}
        work.note_gap(node, f"what {name} does with its pointers", may_write)
    return None


class _Call:
    def __init__(self, expressions: Expressions, node: Node) -> None:
        self.expressions, self.work, self.node = expressions, expressions.work, node
        self.arguments = node.children[1:]
        self.statements: list[str] = []
        self.values: list[Value] = []

    def evaluate(self) -> list[str]:
        """Put each argument in a variable, and return their names."""
        self.values = [self.expressions.value(each) for each in self.arguments]
        self.names = [
            self.work.let(self.statements, argument, value.text)
            for argument, value in zip(self.arguments, self.values)
        ]
        return self.names

    def pointee(self, number: int) -> Type:
        return self.arguments[number].type.inner

    def access(
        self,
        number: int,
        use: Use,
        offset: str = "0",
        size: int = 0,
        alignment: int = 0,
        parts: Parts | None = None,
    ) -> Access:
        """Return an access to ``size`` bytes, or one element, ``offset`` past an argument."""
        target, value = self.pointee(number), self.values[number]
        type = Type("integer", size, 1, target.space, runs=((0, size),)) if size else target
        sources = value.sources | ({RECAST} if alignment > target.alignment else set())
        place = Place("", type, target.space, alignment or target.alignment, value.bounds, sources)
        place.whole = (f"({address_of(self.names[number], target.space)} + {offset})", type.size)
        return Access(self.work, place, self.node, use, parts)

    def guarded(self, accesses: list[Access], after: Callable[[str], str]) -> Value:
        """Make the call if every access is allowed, or else give zero.

        ``after`` takes the name of the result, and returns the statements that follow the call.
        """
        self.statements += [statement for access in accesses for statement in access.setup]
        return self.only_if(" && ".join(access.allowed for access in accesses), after)

    def only_if(self, allowed: str, after: Callable[[str], str] = lambda result: "") -> Value:
        work, node = self.work, self.node
        text, result = f"{node.operator}({', '.join(self.names)})", "(void)0"
        if node.type.kind != "void":
            result = work.let(self.statements, node, work.zero_like(node))
            text = f"{result} = {text}"
        self.statements.append(f"if ({allowed}) {{ {text}; {after(result)} }}")
        return Value(sequenced(self.statements, result))


def _vector(call: _Call, match: re.Match[str]) -> Value:
    verb, is_aligned, is_half, lanes = match.groups()
    *data, offset, _ = call.evaluate()
    number, count = len(data) + 1, int(lanes or 1)
    item = call.pointee(number).size
    stride = item * (4 if is_aligned and count == 3 else count)
    request = (f"(size_t){offset} * {stride}", item * count, stride if is_aligned else item)
    access = call.access(number, _READ if verb == "load" else Use.WRITE, *request)
    # A value stored as half is hashed before it is narrowed. The hash goes in every lane, since
    # only the stored size of it is read.
    stored = data[0] if data else None
    if is_half and data and call.work.is_thorough:
        stored = call.work.name("hash")
        data_bytes = call.arguments[0].type.runs[0][1]
        hashed = f"_cs_hash(0, (private const uchar *)&{data[0]}, {data_bytes})"
        call.statements.append(f"const ushort16 {stored} = (ushort16)(_cs_fold({hashed}));")
    return call.guarded([access], lambda _: access.noted(stored))


def _atomic(call: _Call, match: re.Match[str]) -> Value:
    operation, names = match[1], call.evaluate()
    use = {
        "load": Use.ATOMIC_READ | Use.NEEDS_ALL,
        "init": Use.WRITE,
        **dict.fromkeys(("store", "xchg", "exchange", "flag_clear"), Use.ATOMIC_WRITE),
    }.get(operation, Use.ATOMIC_WRITE | Use.NEEDS_ALL)
    accesses = [call.access(0, use)]
    if operation.startswith("compare_exchange"):
        accesses.append(call.access(1, _READ | Use.WRITE))

    def after(result: str) -> str:
        # A comparison that fails writes nothing.
        if operation == "cmpxchg":
            result = f"{result} == (__typeof__({result})){names[1]}"
        elif not operation.startswith("compare_exchange"):
            return accesses[0].noted()
        actual = f"{result} ? {int(use)} : {int(Use.ATOMIC_READ | Use.NEEDS_ALL)}"
        return accesses[0].noted(use=actual)

    return call.guarded(accesses, after)


def _second_result(call: _Call, match: re.Match[str]) -> Value:
    names = call.evaluate()
    access = call.access(len(names) - 1, Use.WRITE)
    stored = f"const __typeof__(((void)0, *{names[-1]})) _cs_second = *{names[-1]};"
    return call.guarded([access], lambda _: stored + access.noted("_cs_second"))


def _image(call: _Call, match: re.Match[str]) -> Value:
    work, (image, *others) = call.work, call.arguments
    sampler = others[0] if "sampler_t" in (others[0].converted or others[0].type).name else None
    axes = images.unguarded_axes(work, image, sampler)
    if not axes:
        return _no_access(call, match)
    # Images and samplers cannot be put in variables.
    call.names = [work.plain(each) for each in (image, sampler) if each]
    first = len(call.names)
    for each in call.arguments[first:]:
        call.names.append(work.let(call.statements, each, call.expressions.text(each)))
    site = work.site(call.node, match[1])
    places = images.indices(axes, call.arguments[first].type, call.names[first])
    checks = [
        f"_cs_index(_cs, {site}, {work.miss_for(site)}, _CS_WILD, {index}, {extent})"
        for index, extent in places
    ]
    return call.only_if(" && ".join(checks))


def _same_pointer(call: _Call, match: re.Match[str]) -> Value:
    values = [call.expressions.value(each) for each in call.arguments]
    return values[0]._replace(text=f"{match[0]}({', '.join(each.text for each in values)})")


def _no_access(call: _Call, match: re.Match[str]) -> Value:
    # A format string must stay a literal.
    kept = [each for each in call.arguments if each.bare.kind != "string"]
    return Value(call.work.spliced(call.node, [(x, call.expressions.text(x)) for x in kept]))


def _barrier(call: _Call, match: re.Match[str]) -> Value:
    if not call.work.is_thorough:
        return Value(f"(_cs_approach(), {_no_access(call, match).text})")
    flags = call.evaluate()[0]
    return Value(sequenced(call.statements, f"_cs_barrier(_cs, {flags})"))


def _copy(call: _Call, match: re.Match[str]) -> Value:
    """Rewrite an async copy as a loop that copies at once, since a driver's events are opaque."""
    work, statements = call.work, call.statements
    to, source, count, *stride, event = call.evaluate()
    index, size = work.name("index"), call.pointee(0).size
    steps = [f"{index} * {stride[0]}" if stride else index, index]
    steps = steps[::-1] if call.pointee(0).space is Space.LOCAL else steps
    parts = Parts.spare(work, call.pointee(0)) if are_followed(work, call.pointee(0)) else None
    write = call.access(0, Use.WRITE | Use.COPY, f"{steps[0]} * {size}", parts=parts)
    read = call.access(1, Use.READ | Use.COPY | Use.NEEDS_ANY, f"{steps[1]} * {size}", parts=parts)
    statements += [parts.all_set()] if parts else []
    if work.is_thorough:
        site = work.site(call.node, "copy")
        words = [address_of(to, call.pointee(0).space), address_of(source, call.pointee(1).space)]
        mixed = "0"
        for word in (*words, count, *stride, event):
            mixed = f"_cs_mix({mixed}, {word})"
        statements.append(f"{event} = _cs_begin_copy(_cs, {site}, {mixed}, {event});")
    statements.append(
        f"for (size_t {index} = _cs_local_id(); {index} < {count}; {index} += _cs_local_size()) {{ "
        f"{' '.join(read.setup + write.setup)} if (!({read.allowed} && {write.allowed})) break; "
        f"{to}[{steps[0]}] = {source}[{steps[1]}]; "
        f"{read.noted()} {write.noted()} }}"
    )
    statements[len(call.names) - 1] = f"_cs_event {event} = (_cs_event)({call.values[-1].text});"
    return Value(sequenced(statements, event))


def _wait(call: _Call, match: re.Match[str]) -> Value:
    work, statements = call.work, call.statements
    count, events = call.evaluate()
    index, awaited = work.name("index"), work.name("events")
    access = call.access(1, _READ, f"{index} * sizeof(_cs_event)")
    site = work.site(call.node, "wait")
    check = f"_cs_check_event(_cs, {site}, {events}[{index}]);" * work.is_thorough
    statements.append(
        f"_cs_event {awaited} = 0; for (int {index} = 0; {index} < {count}; ++{index}) {{ "
        f"{' '.join(access.setup)} if (!({access.allowed})) break; "
        f"{access.noted()} {check} {awaited} |= {events}[{index}]; }}"
    )
    return Value(sequenced(statements, f"_cs_wait(_cs, {site}, {awaited})"))


_REWRITES = [
    (_VECTOR, _vector),
    (_ATOMIC, _atomic),
    (_SECOND_RESULT, _second_result),
    (_IMAGE, _image),
    (_SAME_POINTER, _same_pointer),
    (_NO_ACCESS, _no_access),
    (BARRIER, _barrier),
    (COPY, _copy),
    (WAIT, _wait),
]
