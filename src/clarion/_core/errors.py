"""The exceptions that Clarion adds to NumPy's."""

from typing import Any


class ClarionError(Exception):
    """The base of every exception that Clarion defines."""


class SettingError(ClarionError, ValueError):
    """A setting has a value that Clarion cannot read."""


class NoDeviceError(ClarionError, RuntimeError):
    """No usable OpenCL device exists, or none matches the request."""


class FallbackError(ClarionError, RuntimeError):
    """A call needs NumPy on the host, and ``CLARION_FALLBACK=error`` forbids that."""


class FallbackWarning(UserWarning):
    """A call was served by NumPy on the host."""


class ClientWarning(RuntimeWarning):
    """A memory client raised an exception, and was passed over."""


class Unsupported(TypeError):
    """NumPy takes this argument and the device does not. In NumPy's own call, it falls back."""


class UncheckedWarning(UserWarning):
    """The sanitizer could not check a kernel, or a part of one."""


class SanitizerError(ClarionError, RuntimeError):
    """A kernel has faults. ``findings`` has a :class:`clarion.sanitizer.Finding` for each."""

    findings: tuple[Any, ...] = ()


class KernelAssertionError(ClarionError, AssertionError):
    """A ``clarion_assert`` in a kernel failed."""


class HostCallError(ClarionError, RuntimeError):
    """A kernel's calls to the host could not be served."""


class MemoryUseError(ClarionError, RuntimeError):
    """Memory was used while it was mapped, or after it was freed."""


class DriverError(ClarionError, RuntimeError):
    """An OpenCL call failed.

    ``call`` is the OpenCL function, ``code`` its status and ``code_name`` the name of that
    status. They are ``None`` where Clarion refused before asking the driver.
    """

    call: str | None = None
    code: int | None = None
    code_name: str | None = None


class BuildError(DriverError):
    """A program did not compile. ``log`` is the compiler's output."""

    log: str = ""


class DeviceMemoryError(DriverError, MemoryError):
    """The device, or Clarion's limit on it, has no room for a request."""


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
