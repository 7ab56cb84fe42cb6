"""Importing the program's own modules with hooks. Libraries are imported as they are."""

import ast
import marshal
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from zipimport import zipimporter

from clarion._core import ownership
from clarion._drop_in import rewriting
from clarion._native.drop_in import OPERATORS


def _parsed(source: str | bytes, path: str) -> Any:
    return compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)


def _compiler(path: str) -> Callable[[Any], CodeType]:
    return partial(compile, filename=path, mode="exec", dont_inherit=True)


def compile_source(source: str | bytes, path: str) -> CodeType:
    return rewriting.compile_with_hooks(_parsed(source, path), _compiler(path))


class _FileLoader(SourceFileLoader):
    """Loads a file with hooks. Adding them costs eight compiles, so the result is cached."""

    def get_code(self, fullname: str) -> CodeType:
        source, path = self.get_data(self.path), self.path
        cached = cache_from_source(path, optimization=f"clarion{sys.flags.optimize}")
        key = MAGIC_NUMBER + source_hash(_version() + os.fsencode(path) + source)
        code = None
        with suppress(OSError, EOFError, ValueError, TypeError):
            if (stored := self.get_data(cached)).startswith(key):
                code = marshal.loads(stored[len(key) :])
        if not isinstance(code, CodeType):
            code = rewriting.with_placeholders(_parsed(source, path), _compiler(path))
            if not sys.dont_write_bytecode:
                self.set_data(cached, key + marshal.dumps(code))
        return rewriting.with_statements(code, rewriting.Source(lambda: _compiler(path)(source)))


@cache
def _version() -> bytes:
    """Return a hash of the rewriter and the operators' numbering, on which cached code depends."""
    return source_hash(Path(rewriting.__file__).read_bytes() + " ".join(OPERATORS).encode())


class _TestLoader(SourceFileLoader):
    """Loads a test module with both pytest's rewritten ``assert`` statements and the hooks."""

    config: Any

    def get_code(self, fullname: str) -> CodeType:
        source, path = self.get_data(self.path), self.path
        tree = _parsed(source, path)
        sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(tree, source, path, self.config)
        return rewriting.compile_with_hooks(tree, _compiler(path))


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
    """Start adding hooks at import. ``own_package`` gets them even if it is installed."""
    _finder.own_package = own_package if own_package != "clarion" else None
    uninstall()
    sys.meta_path.insert(0, _finder)


def uninstall() -> None:
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)


def stay_first() -> None:
    """Move the finder back to the front of ``sys.meta_path``, ahead of pytest's."""
    if _finder in sys.meta_path:
        install(_finder.own_package)
