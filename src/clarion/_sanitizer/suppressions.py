"""Rules for findings that the user knows of and accepts."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from clarion._core.errors import SettingError
from clarion._opencl_c.files import read_source, split_words
from clarion._sanitizer.findings import KINDS, Finding, Unchecked

_VERSION = 1
UNCHECKED, NO_LAUNCHES = "unchecked", "no-launches"
_KINDS = (*KINDS, UNCHECKED, NO_LAUNCHES)


class Rule(NamedTuple):
    kind: str = "*"
    kernel: str = "*"
    file: str = "*"
    line: int | None = None
    source: str = ""
    """Text that the line must contain, ignoring white space."""

    def covers(self, subject: Finding | Unchecked) -> bool:
        kind, source = (
            (subject.kind, subject.source) if isinstance(subject, Finding) else (UNCHECKED, "")
        )
        path = (subject.file or "").replace("\\", "/")
        is_in_file = f"/{path}".endswith(f"/{self.file}") or fnmatchcase(
            f"/{path}", f"*/{self.file}"
        )
        return (
            fnmatchcase(kind, self.kind)
            and fnmatchcase(subject.kernel or "", self.kernel)
            and (is_in_file or os.path.abspath(self.file) == subject.file)
            and self.line in (None, subject.line)
            and "".join(self.source.split()) in "".join(source.split())
        )

    def covers_everywhere(self, kind: str, kernel: str) -> bool:
        is_anywhere = self.file == "*" and self.line is None and not self.source
        return is_anywhere and fnmatchcase(kind, self.kind) and fnmatchcase(kernel, self.kernel)


def is_suppressed(subject: Finding | Unchecked, rules: Iterable[Rule]) -> bool:
    return any(rule.covers(subject) for rule in rules)


def parse_rule(text: str) -> Rule:
    """Parse a rule: any of ``KIND``, ``FILE[:LINE]``, ``kernel=NAME`` and ``source=TEXT``.

    A finding is suppressed only if all the parts match.
    """
    fields: dict[str, object] = {}
    for word in split_words(text):
        if word.startswith(("kernel=", "source=")):
            name, _, value = word.partition("=")
            found: dict[str, object] = {name: value}
        elif any(fnmatchcase(kind, word.lower()) for kind in _KINDS):
            found = {"kind": word.lower()}
        elif re.search(r"[./:<]", word):
            file, line = re.fullmatch(r"(.*?)(?::(\d+)(?::\d+)?:?)?", word).groups()  # type: ignore[union-attr]
            found = {"file": file.replace("\\", "/") or "*", "line": int(line) if line else None}
        else:
            raise SettingError(
                f"{word!r} in the suppression {text!r} is not FILE[:LINE], kernel=NAME, "
                "source=TEXT or one of: " + ", ".join(_KINDS)
            )
        if found.keys() & fields.keys():
            raise SettingError(f"the suppression {text!r} names two of one sort: make it two rules")
        fields |= found
    if not fields:
        raise SettingError("a suppression is empty")
    return Rule(**fields)  # type: ignore[arg-type]


def read_rules(path: str | os.PathLike[str]) -> list[Rule]:
    """Read a file with a rule on each line. One that does not say ``version N`` has version 1."""
    rules = []
    for number, line in enumerate(read_source(path).text.split("\n"), 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        try:
            if (match := re.fullmatch(r"version\s+(\S+)", line, re.IGNORECASE)) is None:
                rules += [parse_rule(line)] if line else []
            elif match[1] != str(_VERSION):
                raise SettingError(
                    f"this release of Clarion reads version {_VERSION}, not {match[1]}"
                )
        except ValueError as error:
            raise SettingError(f"{path}:{number}: {error}") from None
    return rules


def rules_of(given: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> list[Rule]:
    """Return the rules given, where a string is a rule and a path is a file of rules."""
    items = [given] if isinstance(given, str | os.PathLike) else given
    lists = [[parse_rule(x)] if isinstance(x, str) else read_rules(x) for x in items]
    return [rule for rules in lists for rule in rules]


def shipped_rules() -> list[Rule]:
    return read_rules(Path(__file__).with_name("pyopencl.txt"))
