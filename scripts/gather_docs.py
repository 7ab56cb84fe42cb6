"""Gather the pages of the site in build/manual, and write its menu and its API reference.

Files keep their places relative to each other, so the links that work in the repository work here.
"""

import math
import re
import shutil
import sys
from pathlib import Path

from describe_api import write_stubs

ROOT = Path(__file__).resolve().parent.parent
MANUAL = ROOT / "build" / "manual"
README, CHANGELOG = ROOT / "README.md", ROOT / "CHANGELOG.md"


def files_linked_from(page: Path) -> list[Path]:
    links = re.findall(r"\]\(([\w./-]+\.[a-z]+)[#)]", page.read_text())
    # The generator checks links to pages and their anchors, but not those to other files.
    if missing := [link for link in links if not (page.parent / link).is_file()]:
        sys.exit(f"{page.relative_to(ROOT)} links to what does not exist: {', '.join(missing)}")
    return [(page.parent / link).resolve() for link in links]


def pages_in_order() -> list[Path]:
    """In the order of the README's table of pages, which has its last link to each."""
    places = {page: place for place, page in enumerate(files_linked_from(README))}
    pages = sorted([*(ROOT / "docs").glob("*.md"), CHANGELOG])
    return sorted(pages, key=lambda page: places.get(page, math.inf))


def title_of(page: Path) -> str:
    return page.read_text().partition("\n")[0].removeprefix("# ").replace("`", "")


def main() -> None:
    shutil.rmtree(MANUAL, ignore_errors=True)
    (MANUAL / "api").mkdir(parents=True)
    pages = pages_in_order()
    for file in {x for page in (README, *pages) for x in (page, *files_linked_from(page))}:
        copy = MANUAL / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)

    menu = ["- [Home](README.md)", "- Manual"]
    menu += [f"    - [{title_of(page)}]({page.relative_to(ROOT).as_posix()})" for page in pages]
    menu += ["- API reference"]
    for module in write_stubs():
        (MANUAL / "api" / f"{module}.md").write_text(f"::: {module}\n")
        menu += [f"    - [{module}](api/{module}.md)"]
    (MANUAL / "SUMMARY.md").write_text("\n".join(menu) + "\n")


if __name__ == "__main__":
    main()
