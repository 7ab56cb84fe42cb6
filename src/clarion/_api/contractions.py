"""Einstein's summation and chains of matrices, as matrix products in a cheap order."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarion._api.creation import chosen_dtype, together
from clarion._api.data_types import result_type
from clarion._api.manipulation import broadcast_to
from clarion._api.products import dot
from clarion._api.splitting import diagonal_view
from clarion._array.array import Array
from clarion._array.reductions import deliver
from clarion._array.views import scalar_if_0d
from clarion._core.errors import Unsupported
from clarion._core.layout import broadcast_shape


def multi_dot(arrays: Sequence[Any], *, out: Array | None = None) -> Array:
    """The product of a chain of matrices, in a cheap order. The ends may be vectors."""
    parts = together(*arrays)
    if not 2 <= len(parts) < len(string.ascii_letters):
        raise Unsupported(f"multi_dot takes 2 to 51 arrays on the device, not {len(parts)}")
    if len(parts) == 2:
        return dot(parts[0], parts[1], out)
    terms = [string.ascii_letters[n : n + 2] for n in range(len(parts))]
    rows, columns = terms[0][: parts[0].ndim - 1], terms[-1][1 : parts[-1].ndim]
    terms[0], terms[-1] = rows + terms[0][1], terms[-1][0] + columns
    if any(x.ndim != len(term) for x, term in zip(parts, terms)) or any(
        x.shape[-1] != y.shape[0] for x, y in itertools.pairwise(parts)
    ):
        raise Unsupported(f"shapes {[each.shape for each in parts]} make no chain")
    return einsum(f"{','.join(terms)}->{rows}{columns}", *parts, out=out, optimize=True)


def einsum(
    subscripts: str, /, *operands: Any, out: Array | None = None, optimize: Any = False
) -> Array:
    """Einstein's summation. Operands are taken in pairs, as matrix products: from the left, or
    with ``optimize`` in the order that NumPy would choose.
    """
    if not isinstance(subscripts, str):
        raise Unsupported("einsum takes its subscripts as a string on the device")
    arrays = together(*operands)
    terms, wanted = _parsed(subscripts, arrays)
    pending = [_without_repeats(array, term) for array, term in zip(arrays, terms)]
    dtype = chosen_dtype(arrays[0]._storage.runtime, None, result_type(*arrays))
    for step in _order(subscripts, arrays, optimize):
        group = [pending.pop(place) for place in sorted(step, reverse=True)]
        result, labels = group.pop()
        while group:
            array, term = group.pop()
            needed = {*wanted, *(label for _, later in group + pending for label in later)}
            first, second = (each.astype(dtype, copy=False) for each in (result, array))
            result, labels = _contracted(first, labels, second, term, needed)
        pending.append((result, labels))
    result, labels = _summed(*pending[0], set(wanted))
    return deliver(scalar_if_0d(result.transpose([labels.index(label) for label in wanted])), out)


def _order(subscripts: str, arrays: Sequence[Array], optimize: Any) -> Sequence[Sequence[int]]:
    """The places of the operands that each step replaces by their product, which comes last."""
    if optimize is False or (optimize is True and len(arrays) < 3):
        return [range(len(arrays))]
    shapes = [np.broadcast_to(0.0, each.shape) for each in arrays]
    return np.einsum_path(subscripts, *shapes, optimize=optimize)[0][1:]


def _parsed(subscripts: str, arrays: Sequence[Array]) -> tuple[list[list[str]], list[str]]:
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
    wanted = labels_of(output if arrow else f"...{single}", sum(map(str.isdigit, counts)))
    if len(set(wanted)) < len(wanted) or not counts.keys() >= set(wanted):
        raise ValueError(f"the result of {subscripts!r} repeats a subscript, or has one of its own")
    return terms, wanted


def _without_repeats(array: Array, labels: list[str]) -> tuple[Array, list[str]]:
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


def _summed(array: Array, labels: list[str], kept: set[str]) -> tuple[Array, list[str]]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return array.sum(axes, array.dtype) if axes else array, [x for x in labels if x in kept]


def _contracted(
    first: Array, own: list[str], second: Array, other: list[str], needed: set[str]
) -> tuple[Array, list[str]]:
    (first, own), (second, other) = (
        _summed(first, own, {*needed, *other}),
        _summed(second, other, {*needed, *own}),
    )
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
