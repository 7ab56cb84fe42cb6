"""Reading a result that was never stored: which of its elements a view of it means."""

from typing import NamedTuple

from clarion._compiler.instructions import Instruction, View
from clarion._core.dtypes import component
from clarion._core.layout import Shape


class IndexMap(NamedTuple):
    """An affine map from the points of a consumer to those of a producer."""

    origin: Shape
    steps: tuple[tuple[int, int], ...]
    """For each axis of the consumer: the producer's axis that it moves along, and how far."""
    part: str | None
    """``"real"`` or ``"imag"`` where the view is of one part of complex elements."""

    def apply(self, view: View) -> View:
        """Restate one of the producer's operands over the consumer's points."""
        strides = view.strides
        offset = view.offset + sum([index * stride for index, stride in zip(self.origin, strides)])
        moved = tuple([step and strides[axis] * step for axis, step in self.steps])
        return View(view.slot, view.dtype, offset, moved, view.is_indexed)


def index_map(producer: Instruction, view: View, shape: Shape) -> IndexMap | None:
    """The map behind a view of the producer's result, or None if it is not affine.

    Slices, transposes, broadcasts and reshapes that split axes are affine. A reshape that joins
    axes is not.
    """
    dtype, part, rest = producer.out.dtype, None, view.offset
    if view.dtype is not dtype:
        if view.dtype is not component(dtype):
            return None
        part = "imag" if rest % dtype.itemsize else "real"
        rest -= rest % dtype.itemsize
    # The result is dense, so its strides are the place values of a mixed-radix number.
    places = sorted([(s, axis) for axis, s in enumerate(producer.out.strides) if s], reverse=True)
    origin = [0] * len(producer.shape)
    for place, axis in places:
        origin[axis], rest = divmod(rest, place)
    lowest, highest = origin.copy(), origin.copy()
    steps = []
    for extent, stride in zip(shape, view.strides):
        if stride == 0:
            steps.append((0, 0))
            continue
        place, axis = next((each for each in places if stride % each[0] == 0), (0, 0))
        if place == 0:
            return None
        step = stride // place
        (highest if step > 0 else lowest)[axis] += step * (extent - 1)
        steps.append((axis, step))
    if rest or min(lowest, default=0) < 0 or any(h >= n for h, n in zip(highest, producer.shape)):
        return None
    return IndexMap(tuple(origin), tuple(steps), part)
