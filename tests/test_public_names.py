"""What a user can reach is NumPy's, or is in the manual. Whatever is there must keep working."""

import importlib
import inspect
import pickle
import pkgutil
import re
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np
import pytest
import typer
from support import ROOT

import clarion as xp
from clarion._cli import pytest_plugin
from clarion._cli.app import app

pytestmark = pytest.mark.any_schedule

PAGE = (ROOT / "docs/reference.md").read_text()
OF_NUMPY = {xp: np, xp.linalg: np.linalg, xp.fft: np.fft, xp.random: np.random}
# Programs get their instances from Clarion. Their constructors are not public.
NOT_CONSTRUCTED = {
    "Array", "BlockInfo", "Buffer", "Client", "ClientUsage", "Counters", "Device",
    "ElementwiseFunction", "Finding", "Kernel", "Leak", "MemoryStats", "Profile", "Report",
    "Severity", "Snapshot", "Unchecked",
}  # fmt: skip
# NumPy takes these too, though its signatures do not say so.
UNSIGNED = {"arange": {"start"}, "pad": {"constant_values"}}


def public(names):
    return {name for name in names if name[0].isalpha()}


def modules():
    found = public(each.name for each in pkgutil.iter_modules(xp.__path__))
    return [xp, *(importlib.import_module(f"clarion.{name}") for name in sorted(found))]


def table(heading):
    """For each name in the first column of a section, the names in the second."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", section, re.MULTILINE)
    spans = [[re.findall(r"`(.*?)`", cell) for cell in row] for row in rows]
    return {name: set(members) for names, members in spans for name in names}


def written(name, value):
    """With its parameters, if it is called."""
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if not callable(value) or is_error or name in NOT_CONSTRUCTED:
        return name
    bare = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    return name + re.sub(r"<class '(\w+)'>", r"\1", str(inspect.Signature(bare)))


def members_of(kind):
    """Apart from those that it has from Python, NumPy or Dask, or in order to stand for theirs."""
    bases = [base for base in kind.__mro__ if not base.__module__.startswith("clarion")]
    bases += [np.ndarray] * (kind is xp.Array) + [*kind.__bases__] * issubclass(kind, Exception)
    names = public([*dir(kind), *inspect.get_annotations(kind)])
    return names - {name for base in bases for name in dir(base)}


def own_names(module):
    theirs = OF_NUMPY.get(module)
    found = {name: getattr(module, name) for name in public(module.__all__)}
    return {
        name: value
        for name, value in found.items()
        if not (isinstance(value, ModuleType) or hasattr(theirs, name))
    }


def test_no_module_leaks_a_name():
    for module in modules():
        # NumPy's names are kept once they have been asked for, and so are submodules.
        names = public(vars(module)) - {*module.__all__, *dir(OF_NUMPY.get(module))}
        assert not names - {"dask", "scipy"}, module.__name__
        if module is not xp and hasattr(module, "__path__"):
            assert public(x.name for x in pkgutil.iter_modules(module.__path__)) <= {
                *module.__all__
            }


@pytest.mark.parametrize("suffix", ["ndimage", "signal", "sparse", "sparse.linalg", "special"])
def test_scipys_names_have_its_parameters(suffix):
    ours, theirs = (importlib.import_module(f"{x}.{suffix}") for x in ("clarion.scipy", "scipy"))
    assert public(vars(ours)) <= set(dir(theirs))
    for name in ours.__all__:
        pair = getattr(ours, name), getattr(theirs, name)
        assert pair[0].__doc__, name
        if isinstance(pair[1], FunctionType):
            own, wanted = (inspect.signature(each).parameters.values() for each in pair)
            # A later SciPy may have more, which go to the fallback.
            assert [(x.name, x.default) for x in own] == [(x.name, x.default) for x in wanted][
                : len(own)
            ]


def test_the_reference_has_every_name_member_and_parameter():
    for module in modules():
        found = {
            written(name, value): {
                written(member, getattr(value, member, None))
                for member in (members_of(value) if inspect.isclass(value) else ())
            }
            for name, value in own_names(module).items()
        }
        assert found == table(module.__name__)


def test_instances_have_nothing_more():
    program = xp.Program("kernel void k(global int *x) {}")
    buffer, device = xp.memory.allocate(4), xp.get_device()
    made = [xp.Stream(), xp.Event(), xp.LocalMemory(4), xp.profile(), xp.elementwise("x", "x")]
    for each in (*made, program.k, buffer, device, xp.counters(), xp.memory.snapshot()):
        assert public(dir(each)) == members_of(type(each))
    assert public(dir(program)) == members_of(xp.Program) | {"k"}
    assert public(dir(device.capabilities)) == table("Capabilities").keys()
    array, host = xp.empty(2), np.empty(2)
    for ours, theirs in ((array.flags, host.flags), (array.flat, host.flat), (xp.add, np.add)):
        assert public(dir(ours)) <= public(dir(theirs))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="signatures are missing")
def test_the_parameters_that_numpys_functions_lack():
    found, added = {}, table("Added parameters")
    for module, theirs in OF_NUMPY.items():
        for name in public(module.__all__) & set(dir(theirs)):
            ours, numpys = getattr(module, name), getattr(theirs, name)
            if not isinstance(ours, FunctionType) or isinstance(numpys, np.ufunc):
                continue
            own = inspect.signature(ours).parameters.values()
            named = {x.name for x in own if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)}
            named -= UNSIGNED.get(name, set())
            full_name = f"{module.__name__}.{name}".removeprefix("clarion.")
            # A later NumPy may have one of the added parameters too.
            shared = inspect.signature(numpys).parameters.keys() - added.get(full_name, set())
            if more := named - shared:
                found[full_name] = more
    assert found == added


def test_every_public_name_has_a_docstring():
    for module in modules():
        found = {name: getattr(module, name) for name in module.__all__}
        for name, value in list(found.items()):
            if inspect.isclass(value) and value.__module__.startswith("clarion"):
                members = inspect.getmembers_static(value)
                found |= {f"{name}.{key}": member for key, member in members if key[0] != "_"}
        kinds = (type, property, FunctionType)
        assert [name for name, x in found.items() if isinstance(x, kinds) and not x.__doc__] == []


def test_pickles_name_no_private_module():
    for each in (xp.counters(), xp.memory.snapshot(), xp.memory.Severity.LOW, xp.BuildError("no")):
        assert b"._" not in pickle.dumps(each)
    tricks = xp.lib.stride_tricks
    for function in (tricks.as_strided, tricks.sliding_window_view):
        assert pickle.loads(pickle.dumps(function)) is function


def test_commands_and_their_options():
    found = {
        f"clarion {name}": {flag for each in command.params for flag in each.opts if flag[0] == "-"}
        for name, command in typer.main.get_command(app).commands.items()
    }
    found["pytest"] = flags = set()
    group = SimpleNamespace(addoption=lambda flag, **_: flags.add(flag))
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda _: group))
    assert found == table("Commands")


def test_settings():
    source = (ROOT / "src/clarion/_core/settings.py").read_text()
    listed = re.findall(r"`(CLARION_\w+)`", (ROOT / "docs/settings.md").read_text())
    assert set(re.findall(r'"(CLARION_\w+)"', source)) == set(listed)
