"""Compiling the program's own code with hooks, where it meets NumPy and libraries.

Each statement is compiled in two forms, and a constant chooses between them as it runs::

    if STATEMENT.real and -STATEMENT:
        STATEMENT.holder(table)["x"] = STATEMENT.call(f)(STATEMENT.binary(ADD, a, b))
    else:
        table["x"] = f(a + b)

A statement that only ever meets Python's objects and small arrays soon takes the second form, at
Python's own speed. Every node keeps its place in the source, and no name is added.
"""

import ast
import functools
import itertools
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any, TypeVar

from clarion._native.drop_in import OPERATORS, Guarded

_Node = TypeVar("_Node", bound=ast.AST)
_Tree = ast.Module | ast.Interactive | ast.Expression

# An AST can hold only literals, so a string stands in for each statement's constant.
_PLACEHOLDER = "\0clarion statement "

_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.Lt: "lt",
    ast.LtE: "le", ast.Eq: "eq", ast.NotEq: "ne", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_SIMPLE = (ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Assert, ast.Raise)
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# The expressions in compound statements and inner scopes. Each chooses its own form.
_HEADERS: dict[type, tuple[str, ...]] = {
    ast.If: ("test",), ast.While: ("test",), ast.AsyncFor: ("iter",), ast.Match: ("subject",),
    ast.withitem: ("context_expr",), ast.comprehension: ("iter", "ifs"), ast.ListComp: ("elt",),
    ast.match_case: ("guard",), ast.SetComp: ("elt",), ast.GeneratorExp: ("elt",),
    ast.DictComp: ("key", "value"),
}  # fmt: skip
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Fields that are not rewritten. Annotations are among them, since they may be turned back into
# text.
_LEFT_ALONE = frozenset(["annotation", "returns", "type_params", "ctx", "op", "ops"])


class Source:
    """A module's code without hooks, which is compiled only if a compiler asks for it."""

    def __init__(self, compile_original: Callable[[], CodeType]) -> None:
        self._compile = compile_original

    @functools.cached_property
    def original(self) -> CodeType:
        return self._compile()


def compile_with_hooks(tree: _Tree, compiler: Callable[[Any], CodeType]) -> CodeType:
    """Compile a tree with hooks, without changing it. ``compiler`` turns a tree into code."""
    return with_statements(with_placeholders(tree, compiler), Source(lambda: compiler(tree)))


def with_placeholders(tree: _Tree, compiler: Callable[[Any], CodeType]) -> CodeType:
    """Compile a tree to code that can be stored. :func:`with_statements` makes it ready to run."""
    try:
        return compiler(_Rewriter().visit(tree))
    except RecursionError:
        # An expression has hundreds of terms. Proxies still work in code that has no hooks.
        return compiler(tree)


def with_statements(code: CodeType, source: Source) -> CodeType:
    """Return the code with a new statement object in place of each placeholder."""

    def replaced(value: Any) -> Any:
        if isinstance(value, CodeType):
            return with_statements(value, source)
        if isinstance(value, str) and value.startswith(_PLACEHOLDER):
            return Guarded(source, *map(int, value.split()[-2:]))
        return value

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)


def _changed(node: _Node, **fields: Any) -> _Node:
    new = type(node).__new__(type(node))
    vars(new).update(vars(node), **fields)
    return new


def _mapped(node: _Node, convert: Callable[[Any], Any], names: Any = None) -> _Node:
    """Return a node with its children converted, or the same object if none of them changes."""
    fields = {}
    for name in names or node._fields:
        old = None if name in _LEFT_ALONE else getattr(node, name, None)
        if isinstance(old, ast.AST):
            if (new := convert(old)) is not old:
                fields[name] = new
        elif type(old) is list:
            items = [convert(each) if isinstance(each, ast.AST) else each for each in old]
            if items != old:
                fields[name] = items
    return _changed(node, **fields) if fields else node


def _place(node: Any) -> dict[str, Any]:
    return {name: getattr(node, name, None) for name in ast.expr._attributes}


def _ends_early(node: ast.AST) -> bool:
    if isinstance(node, ast.Break | ast.Return):
        return True
    children = (
        x for x in ast.iter_child_nodes(node) if not isinstance(x, (ast.expr, *_DEFINITIONS))
    )
    return any(map(_ends_early, children))


def _calls(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) for each in ast.walk(node))


class _Either(ast.IfExp):
    """An expression that already has its two forms."""


class _Rewriter:
    """Gives each statement its two forms."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._function = ""

    def visit(self, node: Any) -> Any:
        if type(node) is ast.Name or type(node) is ast.Constant:
            return node
        outer = self._function
        self._function = node.name if isinstance(node, _DEFINITIONS) else outer
        node, self._function = _mapped(node, self.visit), outer
        if isinstance(node, _SIMPLE):
            hooks = _Hooks(next(self._numbers), (0, 0))
            if (hooked := hooks.statement(node, outer)) is node:
                return node
            return ast.If(hooks.choice(node), [hooked], [node], **_place(node))
        if type(node) in _HEADERS:
            return _mapped(node, self._either, _HEADERS[type(node)])
        if isinstance(node, ast.For):
            if _ends_early(node):
                return _changed(node, iter=self._either(node.iter))
            lines = node.lineno, node.body[-1].end_lineno or node.lineno
            return _changed(node, iter=self._either(node.iter, "loop", lines))
        if isinstance(node, ast.BoolOp | ast.IfExp):
            # A call that is seldom reached needs its own choice, so that it still has hooks then.
            return _mapped(node, lambda each: self._either(each) if _calls(each) else each)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "type":
            # `type(x)` always needs its hook. Its own choice keeps the rest of the statement fast.
            return self._either(node)
        if isinstance(node, ast.Lambda):
            return _changed(node, body=self._either(node.body, "returned"))
        if isinstance(node, _DEFINITIONS):
            return _mapped(node, lambda each: self._either(each, "call"), ["decorator_list"])
        return node

    def _either(self, node: ast.expr, outer: str = "", lines: tuple[int, int] = (0, 0)) -> ast.expr:
        hooks = _Hooks(next(self._numbers), lines)
        hooked = hooks.expression(node)
        hooked = hooks.hook(outer, node, hooked) if outer else hooked
        if hooked is node:
            return node
        return _Either(hooks.choice(node), hooked, node, **_place(node))


class _Hooks:
    """Builds the form with hooks of one statement."""

    def __init__(self, number: int, loop_lines: tuple[int, int]) -> None:
        self._placeholder = f"{_PLACEHOLDER}{number} {loop_lines[0]} {loop_lines[1]}"

    def choice(self, node: ast.AST) -> ast.expr:
        place = _place(node)
        statement = ast.Constant(self._placeholder, **place)
        start = place | {"end_lineno": place["lineno"], "end_col_offset": place["col_offset"]}
        is_watched = ast.Attribute(statement, "real", ast.Load(), **start)
        return ast.BoolOp(
            ast.And(), [is_watched, ast.UnaryOp(ast.USub(), statement, **place)], **place
        )

    def hook(self, name: str, node: ast.AST, *arguments: ast.expr) -> ast.expr:
        place = _place(node)
        # Give the attribute no extent, since the compiler puts a method call on its last line.
        start = place | {"end_lineno": place["lineno"], "end_col_offset": place["col_offset"]}
        method = ast.Attribute(ast.Constant(self._placeholder, **start), name, ast.Load(), **start)
        return ast.Call(method, list(arguments), [], **place)

    def _binary(self, name: str, node: ast.AST, left: ast.expr, right: ast.expr) -> ast.expr:
        which = ast.Constant(OPERATORS.index(name), **_place(node))
        return self.hook("binary", node, which, left, right)

    def statement(self, node: ast.stmt, function: str) -> ast.stmt:
        node = _mapped(node, self.expression)
        if isinstance(node, ast.Return) and not isinstance(node.value, ast.Constant | None):
            hook = "exported" if function == "__array__" else "returned"
            return _changed(node, value=self.hook(hook, node.value, node.value))
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            name = "i" + _OPERATORS[type(node.op)].rstrip("_")
            value = self._binary(name, node, _changed(node.target, ctx=ast.Load()), node.value)
            return ast.Assign([node.target], value, **_place(node))
        return node

    def expression(self, node: Any) -> Any:
        if (
            type(node) is ast.Name
            or type(node) is ast.Constant
            or isinstance(node, (_Either, *_SCOPES))
        ):
            return node
        node = _mapped(node, self.expression)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.BinOp) and not _are_literals(node.left, node.right):
            return self._binary(_OPERATORS[type(node.op)], node, node.left, node.right)
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            return self._comparison(node)
        is_store = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_store or (isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Del)):
            return _changed(node, value=self.hook("holder", node.value, node.value))
        return node

    def _call(self, node: ast.Call) -> ast.expr:
        callee, start = node.func, {}
        if isinstance(callee, ast.Attribute) and callee.end_lineno != node.lineno:
            # In a chain of calls, a traceback names the line of the method.
            column = max((callee.end_col_offset or 0) - len(callee.attr), 0)
            start = {"lineno": callee.end_lineno, "col_offset": column}
        return _changed(node, func=self.hook("call", callee, callee), **start)

    def _comparison(self, node: ast.Compare) -> ast.expr:
        (relation,), left, (right,) = node.ops, node.left, node.comparators
        if type(relation) in _OPERATORS:
            return self._binary(_OPERATORS[type(relation)], node, left, right)
        if isinstance(relation, ast.In | ast.NotIn) or isinstance(right, ast.Constant):
            return node
        same = self.hook("same", node, left, right)
        return (
            same if isinstance(relation, ast.Is) else ast.UnaryOp(ast.Not(), same, **_place(node))
        )


def _are_literals(*nodes: ast.expr) -> bool:
    return all(isinstance(each, ast.Constant) for each in nodes)
