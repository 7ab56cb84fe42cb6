"""Erosion and dilation of binary and grey images, and what is made of them."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._core.dtypes import BOOL
from clarion._core.errors import Unsupported
from clarion._numpy.creation import asarray, full_like
from clarion._numpy.execution import asnumpy
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import where
from clarion._scipy.ndimage.arguments import Output, Window, as_image, chosen_axes
from clarion._scipy.ndimage.ranks import extreme
from clarion._scipy.stencils import folded

_STEPS_BETWEEN_TESTS = 8


def generate_binary_structure(rank: int, connectivity: int) -> NDArray[np.bool]:
    """The neighbours that differ from the centre along at most so many axes, as a NumPy array."""
    distances = abs(np.indices((3,) * rank) - 1).sum(0)
    return np.asarray(distances <= max(connectivity, 1))


def _binary(is_dilation: bool) -> Callable[..., Array]:
    def function(
        input: Any,
        structure: Any = None,
        iterations: int = 1,
        mask: Any = None,
        output: Any = None,
        border_value: int = 0,
        origin: Any = 0,
        brute_force: bool = False,
        *,
        axes: Any = None,
    ) -> Array:
        iterations, axes = operator.index(iterations), chosen_axes(axes, x := as_image(input, True))
        out = Output.of(output if isinstance(output, Array | np.ndarray) else BOOL, x)
        structure = generate_binary_structure(len(axes), 1) if structure is None else structure
        try:
            window = Window.of(asnumpy(structure).astype(bool), x, axes, origin, "the structure")
        except ValueError as error:
            raise Unsupported("the origin is outside the structure") from error
        if mask is not None and (mask := asarray(mask, BOOL, device=x.device)).shape != x.shape:
            raise RuntimeError(f"the mask has the shape {mask.shape}, and the image {x.shape}")
        window, image = window.flipped() if is_dilation else window, x.astype(BOOL, copy=False)
        for step in itertools.count(1):
            neighbours = window.over(image, "constant", bool(border_value))
            if window.values.any():
                combine = operator.or_ if is_dilation else operator.and_
                changed = folded(combine, neighbours.within(window.values))
            else:
                changed = full_like(image, not is_dilation)
            image, before = changed if mask is None else where(mask, changed, image), image
            if step == iterations or not (step % _STEPS_BETWEEN_TESTS or (image != before).any()):
                break
        return out.take(image, x)

    function.__doc__ = f"""Whether {"any" if is_dilation else "every"} neighbour is true.

    This is repeated so many times, or until nothing changes if ``iterations`` is below 1.
    """
    return function


binary_erosion, binary_dilation = _binary(is_dilation=False), _binary(is_dilation=True)


def _binary_pair(first: Callable[..., Array], second: Callable[..., Array]) -> Callable[..., Array]:
    def function(
        input: Any,
        structure: Any = None,
        iterations: int = 1,
        output: Any = None,
        origin: Any = 0,
        mask: Any = None,
        border_value: int = 0,
        brute_force: bool = False,
        *,
        axes: Any = None,
    ) -> Array:
        image = first(input, structure, iterations, mask, None, border_value, origin, axes=axes)
        return second(image, structure, iterations, mask, output, border_value, origin, axes=axes)

    return function


binary_opening = _binary_pair(binary_erosion, binary_dilation)
binary_closing = _binary_pair(binary_dilation, binary_erosion)
binary_opening.__doc__ = "An erosion and then a dilation, which removes specks."
binary_closing.__doc__ = "A dilation and then an erosion, which fills gaps."


def _grey(description: str, *names: str) -> Callable[..., Array]:
    def function(
        input: Any,
        size: Any = None,
        footprint: Any = None,
        structure: Any = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Array:
        if size is None and footprint is None and structure is None:
            raise ValueError("one of size, footprint and structure is needed")
        last = Output.of(output, x := as_image(input, is_real=True))
        for name in names:
            out, rest = last if name == names[-1] else Output(x.dtype), (mode, cval, origin, axes)
            x = extreme(name, x, size, footprint, structure, out, *rest, name == "maximum")
        return x

    function.__doc__ = description
    return function


grey_erosion = _grey("The least of the neighbours, less the structure's heights.", "minimum")
grey_dilation = _grey("The greatest of the neighbours, plus the structure's heights.", "maximum")
grey_opening = _grey("An erosion and then a dilation, which lowers peaks.", "minimum", "maximum")
grey_closing = _grey("A dilation and then an erosion, which fills valleys.", "maximum", "minimum")
