"""Finding the connected parts of an image, and measuring them."""

import math
from typing import Any

import numpy as np

from clarion._compiler.primitives.kernels import COMPONENTS
from clarion._core.dtypes import BOOL, INT32, INT64, component
from clarion._core.errors import Unsupported
from clarion._numpy.advanced_indexing import take_in_range
from clarion._numpy.copies import scalar_if_0d
from clarion._numpy.creation import as_arrays, asarray, zeros
from clarion._numpy.execution import asnumpy
from clarion._numpy.histograms import bincount
from clarion._numpy.joining import pad, stack
from clarion._numpy.manipulation import broadcast_arrays
from clarion._numpy.ndarray import Array
from clarion._numpy.recording import positions, ufunc, where
from clarion._numpy.routines import scans
from clarion._numpy.routines.basics import dense, empty, working_dtype
from clarion._numpy.sorting import searchsorted, sort
from clarion._runtime.primitives import Routine, within_group_limits
from clarion._scipy.ndimage.arguments import Output, as_image, positions_along
from clarion._scipy.ndimage.morphology import generate_binary_structure

_join = Routine(COMPONENTS, "join", "is_set steps", "parents", "count neighbours", is_partial=True)
_find_roots = Routine(COMPONENTS, "find_roots", "is_set", "parents roots", "count")


@within_group_limits
def _roots(is_set: Array, steps: list[int]) -> Array:
    """For each element of a vector, the first of those that these steps connect it to."""
    count, has_runs = is_set.size, 1 in steps
    parents = positions(is_set, count).astype(INT32)
    if has_runs:
        parents[1:] = where(is_set[1:] & is_set[:-1], 0, parents[1:])
        parents = scans.scan("maximum", parents, 0, INT32)
    walks = {node: COMPONENTS.fill("root", node=node) for node in ("a", "b", "node")}
    if others := [each for each in steps if each != 1]:
        arrays = (is_set, asarray(others, INT32, device=is_set.device), parents)
        fields: dict[str, Any] = {
            "has_runs": int(has_runs),
            "root_of_a": walks["a"],
            "root_of_b": walks["b"],
        }
        _join(count, arrays, (count, len(others)), **fields)
    roots = empty(is_set, (count,), INT32)
    _find_roots(count, (is_set, parents, roots), (count,), root=walks["node"])
    return roots


def label(input: Any, structure: Any = None, output: Any = None) -> Any:
    """Number the connected parts of what is not zero, from 1, in the order of their first pixels.

    Returns the numbered image and the count, or the count alone if ``output`` is an array.
    """
    x = as_image(input, is_real=True)
    near = generate_binary_structure(x.ndim, 1) if structure is None else asnumpy(structure) != 0
    if near.ndim != x.ndim:
        raise RuntimeError(f"the structure has {near.ndim} axes, and the image {x.ndim}")
    if near.shape != (3,) * x.ndim or (near != np.flip(near)).any():
        raise ValueError("the structure must be symmetric, with an extent of 3 on each axis")
    if isinstance(output, Array) and output.shape != x.shape:
        raise ValueError(f"output has the shape {output.shape}, not {x.shape}")
    out, shape = Output.of(INT32 if output is None else output, x), [n + 2 for n in x.shape]
    is_ordered = out.array is None or out.array.flags.c_contiguous
    if (
        math.prod(shape) >= 1 << 31
        or not (x.ndim and x.size)
        or not is_ordered
        or out.dtype is BOOL
    ):
        raise Unsupported("the device labels from 1 to 2**31 pixels, in C's order")
    # Within a border of zeros, every pixel has all of its neighbours at fixed steps.
    is_set = dense(pad(x != 0, 1)).ravel()
    places = np.ravel_multi_index(np.nonzero(near), shape)
    steps = np.ravel_multi_index([1] * x.ndim, shape) - places
    roots = _roots(is_set, steps[steps > 0].tolist())
    numbers = scans.scan("add", is_set & (roots == positions(x, roots.size)), 0, INT32)
    inner = roots.reshape(shape)[(slice(1, -1),) * x.ndim].astype(INT64)
    labels, count = where(x != 0, take_in_range(numbers, inner), 0), int(numbers[-1])
    if np.asarray(count).astype(out.dtype) != count:
        raise RuntimeError(f"insufficient bit-depth: {out.dtype} cannot number {count} parts")
    labels = out.take(labels, x)
    return (labels, count) if out.array is None else count


def _totals(parts: list[Array | None], x: Array, labels: Any, index: Any) -> list[Array]:
    """For each part, its sum over each chosen label, or for None how many pixels have that."""
    if labels is None:
        return [asarray(x.size, device=x.device) if v is None else v.sum() for v in parts]
    labels, x = broadcast_arrays(*as_arrays(x, labels)[::-1])
    parts = [each if each is None else broadcast_arrays(each, labels)[0] for each in parts]
    if index is None or np.isscalar(index) or (isinstance(index, Array) and not index.ndim):
        is_in = labels > 0 if index is None else labels == index
        return [is_in.sum() if each is None else each.sum(where=is_in) for each in parts]
    if x.dtype.kind == "c":
        raise TypeError("sums over several labels take no complex image")
    wanted = asarray(index, device=x.device)
    if not (wanted.size and labels.size):
        return [zeros(wanted.shape, working_dtype(x), device=x.device) for _ in parts]
    bins, places, count = _bins(labels.ravel(), wanted)
    sums = [bincount(bins, each if each is None else each.ravel(), count + 1) for each in parts]
    return [scalar_if_0d(take_in_range(each, places)) for each in sums]


def _bins(labels: Array, wanted: Array) -> tuple[Array, Array, int]:
    """A bin for each pixel and for each wanted label. The last has the other pixels."""
    if labels.dtype.kind in "biu" and wanted.dtype.kind in "iu":
        lowest, highest = stack([wanted.min(), wanted.max()]).tolist()
        if lowest >= 0 and highest <= min(labels.size, 2 * wanted.size + 1024):
            is_near = (labels >= lowest) & (labels <= highest)
            return (
                where(is_near, labels.astype(INT64), highest + 1),
                wanted.astype(INT64),
                highest + 1,
            )
    ordered = sort(wanted.ravel())
    places = ufunc("minimum", searchsorted(ordered, labels), ordered.size - 1)
    bins = where(take_in_range(ordered, places) == labels, places, ordered.size)
    return bins, searchsorted(ordered, wanted), ordered.size


def sum_labels(input: Any, labels: Any = None, index: Any = None) -> Array:
    """The sum over the pixels that have each label of ``index``, or else any label above 0."""
    return _totals([x := asarray(input)], x, labels, index)[0]


def mean(input: Any, labels: Any = None, index: Any = None) -> Array:
    """The mean over the pixels that have each label of ``index``, or else any label above 0."""
    total, count = _totals([x := asarray(input), None], x, labels, index)
    return total / count.astype(component(working_dtype(x)))


def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    """The mean coordinates, weighted by the image: a tuple on the host, or a list of them."""
    x = asarray(input)
    lines = [positions_along(x, x.shape, axis) for axis in range(x.ndim)]
    moments = [x * line.astype(component(working_dtype(x))) for line in lines]
    mass, *sums = _totals([x, *moments], x, labels, index)
    centres = (stack(sums) / mass).get()
    return tuple(centres) if centres.ndim == 1 else list(map(tuple, centres.T))
