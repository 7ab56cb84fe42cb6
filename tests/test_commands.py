"""The command line and the demo, run as a user runs them."""

import json

import numpy as np
import pytest
from PIL import Image
from support import NO_DRIVER, ROOT, finish, start_python

import clarion as xp
from clarion._cli.bench import contenders, measure, workloads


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


def test_bench_checks_every_result_and_saves_its_figures(tmp_path):
    result = clarion("bench", "--size", 65, "--calls", 1, "--json", tmp_path / "figures.json")
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "figures.json").read_text())["rows"]
    assert [row["name"] for row in rows[:4]] == ["chain", "softmax", "stencil", "sum(a*b)"]
    for row in rows:
        assert row["name"] in result.stdout
        assert row["timings"]["Clarion"]["is_right"]
        assert row["timings"]["NumPy"]["is_right"]


def test_bench_times_transfers(tmp_path):
    result = clarion("bench", "--memory", "9MiB", "--json", tmp_path / "figures.json")
    assert result.returncode == 0, result.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())["figures"]
    assert len([each for each in figures if each["library"] == "Clarion" and each["is_right"]]) == 7
    assert "streamed sum" in result.stdout


def test_bench_notices_a_wrong_result():
    ones = np.ones((3, 3), "float32")
    timing = measure._time(
        contenders._clarion(), workloads.LARGE[3], [ones, ones], np.array(9.1), 1
    )
    assert not timing.is_right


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
