"""Launching a user's kernel, in order with the array operations around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from clarion._core.errors import MemoryUseError
from clarion._core.layout import Layout
from clarion._kernels.arguments import LocalMemory, Pointed, checked_sizes, converter
from clarion._kernels.build import Build
from clarion._kernels.host_calls.calls import HIDDEN
from clarion._kernels.launch import UserLaunch
from clarion._kernels.reporting import Reporter
from clarion._kernels.types import UNKNOWN, base_name
from clarion._numpy import copies
from clarion._numpy.copies import assign, is_borrowed
from clarion._numpy.ndarray import Array
from clarion._runtime import host
from clarion._runtime.driver import programs, user_programs
from clarion._runtime.driver.calls import Sizes


@lru_cache(maxsize=1024)
def _is_contiguous(layout: Layout) -> bool:
    return layout.is_dense(range(len(layout.shape)))


class Kernel:
    """One kernel of a :class:`Program`. Call it to launch it.

    Examples
    --------
    >>> program = xp.Program("kernel void fill(global int *x) { x[get_global_id(0)] = 7; }")
    >>> kernel, x = program["fill"], xp.zeros(4, "int32")
    >>> kernel(2, None, x, global_offset=1)
    >>> kernel.name, x.tolist()
    ('fill', [0, 7, 7, 0])
    """

    __module__ = "clarion"

    def __init__(self, build: Build, name: str, reporter: Reporter) -> None:
        self._build, self._name, self._reporter = build, name, reporter
        self._parameters = build.signatures[name]
        self._count = sum(each.name not in HIDDEN for each in self._parameters)
        self._converters = [
            converter(
                build.runtime, each, build.types.get(base_name(each), UNKNOWN), bool(build.checked)
            )
            for each in self._parameters
        ]
        self._required, self._local_bytes = user_programs.demands_of(build.kernel(name))
        self._last_sizes: tuple[str, Sizes] | None = None

    @property
    def name(self) -> str:
        """Its name in the source."""
        return self._name

    def __call__(
        self,
        global_size: int | Sequence[int],
        local_size: int | Sequence[int] | None,
        /,
        *arguments: Any,
        global_offset: int | Sequence[int] | None = None,
    ) -> None:
        """Launch the kernel on the current stream.

        It sees all earlier work on its arrays, and later work sees what it writes through any
        pointer that is not ``const``. The call does not wait for the kernel, unless that is checked
        by the sanitizer, calls the host, or uses memory from outside Clarion.

        Parameters
        ----------
        global_size : int or sequence of int
            The number of work-items, in one to three dimensions.
        local_size : int, sequence of int, or None
            The size of a work-group. With None, the driver chooses.
        *arguments
            One for each parameter but a ``clarion_host``. A ``global`` or ``constant`` pointer
            takes an array, a :class:`clarion.memory.Buffer`, PyOpenCL's memory or None. A ``local``
            pointer takes a :class:`LocalMemory`, a vector a sequence, and a struct a NumPy record
            or bytes.
        global_offset : int or sequence of int, optional
            The global id of the first work-item.

        Raises
        ------
        TypeError
            If the number of arguments is wrong, or one does not suit its parameter.
        ValueError
            If the sizes or the local memory do not suit the kernel or the device, or if an array is
            on another device, or is read-only and its pointer is not ``const``.
        OverflowError
            If a number does not fit its parameter.
        SanitizerError, KernelAssertionError, HostCallError
            If a check, an assertion or a call to the host fails.
        """
        build, sizes = self._build, self._sizes(global_size, local_size, global_offset)
        values = self._converted(arguments)
        if 0 in sizes[0]:
            return
        stand_ins = self._substitute_copies(values, sizes)
        for each in values:
            if type(each) is Pointed:
                host.prepare(each.array._storage, each.writes)
        tape = build.runtime.current.tape
        launch = UserLaunch(build, self._name, tape.launcher, sizes, values)
        try:
            tape.exclusively(launch.run, self._reporter)
        finally:
            for original, copy in stand_ins if launch.receipts else ():
                assign(original, copy)
        for each in values:
            if type(each) is Pointed and each.writes:
                host.after_write(each.array._storage)
        if launch.outcome is not None:
            self._reporter.report(launch.outcome)

    def _sizes(self, *given: Any) -> Sizes:
        # A repr notices that a list has changed, and tells 1.0 from 1.
        key = repr(given)
        if (last := self._last_sizes) and last[0] == key:
            return last[1]
        build = self._build
        sizes = checked_sizes(
            given[0], given[1], given[2], self._required, build.options.standard < "CL2.0"
        )
        most = build.runtime.device.capabilities.max_group_size
        if sizes[1] and math.prod(sizes[1]) > most:
            raise ValueError(
                f"the local size {sizes[1]} exceeds the {most} work-items that this "
                "device allows in a group"
            )
        if not self._fits_group(sizes, has_offsets=False):
            raise ValueError(
                f"the local size {sizes[1]} exceeds the {build.kernel(self._name).max_group_size} "
                f"work-items that this device allows in a group of {self._name}"
            )
        self._last_sizes = (key, sizes)
        return sizes

    def _fits_group(self, sizes: Sizes, has_offsets: bool) -> bool:
        """Whether the driver allows this local size. The build with offsets has its own limit."""
        kernel, device = self._build.kernel(self._name, has_offsets), self._build.runtime.device
        items = math.prod(sizes[1] or ())
        return programs.fits_group(kernel.max_group_size, items, device.capabilities.inline_ptx)

    def _converted(self, arguments: Sequence[Any]) -> list[Any]:
        if len(arguments) != self._count:
            raise TypeError(
                f"{self._signature()} takes the global size, the local size and {self._count} "
                f"argument{'s' * (self._count != 1)}, but was given {len(arguments)}"
            )
        if self._count < len(self._parameters):
            given = iter(arguments)
            arguments = [None if each.name in HIDDEN else next(given) for each in self._parameters]
        values: list[Any] = []
        local_bytes = self._local_bytes
        try:
            for convert, argument in zip(self._converters, arguments):
                values.append(value := convert(argument))
                local_bytes += value.nbytes if type(value) is LocalMemory else 0
        except (TypeError, ValueError, OverflowError, MemoryUseError) as error:
            name = self._parameters[len(values)].name
            raise error.__class__(f"argument {name} of {self._signature()}: {error}") from None
        if local_bytes > (most := self._build.runtime.device.capabilities.local_memory):
            raise ValueError(
                f"{self._name} needs {local_bytes:,} bytes of local memory, of which the driver "
                f"counts {self._local_bytes:,} for the kernel itself, and this device has {most:,}"
            )
        return values

    def _substitute_copies(self, values: list[Any], sizes: Sizes) -> list[tuple[Array, Array]]:
        """Replace each array that cannot be passed in place by a contiguous copy.

        Return the pairs of original and copy that must be copied back after the launch.
        """
        made: dict[object, Array] = {}
        written: dict[object, tuple[Array, Array]] = {}
        for position, each in enumerate(values):
            if type(each) is Pointed and not self._can_point_at(each, sizes):
                array = each.array
                key = (array._storage, array._layout, array._offset)
                made[key] = copy = made[key] if key in made else copies.copy(array, order="C")
                values[position] = each._replace(array=copy)
                written |= {key: (array, copy)} if each.writes else {}
        return list(written.values())

    def _can_point_at(self, pointed: Pointed, sizes: Sizes) -> bool:
        array = pointed.array
        return not array._layout.size or (
            _is_contiguous(array._layout)
            and not is_borrowed(array)
            and array._offset % pointed.alignment == 0
            and (not array._offset or (self._build.takes_offsets and self._fits_group(sizes, True)))
        )

    def _signature(self) -> str:
        described = [
            f"{each.space} " * (each.space != "private")
            + "const " * (each.is_const and each.space == "global")
            + f"{each.type_name} {each.name}".replace("* ", " *")
            for each in self._parameters
            if each.name not in HIDDEN
        ]
        return f"{self._name}({', '.join(described)})"

    def __repr__(self) -> str:
        return f"<Kernel {self._signature()}>"
