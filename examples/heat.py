"""Heat spreading through a plate, written as plain NumPy and run on both NumPy and Clarion.

python examples/heat.py                  # a plate with a few hot spots
python examples/heat.py my_field.npy     # your own starting temperatures
"""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from rich.progress import Progress

import clarion as xp

try:
    from PIL import Image
except ModuleNotFoundError:
    sys.exit("this example needs Pillow: pip install 'clarion[examples]'")

# Diffusivity times the time step, over the square of the spacing. Above 0.25 it is unstable.
RATE = 0.2
STEPS_PER_UPDATE = 25
COLOURS = np.array([(0, 0, 10), (80, 20, 110), (190, 55, 80), (250, 140, 10), (255, 255, 170)])
PICTURE_SIDE = 768


def step(u: Any) -> None:
    """Advance one time step, in place. The edges keep their temperatures."""
    u[1:-1, 1:-1] += RATE * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )


def solve(library: Any, field: np.ndarray, steps: int, progress: Progress) -> tuple[Any, float]:
    """Return the final field, and the seconds that it took from host memory to host memory."""
    task = progress.add_task(library.__name__, total=steps)
    began = time.perf_counter()
    u = library.array(field)
    for done in range(1, steps + 1):
        step(u)
        if done % STEPS_PER_UPDATE == 0:
            float(u[0, 0])  # Reading an element waits for the work, so the bar is truthful.
            progress.update(task, completed=done)
    result = np.asarray(u)
    seconds = time.perf_counter() - began
    progress.update(task, completed=steps)
    return result, seconds


def hot_spots(size: int) -> np.ndarray:
    generator = np.random.default_rng(1)
    y, x = np.ogrid[:size, :size]
    field = np.zeros((size, size), np.float32)
    for row, column, radius, heat in generator.random((60, 4)):
        field[np.hypot(y / size - row, x / size - column) < 0.005 + 0.04 * radius**2] = (
            40 + 60 * heat
        )
    return field


def load_field(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            field = np.lib.format.read_array(file)
    except (OSError, ValueError, EOFError) as error:
        sys.exit(f"cannot read {path} as a .npy file: {error}")
    if field.ndim != 2 or min(field.shape) < 3:
        sys.exit(f"{path} has shape {field.shape}; a field has two axes of at least 3 points")
    if field.dtype.kind not in "biuf":
        sys.exit(f"{path} holds {field.dtype}; temperatures must be real numbers")
    if not np.isfinite(field).all():
        where = tuple(np.argwhere(~np.isfinite(field))[0].tolist())
        sys.exit(f"{path} holds {field[where]} at {where}; temperatures must be finite")
    if np.can_cast(field.dtype, np.float32):
        return field.astype(np.float32)
    if xp.get_device().capabilities.fp64:
        return field.astype(np.float64)
    print(f"This device has no float64, so the {field.dtype} field is solved in float32.")
    return field.astype(np.float32)


def save_picture(before: np.ndarray, after: np.ndarray, path: Path) -> None:
    """The two fields side by side, on one colour scale."""
    both = np.hstack([before, after])
    scale = PICTURE_SIDE / max(before.shape)
    size = [max(round(extent * scale), 1) for extent in both.shape[::-1]]
    levels = (both - both.min()) / (np.ptp(both) or 1)
    small = np.asarray(Image.fromarray(levels.astype(np.float32)).resize(size))
    stops = np.linspace(0, 1, len(COLOURS))
    pixels = np.stack([np.interp(small, stops, channel) for channel in COLOURS.T], axis=-1)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def main(
    field: Annotated[Path | None, typer.Argument(help="A 2-D .npy file of temperatures.")] = None,
    size: Annotated[int, typer.Option(min=3, help="The plate's side, without a file.")] = 2048,
    steps: Annotated[int, typer.Option(min=1, help="Time steps.")] = 500,
    picture: Annotated[Path, typer.Option(help="Where to save before and after.")] = Path(
        "heat.png"
    ),
) -> None:
    """Solve the heat equation with Clarion and with NumPy, and compare."""
    start = hot_spots(size) if field is None else load_field(field)
    device = xp.get_device()
    print(f"Device:  {device.name} ({device.platform})")
    print(f"Problem: {start.shape[0]} x {start.shape[1]} {start.dtype}, {steps} steps")
    with Progress(transient=True) as progress:
        compiling = progress.add_task("compiling", total=None)
        _, first_step = solve(xp, start, min(steps, STEPS_PER_UPDATE), Progress(disable=True))
        progress.remove_task(compiling)
        result, seconds = solve(xp, start, steps, progress)
        expected, numpy_seconds = solve(np, start, steps, progress)

    print(f"NumPy:   {numpy_seconds:.3g} s")
    print(
        f"Clarion: {seconds:.3g} s, {numpy_seconds / seconds:.1f} times NumPy's speed "
        f"(after {first_step:.2g} s to build or load its kernels and warm up)"
    )
    # Only a device without subnormal numbers may differ at all.
    difference = np.abs(result - expected).max()
    if not difference <= np.finfo(start.dtype).eps * np.abs(start).max():
        sys.exit(f"Check:   FAILED, the results differ by up to {difference:.3g}")
    print("Check:   " + (f"within {difference:.3g} of NumPy" if difference else "equal to NumPy"))
    try:
        save_picture(start, result, picture)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot save {picture}: {error}")
    print(f"Picture: {picture}")


if __name__ == "__main__":
    try:
        typer.run(main)
    except xp.ClarionError as error:
        sys.exit(str(error))
