"""The exceptions that Clarion adds to NumPy's."""

from typing import Any


class ClarionError(Exception):
    """The base of every exception that Clarion defines.

    Bad shapes, dtypes, axes and indices raise NumPy's exception types instead.

    Examples
    --------
    >>> try:
    ...     xp.get_device("no such device")
    ... except xp.ClarionError as error:
    ...     print(type(error).__name__)
    NoDeviceError
    """


class SettingError(ClarionError, ValueError):
    """A ``CLARION_*`` variable, or a size such as ``"2GiB"``, has a value that cannot be read.

    Examples
    --------
    >>> xp.memory.set_limit("plenty")
    Traceback (most recent call last):
    clarion.SettingError: limit='plenty' is not a size: ...
    """


class NoDeviceError(ClarionError, RuntimeError):
    """No OpenCL device works, or none matches the request.

    The message says what was searched, and what to install.

    Examples
    --------
    >>> xp.get_device("no such device")
    Traceback (most recent call last):
    clarion.NoDeviceError: ...
    """


class FallbackError(ClarionError, RuntimeError):
    """A call needs NumPy on the host, and ``CLARION_FALLBACK=error`` forbids that.

    Examples
    --------
    >>> import os, unittest.mock
    >>> with unittest.mock.patch.dict(os.environ, CLARION_FALLBACK="error"):
    ...     xp.linalg.eigvals(xp.ones((2, 2)))
    Traceback (most recent call last):
    clarion.FallbackError: numpy.linalg.eigvals would run on the host, and CLARION_FALLBACK=error
    """


class FallbackWarning(UserWarning):
    """A call ran in NumPy on the host. Each function warns once.

    ``CLARION_FALLBACK=silent`` turns these warnings off, and so does a filter.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=xp.FallbackWarning):
    ...     xp.pad(xp.asarray([1, 3]), 1, mode="mean").tolist()
    [2, 1, 3, 2]
    """


class ClientWarning(RuntimeWarning):
    """A :class:`clarion.memory.Client` raised an exception, and was skipped.

    Examples
    --------
    >>> import types, warnings
    >>> broken = types.SimpleNamespace(name="bad", priority=0, usage=lambda: 1 / 0, release=print)
    >>> xp.memory.register_client(broken)
    >>> with warnings.catch_warnings(action="error", category=xp.ClientWarning):
    ...     xp.memory.snapshot()
    Traceback (most recent call last):
    clarion.ClientWarning: the memory client 'bad' failed in usage(): ZeroDivisionError(...)
    >>> xp.memory.unregister_client(broken)
    """


class Unsupported(TypeError):
    """NumPy takes this argument and the device does not. Public functions then use the fallback."""


class UncheckedWarning(UserWarning):
    """The sanitizer could not check a kernel, or a part of one.

    :attr:`Program.unchecked` lists the places and the reasons.

    Examples
    --------
    Make it an error, to be sure that all of a launch was checked:

    >>> import warnings
    >>> source = "kernel void fill(global int *x) { x[get_global_id(0)] = 7; }"
    >>> with warnings.catch_warnings(action="error", category=xp.UncheckedWarning):
    ...     xp.Program(source, sanitize="bounds").fill(2, None, xp.zeros(2, "int32"))
    """


class SanitizerError(ClarionError, RuntimeError):
    """The sanitizer found faults in a launch of a :class:`Program` that asked for checks.

    Attributes
    ----------
    findings : tuple of clarion.sanitizer.Finding
        One for each place and kind of fault.

    Examples
    --------
    >>> source = "kernel void fill(global int *x) { x[get_global_id(0)] = 7; }"
    >>> try:
    ...     xp.Program(source, sanitize="bounds").fill(3, None, xp.zeros(2, "int32"))
    ... except xp.SanitizerError as error:
    ...     print([each.kind for each in error.findings])
    ['out-of-bounds-write']
    """

    findings: tuple[Any, ...] = ()


class KernelAssertionError(ClarionError, AssertionError):
    """A ``clarion_assert`` in a kernel failed. The launch raises it when the kernel has ended.

    Examples
    --------
    >>> program = xp.Program('''
    ...     #include <clarion.h>
    ...     kernel void check(clarion_host host, int n) { clarion_assert(host, n > 0); }
    ... ''')
    >>> program.check(1, None, -5)
    Traceback (most recent call last):
    clarion.KernelAssertionError: ...n > 0...
    """


class HostCallError(ClarionError, RuntimeError):
    """A kernel's call to the host could not be served.

    Either a handler used Clarion, or the process did not respond to the kernel for ten seconds.

    Examples
    --------
    >>> source = '''
    ...     #include <clarion.h>
    ...     kernel void tell(clarion_host host) { clarion_send(host, "note", 3); }
    ... '''
    >>> program = xp.Program(source, handlers={"note": lambda n: xp.ones(n).get()})
    >>> program.tell(1, None)
    Traceback (most recent call last):
    clarion.HostCallError: ...
    """


class MemoryUseError(ClarionError, RuntimeError):
    """Memory was used while it was mapped, or after it was freed.

    Examples
    --------
    >>> buffer = xp.memory.allocate(16)
    >>> buffer.free()
    >>> buffer.view(4)
    Traceback (most recent call last):
    clarion.MemoryUseError: use after free: freed at ...
    """


class DriverError(ClarionError, RuntimeError):
    """An OpenCL call failed.

    The attributes are None where Clarion refused before it asked the driver.

    Attributes
    ----------
    call : str or None
        The OpenCL function.
    code : int or None
        The status that it returned.
    code_name : str or None
        The name of that status.

    Examples
    --------
    >>> try:
    ...     xp.Program("kernel void broken() { missing = 1; }")
    ... except xp.DriverError as error:
    ...     print(error.call, error.code)
    clBuildProgram -11
    """

    call: str | None = None
    code: int | None = None
    code_name: str | None = None


class BuildError(DriverError):
    """A program did not compile. The message names the file and the line.

    Attributes
    ----------
    log : str
        The compiler's output.

    Examples
    --------
    >>> try:
    ...     xp.Program("kernel void broken() { missing = 1; }")
    ... except xp.BuildError as error:
    ...     print("missing" in error.log)
    True
    """

    log: str = ""


class DeviceMemoryError(DriverError, MemoryError):
    """A request does not fit on the device, or within its budget, even after spilling.

    The message gives the request, the limit and the largest holders. Existing arrays are kept, so
    a program can free some memory and go on.

    Examples
    --------
    >>> xp.memory.allocate(xp.memory.stats().limit + 1)
    Traceback (most recent call last):
    clarion.DeviceMemoryError: ...
    """


for _exception in (
    ClarionError,
    SettingError,
    NoDeviceError,
    FallbackError,
    FallbackWarning,
    ClientWarning,
    UncheckedWarning,
    SanitizerError,
    KernelAssertionError,
    HostCallError,
    MemoryUseError,
    DriverError,
    BuildError,
    DeviceMemoryError,
):
    # Tracebacks and pickles name the public home of each.
    _exception.__module__ = "clarion"
