"""A program's source, and the forms in which the driver has built it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from clarion._core.errors import BuildError
from clarion._kernels import offsets, symbols, types
from clarion._kernels.host_calls.calls import HEADER, HostCalls, headers
from clarion._opencl_c.declarations import Declaration
from clarion._opencl_c.files import Options, SourceFile
from clarion._opencl_c.preprocessor import Preprocessed
from clarion._opencl_c.tokens import Token
from clarion._runtime.driver import programs, user_programs
from clarion._runtime.tape import Runtime

if TYPE_CHECKING:
    from clarion._sanitizer.program import CheckedProgram


class Build:
    """A program's source and its builds: plain, with offsets, checked, and with symbol readers."""

    def __init__(
        self,
        runtime: Runtime,
        source: SourceFile,
        options: Options,
        handlers: Mapping[str, Callable[..., Any]],
        level: str | None,
    ) -> None:
        self.runtime, self.source, self.options = runtime, source, options
        self._handlers, self._written = handlers, source.text
        self._compiler = runtime.device._connect().compiler
        self._lock = threading.RLock()
        self._kernels: dict[tuple[str, bool], programs.CompiledKernel] = {}
        self._with_readers: dict[str, Build] = {}
        capabilities = runtime.device.capabilities

        read = self._read(expand=options.standard >= "CL2.0")
        changing = [
            x for x in symbols.variables(read.tokens).values() if not symbols.is_constant(x)
        ]
        # Each build has variables of its own, so their readers must be in it from the start.
        self.has_globals = bool(changing) or symbols.has_static_variables(read.tokens)
        if changing:
            self.source = source._replace(
                text=source.text + symbols.readers(changing, capabilities)
            )
            read = self._read(expand=False)
        self.host_calls: HostCalls | None = None
        text = read.flat
        if f"<{HEADER}>" in read.files:
            read = self._read(expand=True)
            self.host_calls = HostCalls(runtime, read.tokens, handlers)
            self.tokens = self.host_calls.tokens
            text = read.located(self.tokens)
        elif handlers:
            raise ValueError(f"the program has handlers, but does not #include <{HEADER}>")
        try:
            self._native, self.signatures = user_programs.build(
                self._compiler, text, options.flags, self.has_globals
            )
        except BuildError as error:
            raise read.blamed(error, text) from None
        parameters = [each for signature in self.signatures.values() for each in signature]
        self.types = types.resolve(self._compiler, capabilities, text, options, parameters)
        self.checked = self._checked(level) if level else None

    def _read(self, expand: bool) -> Preprocessed:
        built_in = headers(self.runtime.device)
        return user_programs.read(self._compiler, self.source, self.options, built_in, expand)

    @cached_property
    def tokens(self) -> list[Token]:
        return self._read(expand=True).tokens

    def _checked(self, level: str) -> CheckedProgram:
        from clarion._sanitizer.program import CheckedProgram
        from clarion._sanitizer.rewrite.parsing import libclang
        from clarion._sanitizer.runtime_checks import bench_of

        libclang()
        tokens = self.tokens
        bench, texts = bench_of(self.runtime.pool), dict([self.source])
        return CheckedProgram(bench, lambda: tokens, self.options, texts, level)

    @cached_property
    def _shifted(self) -> Any:
        """The build whose kernels take pointer offsets, or None if there can be none."""
        # The extra parameter breaks the build if one kernel calls another.
        with suppress(BuildError):
            if not self.has_globals:
                text = offsets.with_offsets(self.tokens, self.signatures)
                return user_programs.build(self._compiler, text, self.options.flags).handle
        return None

    @property
    def takes_offsets(self) -> bool:
        with self._lock:
            return self._shifted is not None

    def kernel(self, name: str, has_offsets: bool = False) -> programs.CompiledKernel:
        with self._lock:
            if (name, has_offsets) not in self._kernels:
                is_value = [
                    x.space == "private" and not types.is_object(x) for x in self.signatures[name]
                ]
                kinds = [programs.BYTES if x else None for x in is_value + [True] * has_offsets]
                program = self._shifted if has_offsets else self._native
                self._kernels[name, has_offsets] = programs.kernel_of(
                    self._compiler, program, name, kinds
                )
            return self._kernels[name, has_offsets]

    def with_reader(self, variable: Declaration) -> Build:
        """Return a build that has the kernel which copies this variable out."""
        if symbols.READER + variable.name in self.signatures:
            return self
        with self._lock:
            if variable.name not in self._with_readers:
                reader = symbols.readers([variable], self.runtime.device.capabilities)
                source = self.source._replace(text=self._written + reader)
                request = (self.runtime, source, self.options, self._handlers, None)
                self._with_readers[variable.name] = Build(*request)
            return self._with_readers[variable.name]
