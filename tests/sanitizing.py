"""The faulty kernels of tests/kernels, and the findings that their comments expect."""

import re

from support import ROOT

PROGRAMS = ROOT / "tests" / "programs"
FOLDER = ROOT / "tests" / "kernels"
LEVELS = {"bounds": "bounds", "races": "all", "unset": "all", "divergence": "all"}
MARK = re.compile(r";.*// (?:([\w, ]+): )?(either )?([a-z]+(?:-[a-z]+)+)$")


def names_in(file):
    return re.findall(r"^CASE\((\w+)\)", (FOLDER / f"{file}.cl").read_text(), re.MULTILINE)


def marks(file, name):
    """The kind and line of each finding that is expected, and whether it is one of a pair."""
    current = None
    for number, line in enumerate((FOLDER / f"{file}.cl").read_text().splitlines(), 1):
        current = match[1] if (match := re.match(r"CASE\((\w+)\)", line)) else current
        if (mark := MARK.search(line)) and name in (mark[1] or current).split(", "):
            yield (mark[3], number), bool(mark[2])


def marked_lines(path, prefix=""):
    """The kind and place of each finding that the comments of a host's program expect."""
    marks = [re.search(rf"  (?://|#) {prefix}([a-z-]+)$", x) for x in path.read_text().splitlines()]
    return {(mark[1], f"{path}:{number}") for number, mark in enumerate(marks, 1) if mark}


def lines_found(report):
    return {(each["kind"], each["stack"][0].split(" in ")[0]) for each in report["findings"]}
