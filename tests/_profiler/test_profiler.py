"""The profiler's counts, its files and its command, and what notebooks show."""

import itertools
import json
import re
import sys
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from support import MIB, finish, held_back, same, start_python, twin

import clarion as xp
from clarion._profiler import recording
from clarion._runtime.driver import waiting

pytestmark = pytest.mark.any_schedule

HOSTILE = "</script><img src=x onerror=alert(1)> [bold red]&amp; $title <!--"


def here():
    return f"{__file__}:{sys._getframe(1).f_lineno}"


def events_of(profile, folder):
    profile.save(folder / "trace.json")
    trace = json.loads((folder / "trace.json").read_text())
    assert trace["otherData"] == {"format": "clarion profile", "version": 1}
    return trace["traceEvents"]


def bars(events, kind):
    return [each for each in events if each.get("cat") == kind]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = Counter(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_kernels_have_their_line_their_queue_and_their_work(fused, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_MOST_UNREAD", 3)
    x, stream = xp.asarray(np.ones((64, 64), "float32")), xp.Stream()
    before = x * 5
    with xp.profile(exact=True) as profile:
        for _ in range(9):
            y, line = x[1:] * x[:-1] + 1, here()
            xp.compute(y)
        with stream:
            total, other_line = y.sum(), here()
    xp.compute(x * 5)
    events = events_of(profile, tmp_path)
    tracks = {x["tid"]: x["args"]["name"] for x in events if x["name"] == "thread_name"}
    found = Counter((tracks[x["tid"]], *x["args"].values()) for x in bars(events, "kernel"))
    size = 63 * 64
    assert found == {
        ("stream 0", line, 4 * (64 * 64 + size), 2 * size): 9,
        ("stream 1", other_line, 4 * (size + 1), size): 1,
    }
    *earlier, last = sorted(bars(events, "kernel"), key=lambda each: each["ts"])
    assert last["args"]["line"] == other_line
    assert all(each["dur"] > 0 for each in earlier)
    assert max(x["args"]["bytes in use"] for x in events if x["ph"] == "C") >= 3 * 4 * size
    table = profile.table()
    assert re.search(r"map_\w+ +9 .*% +multiply, add", table)
    assert "10 kernel launches" in table
    assert "and 1 more" in profile.table(rows=1)
    same(total, np.float32(2 * size))
    same(before, np.full((64, 64), 5, "float32"))


@pytest.mark.parametrize("exact", [False, True])
def test_brief_kernels_in_a_loop_are_sampled_but_all_counted(exact, fresh, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_BRIEF_NANOSECONDS", 10**12)
    x = xp.asarray(np.arange(3))
    with xp.profile(exact=exact) as profile:
        for _ in range(600):
            x *= 3
            xp.synchronize()
    events = events_of(profile, tmp_path)
    timed, estimated = bars(events, "kernel"), bars(events, "estimated kernel")
    assert (len(timed), len(estimated)) == ((600, 0) if exact else (8, 592))
    assert ("592 brief ones are estimated" in profile.table()) is not exact
    ordered = sorted(timed + estimated, key=lambda each: each["ts"])
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(ordered))
    same(x, np.arange(3) * np.int64(3) ** np.full(3, 600))


def test_what_the_host_does_is_listed_with_its_line(tmp_path, monkeypatch):
    with twin(limit=2 * MIB):
        monkeypatch.setenv("CLARION_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("CLARION_FALLBACK", "silent")
        host, lines = np.zeros(MIB, "uint8"), {}
        with xp.profile() as profile:
            kept, lines["upload"] = [xp.asarray(host), xp.asarray(host)], here()
            small, lines["spill"] = xp.asarray([[1.0]]), here()
            _, lines["fallback"] = xp.linalg.eig(small), here()
            _, lines["compile"] = xp.compute(small * 3), here()
            _, lines["download"] = small.get(), here()
        monkeypatch.undo()
    events = events_of(profile, tmp_path)
    for kind, line in lines.items():
        assert line in [each["args"].get("line") for each in bars(events, kind)], kind
        assert re.search(rf"{kind} .*:{line.rpartition(':')[2]} ", profile.table())
    assert [each["args"]["bytes"] for each in bars(events, "spill")] == [kept[0].nbytes]
    assert "eig" in bars(events, "fallback")[0]["name"]


def test_a_forced_wait_is_listed_and_timing_keeps_the_order_of_work(fresh, tmp_path, monkeypatch):
    x, gate = xp.asarray(np.arange(3)), held_back(xp.Stream())
    gate.__enter__()
    y = x * 3
    xp.compute(y)
    # The stream starts only once the host is waiting for it.
    monkeypatch.setattr(waiting, "until_over", lambda *_: gate.__exit__(None, None, None))
    with xp.profile() as profile:
        y *= 3
        values, line = y.get(), here()
        monkeypatch.undo()
    assert values.tolist() == [0, 9, 18]
    assert [x["args"]["line"] for x in bars(events_of(profile, tmp_path), "wait")][:1] == [line]


def test_names_and_source_stay_text(fresh, tmp_path):
    source = f"// {HOSTILE}\nkernel void own(global int *x) {{ x[0] = 1; }}"
    script = tmp_path / "<b>[i]&.py"
    script.write_text(f"x = xp.asarray(np.int32([0])); own(1, None, x)  # {HOSTILE}\n")
    with xp.profile() as profile:
        code = compile(script.read_text(), str(script), "exec")
        exec(code, {"xp": xp, "np": np, "own": xp.Program(source).own})
    profile.save(tmp_path / "page.html")
    page, cell = Page((tmp_path / "page.html").read_text()), Page(profile._repr_html_())
    assert (page.tags["script"], page.links) == (2, ["#source-own"])
    assert source in page.text
    assert "Largest holders" in page.text
    for shown in (page, cell):
        assert not shown.tags["img"] + shown.tags["b"]
        assert f"{script}:1" in shown.text
        assert HOSTILE in shown.text
    assert "<b>[i]&.py:1" in profile.table()


def test_misuse_is_named_and_an_error_ends_the_recording(fresh, tmp_path):
    with pytest.raises(KeyError), xp.profile() as profile:
        with pytest.raises(RuntimeError, match="after its `with` block"):
            profile.table()
        raise KeyError
    xp.compute(xp.asarray(np.arange(3)) * 3)
    assert "in 0 kernel launches" in profile.table()
    with pytest.raises(ValueError, match=r"\.json or \.html, not as 'trace\.txt'"):
        profile.save(tmp_path / "trace.txt")
    with pytest.raises(RuntimeError, match="one block"):
        profile.__enter__()


@pytest.mark.long
def test_the_command_reports_on_a_script_that_fails(tmp_path):
    (tmp_path / "job.py").write_text(
        "import numpy as np\nprint(np.arange(3) * 3)\nraise SystemExit(3)"
    )
    command = ("-m", "clarion", "profile", "--output", tmp_path / "out", tmp_path / "job.py")
    assert "add --bind-numpy" in finish(start_python(*command)).stderr
    bound = (*command[:3], "--bind-numpy", *command[3:])
    result = finish(start_python(*bound, COLUMNS=300, CLARION_PLACEMENT="device"))
    assert (result.returncode, result.stdout) == (3, "[0 3 6]\n")
    assert re.search(r"job.py:2 +1 ", result.stderr)
    assert len(bars(json.loads((tmp_path / "out.json").read_text())["traceEvents"], "kernel")) == 1
    assert "np.arange(3) * 3" in Page((tmp_path / "out.html").read_text()).text
    refused = finish(start_python(*command[:4], tmp_path / "absent" / "out", command[5]))
    assert (refused.stdout, "cannot write to the folder" in refused.stderr) == ("", True)


def test_notebook_reprs(fresh):
    x = xp.asarray(np.arange(2000, dtype="int32"))
    text = Page(x._repr_html_()).text
    assert all(part in text for part in ("int32", "(2000,)", "7.812 KiB", fresh.name, str(x)))
    assert "in use8 KiB of" in Page(xp.memory.stats()._repr_html_()).text
    assert f"7.812 KiBdeviceresident{__file__}" in Page(xp.memory.snapshot()._repr_html_()).text
