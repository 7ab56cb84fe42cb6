"""OpenCL C for values of the scalar IR, as scalars or as vectors."""

import math
from collections.abc import Callable, Iterable, Sequence

from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.ir import Value, required
from clarion._compiler.templates import Templates
from clarion._core import dtypes
from clarion._core.dtypes import BOOL, FLOAT32, INT32, INT64, DType

_HELPERS = Templates(__package__, "helpers.cl")

# Built-in functions that a section of helpers.cl replaces, for one type.
_REPLACED = {
    ("exp", "float8"): "inline_exp",
    ("sin", "float8"): "by_magnitude",
    ("cos", "float8"): "by_magnitude",
    ("tan", "float8"): "by_magnitude",
    ("pow", "double8"): "by_halves",
    ("fmod", "double8"): "by_halves",
}
_COMPARISONS = ("<", "<=", "==", "!=")
_LOGIC = {"&": "both", "|": "either", "^": "differ"}
_MAY_OVERFLOW = ("+", "-", "*", "<<")


def _helper(value: Value, width: int) -> str | None:
    """The section of ``helpers.cl`` that serves a value, if any does."""
    if value.op == "convert" and value.dtype is FLOAT32 and value.args[0].dtype is INT64:
        return "of_long"
    if value.op != "call":
        return None
    if value.detail in _HELPERS:
        return str(value.detail)
    type_name = c_type(value.dtype, width)
    otherwise = "whole_with_avx512" if type_name == "double8" else None
    return _REPLACED.get((value.detail, type_name), otherwise)


def _helper_fields(value: Value, width: int) -> dict[str, str]:
    type_name, names = c_type(value.dtype, width), "xyz"[: len(value.args)]
    if value.op == "convert":
        plain = "(float)(x)" if width == 1 else f"CONVERT({type_name}, x)"
        return {"name": f"{type_name}_of_long", "type": type_name, "plain": plain}
    lists = {"parameters": type_name + " {}", "whole": "{}", "lower": "{}.lo", "upper": "{}.hi"}
    return {
        "name": f"{value.detail}_{type_name}",
        "function": value.detail,
        "type": type_name,
        "any": "ANY" if width > 1 else "",
        **{field: ", ".join(map(form.format, names)) for field, form in lists.items()},
    }


def _is_scalar_logic(value: Value, width: int) -> bool:
    return width == 1 and value.dtype is BOOL and value.op in _LOGIC


def helper_definitions(values: Iterable[Value], width: int) -> list[str]:
    definitions = {}
    for value in values:
        if _is_scalar_logic(value, width):
            definitions["logic"] = _HELPERS.fill("once", name="logic", body=_HELPERS.fill("logic"))
        elif value.op == "formula":
            name = value.detail.for_width(width)
            definitions[name] = _HELPERS.fill("once", name=name, body=name.definition)
        elif section := _helper(value, width):
            fields = _helper_fields(value, width)
            body = _HELPERS.fill(section, **fields)
            definitions[fields["name"]] = _HELPERS.fill("once", name=fields["name"], body=body)
    return list(definitions.values())


class Scope:
    """A block of C code, and the name that each value has in it."""

    def __init__(self, width: int, names: dict[Value, str] | None = None) -> None:
        self.width = width
        self.names = dict(names or {})
        self.lines: list[str] = []

    def child(self) -> "Scope":
        return Scope(self.width, self.names)

    def take(self) -> list[str]:
        """Hand over the lines written so far. Their names stay known."""
        lines, self.lines = self.lines, []
        return lines

    def type_of(self, value: Value) -> str:
        return c_type(value.dtype, self.width)

    def missing(self, values: Iterable[Value]) -> list[Value]:
        return required(values, self.names)

    def let(self, value: Value, expression: str) -> None:
        self.names[value] = f"v{value.number}"
        self.lines.append(f"const {self.type_of(value)} v{value.number} = {expression};")

    def compute(self, values: Sequence[Value]) -> list[str]:
        """Return the values' names, computing what is new. Loads must have been named."""
        for value in self.missing(values):
            if value.op == "constant":
                self.names[value] = f"({self.type_of(value)})({self._literal(value)})"
            elif value.op == "param":
                self.names[value] = f"({self.type_of(value)})(args.{value.detail})"
            elif value.op == "variable":
                self.names[value] = value.detail
            else:
                self.let(value, self._expression(value, *(self.names[arg] for arg in value.args)))
        return [self.names[value] for value in values]

    def assign(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """Set all of the variables at once, to values that may depend on them."""
        inner = self.child()
        names = inner.compute(values)
        inner.lines += [f"{each.detail} = {name};" for each, name in zip(variables, names)]
        self.lines += ["{", *(f"    {line}" for line in inner.lines), "}"]

    def _literal(self, value: Value) -> str:
        number, kind = value.detail, value.dtype.kind
        if kind == "b":
            return str(int(number) if self.width == 1 else -int(number))
        if kind == "f":
            if not math.isfinite(number):
                return {math.inf: "INFINITY", -math.inf: "-INFINITY"}.get(number, "NAN")
            return repr(number) + ("f" if value.dtype.itemsize == 4 else "")
        suffix = ("U" if kind == "u" else "") + ("L" if value.dtype.itemsize == 8 else "")
        # The most negative number has no literal of its own.
        text = f"{number + 1}{suffix} - 1" if number < -1 else f"{number}{suffix}"
        return f"({c_type(value.dtype)})({text})"

    def _expression(self, value: Value, *args: str) -> str:
        op, dtype, name = value.op, value.dtype, self.type_of(value)
        source = value.args[0].dtype
        if op == "call":
            suffix = f"_{name}" if _helper(value, self.width) else ""
            return f"{value.detail}{suffix}({', '.join(args)})"
        if op == "formula":
            return self._lane_by_lane(value, args)
        if op == "gather":
            places = [f"({args[0]}).s{n}" for n in range(self.width)] if self.width > 1 else args
            return f"({name})({', '.join(f'a{value.detail}[{x}]' for x in places)})"
        if op == "select":
            lanes = INT32 if dtype is BOOL else dtypes.signed(dtype)
            return f"{self._mask(args[0], INT32, lanes)} ? {args[1]} : {args[2]}"
        if op == "convert" and _helper(value, self.width):
            return f"{name}_of_long({args[0]})"
        if op == "convert":
            return self._converter(dtype)(f"{args[0]} & 1" if source is BOOL else args[0])
        if op == "reinterpret":
            return f"as_{name}({args[0]})"
        if op == "negate":
            return f"-{args[0]}"
        if op == "invert":
            return f"{'!' if dtype is BOOL else '~'}{args[0]}"
        if _is_scalar_logic(value, self.width):
            return f"{_LOGIC[op]}({args[0]}, {args[1]})"
        if op in _COMPARISONS:
            assert source is not BOOL, "the number that stands for true depends on the width"
            return self._mask(f"{args[0]} {op} {args[1]}", dtypes.signed(source), INT32)
        if op in _MAY_OVERFLOW and dtype.kind in "iu":
            # Signed overflow is undefined, and narrow scalars are promoted to signed int.
            promoted = self.width == 1 and dtype.itemsize < 4
            wrapping = self._converter(dtypes.UINT32 if promoted else dtypes.unsigned(dtype), True)
            return self._converter(dtype, True)(f"{wrapping(args[0])} {op} {wrapping(args[1])}")
        return f"{args[0]} {op} {args[1]}"

    def _lane_by_lane(self, value: Value, args: Sequence[str]) -> str:
        """A user's expression means what it does for scalars, where true is 1."""
        if self.width == 1:
            return f"{value.detail}({', '.join(args)})"
        if (wide := value.detail.for_width(self.width)) is not value.detail:
            return f"{wide.of_vectors}({', '.join(args)})"
        signs = ["-" * (each.dtype is BOOL) for each in (*value.args, value)]
        lanes = [
            f"{value.detail}({', '.join(f'{sign}({x}).s{lane}' for sign, x in zip(signs, args))})"
            for lane in range(self.width)
        ]
        return f"{signs[-1]}({self.type_of(value)})({', '.join(lanes)})"

    def _converter(self, dtype: DType, same_bits: bool = False) -> Callable[[str], str]:
        name = c_type(dtype, self.width)
        if self.width == 1:
            return lambda text: f"({name})({text})"
        return lambda text: f"as_{name}({text})" if same_bits else f"CONVERT({name}, {text})"

    def _mask(self, text: str, have: DType, want: DType) -> str:
        """A vector's mask must have lanes as wide as those that it selects."""
        return text if self.width == 1 or have is want else self._converter(want)(text)
