"""The manual's examples run, and its links lead somewhere."""

import re

import numpy as np
import pytest
from support import ROOT

import clarion as xp
from clarion._numpy.namespace import is_function

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_and_their_assertions(page, fresh, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(examples(page))
    exec(compile(code, page.name, "exec"), {})


def test_the_tutorials_edits_apply_and_keep_its_output(capsys):
    page = ROOT / "docs/tutorial.md"
    versions = examples(page, "py")
    for diff in examples(page, "diff"):
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(x[1:] for x in lines if x[0] != other) for other in "+-")
        assert versions[-1].count(old) == 1
        versions.append(versions[-1].replace(old, new))
    outputs = []
    for script in versions:
        # At its full size, the script takes a minute.
        assert "512, 4000" in script
        with np.errstate():
            exec(script.replace("512, 4000", "64, 1000"), {})
        outputs.append(capsys.readouterr().out)
    assert outputs == outputs[:1] * 4 and outputs[0].startswith("step 1000: spots cover")


def test_the_page_of_names_has_every_function_that_is_on_the_device():
    sections = re.findall(
        r"On the device:\*\*\n(.*?)(?:\n\n|\Z)", (ROOT / "docs/names.md").read_text(), re.DOTALL
    )
    listed = set(re.findall(r"`(\w+)`", " ".join(sections)))
    for ours, theirs in ((xp, np), (xp.linalg, np.linalg), (xp.fft, np.fft)):
        assert {
            name for name in ours.__all__ if is_function(vars(theirs).get(name)) and name[0] != "_"
        } <= listed


def test_links():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./]+)(?:#([\w-]+))?\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / name).read_text(), re.MULTILINE)
            assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]
