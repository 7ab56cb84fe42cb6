"""Einstein's summation and chains of matrices, as matrix products in a cheap order."""

import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarion._core.errors import Unsupported
from clarion._core.layout import broadcast_shape
from clarion._numpy.arguments import check_out, promoted
from clarion._numpy.copies import deliver, scalar_if_0d
from clarion._numpy.creation import as_arrays, zeros_like
from clarion._numpy.manipulation import broadcast_to
from clarion._numpy.ndarray import Array
from clarion._numpy.products import dot
from clarion._numpy.reductions import widened
from clarion._numpy.splitting import diagonal_view

# An array, and the label of each of its axes.
_Labelled = tuple[Array, list[str]]


def multi_dot(arrays: Sequence[Any], *, out: Array | None = None) -> Array:
    """The product of a chain of matrices, in a cheap order. The ends may be vectors."""
    if len(arrays) < 2:
        raise ValueError(f"multi_dot takes at least two arrays, not {len(arrays)}")
    first, *middle, last = as_arrays(*arrays)
    if not middle:
        return dot(first, last, out)
    chain = [first[None] if first.ndim == 1 else first, *middle]
    chain.append(last[:, None] if last.ndim == 1 else last)
    if any(each.ndim != 2 for each in chain):
        raise LinAlgError(f"shapes {[each.shape for each in chain]} make no chain of matrices")
    cuts = _cheapest_cuts([len(each) for each in chain] + [chain[-1].shape[1]])

    def product(start: int, stop: int, out: Array | None = None) -> Array:
        if stop - start == 1:
            return chain[start]
        return dot(product(start, cuts[start, stop]), product(cuts[start, stop], stop), out)

    result = product(0, len(chain), out)
    if first.ndim > 1 and last.ndim > 1:
        return result
    return result[tuple(slice(None) if x.ndim > 1 else 0 for x in (first, last))]


def _cheapest_cuts(extents: Sequence[int]) -> dict[tuple[int, int], int]:
    """For each stretch of a chain, where to cut it in two for the fewest multiplications."""
    count, cuts = len(extents) - 1, {}
    costs = {(start, start + 1): 0 for start in range(count)}
    for length in range(2, count + 1):
        for start, stop in enumerate(range(length, count + 1)):
            size = extents[start] * extents[stop]
            costs[start, stop], cuts[start, stop] = min(
                (costs[start, cut] + costs[cut, stop] + size * extents[cut], cut)
                for cut in range(start + 1, stop)
            )
    return cuts


def einsum(
    subscripts: str, /, *operands: Any, out: Array | None = None, optimize: Any = False
) -> Array:
    """Einstein summation: multiply and sum over the axes that ``subscripts`` labels.

    Operands are contracted in pairs, as matrix products: from the left, or with ``optimize`` in the
    order that NumPy would choose.
    """
    if not isinstance(subscripts, str):
        raise Unsupported("einsum takes its subscripts as a string on the device")
    arrays = as_arrays(*operands)
    terms, wanted = _parsed(subscripts, arrays, sums_ellipsis=optimize is not False)
    if out is not None:
        check_out(out)
    pending = [_without_repeats(array, term) for array, term in zip(arrays, terms)]
    steps = _order(subscripts, arrays, optimize)
    for number, step in enumerate(steps, 1):
        group = [pending.pop(place) for place in sorted(step, reverse=True)][::-1]
        needed = {*wanted, *(label for _, later in pending for label in later)}
        own_out = out if number == len(steps) else None
        if optimize is False or len(group) != 2:
            pending.append(_in_one_dtype(group, needed, own_out))
            continue
        # With `optimize`, NumPy gives a pair to `matmul`, which is not widened by `out`.
        pending.append(_contracted(*group[0], *group[1], needed))
        if own_out is not None and not np.can_cast(
            pending[-1][0].dtype, own_out.dtype, "same_kind"
        ):
            raise Unsupported(f"einsum does not cast {pending[-1][0].dtype} to {own_out.dtype}")
    ((result, labels),) = pending
    result = result.transpose([labels.index(label) for label in wanted])
    if out is not None and out.ndim == result.ndim:
        result = broadcast_to(result, out.shape)
    return deliver(scalar_if_0d(result), out)


def _in_one_dtype(group: list[_Labelled], needed: set[str], out: Array | None) -> _Labelled:
    """The product of the operands, computed in a dtype that holds each of them and ``out``."""
    arrays = [array for array, _ in group]
    dtype = promoted(
        arrays[0]._storage.runtime, *(x.dtype for x in (*arrays, out) if x is not None)
    )
    if out is not None and out.dtype is not dtype:
        raise TypeError(f"einsum computes in {dtype}, which cannot be cast safely to {out.dtype}")
    if len(group) == 1 and needed.issuperset(group[0][1]):
        return group[0]
    (result, labels), *others = [(widened(x.astype(dtype, copy=False)), own) for x, own in group]
    while others:
        array, term = others.pop(0)
        later = {label for _, own in others for label in own}
        result, labels = _contracted(result, labels, array, term, needed | later)
    result, labels = _summed(result, labels, needed)
    if any(not each.size for each in arrays):
        # There are no terms, so an infinity in another operand must not meet an empty sum's zero.
        return zeros_like(result, dtype), labels
    return result.astype(dtype, copy=False), labels


def _order(subscripts: str, arrays: Sequence[Array], optimize: Any) -> Sequence[Sequence[int]]:
    """The steps of a contraction. Each lists the operands that it replaces by their product."""
    if optimize is False or (optimize is True and len(arrays) < 3):
        return [range(len(arrays))]
    shapes = [np.broadcast_to(0.0, each.shape) for each in arrays]
    return np.einsum_path(subscripts, *shapes, optimize=optimize)[0][1:]


def _parsed(
    subscripts: str, arrays: Sequence[Array], sums_ellipsis: bool
) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand's axes and of the result's. Those of an ellipsis are numbers."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if len(inputs.split(",")) != len(arrays):
        raise ValueError(f"the subscripts {subscripts!r} are not for {len(arrays)} operands")

    def labels_of(text: str, unnamed: int) -> list[str]:
        before, dots, after = text.partition("...")
        if set(before + after) - set(string.ascii_letters) or unnamed < 0 or (unnamed and not dots):
            raise ValueError(f"{text!r} in the subscripts {subscripts!r} does not suit its axes")
        return [*before, *map(str, range(unnamed - 1, -1, -1)), *after]

    terms = [
        labels_of(x, a.ndim - len(x.replace("...", ""))) for x, a in zip(inputs.split(","), arrays)
    ]
    counts = Counter(label for term in terms for label in term)
    single = "".join(sorted(x for x, count in counts.items() if count == 1 and x.isalpha()))
    output = output if arrow else f"...{single}"
    is_summed = sums_ellipsis and "..." not in output
    wanted = labels_of(output, 0 if is_summed else sum(map(str.isdigit, counts)))
    if len(set(wanted)) < len(wanted) or not counts.keys() >= set(wanted):
        raise ValueError(f"the result of {subscripts!r} repeats a subscript, or has one of its own")
    return terms, wanted


def _without_repeats(array: Array, labels: list[str]) -> _Labelled:
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        if array.shape[first] != array.shape[second]:
            raise ValueError(
                f"the subscript {repeated[0]!r} has two extents in the shape {array.shape}"
            )
        array = diagonal_view(array, 0, first, second)
        labels = [*(x for n, x in enumerate(labels) if n not in (first, second)), repeated[0]]
    return array, labels


def _summed(array: Array, labels: list[str], kept: set[str]) -> _Labelled:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in kept)
    return array.sum(axes, array.dtype) if axes else array, [x for x in labels if x in kept]


def _contracted(
    first: Array, own: list[str], second: Array, other: list[str], needed: set[str]
) -> _Labelled:
    # An axis of extent 1 only broadcasts, so the other operand can be summed along it first.
    long = [
        {x for x, n in zip(labels, a.shape) if n != 1}
        for a, labels in ((first, own), (second, other))
    ]
    kept = needed | (long[0] & long[1])
    (first, own), (second, other) = _summed(first, own, kept), _summed(second, other, kept)
    batch = [label for label in own if label in other and label in needed]
    terms = [label for label in own if label not in needed]
    rows, columns = [x for x in own if x not in other], [x for x in other if x not in own]
    extents = dict(zip(own, first.shape))
    for label, extent in zip(other, second.shape):
        (extents[label],) = broadcast_shape([(extents.get(label, 1),), (extent,)])

    def as_matrices(array: Array, labels: list[str], *groups: list[str]) -> Array:
        order = [label for group in groups for label in group]
        spread = broadcast_to(
            array.transpose([labels.index(x) for x in order]), [extents[x] for x in order]
        )
        return spread.reshape([math.prod(extents[x] for x in group) for group in groups])

    result = as_matrices(first, own, batch, rows, terms) @ as_matrices(
        second, other, batch, terms, columns
    )
    labels = batch + rows + columns
    return result.reshape([extents[label] for label in labels]), labels
