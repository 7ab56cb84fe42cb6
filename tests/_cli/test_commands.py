"""The command line and the demo, run as a user runs them."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support import NO_DRIVER, ROOT, finish, start_python

import clarion as xp
from clarion._bench import checking, command, contenders, peers, suite
from clarion._bench.measure import Bench
from clarion._bench.results import Results


def clarion(*arguments, **environment):
    return finish(start_python("-m", "clarion", *arguments, COLUMNS=200, **environment))


def heat(*arguments):
    return finish(start_python(ROOT / "examples" / "heat.py", "--steps", 30, *arguments))


def test_devices_lists_each_device_and_the_default():
    result = clarion("devices")
    assert result.returncode == 0
    for number, device in enumerate(xp.devices()):
        assert f"{number}: {device.name}" in result.stdout
    assert f"default: {xp.devices().index(xp.get_device())} " in result.stdout


def test_devices_without_a_driver_gives_advice_and_no_traceback():
    result = clarion("devices", **NO_DRIVER)
    assert result.returncode == 1
    assert "Install one of" in result.stderr
    assert "Traceback" not in result.stderr


def bench(folder, *only):
    figures, chart = folder / "figures.json", folder / "chart.svg"
    options = ["--size", 33, "--calls", 1, "--peers", "numpy", "--json", figures, "--chart", chart]
    result = clarion("bench", *options, *(f"--only={text}" for text in only))
    assert result.returncode == 0, result.stdout + result.stderr
    saved = json.loads(figures.read_text())
    for row in saved["rows"]:
        assert row["name"] in result.stdout
        assert row["timings"]["Clarion"]["is_right"]
        assert row["timings"]["NumPy"]["is_right"]
    return saved, [each.text for each in ElementTree.parse(chart).iter()]


def test_bench_checks_every_result_and_saves_its_figures(tmp_path):
    saved, labels = bench(tmp_path, "Stencil, float32", "stencil, odd", "a[1:-1]")
    names = [row["name"] for row in saved["rows"]]
    assert names == ["stencil, float32", "stencil, odd size", "slicing, a[1:-1]"]
    assert {*names, "over NumPy", "geometric mean, all"} <= set(labels)
    assert saved["rows"][0]["launches"] == 1
    assert 31 * 31 * 4 <= saved["rows"][0]["timings"]["Clarion"]["peak_bytes"] <= 4096


def test_a_chart_without_matplotlib_is_refused_before_anything_is_timed(tmp_path):
    hidden = "import sys; sys.modules['matplotlib'] = None; import clarion._cli.app as a; a.main()"
    result = finish(start_python("-c", hidden, "bench", "--chart", tmp_path / "chart.svg"))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "clarion: --chart needs matplotlib: pip install 'clarion[chart]'\n"


@pytest.mark.long
def test_bench_runs_a_part_of_every_other_section(tmp_path):
    saved, _ = bench(tmp_path, "sort", "fft", "scholes", "wave 3-D, large", "startup", "scaling")
    assert {row["section"] for row in saved["rows"]} == {
        "routines",
        "numerics",
        "scipy",
        "programs",
        "scaling",
    }
    assert "first result" in saved["startup"]
    for each in saved["planning"]:
        few, many = each["operations"]
        assert 9 * few < many <= 10 * few


@pytest.mark.long
def test_bench_compares_decompositions_and_draws_by_what_they_share(tmp_path):
    saved, _ = bench(tmp_path, "qr", "svd", "eigh,", "gamma", "normals", "add.at")
    assert [row["section"] for row in saved["rows"]] == ["numerics"] * 9


@pytest.mark.parametrize(
    ("option", "message"), [("--only=fluent", "kernels, routines"), ("--peers=torch", "cupy")]
)
def test_bench_lists_the_choices_for_an_unknown_name(option, message):
    result = clarion("bench", option)
    assert result.returncode
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_bench_times_transfers(tmp_path):
    result = clarion("bench", "--memory", "9MiB", "--json", tmp_path / "figures.json")
    assert result.returncode == 0, result.stderr
    saved = json.loads((tmp_path / "figures.json").read_text())
    assert (saved["format"], saved["version"]) == ("clarion bench", 1)
    figures = saved["figures"]
    assert len([each for each in figures if each["library"] == "Clarion" and each["is_right"]]) == 7
    assert "streamed sum" in result.stdout


def test_bench_notices_one_wrong_element_that_its_sample_skips():
    right = np.random.default_rng(0).random(1 << 20, "float32")

    def fault(values):
        found, expected = checking.digest(values), checking.digest(right.astype("float64"))
        return checking.fault([found], [expected], "float32", 2e-5)

    assert fault(right) is None
    for wrong in (right[1] + 0.1, np.nan):
        values = right.copy()
        values[1] = wrong
        assert "relative error" in fault(values)
    assert "dtype" in fault(right.astype("float64"))
    assert "shapes" in fault(right[1:])


def faulty(name, function):
    members = {"name": name, "version": "1", "prepare": lambda self, case: function}
    return type(name, (contenders.Contender,), members)


def test_bench_fails_for_clarions_fault_and_only_notes_a_peers():
    device, results = xp.get_device(), Results("")
    (section,) = suite.choose(device, 8, ["one operation"])
    kinds = [faulty("Clarion", np.subtract), faulty("Broken", np.eye), faulty("Sound", np.add)]
    Bench(results, 1, print).measure("tiny", section.cases[0], [kind(device) for kind in kinds])
    assert not results.are_right()
    assert {name: each.is_right for name, each in results.rows[0].timings.items()} == {
        "Clarion": False,
        "Sound": True,
    }
    assert [note.split()[:2] for note in results.notes] == [["Broken", "failed"]]


def test_bench_keeps_what_it_measured_before_an_interrupt(tmp_path, monkeypatch, capsys):
    def interrupt_on_two_axes(a):
        if a.ndim == 2:
            raise KeyboardInterrupt
        return a[1:-1]

    monkeypatch.setitem(peers.PEERS, "cut", faulty("Cut", interrupt_on_two_axes))
    device, path = xp.get_device(), tmp_path / "figures.json"
    with pytest.raises(KeyboardInterrupt):
        command.run_sections(device, suite.choose(device, 8, ["slicing"]), ["cut"], 1, path, None)
    assert [row["name"] for row in json.loads(path.read_text())["rows"]] == ["slicing, a[1:-1]"]
    assert "slicing, a[1:-1]" in capsys.readouterr().out


def test_the_demo_makes_a_field_checks_itself_and_saves_a_picture(tmp_path):
    result = heat("--size", 96, "--picture", tmp_path / "heat.png")
    assert result.returncode == 0, result.stderr
    for part in (xp.get_device().name, "NumPy:", "Clarion:", "equal to NumPy"):
        assert part in result.stdout
    with Image.open(tmp_path / "heat.png") as picture:
        assert np.ptp(np.asarray(picture)) > 100


@pytest.mark.parametrize(
    ("dtype", "order", "solved_in"), [(">f8", "F", "float64"), ("u1", "C", "float32")]
)
def test_the_demo_takes_a_users_field(dtype, order, solved_in, tmp_path):
    np.save(tmp_path / "my field.npy", np.eye(20, 31).astype(dtype, order))
    result = heat(tmp_path / "my field.npy", "--picture", tmp_path / "heat.png")
    assert f"20 x 31 {solved_in}" in result.stdout
    assert "equal to NumPy" in result.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.ones(9), "shape (9,)"),
        (np.ones((3, 3), "complex64"), "complex64"),
        (np.diag([1, np.nan, 1]), "nan at (1, 1)"),
        (b"1,2,3\n4,5,6\n", "as a .npy file"),
    ],
)
def test_the_demo_says_what_is_wrong_with_a_field(content, message, tmp_path):
    path = tmp_path / "field.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    result = heat(path)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def npbench_checkout(folder, body):
    """One program, laid out as NPBench lays out its own."""
    about = {
        "relative_path": "twice", "module_name": "twice", "func_name": "kernel",
        "parameters": {"S": {"N": 5}, "M": {"N": 50}},
        "init": {"func_name": "initialize", "input_args": ["N"], "output_args": ["A"]},
        "input_args": ["N", "A"], "array_args": ["A"], "output_args": ["A"],
    }  # fmt: skip
    files = {
        "bench_info/twice.json": json.dumps({"benchmark": about}),
        "npbench/benchmarks/twice/twice.py": "import numpy\ninitialize = numpy.arange",
        "npbench/benchmarks/twice/twice_numpy.py": f"import numpy as np\ndef kernel(N, A): {body}",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return ["bench", "--npbench", folder, "--peers", "numpy", "--json", folder / "figures.json"]


def test_bench_runs_and_checks_npbenchs_programs(tmp_path):
    result = clarion(*npbench_checkout(tmp_path, "A += np.arange(N)"), "--preset", "M")
    assert result.returncode == 0, result.stdout + result.stderr
    (row,) = json.loads((tmp_path / "figures.json").read_text())["rows"]
    assert (row["name"], row["launches"], row["timings"]["Clarion"]["is_right"]) == (
        "twice",
        1,
        True,
    )
    result = clarion(*npbench_checkout(tmp_path, "A += len(np.__name__)"))
    assert result.returncode == 1
    assert "Clarion differs from NumPy on twice" in result.stdout
    assert "no checkout of NPBench" in clarion("bench", "--npbench", tmp_path / "npbench").stderr


@pytest.mark.any_schedule
def test_bench_times_whole_scripts_and_compares_their_output(tmp_path):
    (tmp_path / "steady.py").write_text("import numpy as np\nprint(np.ones(3).sum())")
    (tmp_path / "restless").mkdir()
    (tmp_path / "restless" / "main.py").write_text("import os\nprint(os.getpid())")
    saved = tmp_path / "figures.json"
    result = finish(start_python("-m", "clarion", "bench", "--scripts", tmp_path, "--json", saved))
    outputs = {row["name"]: row["output"] for row in json.loads(saved.read_text())["rows"]}
    assert (result.returncode, outputs) == (1, {"restless": "WRONG", "steady": "same"})
