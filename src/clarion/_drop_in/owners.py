"""Finding who a callable or a class belongs to, which decides whether it may be given proxies."""

import builtins
import os
import sys
import types
from typing import Any

from clarion._core import ownership
from clarion._native.drop_in import Owner

# Numba and TorchDynamo compile a function from its bytecode.
_PACKAGES = {
    "numpy": Owner.OF_NUMPY,
    "clarion": Owner.OF_CLARION,
    "numba": Owner.OF_COMPILER,
    "torch": Owner.OF_COMPILER,
}
_OWNERS = {"program": Owner.OF_PROGRAM, "python": Owner.OF_PYTHON, "library": Owner.OF_LIBRARY}
# These test types as other libraries do, and do not dispatch as NumPy's functions do.
_LIKE_LIBRARIES = ("numpy.testing", "numpy.ma")
_BUILT_IN = {x for each in (builtins, types) for x in vars(each).values() if isinstance(x, type)}


def _of_module(name: Any) -> Owner:
    if not isinstance(name, str) or name.startswith(_LIKE_LIBRARIES):
        return Owner.OF_LIBRARY
    package = name.partition(".")[0]
    if package in _PACKAGES:
        return _PACKAGES[package]
    path = getattr(sys.modules.get(name), "__file__", None)
    if path is None:
        owner = "python" if package in sys.stdlib_module_names else "library"
        owner = "program" if name == "__main__" else owner
    else:
        owner = ownership.owner_of(path)
        # The program's own compiled modules need real arrays as much as any library.
        owner = "library" if owner == "program" and not path.endswith(".py") else owner
    return _OWNERS[owner]


def of_class(kind: type) -> Owner:
    """Return a class's owner. A subclass of a library's class counts as that library's."""
    found = []
    for base in kind.__mro__:
        module = getattr(base, "__module__", None)
        # A compiled class that names no module, such as f2py's, claims to be in `builtins`.
        is_unnamed = module == "builtins" and base not in _BUILT_IN
        found.append(Owner.OF_LIBRARY if is_unnamed else _of_module(module))
    return next((owner for owner in found if owner > Owner.OF_PYTHON), found[0])


def of_builtin(function: Any) -> Owner:
    if function is setattr:
        return Owner.OF_LIBRARY
    if function is sys.getrefcount:
        return Owner.OF_PROGRAM
    return _of_module(getattr(function, "__module__", None))


def of_file(filename: str) -> Owner:
    if (owner := ownership.owner_of(filename)) != "library":
        return _OWNERS[owner]
    for name in _PACKAGES:
        for folder in getattr(sys.modules.get(name), "__path__", ()):
            if filename.startswith(folder + os.sep):
                return _of_module(name + filename.removeprefix(folder).replace(os.sep, "."))
    return Owner.OF_LIBRARY


def has_finalizer(kind: type = object) -> bool:
    """Whether the program defines ``__del__`` in this class or in any of its subclasses."""
    code = getattr(vars(kind).get("__del__"), "__code__", None)
    if code is not None and ownership.owner_of(code.co_filename) == "program":
        return True
    return any(map(has_finalizer, type.__subclasses__(kind)))
