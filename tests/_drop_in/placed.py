"""Running a program as `clarion run` does, in this process, beside plain Python."""

import contextlib
import io
import itertools
import sys
import textwrap
import traceback
import types
import warnings
from unittest import mock

import numpy as np

import clarion as xp
from clarion._drop_in import costs, imports, placement
from clarion._native.drop_in import Proxy, state_of

# "bought" is `auto` where the device always pays, so that its arrays really are there.
MODES = ["auto", "bought", "device"]
PRELUDE = """\
import numpy as np
def large(*shape, dtype=float):
    n = int(np.prod(shape or (20, 20)))
    return ((np.arange(n) * 7 % 11 + 1).astype(dtype)).reshape(shape or (20, 20))
def show(*values):
    for value in values:
        if isinstance(value, np.ndarray):
            print(type(value).__name__, value.dtype.str, value.shape, value.tolist())
        else:
            print(type(value).__name__, value)
"""


def is_proxy(value):
    return type(value) is Proxy


def is_on_device(value):
    return is_proxy(value) and state_of(value)[2] is not None


@contextlib.contextmanager
def placing(mode, large=64):
    """Small arrays count as large here, so that few kernels need compiling."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(placement, "LARGE", large))
        stack.enter_context(mock.patch.dict("os.environ", CLARION_FALLBACK="silent"))
        if mode == "bought":
            stack.enter_context(mock.patch.object(costs, "gain", lambda *_: 1e18))
        yield placement.start(is_forced=mode == "device")


def execute(code, **names):
    """What it prints, with its warnings and its traceback, and the names that it leaves."""
    module, output = types.ModuleType("program"), io.StringIO()
    vars(module).update(names, __file__=code.co_filename)
    with (
        warnings.catch_warnings(),
        contextlib.redirect_stdout(output),
        np.errstate(all="warn", under="ignore"),
        mock.patch.object(sys, "argv", ["program"]),
    ):
        sys.modules["program"] = module
        warnings.resetwarnings()
        warnings.showwarning = lambda text, kind, file, line, *_: (
            print(kind.__name__, text, line) if file == code.co_filename else None
        )
        try:
            exec(code, vars(module))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            print("Traceback", [(x.name, x.lineno, x.colno) for x in frames], repr(error))
        finally:
            del sys.modules["program"]
    return output.getvalue(), vars(module)


def compiled(source, with_hooks=True):
    source = PRELUDE + textwrap.dedent(source)
    if with_hooks:
        return imports.compile_source(source, "/program.py")
    return compile(source, "/program.py", "exec")


def _first_difference(got, wanted):
    pairs = itertools.zip_longest(got.splitlines(), wanted.splitlines())
    return next(f"got {x!r:.300}, and Python {y!r:.300}" for x, y in pairs if x != y)


def same_as_python(source, mode, *, fails=False, uses_device=True, **names):
    wanted, _ = execute(compiled(source, with_hooks=False), **names)
    assert wanted and ("Traceback" in wanted) == fails, wanted
    code = compiled(source)
    with placing(mode):
        # An operation is bought at its second run.
        for _ in range(3 if mode == "bought" else 1):
            before = xp.counters()
            got, left = execute(code, **names)
            assert got == wanted, _first_difference(got, wanted)
        launches = (xp.counters() - before).kernels_launched
    if mode == "auto":
        assert launches == 0
    elif uses_device:
        assert launches > 0
    return left
