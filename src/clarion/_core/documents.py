"""The JSON that users keep, which names its format and its version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def read_document(text: str | bytes, format: str, version: int) -> Iterator[dict[str, Any]]:
    """Give the fields. One that the body misses, or cannot use, becomes a ValueError."""
    fields, noun = json.loads(text), format.split()[-1]
    if not isinstance(fields, dict) or fields.get("format") != format:
        raise ValueError(f'this JSON lacks "format": "{format}"')
    if fields.get("version") != version:
        raise ValueError(
            f"this {noun} has version {fields.get('version')}, and this release of Clarion "
            f"reads version {version}"
        )
    try:
        yield fields
    except (KeyError, TypeError) as error:
        raise ValueError(f"this {noun} is damaged: {error!r}") from None
