"""What users keep, which names its format and its version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def check_version(noun: str, found: object, version: int) -> None:
    """``version`` is the latest. Every earlier one is read too."""
    if found not in range(1, version + 1):
        raise ValueError(
            f"this {noun} has version {found}, and this release of Clarion reads "
            f"{'version 1' if version == 1 else f'versions up to {version}'}"
        )


@contextmanager
def read_document(text: str | bytes, format: str, version: int) -> Iterator[dict[str, Any]]:
    """Give the fields. One that the body misses, or cannot use, becomes a ValueError."""
    fields, noun = json.loads(text), format.split()[-1]
    if not isinstance(fields, dict) or fields.get("format") != format:
        raise ValueError(f'this JSON lacks "format": "{format}"')
    check_version(noun, fields.get("version"), version)
    try:
        yield fields
    except (KeyError, TypeError) as error:
        raise ValueError(f"this {noun} is damaged: {error!r}") from None
