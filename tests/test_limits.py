"""What goes beyond a limit of docs/limits.md is refused, by a process with little time and room."""

import sys

import pytest
from support import output_of, same

import clarion as xp

pytestmark = pytest.mark.any_schedule

CAPPED = """
import resource
xp.empty(1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def chain(first, step, count):
    return "\\n".join([first, *(step.format(n + 1, n) for n in range(count)), f"M{count}"])

def nested(macro, inner, count):
    return f"{macro}(" * count + inner + ")" * count
"""


def assert_refused(cases, kind):
    code = CAPPED + "".join(
        f"try: {call}; print('accepted')\nexcept {kind} as e: print(str(e).splitlines()[0][:400])\n"
        for call in cases
    )
    for message, (call, words) in zip(output_of(code).splitlines(), cases.items(), strict=True):
        assert words in message, call


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@on_linux
def test_dimensions_and_sizes():
    dimensions, size = "at most 64 dimensions", "array is too big"
    cases = {
        "xp.zeros([1] * 65)": dimensions,
        "xp.zeros([2] * 10**6)": dimensions,
        "xp.zeros(range(10**12))": dimensions,
        "xp.zeros(1).reshape(range(1, 10**12))": dimensions,
        "xp.zeros(1)[(None,) * 64]": dimensions,
        "xp.zeros(1)[(None,) * 10**6]": dimensions,
        "xp.zeros(1).transpose(range(10**12))": dimensions,
        "xp.array(1, ndmin=10**12)": dimensions,
        "xp.broadcast_to(xp.zeros(1), [2] * 10**6)": dimensions,
        "xp.tile(xp.zeros(1), [2] * 10**6)": dimensions,
        "xp.zeros(2**63, 'int8')": size,
        "xp.zeros((0, 2**70))": size,
        "xp.eye(2**32)": size,
        "xp.arange(2**62)": size,
        "xp.zeros(2**32)[:, None] + xp.zeros(2**32)": size,
    }
    assert_refused(cases, "ValueError")


def test_the_most_dimensions():
    same(xp.asarray([1, 2]).reshape(*[1] * 63, 2).T.ravel(), [1, 2])


@on_linux
@pytest.mark.long
def test_source_and_includes(tmp_path):
    (tmp_path / "self.h").write_text('#include "self.h"')
    (tmp_path / "large.h").write_text("//" + "x" * (6 << 20))
    (tmp_path / "0.h").touch()
    for number in range(40):
        (tmp_path / f"{number + 1}.h").write_text(f'#include "{number}.h"\n' * 2)

    def including(name, times=1):
        return f"xp.Program('#include <{name}>\\n' * {times}, include_dirs={str(tmp_path)!r})"

    cases = {
        "xp.Program(' ' * (17 << 20))": "larger than 16 MiB",
        "xp.Program.from_file('/dev/zero')": "larger than 16 MiB",
        including("self.h"): "includes nest more than 64 deep",
        including("large.h", 3): "includes add up to more than 16 MiB",
        including("40.h"): "included more than 10,000 times",
    }
    assert_refused(cases, "xp.BuildError")


@on_linux
@pytest.mark.long
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("chain('#define M0 x', '#define M{0} M{1} M{1}', 60)", "expand to more than"),
        ("'#define F(x)' + ' x' * 9999 + '\\n' + nested('F', 'a', 3)", "expand to more than"),
        (
            "'#define P(x)x##x\\n#define F(x)P(x)\\n' + nested('F', 'a', 60)",
            "expand to more than",
        ),
        ("'#define S(x) #x\\n#define F(x) S(x)\\n' + nested('F', 'a', 60)", "expand to more than"),
        ("'#define F(x) x\\n' + nested('F', 'a', 20_000)", "expand to more than"),
        ("chain('#define M0 x', '#define M{0} M{1}', 20_000)", "macros nest more than 256 deep"),
        ("'#define A\\n#if ' + nested('', '1', 20_000)", "nest too deeply"),
    ],
    ids=["doubling", "fanning out", "pasting", "quoting", "arguments", "chain", "condition"],
)
def test_macros(source, words):
    assert_refused({f"xp.Program({source})": words}, "xp.BuildError")
