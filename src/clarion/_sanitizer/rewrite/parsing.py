"""Parsing tokens into a tree, with libclang."""

from __future__ import annotations

import ctypes
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any

from clarion._compiler.templates import Templates
from clarion._opencl_c.tokens import Token, closing
from clarion._sanitizer.rewrite.clang_types import Types
from clarion._sanitizer.rewrite.tree import Function, Node, Space, Unit, Variable

TRUSTED_FILE = "<clarion.h>"

_PRELUDE = Templates(__package__, "prelude.cl")
_FUNCTION, _VARIABLE, _PARAMETER, _UNEXPOSED = 8, 9, 10, 100
# Keyed by libclang's numbers for cursor kinds, since its Python bindings lack names for new ones.
_KINDS = {
    9: "variable", 101: "name", 102: "member", 103: "call", 106: "number", 107: "number",
    109: "string", 110: "number", 111: "parentheses", 112: "unary", 113: "subscript",
    114: "binary", 115: "update", 116: "conditional", 117: "cast", 118: "literal",
    121: "block expression", 136: "unevaluated", 201: "label", 202: "block", 203: "label",
    204: "label", 205: "if", 206: "switch", 207: "while", 208: "do", 209: "for", 210: "goto",
    212: "continue", 213: "break", 214: "return", 215: "asm", 231: "declaration",
}  # fmt: skip
_FEATURES = """
    __opencl_c_named_address_space_builtins __opencl_c_atomic_order_seq_cst
    __opencl_c_atomic_scope_device __opencl_c_atomic_scope_all_devices
    __opencl_c_work_group_collective_functions __opencl_subgroup_builtins cl_khr_subgroup_ballot
    cl_khr_subgroup_shuffle cl_khr_subgroup_shuffle_relative cl_khr_subgroup_non_uniform_vote
    cl_khr_subgroup_non_uniform_arithmetic cl_khr_subgroup_clustered_reduce
    cl_khr_subgroup_extended_types cl_khr_extended_bit_ops
"""
_GNU_KEYWORDS = ("asm", "typeof")
_REINTERPRET = re.compile(
    r"as_((?:u?(?:char|short|int|long)|half|float|double)(?:2|3|4|8|16)?|size_t|u?intptr_t)"
)
_MATH_CONSTANT = re.compile(
    r"M_(?:E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2)(?:_([FH]))?"
)


class Unparsable(Exception):
    pass


@cache
def libclang() -> Any:
    try:
        from clang import cindex
    except ImportError:
        raise ModuleNotFoundError(
            "the sanitizer needs libclang: pip install 'clarion[sanitize]'", name="clang"
        ) from None
    library, handle = cindex.conf.lib, ctypes.c_void_p
    for name, argument, result in (
        ("clang_Cursor_Evaluate", cindex.Cursor, handle),
        ("clang_EvalResult_getKind", handle, ctypes.c_int),
        ("clang_EvalResult_getAsLongLong", handle, ctypes.c_longlong),
        ("clang_EvalResult_dispose", handle, None),
    ):
        function = getattr(library, name)
        function.argtypes, function.restype = [argument], result
    return cindex


@cache
def _stand_ins() -> dict[str, str]:
    found: dict[str, str] = {}
    for line in _PRELUDE.fill("macros").splitlines()[1:]:
        names, value = re.fullmatch(r"((?:(?:[A-Z]|__O)\w+\b ?)+)(.*)", line).groups()  # type: ignore[union-attr]
        found |= dict.fromkeys(names.split(), value)
    return found


def parse(tokens: list[Token], standard: str, has_generic: bool, address_bits: int) -> Unit:
    cindex = libclang()
    prelude = _PRELUDE.fill("types").encode() + b"\n"
    words = [word.encode() + b"\n" for word in _for_parser(tokens)]
    features = _FEATURES.split()
    if has_generic:
        features[0] = "__opencl_c_generic_address_space"
    elif standard == "CL2.0":
        standard = "CL3.0"
    arguments = [
        *("-x", "cl", f"-cl-std={standard}", "-cl-no-stdinc", "-w", "-ferror-limit=0"),
        *("-target", "spir64" if address_bits == 64 else "spir", "-fbracket-depth=2048"),
        *("-Xclang", "-fdeclare-opencl-builtins", *(f"-D{name}" for name in features)),
        # This clang makes these errors, but the older versions in drivers accept them.
        *("-Wno-int-conversion", "-Wno-implicit-int"),
    ]
    if standard == "CL3.0" and not has_generic:
        absent = "-__opencl_c_generic_address_space,-__opencl_c_pipes,-__opencl_c_device_enqueue"
        arguments += ["-Xclang", f"-cl-ext={absent}"]
    files = [("program.cl", prelude + b"".join(words))]
    try:
        parsed = cindex.Index.create().parse("program.cl", arguments, files)
    except cindex.TranslationUnitLoadError:
        raise Unparsable(f"libclang cannot read {standard}") from None
    return _Converter(tokens, [*accumulate(map(len, words), initial=len(prelude))]).unit(parsed)


def _for_parser(tokens: list[Token]) -> list[str]:
    """Return a word for each token, with stand-ins for what only the driver's compiler knows."""
    words, stand_ins = [token.text for token in tokens], _stand_ins()
    defined_by_user = set()
    for position, (kind, text, *_) in enumerate(tokens):
        if kind == "directive":
            defined_by_user.add(text.removeprefix("#undef "))
            words[position] = text if text.startswith("#pragma OPENCL EXTENSION") else ""
        elif kind != "name" or text in defined_by_user:
            continue
        elif text in stand_ins:
            words[position] = stand_ins[text]
        elif text in _GNU_KEYWORDS:
            words[position] = f"__{text}__"
        elif text.startswith("CLK_"):
            words[position] = "0x10" if text.startswith("CLK_FILTER") else "2"
        elif match := _MATH_CONSTANT.fullmatch(text):
            words[position] = "1.5" + (match[1] or "").lower()
        elif (match := _REINTERPRET.fullmatch(text)) and words[position + 1 : position + 2] == [
            "("
        ]:
            words[position] = "__builtin_astype"
            words[closing(tokens, position + 1)] = f", {match[1]})"
    return words


class _Converter:
    def __init__(self, tokens: list[Token], offsets: list[int]) -> None:
        self._tokens, self._offsets = tokens, offsets
        steps = [(x.text == "(") - (x.text == ")") for x in tokens]
        self._depths = [*accumulate(steps, initial=0)]
        self._types = Types()
        self._variables: dict[int, Variable] = {}
        self._functions: dict[int, Function] = {}
        self._current: Function | None = None

    def unit(self, parsed: Any) -> Unit:
        declarations = []
        for cursor in parsed.cursor.get_children():
            if cursor._kind_id == _FUNCTION and self._position(cursor.location) >= 0:
                declarations.append(self._declaration(cursor))
        for diagnostic in parsed.diagnostics:
            if diagnostic.severity >= diagnostic.Error:
                at = min(max(self._position(diagnostic.location), 0), len(self._tokens) - 1)
                message = f"{self._tokens[at].location}: {diagnostic.spelling}"
                inside = [
                    x for x in declarations if x.children and x.children[0].start < at < x.stop
                ]
                if not inside or not inside[0].function:
                    raise Unparsable(message)
                inside[0].function.error = inside[0].function.error or message
        return Unit(self._tokens, declarations)

    def _position(self, location: Any) -> int:
        return bisect_right(self._offsets, location.offset) - 1

    def _extent(self, cursor: Any) -> tuple[int, int]:
        extent = cursor.extent
        return self._position(extent.start), bisect_right(self._offsets, extent.end.offset - 1)

    def _function(self, cursor: Any) -> Function:
        key = cursor.canonical.location.offset
        if key not in self._functions:
            self._functions[key] = Function(cursor.spelling, self._types.of(cursor.result_type))
        return self._functions[key]

    def _declaration(self, cursor: Any) -> Node:
        function = self._current = self._function(cursor)
        start, stop = self._extent(cursor)
        name = self._position(cursor.location)
        node = Node("function", start, stop, function.result, function=function, name_position=name)
        function.is_kernel |= any(x.text.strip("_") == "kernel" for x in self._tokens[start:name])
        function.is_trusted = self._tokens[name].location.file == TRUSTED_FILE
        if cursor.is_definition():
            function.parameters = [self._variable(each) for each in cursor.get_arguments()]
            *_, body = [each for each in cursor.get_children() if each.kind.is_statement()]
            function.body = self._node(body)
            node.children = [function.body]
        return node

    def _variable(self, cursor: Any) -> Variable:
        cursor = cursor.get_definition() or cursor
        position = self._position(cursor.location)
        if position not in self._variables:
            is_parameter = cursor._kind_id == _PARAMETER
            owner = self._current if cursor.semantic_parent._kind_id == _FUNCTION else None
            type = self._types.of(cursor.type, decay=is_parameter)
            variable = Variable(cursor.spelling, type, position, owner, is_parameter)
            variable.is_static = type.space in (Space.GLOBAL, Space.CONSTANT) or owner is None
            self._variables[position] = variable
        return self._variables[position]

    def _children(self, cursor: Any) -> Iterator[Any]:
        for child in cursor.get_children():
            if child._kind_id == _VARIABLE or 100 <= child._kind_id < 300:
                yield child

    def _node(self, cursor: Any) -> Node:
        number, tokens = cursor._kind_id, self._tokens
        cursors = list(self._children(cursor))
        children = [self._node(each) for each in cursors]
        start, stop = self._extent(cursor)
        stop = max([stop, *(child.stop for child in children)])
        # For a vector of one repeated value, clang's extent omits the last parenthesis.
        while self._depths[stop] > self._depths[start] and number != _VARIABLE:
            stop += 1
        node = Node(_KINDS.get(number, "other"), start, stop, self._types.of(cursor.type), children)
        if number == _UNEXPOSED and len(children) == 1 and children[0].start == start:
            (inner,) = children
            if inner.stop == stop:
                inner.converted = node.type
                return inner
            node.kind = "swizzle" if tokens[inner.stop].text in (".", "->") else "other"
        if node.kind in ("binary", "call") and stop - start == 1:
            # This is the stand-in for a name such as INT_MIN or NAN, so its parts have no tokens.
            return Node("other", start, stop, node.type, [])
        self._annotate(node, cursor, cursors)
        return node

    def _annotate(self, node: Node, cursor: Any, cursors: list[Any]) -> None:
        kind, children, tokens = node.kind, node.children, self._tokens
        if kind == "name":
            target = cursor.referenced
            if target._kind_id in (_VARIABLE, _PARAMETER):
                node.variable = self._variable(target)
                node.type = node.variable.type
            elif target._kind_id == _FUNCTION and not _is_built_in(target, self._offsets[0]):
                node.function = self._function(target)
        elif kind == "variable":
            node.variable = self._variable(cursor)
            node.children = [x for x in children[-1:] if tokens[x.start - 1].text == "="]
            node.variable.starts_unset = not node.children
            node.start = node.variable.position
        elif kind == "call" and children:
            node.function, node.operator = children[0].bare.function, cursor.spelling
            if node.function and self._current:
                self._current.callees.add(node.function)
                node.function.is_called = True
        elif kind in ("member", "swizzle"):
            # Skip the implicit node that clang adds for a member of an anonymous struct.
            while node.children and node.children[0].stop > node.stop - 2:
                node.children = node.children[0].children
            node.operator = tokens[node.stop - 2].text
            if kind == "member" and cursor.referenced is not None:
                node.field_offset = max(cursor.referenced.get_field_offsetof(), 0) // 8
        elif kind == "unary":
            node.operator = tokens[
                node.start if children[0].start > node.start else node.stop - 1
            ].text
            if node.operator == "&" and (variable := children[0].bare.variable):
                variable.is_addressed = True
        elif kind in ("binary", "update", "subscript"):
            node.operator = tokens[children[0].stop].text
            if node.operator[0] in "/%[" and _is_pure(children[1]):
                children[1].constant = _integer_value(cursors[1])
        elif kind in ("cast", "literal"):
            del children[:-1]


def _is_built_in(function: Any, first_offset: int) -> bool:
    """Whether a function is built in. Clang declares one where it is used, as a bare name."""
    extent = function.extent
    is_name_only = extent.end.offset - extent.start.offset <= len(function.spelling)
    return bool(is_name_only or extent.start.offset < first_offset)


def _is_pure(node: Node) -> bool:
    return not any(
        each.kind in ("call", "update", "block expression") or each.operator in ("=", "++", "--")
        for each in node.walk()
    )


def _integer_value(cursor: Any) -> int | None:
    library = libclang().conf.lib
    if not (result := library.clang_Cursor_Evaluate(cursor)):
        return None
    is_integer = library.clang_EvalResult_getKind(result) == 1
    value: int | None = library.clang_EvalResult_getAsLongLong(result) if is_integer else None
    library.clang_EvalResult_dispose(result)
    return value
