"""Rewriting expressions: a bad read gives zero, and a bad write does not happen."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from clarion._sanitizer.rewrite import built_ins
from clarion._sanitizer.rewrite.barriers import Barriers
from clarion._sanitizer.rewrite.parts import RETURNED, Parts, are_followed
from clarion._sanitizer.rewrite.places import Access, Place, Use
from clarion._sanitizer.rewrite.provenance import RECAST, STORED
from clarion._sanitizer.rewrite.tree import Function, Node, Space, Type
from clarion._sanitizer.rewrite.workspace import NO_BOUNDS, Value, Workspace, address_of, sequenced

_ADDRESSES = ("pointer", "array")


class Expressions:
    def __init__(self, work: Workspace, barriers: Barriers, block: Callable[[Node], str]) -> None:
        self.work, self.barriers, self._block = work, barriers, block

    def text(self, node: Node) -> str:
        return self.value(node).text

    def value(self, node: Node) -> Value:
        return self.copied(node, None)

    def parts_for(self, node: Node, target: Type) -> Parts | None:
        """Return a variable for the unset parts of a copied value, if it may have any."""
        kind, function = node.bare.kind, node.bare.function
        is_returned = kind == "call" and function is not None and function.is_rewritten
        is_named = kind in ("name", "member", "subscript") or node.bare.operator == "*"
        may_be_partial = is_returned or kind == "conditional" or (is_named and kind != "binary")
        if (
            may_be_partial
            and are_followed(self.work, node.type)
            and are_followed(self.work, target)
        ):
            return Parts.spare(self.work, target)
        return None

    def copied(self, node: Node, parts: Parts | None, is_published: bool = False) -> Value:
        """Rewrite an expression, and set ``parts`` to its unset parts.

        ``is_published`` means that the value is written to global memory.
        """
        bare = node.bare
        own = parts if parts and bare.type.is_composite else None
        if (place := self.place(node)) is not None and place.type.kind != "array":
            value = self._load(place, node, is_published, None if place.lanes else own)
        elif place is not None:
            value = self._pointer_to(place, f"&({place.text})[0]")
        elif own and bare.kind == "call":
            value = self._call(bare, own)
        elif own and bare.kind == "conditional" and bare.children[0].type.kind != "vector":
            value = self._conditional(bare, own)
        else:
            value = getattr(self, "_" + node.kind.replace(" ", "_"), self._other)(node)
        return value._replace(text=sequenced([parts.all_set()], value.text)) if parts else value

    def escaping(self, node: Node) -> str:
        """Rewrite a value that goes where its bounds cannot follow, such as into memory."""
        value = self.value(node)
        self.work.provenance.flow(STORED, value.sources)
        return value.text

    def into(self, bounds: str, value: Value, like: Node) -> str:
        """Evaluate a pointer, and keep its bounds in a variable."""
        statements: list[str] = []
        name = self.work.let(statements, like, value.text)
        return sequenced([*statements, f"{bounds} = {value.bounds};"], name)

    # Places

    def place(self, node: Node, may_copy: bool = False) -> Place | None:
        """Return the memory that an expression names, or None, with no effect, if it names none.

        With ``may_copy``, a struct or vector that is only a value is first put in a variable.
        """
        node = node.bare
        if node.kind == "name" and (variable := node.variable) and variable.type.kind != "opaque":
            type, whole = variable.type, self.work.object_of(variable)
            bounds = self.work.bounds_at(whole, address_of(f"&{variable.name}", type.space))
            sources = frozenset([whole])
            place = Place(variable.name, type, type.space, type.alignment, bounds, sources)
            return replace(place, object=whole, variable=variable)
        if node.kind == "unary" and node.operator == "*" and node.type.kind != "void":
            return self.pointee(node.children[0], node.type)
        if node.kind == "subscript":
            return self._element(node)
        if node.kind not in ("member", "swizzle"):
            is_copied = may_copy and node.type.is_composite
            return self._temporary(node) if is_copied else None
        (base,) = node.children
        outer = self.pointee(base) if node.operator == "->" else self.place(base, may_copy)
        if outer is None:
            return None
        name = self.work.tokens[node.stop - 1].text
        place = replace(outer, text=f"{outer.text}.{name}", type=node.type, variable=None)
        if node.kind == "swizzle":
            size = outer.type.inner.size
            lanes = outer.lanes or [lane * size for lane in range(outer.type.count)]
            chosen = [lanes[x] for x in _lanes(name, len(lanes)) if x < len(lanes)]
            return replace(place, whole=outer.span, lanes=tuple(chosen))
        place.alignment = math.gcd(outer.alignment, node.field_offset)
        # An array of at most one element may be a flexible member, with more elements after it.
        if node.type.kind == "array" and node.type.count > 1 and outer.type.kind == "struct":
            place.member_array = (place.text, node.type.size)
        return place

    def _temporary(self, node: Node) -> Place:
        work, type, setup = self.work, node.type, list[str]()
        name, whole = work.let(setup, node, self.text(node)), work.nameless(node, Space.PRIVATE)
        bounds = work.bounds_at(whole, address_of(f"&{name}", whole.space))
        return Place(
            name, type, whole.space, type.alignment, bounds, frozenset([whole]), setup, whole
        )

    def pointee(self, pointer: Node, type: Type | None = None, index: Node | None = None) -> Place:
        value, setup = self.value(pointer), list[str]()
        name = self.work.let(setup, pointer, value.text)
        if index is not None:
            setup.append(f"{name} += ({self.text(index)});")
        target = pointer.type.inner
        type = type or target
        return Place(
            f"(*{name})", type, target.space, type.alignment, value.bounds, value.sources, setup
        )

    def _element(self, node: Node) -> Place | None:
        base, index = node.children[:: -1 if node.children[1].type.kind in _ADDRESSES else 1]
        outer = None if base.type.kind == "pointer" else self.place(base, may_copy=True)
        if outer is None:
            return self.pointee(base, node.type, index)
        count, size = outer.type.count, node.type.size
        place = replace(outer, type=node.type, variable=None)
        place.alignment = math.gcd(outer.alignment, size)
        if index.constant is not None and 0 <= index.constant < count:
            name = str(index.constant)
        else:
            name = self.work.name("index")
            place.setup = [*outer.setup, f"long {name} = ({self.text(index)});"]
            if count > 1 or (count and outer.object):
                place.indices = [*outer.indices, (name, count)]
            else:
                place.object = None
        place.text = f"{outer.text}[{name}]"
        if base.type.kind == "vector":
            place.whole, place.lanes, place.lane_offset = outer.span, (0,), f" + {name} * {size}"
            place.alignment = outer.alignment
        return place

    def _pointer_to(self, place: Place, text: str) -> Value:
        work, setup, bounds, sources = self.work, place.setup[:], place.bounds, place.sources
        for each in sources & work.slots.keys() if place.object else ():
            setup += work.remembered(each, bounds)  # type: ignore[arg-type]
        if place.member_array:
            array, size = place.member_array
            narrow = f"_cs_narrow({bounds}, {address_of(array, place.space)}, {size})"
            setup.append(f"{(bounds := work.spare_bounds())} = {narrow};")
        if place.alignment < place.type.alignment:
            sources |= {RECAST}
        return Value(sequenced(setup, text), bounds, sources)

    # Reads and writes

    def _load(self, place: Place, node: Node, is_published: bool, parts: Parts | None) -> Value:
        work, needs = self.work, _needs(place)
        # Unset members or lanes are common. They are reported only if the kernel writes its own to
        # global memory.
        is_own = place.space is Space.PRIVATE and place.type.runs
        if is_published and is_own and needs is Use.NEEDS_ANY:
            needs = Use.NEEDS_ALL | Use.EXCUSES_COPIED
        is_volatile = place.type.is_volatile and not place.type.is_record
        use = Use.ATOMIC_READ if is_volatile else Use.READ
        access = Access(work, place, node, use | needs, parts)
        statements, text = access.setup, place.text
        if place.object and place.indices and not work.is_thorough:
            # Read unconditionally at a safe index, so that the compiler can merge neighbouring
            # reads.
            statements.append(f"const bool {(allowed := work.name('allowed'))} = {access.allowed};")
            statements += [f"{x} = (ulong){x} < {extent} ? {x} : 0;" for x, extent in place.indices]
            text = work.let(statements, node, place.text)
            text = work.let(statements, node, f"{allowed} ? {text} : {work.zero_like(node)}")
        elif access.is_checked:
            read = sequenced([access.noted()], place.text)
            text = work.let(statements, node, f"{access.allowed} ? {read} : {work.zero_like(node)}")
        return self._read_from(place, node, sequenced(statements, text))

    def _read_from(self, place: Place, node: Node, text: str) -> Value:
        if place.type.kind != "pointer":
            return Value(text)
        if place.variable and place.variable.has_bounds:
            return Value(text, self.work.bounds_of(place.variable), frozenset([place.variable]))
        return self._unbounded(node, text)

    def _unbounded(self, node: Node, text: str) -> Value:
        """Return a pointer without known bounds, whose object is looked up at each use."""
        statements: list[str] = []
        name, bounds = self.work.let(statements, node, text), self.work.spare_bounds()
        statements.append(f"{bounds} = _cs_stored({address_of(name, node.type.inner.space)});")
        return Value(sequenced(statements, name), bounds, frozenset([STORED]))

    def _assign(self, node: Node) -> Value:
        work, (target, source) = self.work, node.children
        if (place := self.place(target)) is None:
            return self._other(node)
        parts = None if place.lanes else self.parts_for(source, place.type)
        value = self.copied(source, parts, is_published=place.space is Space.GLOBAL)
        access = Access(work, place, target, Use.WRITE, parts)
        variable = place.variable if place.variable and place.variable.has_bounds else None
        work.provenance.flow(variable or STORED, value.sources)
        if not (access.is_checked or access.setup or variable):
            return value._replace(text=f"({place.text} = {value.text})")
        statements: list[str] = []
        name = work.let(statements, target, value.text)
        statements += access.setup
        statements.append(
            f"if ({access.allowed}) {{ {place.text} = {name}; {access.noted(name)} }}"
        )
        if variable:
            statements.append(f"{work.bounds_of(variable)} = {value.bounds};")
        return value._replace(text=sequenced(statements, name))

    def _update(self, node: Node) -> Value:
        """Rewrite ``a += b``, ``++a`` and the like."""
        work, (target, *operands) = self.work, node.children
        if (place := self.place(target)) is None:
            return self._other(node)
        # An unset lane stays unset.
        is_followed = are_followed(work, place.type) and place.lanes is None
        parts = Parts.spare(work, place.type) if is_followed else None
        access = Access(work, place, target, Use.READ | Use.WRITE | _needs(place), parts)
        statements: list[str] = []
        is_direct = not (access.is_checked or access.setup)
        if is_direct:
            texts = [self._operand(node, each) for each in operands]
            change = work.spliced(node, zip(node.children, [place.text, *texts]))
            return self._read_from(place, node, f"({change})")
        texts = [self._evaluated(statements, node, each) for each in operands]
        allowed = work.name("allowed")
        statements += [*access.setup, f"const bool {allowed} = {access.allowed};"]
        old = work.let(statements, target, f"{allowed} ? {place.text} : {work.zero_like(target)}")
        result = work.let(statements, target, work.spliced(node, zip(node.children, [old, *texts])))
        statements.append(f"if ({allowed}) {{ {access.noted()} {place.text} = {old}; }}")
        return self._read_from(place, node, sequenced(statements, result))

    def _evaluated(self, statements: list[str], update: Node, operand: Node) -> str:
        """Evaluate an update's operand. A product stays in the sum, to allow an fma."""
        product = operand.bare
        if product.kind == "binary" and product.operator == "*" and update.operator[0] in "+-":
            return " * ".join(
                [self.work.let(statements, x, self.text(x)) for x in product.children]
            )
        return self.work.let(statements, operand, self._operand(update, operand))

    def _operand(self, operation: Node, right: Node) -> str:
        work, text = self.work, self.text(right)
        is_integer = operation.children[0].type.is_integral and right.type.is_integral
        if operation.operator[0] not in "/%" or not is_integer or right.constant:
            return text
        statements: list[str] = []
        name = work.let(statements, right, text)
        site = work.site(operation, "divide", at=operation.children[0].stop)
        is_zero = f"any({name} == {work.zero_like(right)})" if right.type.count else f"!{name}"
        one = f"{name} - ({name} == {work.zero_like(right)})" if right.type.count else "1"
        statements.append(f"if ({is_zero}) {{ _cs_divided(_cs, {site}); {name} = {one}; }}")
        return sequenced(statements, name)

    # One method for each other kind of node, which `copied` finds by name

    def _other(self, node: Node) -> Value:
        text = self.work.spliced(node, [(each, self.escaping(each)) for each in node.children])
        is_expression = self.work.words[node.start] not in ("{", ".", "[")
        if node.type.kind == "pointer" and is_expression:
            return self._unbounded(node, text)
        return Value(text, "_cs_stored(0)", frozenset([STORED] * (node.type.kind == "array")))

    def _unevaluated(self, node: Node) -> Value:
        return Value(self.work.plain(node))

    _name = _number = _unevaluated

    def _string(self, node: Node) -> Value:
        work = self.work
        if node.converted is None or node.converted.kind != "pointer":
            return Value(work.plain(node))
        literal, bounds, statements = (
            work.nameless(node, Space.CONSTANT),
            work.spare_bounds(),
            list[str](),
        )
        name = work.let(statements, node, work.plain(node))
        statements.append(f"{bounds} = {work.bounds_at(literal, f'(size_t){name}')};")
        statements += work.remembered(literal, bounds)
        return Value(sequenced(statements, name), bounds, frozenset([literal]))

    def _parentheses(self, node: Node) -> Value:
        value = self.value(node.children[0])
        return value._replace(text=f"({value.text})")

    def _block_expression(self, node: Node) -> Value:
        text = self.work.spliced(node, [(node.children[0], self._block(node.children[0]))])
        return self._unbounded(node, text) if node.type.kind == "pointer" else Value(text)

    def _unary(self, node: Node) -> Value:
        (operand,) = node.children
        if node.operator in ("++", "--"):
            return self._update(node)
        if node.operator != "&":
            value = self.value(operand)
            return value._replace(text=self.work.spliced(node, [(operand, value.text)]))
        place = self.place(operand)
        return self._other(node) if place is None else self._pointer_to(place, f"&{place.text}")

    def _binary(self, node: Node) -> Value:
        left, right = node.children
        if node.operator == "=":
            return self._assign(node)
        first = self.value(left)
        if node.operator in ("&&", "||"):
            first = Value(self.barriers.agreed(left, first.text, [right]))
        second = Value(self._operand(node, right)) if node.operator in "/%" else self.value(right)
        text = f"{first.text} {node.operator} {second.text}"
        if node.type.kind != "pointer":
            return Value(text)
        is_first = node.operator != "," and left.type.kind in _ADDRESSES
        return (first if is_first else second)._replace(text=text)

    def _conditional(self, node: Node, parts: Parts | None = None) -> Value:
        condition, *choices = node.children
        test = self.barriers.agreed(condition, self.text(condition), choices)
        values = [self.copied(each, parts) for each in choices]
        if node.type.kind != "pointer":
            return Value(f"{test} ? {values[0].text} : {values[1].text}")
        bounds = self.work.spare_bounds()
        first, second = (self.into(bounds, value, node) for value in values)
        return Value(f"{test} ? {first} : {second}", bounds, values[0].sources | values[1].sources)

    def _cast(self, node: Node) -> Value:
        work, (operand,) = self.work, node.children
        if operand.start < node.start + 2 or (node.type.kind == "void" and operand.bare.variable):
            return Value(work.plain(node))
        value = self.value(operand)
        text = work.spliced(node, [(operand, value.text)])
        if node.type.kind != "pointer":
            is_kept = node.type.kind == "integer" and node.type.size > 1
            work.provenance.flow(STORED, value.sources if is_kept else ())
            return Value(text)
        if operand.type.kind not in _ADDRESSES:
            is_null = work.plain(operand.bare).strip("()0uUlL ") in ("", "NULL")
            return Value(text) if is_null else self._unbounded(node, text)
        if node.type.inner.alignment > operand.type.inner.alignment:
            value = value._replace(sources=value.sources | {RECAST})
        return value._replace(text=text)

    def _call(self, node: Node, result: Parts | None = None) -> Value:
        work, function, arguments = self.work, node.function, node.children[1:]
        if function is None or function.body is None:
            return built_ins.call(self, node) or self._other(node)
        if not function.is_rewritten:
            return self._other(node)
        values, hidden = [], ["_cs", f"_cs_chain + {work.chains.step(node)}"]
        for parameter, argument in zip(function.parameters, arguments):
            is_followed = are_followed(work, parameter.type)
            parts = Parts.spare(work, parameter.type) if is_followed else None
            values.append(value := self.copied(argument, parts))
            hidden += [parts.name] if parts else []
            if parameter.type.kind == "pointer":
                hidden.append(value.bounds)
                work.provenance.flow(parameter if parameter.has_bounds else STORED, value.sources)
        bounds = work.spare_bounds() if function.result.kind == "pointer" else NO_BOUNDS
        hidden += [f"&{bounds}"] if bounds != NO_BOUNDS else []
        text = f"{helper_name(function)}({', '.join([*(x.text for x in values), *hidden])})"
        if result and are_followed(work, function.result):
            statements: list[str] = []
            name = work.let(statements, node, text)
            text = sequenced([*statements, f"{result.name} = {RETURNED};"], name)
        return Value(text, bounds, frozenset([function] * (bounds != NO_BOUNDS)))


def _needs(place: Place) -> Use:
    return Use.NEEDS_ANY if place.type.is_composite and place.lanes is None else Use.NEEDS_ALL


def helper_name(function: Function) -> str:
    """Return the name by which a function is called. A kernel that is called gets a second copy."""
    return f"_cs_called_{function.name}" if function.is_kernel else function.name


def _lanes(name: str, count: int) -> range | list[int]:
    half = (count + 1) // 2
    halves = {
        "lo": range(half),
        "hi": range(half, 2 * half),
        "even": range(0, 2 * half, 2),
        "odd": range(1, 2 * half, 2),
    }
    if name in halves:
        return halves[name]
    if name[0] in "sS":
        return [int(digit, 16) for digit in name[1:]]
    return ["xyzwrgba".index(letter) % 4 for letter in name]
