"""What the parts of the rewriter share: text, names, objects and sites."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from clarion._opencl_c.tokens import Location, spelled
from clarion._sanitizer.rewrite.chains import Chains
from clarion._sanitizer.rewrite.intervals import intervals_in
from clarion._sanitizer.rewrite.provenance import Object, Provenance, Sources
from clarion._sanitizer.rewrite.tree import Function, Node, Space, Type, Unit, Variable

ASSEMBLY = "inline assembly"
"""The reason for a gap, if it is assembly that uses only registers."""
NO_BOUNDS = "_cs_null()"
# The most deferred reports in one statement. Each takes a few registers.
_MAX_MISSES = 16
_EVENT_TYPE = "event_t"


class Site(NamedTuple):
    """A place in the user's source where something is checked."""

    action: str
    """read, write, update, divide, barrier, copy, or wait."""
    size: int
    code: str
    location: Location
    macros: tuple[tuple[str, Location], ...]
    cause: Location | None
    """The condition or jump that decides whether a barrier is reached."""
    function: Function


class Value(NamedTuple):
    """A rewritten expression. A pointer's ``bounds`` are valid just after ``text`` has run."""

    text: str
    bounds: str = NO_BOUNDS
    sources: Sources = frozenset()


class Gap(NamedTuple):
    """Something in a function that is not checked."""

    reason: str
    location: Location
    may_write: bool


class Workspace:
    """The rewriter's state. It makes two passes, and the first only fills ``provenance``."""

    def __init__(self, unit: Unit, is_thorough: bool) -> None:
        self.tokens = unit.tokens
        self.is_thorough = is_thorough
        """Whether the level is ``all``."""
        self.provenance, self.chains = Provenance(), Chains(unit)
        self.intervals: dict[Node, frozenset[Node]] = {}
        for function in unit.functions if is_thorough else ():
            self.intervals |= intervals_in(function, unit.tokens)
        self.objects: dict[object, Object] = {}
        self.slots: dict[Object, int] = {}
        """The slot in a work-item's table of each object whose address may be stored."""
        self.words = [self._word(token.kind, token.text) for token in unit.tokens]
        self.function = Function("", Type("void", 0, 1, Space.PRIVATE))
        self.restart()

    def restart(self) -> None:
        self.sites: list[Site] = []
        self.gaps: dict[Function, list[Gap]] = defaultdict(list)
        self.hoisted: dict[str, str] = {}
        """Declarations for the top of the current function, by name."""
        self.misses: list[tuple[str, str]] | None = None
        """While reports are deferred: each site, and the variable that counts its faults."""
        self._names = 0

    def _word(self, kind: str, text: str) -> str:
        if kind == "directive":
            # Drop hints such as `unroll`: unrolled, the heavier checks take minutes to compile.
            is_hint = text.startswith("#pragma") and not text.startswith("#pragma OPENCL")
            return "" if self.is_thorough and is_hint else f"\n{text}\n"
        return {_EVENT_TYPE: "_cs_event", ";": ";\n"}.get(text, text)

    # Text

    def between(self, start: int, stop: int) -> str:
        return " ".join(self.words[start:stop])

    def plain(self, node: Node) -> str:
        """Return a node's text without checks, for places where it is not evaluated."""
        return self.between(node.start, node.stop)

    def type_of(self, node: Node) -> str:
        """Return the type of a node's value, without qualifiers and with arrays as pointers."""
        return f"__typeof__(((void)0, ({self.plain(node)})))"

    def zero_like(self, node: Node) -> str:
        return f"({self.type_of(node)})" + ("{}" if node.type.is_record else "0")

    def spliced(self, node: Node, replaced: Iterable[tuple[Node, str]]) -> str:
        parts, position = [], node.start
        for child, text in replaced:
            if child.start >= position:
                parts += [self.between(position, child.start), text]
                position = child.stop
        return " ".join([*parts, self.between(position, node.stop)])

    def name(self, stem: str) -> str:
        self._names += 1
        return f"_cs_{stem}{self._names}"

    def let(self, statements: list[str], like: Node, text: str) -> str:
        """Add a statement that evaluates an expression once, and return the name of its value."""
        name = self.name("v")
        statements.append(f"{self.type_of(like)} {name} = {text};")
        return name

    def spare_bounds(self) -> str:
        name = self.name("bounds")
        self.hoisted[name] = f"_cs_bounds {name};"
        return name

    def bounds_of(self, pointer: Variable) -> str:
        name = f"_cs_bounds_at{pointer.position}"
        if not pointer.is_parameter:
            self.hoisted[name] = f"_cs_bounds {name} = {NO_BOUNDS};"
        return name

    # Sites

    def site(
        self,
        node: Node,
        action: str,
        size: int = 0,
        at: int | None = None,
        cause: Node | None = None,
    ) -> str:
        """Add a site, and return the expression that names it."""
        tokens = self.tokens[node.start : node.stop]
        token = tokens[0] if at is None else self.tokens[at]
        macros = token.macros or tokens[-1].macros
        where = self.tokens[cause.start].location if cause else None
        code = spelled(tokens)
        self.sites.append(Site(action, size, code, token.location, macros, where, self.function))
        return f"_CS_SITE({len(self.sites) - 1})"

    def miss_for(self, site: str) -> str:
        """Return a pointer to a variable that defers a site's report, or null to report at once."""
        if self.misses is None or len(self.misses) >= _MAX_MISSES:
            return "0"
        self.misses.append((name := self.name("miss"), site))
        return f"&{name}"

    def note_gap(self, node: Node, reason: str, may_write: bool = False) -> None:
        self.gaps[self.function].append(Gap(reason, self.tokens[node.start].location, may_write))

    # Objects

    def object_of(self, variable: Variable) -> Object:
        type = variable.type
        return self._object(variable, variable.name, type.space, type.size, variable)

    def argument_of(self, parameter: Variable) -> Object:
        space = parameter.type.inner.space
        return self._object((parameter, "argument"), parameter.name, space, None, parameter)

    def nameless(self, node: Node, space: Space) -> Object:
        name = spelled(self.tokens[node.start : node.stop])
        return self._object(node, name, space, node.type.size, None)

    def _object(
        self, key: object, name: str, space: Space, size: int | None, variable: Variable | None
    ) -> Object:
        if key not in self.objects:
            owner = variable.owner if variable else None
            self.objects[key] = Object(len(self.objects), name, space, size, owner, variable)
        return self.objects[key]

    def flags_of(self, object: Object) -> str | None:
        """Return the name of the array that flags a private variable's set parts, if it has one."""
        variable = object.variable
        if not (
            self.is_thorough
            and variable
            and (variable.starts_unset or object.takes_copies)
            and object.space is Space.PRIVATE
            and object.granule
            and not object.is_stored
        ):
            return None
        name = f"_cs_flags{object.number}"
        self.hoisted[name] = f"uchar {name}[{max((object.size or 0) >> object.shift, 1)}];"
        return name

    def bounds_at(self, object: Object, address: str) -> str:
        """Return an expression for the bounds of an object of known size."""
        text = f"_cs_object({address}, {object.size}, {object.number}, {object.space})"
        if flags := self.flags_of(object):
            return f"_cs_with_flags({text}, {flags}, {object.shift})"
        if self.is_thorough and object.space is Space.LOCAL:
            return f"_cs_with_cells({text}, _cs_cells{object.number}, {object.shift})"
        return text

    def remembered(self, object: Object, bounds: str) -> list[str]:
        """Return the statement, if any is needed, that lets a stored pointer find this object."""
        return [f"_cs->table[{self.slots[object]}] = {bounds};"] if object in self.slots else []


def address_of(pointer: str, space: Space) -> str:
    return f"(size_t)({pointer})" if space is Space.CONSTANT else f"_CS_ADDRESS({pointer})"


def sequenced(statements: Iterable[str], result: str) -> str:
    """Return one expression that runs the statements and then gives the result."""
    before = " ".join(statements)
    return f"(({{ {before} {result}; }}))" if before else f"({result})"
