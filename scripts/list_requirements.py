"""Print the requirements of one of Clarion's extras, as a requirements file for pip.

``pip install -e '.[extra]'`` would build the native core again for each extra.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

SETTINGS = Path(__file__).resolve().parent.parent / "pyproject.toml"
PROJECT = tomllib.loads(SETTINGS.read_text())["project"]


def requirements_of(*extras: str) -> Iterator[str]:
    for extra in extras:
        for requirement in PROJECT["optional-dependencies"][extra]:
            if others := re.fullmatch(r"clarion\[(.*)\]", requirement):
                yield from requirements_of(*others[1].split(","))
            else:
                yield requirement


if __name__ == "__main__":
    print(*requirements_of(*sys.argv[1:]), sep="\n")
