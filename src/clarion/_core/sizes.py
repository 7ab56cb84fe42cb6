"""Numbers of bytes, as people write and read them."""

import re

from clarion._core.errors import SettingError

_SIZE = re.compile(
    r"(?=\.?\d)(\d{0,30})(?:\.(\d{0,30}))?\s*(?:(%)|(?:([kmgt])(i?))?b?)", re.IGNORECASE
)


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
