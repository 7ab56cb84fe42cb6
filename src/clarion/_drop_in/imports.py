"""Importing the program's own modules with hooks. Libraries are imported as they are."""

import ast
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any
from zipimport import zipimporter

from clarion._core import ownership
from clarion._drop_in.rewriting import compile_with_hooks


def compile_source(
    source: str | bytes, path: str, change: Callable[[ast.Module], object] | None = None
) -> CodeType:
    tree: Any = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    if change is not None:
        change(tree)
    return compile_with_hooks(tree, partial(compile, filename=path, mode="exec", dont_inherit=True))


class _FileLoader(SourceFileLoader):
    """It neither reads nor writes ``__pycache__``, which is for code without hooks."""

    def get_code(self, fullname: str) -> CodeType:
        return compile_source(self.get_data(self.path), self.path)


class _TestLoader(SourceFileLoader):
    """For a module whose ``assert`` statements pytest rewrites."""

    config: Any

    def get_code(self, fullname: str) -> CodeType:
        rewrite, source = sys.modules["_pytest.assertion.rewrite"], self.get_data(self.path)
        return compile_source(
            source, self.path, lambda x: rewrite.rewrite_asserts(x, source, self.path, self.config)
        )


class _ZipLoader(zipimporter):
    def get_code(self, fullname: str) -> CodeType:
        source = self.get_source(fullname)
        code = super().get_code(fullname)
        return code if source is None else compile_source(source, code.co_filename)


class _Finder:
    def __init__(self) -> None:
        self.own_package: str | None = None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = [x for x in sys.meta_path if x is not self and hasattr(x, "find_spec")]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None or spec.origin is None or not spec.has_location:
            return spec
        if name == self.own_package and ownership.owner_of(spec.origin) == "library":
            for each in spec.submodule_search_locations or [spec.origin]:
                ownership.claim(each)
        if ownership.owner_of(spec.origin) != "program":
            return spec
        loader: Any = spec.loader
        if type(loader) is SourceFileLoader:
            spec.loader = _FileLoader(name, spec.origin)
        elif type(loader) is zipimporter:
            loader.__class__ = _ZipLoader
        elif type(loader).__name__ == "AssertionRewritingHook":
            spec.loader = tests = _TestLoader(name, spec.origin)
            tests.config = vars(loader)["config"]
        return spec


_finder = _Finder()


def install(own_package: str | None = None) -> None:
    """``own_package`` counts as the program's even if it is installed."""
    _finder.own_package = own_package if own_package != "clarion" else None
    uninstall()
    sys.meta_path.insert(0, _finder)


def uninstall() -> None:
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)


def stay_first() -> None:
    """After pytest has put its own finder in front."""
    if _finder in sys.meta_path:
        install(_finder.own_package)
