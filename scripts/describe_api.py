"""Write the public modules as stubs in build/api, from which the site's API reference is made.

Importing Clarion adds methods, signatures and parts of docstrings. A generator that reads the
source would miss those, and the stubs have them as ``help()`` shows them.
"""

import importlib
import inspect
import pkgutil
import re
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

STUBS = Path(__file__).resolve().parent.parent / "build" / "api"
ROLE = re.compile(r":(?:attr|class|data|exc|func|meth|mod):`~?([\w.]+)`")
CHOICES = re.compile(r"^(\w[\w, ]* : )\{(.*)\}", re.MULTILINE)
SESSION = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def public_modules(name: str = "clarion") -> Iterator[ModuleType]:
    yield (module := importlib.import_module(name))
    for each in pkgutil.iter_modules(vars(module).get("__path__", [])):
        if not each.name.startswith("_"):
            yield from public_modules(f"{name}.{each.name}")


def members_of(value: Any) -> dict[str, Any]:
    """The public names of a module or a class, without what it takes from other libraries."""
    if isinstance(value, ModuleType):
        named = {name: getattr(value, name) for name in value.__all__}
        return {x: each for x, each in named.items() if is_ours(each) and not x.startswith("_")}
    bases = filter(is_ours, reversed(value.__mro__)) if isinstance(value, type) else ()
    named = {name: each for base in bases for name, each in vars(base).items()}
    return {x: getattr(value, x) for x in sorted(named) if not x.startswith("_")}


def is_ours(value: Any) -> bool:
    return not isinstance(value, ModuleType) and (
        getattr(value, "__module__", "").startswith("clarion")
    )


def paths_in(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, ModuleType) or is_described(value):
        yield path
        for name, member in members_of(value).items():
            yield from paths_in(f"{path}.{name}", member)


def is_described(value: Any) -> bool:
    """The fields of a class are left to the section of attributes in its docstring."""
    return callable(value) or is_ours(value) or (is_property(value) and bool(value.__doc__))


def is_property(value: Any) -> bool:
    return isinstance(value, property) or inspect.isgetsetdescriptor(value)


def docstring_of(path: str, value: Any, known: set[str]) -> str:
    """As Markdown: roles become links, and sessions outside the examples become code."""

    def link(role: re.Match[str]) -> str:
        parts = path.split(".")
        targets = (".".join([*parts[:depth], role[1]]) for depth in range(len(parts), -1, -1))
        return next((f"[`{role[1]}`][{x}]" for x in targets if x in known), f"`{role[1]}`")

    # The generator would take the first choice in braces for the default.
    text = CHOICES.sub(r"\1\2", inspect.getdoc(value) or "")
    text, *examples = ROLE.sub(link, text).partition("\nExamples\n---")
    return repr(SESSION.sub(r"```pycon\n\g<0>\n```", text) + "".join(examples))


class Shown(str):
    """A default value as a stub can write it."""

    __repr__ = str.__str__


def parameters_of(value: Any) -> str:
    def shown(default: Any) -> Any:
        if default is inspect.Parameter.empty:
            return default
        text = getattr(default, "__name__", repr(default))
        return Shown("..." if "<" in text else text)

    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return "(*args, **kwargs)"
    plain = [x.replace(annotation=x.empty, default=shown(x.default)) for x in parameters]
    return str(inspect.Signature(plain))


def stub_of(path: str, value: Any, known: set[str]) -> str:
    name, body = path.rpartition(".")[2], [docstring_of(path, value, known)]
    # Users get the other classes from functions, and their constructors are private.
    if isinstance(value, type) and "\nParameters\n---" in (inspect.getdoc(value) or ""):
        body.append(f"def __init__(self, {parameters_of(value)[1:]}: ...")
    for member_name, member in members_of(value).items():
        if is_described(member):
            body.append(stub_of(f"{path}.{member_name}", member, known))
    if isinstance(value, ModuleType):
        return "\n".join(body)
    if not callable(value):
        return f"{name} = ...\n{body[0]}"
    head = f"class {name}:" if isinstance(value, type) else f"def {name}{parameters_of(value)}:"
    return head + textwrap.indent("\n".join(["", *body]), "    ")


def write_stubs() -> list[str]:
    """Return the names of the modules."""
    shutil.rmtree(STUBS, ignore_errors=True)
    modules = {module.__name__: module for module in public_modules()}
    known = {path for name, module in modules.items() for path in paths_in(name, module)}
    for name, module in modules.items():
        folder = STUBS.joinpath(*name.split("."))
        folder.mkdir(parents=True)
        (folder / "__init__.py").write_text(stub_of(name, module, known), encoding="utf-8")
    return list(modules)
