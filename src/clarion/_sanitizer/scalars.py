"""Finding a scalar argument whose type is not its parameter's. A driver compares only sizes."""

import math
import struct
from typing import NamedTuple

from clarion._sanitizer.rewrite.tree import Type

_FLOATS = {4: "f", 8: "d"}
# Read as floats, these integers are subnormals, or NaNs that no arithmetic makes.
_SMALL_INTEGERS = range(-1 << 16, 1 << 23)
# With this many low zero bits, a value is more likely a size or a mask than a float.
_ROUND_INTEGER_BITS = {4: 26, 8: 58}


class Scalar(NamedTuple):
    """The argument for a parameter that is not a pointer."""

    content: bytes
    kind: str | None = None
    """``"integer"`` or ``"float"`` if the host's language says, or None for plain bytes.

    For any other kind, only the size is checked.
    """


def mismatch(argument: Scalar, type: Type) -> str | None:
    """Describe how an argument differs from a type, or return None. Signedness is ignored."""
    content, kind = argument
    if type.kind not in ("integer", "float") or (kind == type.kind and len(content) == type.size):
        return None
    if len(content) != type.size:
        return f"has {len(content)} bytes"
    if kind in ("integer", "float"):
        return f"is {'an' if kind == 'integer' else 'a'} {kind}"
    return _guess(content, type) if kind is None and type.size in _FLOATS else None


def _guess(content: bytes, type: Type) -> str | None:
    """Guess from the bytes. Few programs mean a tiny subnormal, or an int that reads as 2.5."""
    (integer,) = struct.unpack({4: "i", 8: "q"}[type.size], content)
    (real,) = struct.unpack(_FLOATS[type.size], content)
    if type.kind == "float":
        return (
            f"has the bits of the integer {integer}"
            if integer and integer in _SMALL_INTEGERS
            else None
        )
    if not (math.isfinite(real) and 1e-4 <= abs(real) <= 1e6):
        return None
    is_short = struct.pack(_FLOATS[type.size], float(f"{real:.3g}")) == content
    is_round = integer % (1 << _ROUND_INTEGER_BITS[type.size]) == 0
    return f"has the bits of the float {real:.3g}" if is_short and not is_round else None
