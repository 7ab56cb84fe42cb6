"""Showing a ``file:line`` in a table."""

import linecache
import os
from collections.abc import Iterable
from contextlib import suppress


def relative(line: str) -> str:
    """Drop the current folder from the front of a path."""
    with suppress(OSError):
        return line.removeprefix(os.getcwd() + os.sep)
    return line


def shortest_names(lines: Iterable[str]) -> dict[str, str]:
    """Shorten each ``file:line`` to as few folders as tell its file from the others."""
    split = {line: line.rpartition(":") for line in lines}
    paths = {path: path.split(os.sep) for path, _, _ in split.values()}
    names = {}
    for path, parts in paths.items():
        others = [each for each in paths.values() if each is not parts]
        kept = 1
        while kept < len(parts) and any(each[-kept:] == parts[-kept:] for each in others):
            kept += 1
        names[path] = os.sep.join(parts[-kept:])
    return {line: names[path] + colon + number for line, (path, colon, number) in split.items()}


def code_at(line: str) -> str:
    path, _, number = line.rpartition(":")
    return linecache.getline(path, int(number)).strip()
