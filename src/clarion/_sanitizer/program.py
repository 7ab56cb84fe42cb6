"""The checked twin of a program. The user's own program is built as usual, without checks."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from clarion._core.errors import BuildError, DriverError
from clarion._opencl_c.files import Options
from clarion._opencl_c.tokens import Token
from clarion._runtime.driver import user_programs
from clarion._sanitizer.findings import Unchecked
from clarion._sanitizer.rewrite.parsing import Unparsable, parse
from clarion._sanitizer.rewrite.program import Rewritten, RewrittenKernel, deep_recursion, rewrite
from clarion._sanitizer.rewrite.tree import Space
from clarion._sanitizer.sources import saved_copy
from clarion._sanitizer.workbench import Twin, Workbench

_IS_GENERIC = (
    "kernel void clarion_answer(global char *out) "
    "{ *out = !__builtin_types_compatible_p(int *, private int *); }"
)
_NVIDIA_REGISTERS = 1 << 16
_ALWAYS_LAUNCHABLE = 256


class CannotCheck(Exception):
    """Raised when a kernel must run without checks. ``unchecked`` says why."""

    def __init__(self, kernel: str, reason: str) -> None:
        super().__init__(reason)
        self.unchecked = Unchecked(kernel=kernel, reason=reason, is_whole=True)

    @classmethod
    def refused(cls, kernel: str, error: DriverError) -> CannotCheck:
        return cls(kernel, f"the driver would not launch it with its checks: {error.code_name}")


class CheckedProgram:
    """A program's twin, which is rewritten and built when one of its kernels is first launched."""

    def __init__(
        self,
        bench: Workbench,
        read: Callable[[], list[Token]],
        options: Options,
        texts: Mapping[str, str],
        level: str,
    ) -> None:
        """``texts`` has the contents of the program's files that are not on disk, by name."""
        self._texts = texts
        self._saved: dict[str, str | None] = {}
        self.bench = bench
        self.is_thorough = level == "all"
        self._read, self._options = read, options
        self._lock = threading.RLock()
        self._rewritten: Rewritten | str | None = None
        self._built: dict[str, Any] = {}
        self._kernels: dict[tuple[str, str], Twin] = {}

    def read_now(self) -> None:
        with suppress(BuildError):
            tokens = self._read()
            self._read = lambda: tokens

    def saved_as(self, file: str) -> str | None:
        if file not in self._saved and file.startswith("<") and file in self._texts:
            self._saved[file] = saved_copy(self._texts[file])
        return self._saved.get(file)

    def _rewritten_once(self) -> Rewritten | str:
        with self._lock:
            if self._rewritten is None:
                self._rewritten = self._rewrite()
            return self._rewritten

    @property
    def has_globals(self) -> bool:
        return not isinstance(rewritten := self._rewritten_once(), str) and rewritten.has_globals

    def describe(self, name: str) -> tuple[Rewritten, RewrittenKernel]:
        if isinstance(rewritten := self._rewritten_once(), str):
            raise CannotCheck(name, rewritten)
        kernel = rewritten.kernels.get(name)
        if kernel is None or kernel.error:
            cause = kernel.error if kernel else "its definition was not found"
            raise CannotCheck(name, f"it could not be parsed: {cause}")
        return rewritten, kernel

    def _rewrite(self) -> Rewritten | str:
        standard = max(self._options.standard, "CL1.2")
        try:
            has_generic = standard >= "CL2.0" and self._has_generic_pointers()
            with deep_recursion():
                unit = parse(self._read(), standard, has_generic, self.bench.limits.address_bits)
                return rewrite(unit, self.is_thorough, has_generic)
        except (BuildError, Unparsable, RecursionError) as error:
            return f"it could not be parsed: {str(error).splitlines()[0]}"

    def _has_generic_pointers(self) -> bool:
        """Ask the driver, since PoCL accepts OpenCL C 2.0 without the generic address space."""
        return user_programs.answer_of(self.bench.compiler, _IS_GENERIC, self._options, 1) == b"\1"

    def kernel(
        self, name: str, shadow_space: Space, group_size: int, is_described_in_buffer: bool
    ) -> Twin:
        """Return a kernel's twin, building the program for these settings if need be."""
        rewritten, kernel = self.describe(name)
        # The checks need OpenCL C 1.2, and may cause warnings.
        dropped = ("-Werror", "-cl-std=CL1.0", "-cl-std=CL1.1")
        flags = [each for each in self._options.flags if each not in dropped]
        flags += ["-w", f"-D_CS_ON_CPU={int(self.bench.limits.is_cpu)}"]
        flags.append(f"-D_CS_LOCAL_SHADOW=__{shadow_space.name.lower()}")
        flags.append(f"-D_CS_CLEARS_SHADOW={int(shadow_space is Space.LOCAL)}")
        flags.append(f"-D_CS_LAUNCH_IN_BUFFER={int(is_described_in_buffer)}")
        if self.bench.limits.is_nvidia and group_size > _ALWAYS_LAUNCHABLE:
            # The checks use more registers, and the group must still fit.
            most = _NVIDIA_REGISTERS >> (group_size - 1).bit_length()
            flags.append(f"-cl-nv-maxrregcount={most}")
        options = " ".join(flags)
        with self._lock:
            if options not in self._built:
                self._built[options] = self._build(rewritten, options)
            if isinstance(built := self._built[options], str):
                raise CannotCheck(name, built)
            if (options, name) not in self._kernels:
                is_value = [x.type.kind not in ("pointer", "opaque") for x in kernel.parameters]
                is_value += [False, not is_described_in_buffer, *[False] * 3 * self.is_thorough]
                self._kernels[options, name] = self.bench.kernel(built, name, is_value)
            return self._kernels[options, name]

    def renew_kernels(self) -> None:
        """Drop the kernels, since NVIDIA's driver refuses one that ever had SVM now freed."""
        with self._lock:
            self._kernels.clear()

    def _build(self, rewritten: Rewritten, options: str) -> Any:
        """Return the built program, or the reason why the driver refused it."""
        try:
            return self.bench.compile(rewritten.text, options)
        except BuildError as error:
            cause = next((line for line in error.log.splitlines() if "error" in line), error.log)
            return f"the driver refused the program with its checks: {cause[:300]}"
