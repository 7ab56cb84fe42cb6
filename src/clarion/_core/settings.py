"""The ``CLARION_*`` environment variables. Each is read when it is first needed."""

import os
from pathlib import Path

from clarion._core.errors import SettingError
from clarion._core.sizes import parse_size

SANITIZER_LEVELS = ("bounds", "all")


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


def interpret() -> bool:
    return _choice("CLARION_INTERPRET", "0", "1", "false", "true") not in ("0", "false")


def memory_debug() -> bool:
    return _switch("CLARION_MEMORY_DEBUG")


def sanitize() -> str | None:
    return _choice("CLARION_SANITIZE", *SANITIZER_LEVELS)


def placement() -> str | None:
    return _choice("CLARION_PLACEMENT", "auto", "device")


def fallback() -> str | None:
    return _choice("CLARION_FALLBACK", "warn", "error", "silent")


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
