"""What the sanitizer finds in kernels. See :class:`clarion.Program` and ``clarion sanitize``."""

from clarion._sanitizer.findings import KINDS, Finding, Leak, Report, Unchecked

__all__ = ["KINDS", "Finding", "Leak", "Report", "Unchecked"]
