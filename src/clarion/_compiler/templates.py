"""The hand-written OpenCL C in ``.cl`` files, with ``$name`` where generated code goes."""

import re
from collections.abc import Sequence
from functools import cached_property
from importlib import resources
from string import Template

_ALONE_ON_LINE = re.compile(r"( *)\$(\w+)")


class Templates:
    """The sections of one file. Each starts with a line ``//// name``."""

    def __init__(self, package: str | None, filename: str) -> None:
        self._package = package
        self._filename = filename

    @cached_property
    def _sections(self) -> dict[str, list[str]]:
        assert self._package is not None
        text = resources.files(self._package).joinpath(self._filename).read_text()
        _, *parts = re.split(r"^//// (\w+)\n", text, flags=re.MULTILINE)
        return {name: body.strip().splitlines() for name, body in zip(parts[::2], parts[1::2])}

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    def fill(self, section: str, /, **fields: str | int | Sequence[str]) -> str:
        """A field that is alone on its line may be any number of lines, and is indented."""
        lines: list[str] = []
        for line in self._sections[section]:
            if "$" not in line:
                lines.append(line)
            elif alone := _ALONE_ON_LINE.fullmatch(line):
                indent, field = alone[1], fields[alone[2]]
                text = str(field) if isinstance(field, str | int) else "\n".join(field)
                lines += [indent + each for each in text.splitlines()]
            else:
                lines.append(Template(line).substitute(fields))
        return "\n".join(lines)
