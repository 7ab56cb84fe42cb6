"""Finding a frame's callee and arguments in its bytecode, which differs in each version."""

import sys
import types
import weakref

import pytest

from clarion._core.calls import UNKNOWN, Call


def spy(*arguments, **keywords):
    call = Call(sys._getframe(1))
    return call.callee(), call.arguments(), call.keywords()


class Holder:
    __slots__ = ("slot",)
    static = staticmethod(spy)

    @property
    def computed(self):
        return spy


CALLS = {
    "spy(x, 2)": (spy, ("x", 2), {}),
    "f(x, y, k=y)": (spy, ("x", "y"), {"k": "y"}),
    "space.inner.f(1.5, k=x, m=None)": (spy, (1.5,), {"k": "x", "m": None}),
    "holder.slot(x)": (spy, ("x",), {}),
    "holder.static(x)": (spy, ("x",), {}),
    "table['f'](x)": (spy, ("x",), {}),
    "row[-1](row[0])": (spy, (7,), {}),
    "f(len(x), y, x + y)": (spy, (UNKNOWN, "y", UNKNOWN), {}),
    "f(x if y else y, y and x, 0 < len(x) < 2, x)": (spy, (UNKNOWN, UNKNOWN, UNKNOWN, "x"), {}),
    "f([n for n in row if n], {1: x}, f'{x}', x[1:], y)": (spy, (*[UNKNOWN] * 4, "y"), {}),
    "f(z := x, lambda: 0, y)": (spy, ("x", UNKNOWN, "y"), {}),
    "f(*row)": (spy, (7, spy), {}),
    "f(x, **table)": (spy, ("x",), {"f": spy}),
    "f(x, *row, k=1, **table)": (spy, None, None),
    "[f(n, y) for n in row][0]": (spy, (7, "y"), {}),
    "holder.computed(x)": (UNKNOWN, ("x",), {}),
    "(f if x else spy)(x, x, x, x, x)": (UNKNOWN, ("x",) * 5, {}),
    "getattr(holder, 'slot')(x)": (spy, ("x",), {}),
    "table.get('f')(x)": (UNKNOWN, ("x",), {}),
    "next(iter(map(f, row)))": (next, (UNKNOWN,), {}),
}
PLACES = [
    "result = {0}",
    "def run(f=f, x=x, y=y, row=row):\n return {0}\nresult = [run() for _ in range(99)][-1]",
    "def run(x=x):\n try: 1 / 0\n except Exception: return (lambda: {0})()\nresult = run()",
    "def run():\n for _ in row:\n  with memoryview(b''): yield {0}\nresult = list(run())[-1]",
]


@pytest.mark.parametrize("text", CALLS)
def test_a_call_is_found_wherever_it_is_written(text):
    holder = Holder()
    holder.slot = spy
    space = types.ModuleType("space")
    space.inner = types.SimpleNamespace(f=spy)
    for place in PLACES:
        names = {"spy": spy, "f": spy, "x": "x", "y": "y", "table": {"f": spy}, "row": [7, spy]}
        exec(place.format(text), names := names | {"holder": holder, "space": space})
        assert names["result"] == CALLS[text], place


def test_an_operator_is_no_call():
    kind = type("Kind", (), {"__neg__": spy})
    assert -kind() == (None, None, None)


def test_a_variable_that_was_looked_up_is_not_kept_alive():
    def run():
        thing = type("Thing", (), {})()
        reference = weakref.ref(thing)
        is_found = spy(thing)[1][0] is thing
        del thing
        return is_found, reference()

    assert run() == (True, None)


def test_the_programs_own_locals_are_left_alone():
    def run(x):
        variables = locals()
        spy(x)
        return variables["x"]

    assert run(3) == 3
