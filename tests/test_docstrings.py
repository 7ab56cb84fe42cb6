"""What ``help()`` and an editor show for each public name is complete and true."""

import ast
import doctest
import functools
import inspect
import re
import subprocess
import sys
from types import FunctionType

import jedi
import numpy as np
import pytest
from support import ROOT
from test_public_names import NOT_CONSTRUCTED, OF_NUMPY, members_of, modules, own_names

import clarion as xp
from clarion import scipy
from clarion._numpy import ndarray as array_module
from clarion._numpy import notes
from clarion.scipy import _notes as scipy_notes

pytestmark = pytest.mark.any_schedule

OF_SCIPY = (scipy.ndimage, scipy.signal, scipy.sparse, scipy.sparse.linalg, scipy.special)

ADDED = {
    f"{module.__name__}.{name}": value
    for module in modules()
    for name, value in sorted(own_names(module).items())
    if callable(value)
}


def added_members(value):
    if not inspect.isclass(value):
        return {}
    names = members_of(value) | ({"__call__"} & vars(value).keys())
    return {name: getattr(value, name, None) for name in sorted(names)}


def section(value, heading):
    found = re.search(rf"^{heading}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", doc(value), re.M | re.S)
    return found[1] if found else ""


def doc(value):
    return inspect.cleandoc(value.__doc__ or "")


def listed(value, heading):
    """The names that a section describes."""
    lines = re.findall(r"^([*\w][*\w, ]*?)(?: : .*)?\n    \S", section(value, heading), re.M)
    return [name.lstrip("*") for line in lines for name in line.split(", ")]


def check_call(function, name):
    signature = inspect.signature(function)
    assert listed(function, "Parameters") == [x for x in signature.parameters if x != "self"], name
    if not inspect.isclass(function):
        has_result = signature.return_annotation not in (None, "None")
        assert bool(section(function, "Returns")) == has_result, name


@pytest.mark.parametrize("name", ADDED)
def test_an_added_name_has_its_parameters_its_result_and_an_example(name):
    value = ADDED[name]
    assert ">>> " in section(value, "Examples")
    if not inspect.isclass(value):
        return check_call(value, name)
    attributes = listed(value, "Attributes")
    if not (issubclass(value, Exception) or value.__name__ in NOT_CONSTRUCTED):
        check_call(value, name)
        attributes += listed(value, "Parameters")
    for key, member in added_members(value).items():
        if inspect.isroutine(member) and not isinstance(member, functools.cached_property):
            check_call(member, key)
            examples = section(value, "Examples") + section(member, "Examples")
            assert key == "__call__" or f"{key}(" in examples, key
        elif isinstance(member, property | functools.cached_property):
            assert doc(member), key
        else:
            assert key in attributes
    return None


def with_examples():
    found = {"clarion": xp, "clarion.asarray": xp.asarray, **ADDED}
    for name, value in ADDED.items():
        for key, member in added_members(value).items():
            if inspect.isroutine(member) or isinstance(member, property):
                found[f"{name}.{key}"] = member
    return [
        # Dask's start worker processes.
        pytest.param(value, id=name, marks=[pytest.mark.long] * name.startswith("clarion.dask"))
        for name, value in found.items()
        if ">>> " in doc(value)
    ]


@pytest.mark.parametrize("value", with_examples())
def test_example(value, fresh, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLARION_FALLBACK", "warn")
    example = doctest.DocTestParser().get_doctest(doc(value), {"np": np, "xp": xp}, "", None, 0)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(example, out=report.append)
    assert attempted and not failed, "".join(report)


def functions(module):
    found = {name: getattr(module, name) for name in module.__all__ if name[0] != "_"}
    return {name: x for name, x in found.items() if isinstance(x, FunctionType)}


def test_numpys_and_scipys_names_say_what_they_do_and_where_they_run():
    found = [x for module in OF_SCIPY for x in functions(module).values()]
    for module, theirs in OF_NUMPY.items():
        found += [x for name, x in functions(module).items() if hasattr(theirs, name)]
    found += [xp.Array.sum, xp.Array.take, xp.random.Generator.gamma, xp.random.RandomState.rand]
    for function in found:
        assert doc(function).partition("Notes\n")[0].strip(), function
        assert re.search(r"\b(device|host|Downloads)\b", section(function, "Notes")), function
        assert "Runs on the host" not in doc(function), function


def test_names_on_the_host_say_so_before_the_librarys_own_text():
    generator = xp.random.Generator.zipf, np.random.Generator.zipf
    for ours, theirs in ((xp.linalg.eig, np.linalg.eig), (xp.isnat, np.isnat), generator):
        assert doc(ours).startswith("Runs on the host, in NumPy")
        assert ours.__doc__.endswith(theirs.__doc__)
    assert doc(scipy.special.zeta).startswith("Runs on the host, in SciPy")
    assert "host" not in doc(np.linalg.eig)


def test_every_note_reaches_its_function():
    tables = (xp, notes.PLACES), (xp, notes.DIFFERENCES), (scipy, scipy_notes.DIFFERENCES)
    for module, table in tables:
        for name, texts in table.items():
            shown = section(functools.reduce(getattr, name.split("."), module), "Notes")
            assert all(text in shown for text in texts), name


def test_the_import_survives_without_docstrings():
    subprocess.run([sys.executable, "-OO", "-c", "import clarion.scipy"], check=True)


def array_methods():
    found = {name: x for name, x in vars(xp.Array).items() if name[0] != "_"}
    return {name: x for name, x in found.items() if isinstance(x, FunctionType)}


def test_everything_that_the_array_declares_is_supplied():
    tree = ast.parse(inspect.getsource(array_module))
    (kind,) = (each for each in tree.body if isinstance(each, ast.ClassDef))
    members = [each for each in kind.body if isinstance(each, ast.FunctionDef)]
    bodiless = {x.name for x in members if all(isinstance(line, ast.Expr) for line in x.body)}
    assert bodiless == {name for name in array_module.added if name[0] != "_"}
    (block,) = (each for each in kind.body if isinstance(each, ast.If))
    special = {each.name for each in block.body if isinstance(each, ast.FunctionDef)}
    special |= {x.id for x in ast.walk(block) if type(x) is ast.Name and type(x.ctx) is ast.Store}
    assert special <= {*vars(xp.Array), *vars(xp.Array.__base__)}


def test_the_arrays_methods_have_the_parameters_and_defaults_that_they_declare(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("CLARION_FALLBACK", "silent")
    given = {
        "axis1": 0, "axis2": 1, "b": [1, 2], "choices": [5, 6], "condition": [True], "v": 1,
        "device": xp.get_device(), "dtype": "int64", "file": tmp_path / "file", "indices": [0],
        "kth": 0, "repeats": 2, "val": 3, "value": 3, "values": [3],
    }  # fmt: skip
    needs_more = {"as_integer_ratio", "bit_count", "is_integer", "item", "map", "to_pyopencl"}

    def outcome(name, /, *arguments, **options):
        array = xp.asarray([0, 1] if name == "searchsorted" else [[1, 0], [0, 1]])
        return repr((getattr(array, name)(*arguments, **options), array))

    for name in sorted(array_methods().keys() - needs_more):
        _, *declared = inspect.signature(getattr(xp.Array, name)).parameters.values()
        needed = [4] * (name in ("reshape", "resize"))
        needed += [
            given[x.name] for x in declared if x.default is x.empty and x.kind != x.VAR_POSITIONAL
        ]
        optional = [x for x in declared if x.default is not x.empty]
        expected = outcome(name, *needed)
        for each in optional:
            assert outcome(name, *needed, **{each.name: each.default}) == expected, (name, each)
        defaults = [x.default for x in optional if x.kind != x.KEYWORD_ONLY]
        assert outcome(name, *needed, *defaults) == expected, name


def test_editors_see_the_true_parameters():
    """Jedi, which reads the source as editors do, against the objects themselves."""
    found = {f"clarion.Array.{name}": x for name, x in array_methods().items()}
    for module in (*modules(), *OF_SCIPY):
        found |= {f"{module.__name__}.{name}": x for name, x in functions(module).items()}
    # In this process, pytest's import hook would make Jedi look at the objects themselves.
    environment = jedi.create_environment(sys.executable, safe=False)
    project, wrong = jedi.Project(ROOT / "src"), []
    # Editors show `axis` of `vecdot`, but not its options as a ufunc, which go to the host.
    # `where` has overloads, and `isdtype` is NumPy's own.
    for name in found.keys() - {"clarion.vecdot", "clarion.where", "clarion.isdtype"}:
        # One script for all would meet Jedi's limit on inferences.
        text = f"import clarion.dask, clarion.scipy\n{name}()"
        script = jedi.Script(text, project=project, environment=environment)
        parameters = inspect.signature(found[name]).parameters.values()
        # Jedi drops a `*args` that the function passes on.
        wanted = [
            (x.name, x.kind, x.default is not x.empty)
            for x in parameters
            if x.kind != x.VAR_POSITIONAL
        ]
        shown = [
            [
                (x.name, x.kind, "=" in x.to_string())
                for x in each.params
                if x.kind != x.kind.VAR_POSITIONAL
            ]
            for each in script.get_signatures(2, len(name) + 1)
            if each.module_path is not None
        ]
        if wanted not in shown:
            wrong.append(name)
    assert not wrong, sorted(wrong)
