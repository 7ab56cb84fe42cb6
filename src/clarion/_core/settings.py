"""The ``CLARION_*`` environment variables. Each is read when it is first needed."""

import os
import re
from pathlib import Path

from clarion._core.errors import SettingError

SANITIZER_LEVELS = ("bounds", "all")
_SIZE = re.compile(
    r"(?=\.?\d)(\d{0,30})(?:\.(\d{0,30}))?\s*(?:(%)|(?:([kmgt])(i?))?b?)", re.IGNORECASE
)


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _choice(name: str, *choices: str) -> str | None:
    value = _text(name).lower()
    if value and value not in choices:
        raise SettingError(f"{name}={_text(name)!r} is not one of: {', '.join(choices)}")
    return value or None


def _switch(name: str) -> bool:
    return _choice(name, "0", "1", "false", "true") in ("1", "true")


def device() -> str | None:
    return _text("CLARION_DEVICE") or None


def schedule() -> str | None:
    return _choice("CLARION_SCHEDULE", "gpu", "cpu")


def eager() -> bool:
    return _switch("CLARION_EAGER")


def memory_debug() -> bool:
    return _switch("CLARION_MEMORY_DEBUG")


def sanitize() -> str | None:
    return _choice("CLARION_SANITIZE", *SANITIZER_LEVELS)


def fallback() -> str:
    return _choice("CLARION_FALLBACK", "warn", "error", "silent") or "warn"


def cache_dir() -> Path:
    if chosen := _text("CLARION_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("clarion", appauthor=False)


def memory_limit(total: int) -> int:
    """The budget for a device that has ``total`` bytes. The driver needs some of them itself."""
    return parse_size(_text("CLARION_MEMORY_LIMIT") or "90%", total, "CLARION_MEMORY_LIMIT")


def spill_limit(total: int) -> int:
    """How much of the host's ``total`` bytes spilled arrays may take before they go to disk."""
    return parse_size(_text("CLARION_SPILL_LIMIT") or "50%", total, "CLARION_SPILL_LIMIT")


def spill_dir() -> str | None:
    """None means Python's temporary folder. /var/tmp comes first, since /tmp is often in RAM."""
    if chosen := _text("CLARION_SPILL_DIR"):
        return os.path.expanduser(chosen)
    return "/var/tmp" if not _text("TMPDIR") and os.access("/var/tmp", os.W_OK) else None


def parse_size(size: int | str, total: int, name: str) -> int:
    """Read a number of bytes as people type it. A percentage is a share of ``total``."""
    match = _SIZE.fullmatch(str(size).strip())
    if match is None:
        raise SettingError(
            f"{name}={size!r} is not a size: write a number of bytes, a number with a unit "
            "(64MiB, 1.5 GB) or a share of the memory (80%)"
        )
    whole, decimals, percent, prefix, binary = match.groups("")
    # In floating point, 2.01 kB would be 2009 bytes.
    number, scale = int(whole + decimals), 10 ** len(decimals)
    if percent:
        return int(total * number // (100 * scale))
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(number * (1024 if binary else 1000) ** power // scale)


def format_size(nbytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} EiB"
