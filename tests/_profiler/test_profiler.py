"""The profiler's counts, its files and its command, and what notebooks show."""

import itertools
import json
import re
import sys
import threading
import weakref
from collections import Counter
from html.parser import HTMLParser
from unittest import mock

import numpy as np
import pytest
from rich.cells import cell_len
from support import MIB, finish, held_back, output_of, same, start_python, twin

import clarion as xp
from clarion._profiler import host_lines, recording
from clarion._runtime import bundling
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
    found = Counter(
        (tracks[x["tid"]], x["name"], *map(x["args"].get, ("line", "bytes", "flops")))
        for x in bars(events, "kernel")
    )
    size = 63 * 64
    assert found == {
        ("stream 0", "multiply, add", line, 4 * (64 * 64 + size), 2 * size): 9,
        ("stream 1", "sum", other_line, 4 * (size + 1), size): 1,
    }
    *earlier, last = sorted(bars(events, "kernel"), key=lambda each: each["ts"])
    assert last["args"]["line"] == other_line
    assert all(each["dur"] > 0 for each in earlier)
    assert max(x["args"]["bytes in use"] for x in events if x["ph"] == "C") >= 3 * 4 * size
    table = profile.table()
    assert re.search(rf"multiply, add +test_profiler.py:{line.rpartition(':')[2]} +9 ", table)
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
    assert ("592 of them estimated" in profile.table()) is not exact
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


def test_pocls_compile_at_a_first_launch_is_not_the_kernels_time_nor_a_wait(tmp_path):
    if "Portable Computing Language" not in xp.get_device().platform:
        pytest.skip("other drivers have finished compiling before a launch")
    output_of(
        f"""
import numpy as np, clarion as xp
from clarion._profiler import peaks, summary
summary.peaks_of = lambda device: peaks.Peaks(1e9, 1e9, 1e9)
x = xp.asarray(np.arange(3))
with xp.profile(exact=True) as profile:
    for _ in range(3):
        x *= 3; xp.synchronize()
profile.save({str(tmp_path / "trace.json")!r})
open({str(tmp_path / "table")!r}, "w", encoding="utf-8").write(profile.table())
""",
        CLARION_CACHE_DIR=tmp_path,
        POCL_CACHE_DIR=tmp_path / "pocl",
        POCL_WORK_GROUP_SPECIALIZATION=1,
        CLARION_INTERPRET=0,
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    build, at_launch = sorted(bars(events, "compile"), key=lambda each: each["ts"])
    assert (build["name"], at_launch["name"]) == ("compile: multiply",) * 2
    assert at_launch["args"]["line"] == "<string>:9"
    first, *later = sorted(bars(events, "kernel"), key=lambda each: each["ts"])
    assert first["ts"] == pytest.approx(at_launch["ts"] + at_launch["dur"], abs=0.01)
    assert first["dur"] <= min(each["dur"] for each in later)
    # The table's wait is what the trace's waits leave, once that compile is taken out.
    waits = [(x["ts"], x["ts"] + x["dur"]) for x in bars(events, "wait")]
    left = sum(b - a - max(min(b, first["ts"]) - max(a, at_launch["ts"]), 0) for a, b in waits)
    number, unit = re.search(
        r"wait +<string>:9 +\d +([\d.]+) (\S+)", (tmp_path / "table").read_text("utf-8")
    ).groups()
    assert float(number) * {"µs": 1, "ms": 1e3, "s": 1e6}[unit] == pytest.approx(left, rel=0.01)


def test_interpreted_work_is_shared_among_its_lines(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    with twin(interpret=True):
        x = xp.asarray(np.ones(4))
        with xp.profile() as profile:
            for _ in range(5):
                y, one = x * 2, here()
                x, three = (y + x) * y - x, here()
    table = profile.table()
    assert "1 of them interpreted 20 small operations" in table
    assert "interpreted: multiply, add, subtract" in table
    for line, share in ((one, "25%"), (three, "75%")):
        assert re.search(
            rf"^test_profiler.py:{line.rpartition(':')[2]} +1 .* {share} ", table, re.M
        )


def test_a_loop_in_one_launch_is_named_and_shared_among_its_lines(fused, monkeypatch):
    monkeypatch.setattr(bundling, "_HOT_RUNS", 1)
    monkeypatch.setattr(bundling, "_HOT_LAUNCHES", 1)
    a, b = xp.asarray(np.ones(8)), xp.asarray(np.ones(8))

    def loop():
        for _ in range(6):
            a[1:-1], first = b[2:] + b[:-2], here()
            b[1:-1], second = a[2:] + a[:-2], here()
        xp.synchronize()
        return first, second

    loop()
    bundling.wait()
    with xp.profile() as profile:
        lines = loop()
    table = profile.table()
    assert re.search(r"(\d) kernel launch.*\n +\1 of them ran loops, with 12 steps", table)
    assert "loop: add " in table
    for line in lines:
        assert re.search(rf"^test_profiler.py:{line.rpartition(':')[2]} +\d .*% ", table, re.M)


def test_each_library_call_on_a_cpus_memory_is_listed_once(tmp_path):
    if xp.get_device().kind != "cpu":
        pytest.skip("a GPU has kernels for these")
    with twin(schedule="cpu"):
        x = xp.asarray(np.eye(200))
        with xp.profile() as profile:
            _, blas = x @ x, here()
            _, lapack = xp.linalg.solve(x, x), here()
            _, sort = xp.sort(x), here()
            _, fft = xp.fft.rfft(x), here()
            _, mapped = xp.linalg.lstsq(x, x), here()
    found = [(x["name"], x["args"]["line"]) for x in bars(events_of(profile, tmp_path), "library")]
    names = [f"library: {name}" for name in ("BLAS", "LAPACK", "sort", "FFT", "LAPACK")]
    assert found == list(zip(names, (blas, lapack, sort, fft, mapped)))
    assert re.search(r"^BLAS +test_profiler.py:\d+ +1 ", profile.table(), re.M)


def test_lines_that_stay_in_numpy_are_listed_with_their_reason(tmp_path):
    (tmp_path / "job.py").write_text(
        "import time, numpy as np\n"
        "x = np.ones(100_000)\n"
        "for _ in range(3):\n"
        "    y = x + x\n"
        "time.sleep(0.2)\n"
    )
    command = ("-m", "clarion", "profile", "--bind-numpy", "--output", tmp_path / "out")
    result = finish(start_python(*command, tmp_path / "job.py", CLARION_PLACEMENT="auto"))
    assert re.search(r"^job.py:4 +3 .*too few repeats +y = x \+ x", result.stderr, re.M)
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert "time.sleep(0.2)" in [each["name"] for each in bars(events, "python")]


def test_a_sample_keeps_no_local_alive(monkeypatch):
    """An extra reference to a result would keep `clarion run` from moving it to the device."""
    is_sampling, has_returned = threading.Event(), threading.Event()

    def stalled_owner_of(path):
        is_sampling.set()
        has_returned.wait(60)
        return "program"

    def work():
        local = np.ones(1)
        sampler.__enter__()
        assert is_sampling.wait(60)
        return weakref.ref(local)

    monkeypatch.setattr(host_lines, "owner_of", stalled_owner_of)
    sampler = host_lines.HostLines(mock.Mock(host_runs=dict))
    try:
        assert work()() is None
    finally:
        sampler.__exit__()
        has_returned.set()


def test_a_profile_keeps_no_host_array_alive():
    with twin(unified_memory=False), xp.profile():
        x, host = xp.asarray(np.ones(100_000)), np.empty(100_000)
        x.get(out=host)
        xp.synchronize()
        kept = weakref.ref(host)
        del host
        assert kept() is None


def test_tables_fit_80_columns_with_long_paths(fused, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    x, long = xp.asarray(np.ones((64, 64), "float32")), "a_name_that_goes_on" * 6
    paths = [tmp_path / long / name for name in ("a/job.py", "b/job.py", f"{long}_end.py")]
    with xp.profile() as profile:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"xp.compute(x[1:] * x[:-1] + 1)  # {'長' * 90}", "utf-8")
            exec(compile(path.read_text("utf-8"), str(path), "exec"), {"xp": xp, "x": x})
    table = profile.table()
    assert max(map(cell_len, table.splitlines())) <= 80
    for name in ("a/job.py:1", "b/job.py:1", "…\\w+_end.py:1"):
        assert re.search(rf"^multiply, add +{name} +1 +[\d.]+ .?s +\d+%", table, re.M)
        assert re.search(rf"^{name} +1 .* xp.compute\(x.*…$", table, re.M)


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
