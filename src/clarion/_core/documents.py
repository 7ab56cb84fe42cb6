"""Reading the files that users store, each of which names its format and its version."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def check_version(noun: str, found: object, version: int) -> None:
    """Raise ValueError unless ``found`` is from 1 to ``version``, which is the latest."""
    if found not in range(1, version + 1):
        raise ValueError(
            f"this {noun} has version {found}, and this release of Clarion reads "
            f"{'version 1' if version == 1 else f'versions up to {version}'}"
        )


@contextmanager
def read_document(text: str | bytes, format: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield the JSON's fields. A KeyError or TypeError in the block becomes a ValueError."""
    import json

    fields, noun = json.loads(text), format.split()[-1]
    if not isinstance(fields, dict) or fields.get("format") != format:
        raise ValueError(f'this JSON lacks "format": "{format}"')
    check_version(noun, fields.get("version"), version)
    try:
        yield fields
    except (KeyError, TypeError) as error:
        raise ValueError(f"this {noun} is damaged: {error!r}") from None
