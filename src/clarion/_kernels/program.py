"""Programs that users write in OpenCL C."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clarion._compiler.scalar.c_types import c_type
from clarion._compiler.scalar.casts import memory_type, part_count
from clarion._core import dtypes
from clarion._core.dtypes import UINT64
from clarion._kernels import symbols
from clarion._kernels.build import Build
from clarion._kernels.kernel import Kernel
from clarion._kernels.reporting import Reporter
from clarion._numpy import copies
from clarion._opencl_c.files import SourceFile, parse_options, read_source, source_of
from clarion._runtime.driver.device import Device
from clarion._runtime.runtime import runtime_of
from clarion._sanitizer.findings import Unchecked

_Path: TypeAlias = str | os.PathLike[str]


class Program:
    """Your own OpenCL C, built for one device.

    Each :class:`Kernel` is an item, ``program["name"]``, and also an attribute, ``program.name``.

    Parameters
    ----------
    source : str or bytes
        The code. For a file, use :meth:`from_file`.
    options : str or sequence of str, optional
        Options for the compiler, such as ``"-cl-std=CL2.0"``.
    defines : mapping, optional
        Macros by name. A dtype as a value becomes its C type.
    include_dirs : path or iterable of paths, optional
        Folders to search for an ``#include``, after the folder of the file that has it.
    handlers : mapping of str to callable, optional
        The functions that kernels may call through ``clarion_send`` and ``clarion_call``.
    sanitize : {"bounds", "all", False}, optional
        Check each launch, which then waits for its kernel and raises :class:`SanitizerError` at a
        fault. The default is the value of ``CLARION_SANITIZE``.
    suppress : str, path or iterable of them, optional
        Rules for the sanitizer's findings to ignore, and files of such rules.
    device : Device, int or str, optional
        As for :func:`get_device`. The default is this thread's device.

    Raises
    ------
    BuildError
        If the source does not compile.
    ValueError
        If ``sanitize`` is none of its choices.

    Examples
    --------
    >>> program = xp.Program("kernel void fill(global int *x) { x[get_global_id(0)] = 7; }")
    >>> x = xp.zeros(3, "int32")
    >>> program.fill(x.size, None, x)  # global size, local size, arguments
    >>> (x + 1).tolist()
    [8, 8, 8]
    """

    __module__ = "clarion"

    def __init__(
        self,
        source: str | bytes,
        options: str | Sequence[str] = (),
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[_Path] | _Path = (),
        handlers: Mapping[str, Callable[..., Any]] | None = None,
        sanitize: str | bool | None = None,
        suppress: Iterable[_Path] | _Path = (),
        device: Device | int | str | None = None,
    ) -> None:
        if not isinstance(source, str | bytes | SourceFile):
            advice = ": use Program.from_file" if isinstance(source, os.PathLike) else ""
            raise TypeError(f"a program's source is text, not {type(source).__name__}{advice}")
        self._reporter = Reporter(sanitize, suppress)
        self._kernels: dict[str, Kernel] = {}
        parsed = parse_options(options or ())
        folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
        parsed = parsed._replace(
            directives=(*parsed.directives, *map(_definition, (defines or {}).items())),
            include_dirs=tuple(map(os.path.abspath, (*folders, *parsed.include_dirs))),
        )
        text = source if isinstance(source, SourceFile) else source_of(source)
        self._build = Build(
            runtime_of(device), text, parsed, dict(handlers or {}), self._reporter.level
        )

    @classmethod
    def from_file(cls, path: _Path, options: str | Sequence[str] = (), **settings: Any) -> Program:
        """Build the source in a file.

        Parameters
        ----------
        path : str or path-like
            A file in UTF-8, UTF-16 or Latin-1, with any line ending.
        options : str or sequence of str, optional
            Options for the compiler.
        **settings
            The keyword arguments of :class:`Program`.

        Returns
        -------
        Program
            Its errors and findings name the file.

        Raises
        ------
        OSError
            If the file cannot be read.
        BuildError
            If the source does not compile.

        Examples
        --------
        >>> with open("fill.cl", "w") as file:
        ...     print("kernel void fill(global int *x) { x[get_global_id(0)] = 7; }", file=file)
        >>> xp.Program.from_file("fill.cl").kernel_names
        ('fill',)
        """
        return cls(read_source(path), options, **settings)  # type: ignore[arg-type]

    @property
    def device(self) -> Device:
        """The device that it was built for."""
        return self._build.runtime.device

    @cached_property
    def kernel_names(self) -> tuple[str, ...]:
        """The names of its kernels."""
        return tuple(name for name in self._build.signatures if not name.startswith(symbols.READER))

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        """What the sanitizer could not check in the launches so far."""
        return tuple(self._reporter.unchecked)

    def __getitem__(self, name: str) -> Kernel:
        if name not in self.kernel_names:
            raise KeyError(self._no_such(name))
        if name not in self._kernels:
            self._kernels[name] = Kernel(self._build, name, self._reporter)
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if "_build" not in vars(self):
            raise AttributeError(name)
        if name not in self.kernel_names:
            raise AttributeError(self._no_such(name))
        return self[name]

    def _no_such(self, name: str) -> str:
        return (
            f"the program has no kernel {name!r}; it has: {', '.join(self.kernel_names) or 'none'}"
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.kernel_names]

    def symbol(self, name: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Copy a program-scope variable to the host, as it is after the launches so far.

        Parameters
        ----------
        name : str
            The variable's name in the source.
        dtype : dtype, optional
            How to read its bytes. A struct needs this.

        Returns
        -------
        numpy.ndarray
            A vector's lanes are a last axis. Without ``dtype``, so are a struct's bytes.

        Raises
        ------
        KeyError
            If the program has no such variable.

        Examples
        --------
        >>> xp.Program("constant short primes[] = {2, 3, 5};").symbol("primes")
        array([2, 3, 5], dtype=int16)
        """
        found = symbols.variables(self._build.tokens)
        if name not in found:
            known = ", ".join(found) or "none"
            raise KeyError(f"the program has no program-scope variable {name!r}; it has: {known}")
        build = self._build.with_reader(found[name])
        reader = Kernel(build, symbols.READER + name, self._reporter)

        def run(words: int, has_room: int) -> NDArray[Any]:
            out = copies.from_host(build.runtime, np.zeros(words, UINT64))
            reader(1, 1, out, has_room)
            return out.get()

        return symbols.read(found[name], dtype, run)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Program cannot be pickled or copied: build it again from its source")

    def __repr__(self) -> str:
        return f"<Program {self._build.source.name}: {', '.join(self.kernel_names)}>"


def _definition(item: tuple[str, object]) -> str:
    name, value = item
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        # NumPy's own name would not do: in OpenCL C, int16 is a vector of sixteen ints.
        dtype = dtypes.canonical(value)
        value = "half" if dtype is dtypes.FLOAT16 else c_type(memory_type(dtype), part_count(dtype))
    elif isinstance(value, bool | np.bool_):
        value = int(value)
    elif isinstance(value, float | np.floating):
        special = {"inf": "INFINITY", "-inf": "(-INFINITY)", "nan": "NAN"}
        value = special.get(str(value), str(value) + "f" * isinstance(value, np.float32))
    return f"#define {name} {'' if value is None else ' '.join(str(value).splitlines())}"
