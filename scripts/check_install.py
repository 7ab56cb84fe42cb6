"""Install Clarion in two clean environments, away from the checkout, and use and test each.

Usage: check_install.py WHEEL NEWEST_PYTHON

The wheel gets this Python, the oldest dependencies that pyproject.toml allows, and no compiler.
A git URL gets the other Python, and the newest dependencies.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from list_requirements import PROJECT, requirements_of

ROOT = Path(__file__).resolve().parent.parent
BUILT = ("__pycache__", "*.egg-info", "*.so")
HEAT = [ROOT / "examples" / "heat.py", "--size", "64", "--steps", "10"]
TEST_TOOLS = ("hypothesis", "pytest")
# The tests that depend most on the versions of Python and NumPy.
SAMPLE = [
    "_numpy/test_numpy_names.py",
    "_drop_in/test_behaviour.py",
    "_numpy/test_shaping.py::test_the_descending_sort_of_numpy_2_5",
]
OVERRUN = """\
import clarion as xp
xp.Program("kernel void overrun(global int *x) { x[4] = 1; }").overrun(1, 1, xp.zeros(4, "int32"))
"""
PLAIN_OVERRUN = """\
import pyopencl as cl
context = cl.create_some_context(interactive=False)
kernel = cl.Program(context, "kernel void overrun(global int *x) { x[4] = 1; }").build().overrun
kernel(cl.CommandQueue(context), (1,), None, x := cl.Buffer(context, 0, 16)).wait()
"""


class Place:
    """A folder to work in, with caches of its own and no way to import the checkout."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.python = folder / "env" / "bin" / "python"
        self.clarion = self.python.with_name("clarion")
        self.variables = {
            **{x: value for x, value in os.environ.items() if not x.startswith(("PYTHON", "GIT_"))},
            "CLARION_CACHE_DIR": str(folder / "cache"),
            "POCL_CACHE_DIR": str(folder / "cache" / "pocl"),
            "PYOPENCL_NO_CACHE": "1",
            "POCL_WORK_GROUP_SPECIALIZATION": "0",
        }

    def attempt(self, *command: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )

    def run(self, *command: object, status: int = 0, prints: str = "") -> str:
        result = self.attempt(*command)
        if result.returncode != status or prints not in result.stdout:
            sys.exit(
                f"{' '.join(result.args)}\nshould end with status {status} and print {prints!r}, "
                f"but ended with {result.returncode} and printed:\n{result.stdout}"
            )
        return result.stdout

    def create_environment(self, python: object) -> None:
        self.run(python, "-m", "venv", "env")

    def install(self, *requirements: object) -> None:
        self.run(self.python, "-m", "pip", "install", "--no-compile", *requirements)

    def hide_compilers(self) -> None:
        """Leave two programs on the PATH: PoCL runs ``ld``, and the sanitizer ``ldd``."""
        tools = self.folder / "tools"
        tools.mkdir()
        for path in filter(None, map(shutil.which, ("ld", "ldd"))):
            (tools / Path(path).name).symlink_to(path)
        self.variables |= {"PATH": str(tools), "CC": "/nonexistent", "CXX": "/nonexistent"}


def repository_in(folder: Path) -> Place:
    """The working tree as a repository, so that what is not yet committed is checked too."""
    place = Place(folder)
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns(*BUILT))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    place.run("git", "init")
    place.run("git", "add", ".")
    author = ("-c", "user.name=Clarion", "-c", "user.email=", "-c", "commit.gpgsign=false")
    place.run("git", *author, "commit", "--no-verify", "-m", "The working tree")
    return place


def oldest_dependencies(place: Place) -> list[str]:
    """Each floor as an exact version, if that has a wheel for this machine."""
    download = (sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:")
    is_oldest_python = PROJECT["requires-python"] == ">={}.{}".format(*sys.version_info)
    pins = []
    for requirement in [*PROJECT["dependencies"], *requirements_of("examples", "sanitize")]:
        pin = re.sub(r">=([\d.]+)", r"==\1", requirement, count=1)
        is_needed = is_oldest_python and pin.startswith("numpy")
        if pin == requirement or is_needed or place.attempt(*download, pin).returncode == 0:
            pins.append(pin)
        else:
            print(f"{pin} has no wheel for this machine, so the newest is used.")
            pins.append(requirement)
    return pins


def files_in(package: Path) -> set[Path]:
    paths = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".so")
    return {path.relative_to(package) for path in paths if "__pycache__" not in path.parts}


def check_use(place: Place, origin: str) -> None:
    (package,) = place.folder.glob("env/lib/*/site-packages/clarion")
    if missing := files_in(ROOT / "src" / "clarion") - files_in(package):
        sys.exit(f"{origin} lacks {', '.join(sorted(map(str, missing)))}")
    place.run(place.python, "-c", "import clarion; print(clarion.__file__)", prints=str(package))
    place.run(place.python, *HEAT, prints="Picture: heat.png")
    place.run(place.clarion, "profile", *HEAT, prints="clarion-profile.html")
    if not json.loads((place.folder / "clarion-profile.json").read_text())["traceEvents"]:
        sys.exit(f"the profile from {origin} is empty")
    (place.folder / "overrun.py").write_text(OVERRUN)
    place.run(place.clarion, "sanitize", "overrun.py", status=1, prints="out-of-bounds")
    if sys.platform == "linux":
        # An isolated Python gets no hooks, so this takes the layer, as a C program would.
        command = (place.clarion, "sanitize", "--", place.python, "-I", "-c", PLAIN_OVERRUN)
        place.run(*command, status=1, prints="out-of-bounds")
    place.run(place.python, "-W", "error", ROOT / "tests" / "programs" / "every_chapter.py")
    versions = "import numpy, platform; print(platform.python_version(), numpy.__version__)"
    python, numpy = place.run(place.python, "-c", versions).split()
    print(f"{origin} works, on Python {python} with NumPy {numpy}.", flush=True)


def check_sample(place: Place, origin: str, shard: str) -> None:
    """Run tests of the checkout on the installed package."""
    place.install(*TEST_TOOLS)
    # Kernels that earlier tests have built need no second compile.
    caches = ("CLARION_CACHE_DIR", "POCL_CACHE_DIR")
    place.variables |= {name: os.environ[name] for name in caches if name in os.environ}
    pytest = (place.python, "-m", "pytest", "-q", "-p", "no:cacheprovider")
    differential = ("--shard", shard, ROOT / "tests" / "_numpy" / "test_differential.py")
    for arguments in ([ROOT / "tests" / each for each in SAMPLE], differential):
        summary = place.run(*pytest, *arguments, prints=" passed").splitlines()[-1]
        print(f"{origin}: {summary}", flush=True)


def check_wheel(place: Place, wheel: Path) -> None:
    if sys.platform == "linux" and "manylinux" not in wheel.name:
        sys.exit(f"{wheel.name} is not a manylinux wheel")
    place.create_environment(sys.executable)
    (place.folder / "oldest.txt").write_text("\n".join(oldest_dependencies(place)))
    place.hide_compilers()
    options = ("--only-binary", ":all:", "--constraint", "oldest.txt")
    place.install(*options, wheel)
    (place.folder / "overrun.py").write_text(OVERRUN)
    for extra, command in {
        "sanitize": (place.clarion, "sanitize", "overrun.py"),
        "dask": (place.python, "-c", "import clarion.dask"),
        "examples": (place.python, *HEAT),
    }.items():
        place.run(*command, status=1, prints=f"pip install 'clarion[{extra}]'")
    place.install(*options, f"{wheel}[examples,sanitize]")
    check_use(place, "The wheel")
    check_sample(place, "The wheel", shard="1/3")


def check_git_url(place: Place, source: Path, python: str) -> None:
    place.create_environment(python)
    # The wheel shows that an optimised build works, and this one takes a fraction of the time.
    place.variables["CFLAGS"] = "-O0"
    place.install(f"clarion[examples,sanitize] @ git+{source.as_uri()}")
    check_use(place, "The git URL")
    check_sample(place, "The git URL", shard="1/1")


def main(wheel: str, newest_python: str) -> None:
    with tempfile.TemporaryDirectory(prefix="clarion-install-") as name:
        folder = Path(name).resolve()
        source = repository_in(folder / "source").folder
        with ThreadPoolExecutor() as threads:
            checks = [
                threads.submit(check_wheel, Place(folder / "wheel"), Path(wheel).resolve()),
                threads.submit(check_git_url, Place(folder / "git"), source, newest_python),
            ]
    if errors := [error for check in checks if (error := check.exception())]:
        sys.exit("\n".join(map(str, errors)))


if __name__ == "__main__":
    main(*sys.argv[1:])
