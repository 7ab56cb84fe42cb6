"""Install Clarion from a wheel and from a git URL, away from the checkout, and use each.

The wheel gets the newest dependencies, and the git URL the oldest that pyproject.toml allows.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [each for x in ("examples", "sanitize") for each in PROJECT["optional-dependencies"][x]]
BUILT = ("__pycache__", "*.egg-info", "*.so")
HEAT = [ROOT / "examples" / "heat.py", "--size", "64", "--steps", "10"]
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
        self._variables = {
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
            env=self._variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    def run(self, *command: object, status: int = 0, prints: str = "") -> str:
        result = self.attempt(*command)
        if result.returncode != status or prints not in result.stdout:
            sys.exit(
                f"{' '.join(result.args)}\nshould end with status {status} and print {prints!r}, "
                f"but ended with {result.returncode} and printed:\n{result.stdout}"
            )
        return result.stdout

    def install(self, *requirements: object) -> None:
        if not self.python.exists():
            venv.create(self.folder / "env", symlinks=True)
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        self.run(*pip, "install", "--no-compile", *requirements)


def repository_in(folder: Path) -> Place:
    """The working tree as a repository, so that what is not yet committed is checked too."""
    place = Place(folder)
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns(*BUILT))
    for name in ("pyproject.toml", "setup.py", "README.md", ".gitignore"):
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
    for requirement in [*PROJECT["dependencies"], *EXTRAS]:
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
    versions = "import numpy, platform; print(platform.python_version(), numpy.__version__)"
    python, numpy = place.run(place.python, "-c", versions).split()
    print(f"{origin} works, on Python {python} with NumPy {numpy}.", flush=True)


def check_wheel(place: Place, source: Path) -> None:
    place.run(sys.executable, "-m", "pip", "wheel", "--no-deps", source)
    (wheel,) = place.folder.glob("*.whl")
    place.install(wheel)
    (place.folder / "overrun.py").write_text(OVERRUN)
    for extra, command in {
        "sanitize": (place.clarion, "sanitize", "overrun.py"),
        "dask": (place.python, "-c", "import clarion.dask"),
        "examples": (place.python, *HEAT),
    }.items():
        place.run(*command, status=1, prints=f"pip install 'clarion[{extra}]'")
    place.install(f"{wheel}[examples,sanitize]")
    check_use(place, "The wheel")


def check_git_url(place: Place, source: Path) -> None:
    place.install(f"git+{source.as_uri()}", *oldest_dependencies(place))
    place.run(place.python, "-W", "error", ROOT / "tests" / "programs" / "every_chapter.py")
    check_use(place, "The git URL")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="clarion-install-") as name:
        folder = Path(name).resolve()
        source = repository_in(folder / "source").folder
        with ThreadPoolExecutor() as threads:
            checks = [
                threads.submit(check_wheel, Place(folder / "wheel"), source),
                threads.submit(check_git_url, Place(folder / "git"), source),
            ]
        for check in checks:
            check.result()


if __name__ == "__main__":
    main()
