"""Lazy ``a[mask]``, which need not wait for the device to count the mask.

The result is an array with a *selection*: a recipe made of arrays indexed by one mask, and of
elementwise functions of those. A reduction, or an assignment by the same mask, runs the recipe on
the whole arrays, and so fuses. Any other use *resolves* the selection: it counts the mask and
gathers the elements.
"""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from clarion._core.layout import Layout, Shape, dense_layout
from clarion._native import computes_alike, is_exact, is_same_view
from clarion._numpy.copies import copy, is_borrowed, wrap
from clarion._numpy.ndarray import Array, add_methods
from clarion._numpy.recording import DEVICE_NUMBERS, OPERATORS
from clarion._runtime.tape import Storage

# Selections keep whole arrays alive, so limit a stream's lazy masks, and the arrays of each.
_MOST_MASKS, _MOST_SOURCES = 2, 8
# A mask may choose few elements, so a long or much-used recipe is cheaper after gathering them.
_MOST_OPERATIONS, _MOST_USES = 48, 3


_readers_lock = threading.RLock()
# The layout of an empty result, by its function, and its operands' layouts or types and values.
_layouts: dict[tuple[Any, ...], Layout] = {}
_MOST_LAYOUTS = 1024

Chooser = Callable[[Array, dict[Any, Any], int], Callable[[Array], Array]]
"""Takes a mask, a place to keep its counts, and how many arrays want its elements. It returns a
function that moves those out of an array."""


class _Source:
    """A copy-on-write snapshot of an array: it is copied only if something is about to write it."""

    __slots__ = ("__weakref__", "array", "lock", "uses")

    def __init__(self, x: Array, lock: threading.RLock) -> None:
        storage = x._storage
        self.array, self.lock, self.uses = wrap(storage, x._layout, x._offset), lock, 0
        with _readers_lock:
            readers = storage.selected = storage.selected or _Readers(storage)
            readers.sources = [x for x in readers.sources if x() is not None]
            readers.sources.append(weakref.ref(self))


class _Readers:
    """The snapshots of one storage, and its cached counts if it is a mask."""

    __slots__ = ("_storage", "counts", "sources")

    def __init__(self, storage: Storage) -> None:
        self._storage = weakref.ref(storage)
        self.sources: list[weakref.ref[_Source]] = []
        self.counts: dict[Any, Any] = {}

    def detach(self) -> None:
        """Give each snapshot a copy of its own, since the storage is about to be written."""
        storage, sources = self._storage(), self.sources
        copies: dict[tuple[Layout, int], Array] = {}
        for each in sources:
            if (source := each()) is not None:
                with source.lock:
                    if (x := source.array)._storage is storage:
                        if (key := (x._layout, x._offset)) not in copies:
                            copies[key] = copy(x)
                        source.array = copies[key]
        with _readers_lock:
            # If another thread has added a source meanwhile, the next write comes here again.
            if storage is not None and self.sources is sources:
                storage.selected = None


class _Step:
    """``function(*operands)``, of sources, other steps and scalars."""

    __slots__ = ("function", "operands")

    def __init__(self, function: Callable[..., Array], operands: Sequence[Any]) -> None:
        self.function, self.operands = function, operands


def _follow(recipe: Any, read: Callable[[_Source], Array], done: dict[int, Array]) -> Any:
    if type(recipe) not in (_Source, _Step):
        return recipe
    if (result := done.get(id(recipe))) is None:
        if type(recipe) is _Source:
            result = read(recipe)
        else:
            result = recipe.function(*[_follow(each, read, done) for each in recipe.operands])
        done[id(recipe)] = result
    return result


_whole = operator.attrgetter("array")


class _Mask:
    """A mask, and the arrays that have selections by it. They are resolved together."""

    def __init__(self, mask: Array, chooser: Chooser) -> None:
        self.lock, self._chooser = threading.RLock(), chooser
        self.source: _Source | None = _Source(mask, self.lock)
        self.sources = 0
        self._arrays: list[weakref.ref[Array]] = []

    @property
    def is_pending(self) -> bool:
        return self.source is not None

    def adopt(self, array: Array, selection: _Selection) -> Array:
        if array._selection is None:
            self._arrays = [x for x in self._arrays if x() is not None]
            self._arrays.append(weakref.ref(array))
        array._selection = selection
        return array

    def equals(self, mask: Array) -> bool:
        if (source := self.source) is None:
            return False
        tape = mask._storage.writer
        return is_same_view(source.array, mask) or (
            tape is not None and tape.exclusively(computes_alike, tape, source.array, mask)
        )

    def resolve(self) -> None:
        with self.lock:
            if self.source is not None:
                arrays = [x for each in self._arrays if (x := each()) is not None]
                recipes = [(x, x._selection.recipe) for x in arrays if x._selection is not None]
                mask, done = self.source.array, dict[int, Array]()
                known = getattr(mask._storage.selected, "counts", {})
                choose = self._chooser(mask, known, len(recipes))
                for array, recipe in recipes:
                    array._become(_follow(recipe, lambda source: choose(source.array), done))
                self.source = None


class _Selection:
    __slots__ = ("empty", "mask", "operations", "recipe", "sources")

    def __init__(
        self,
        mask: _Mask,
        recipe: _Source | _Step,
        sources: set[_Source],
        empty: Array,
        operations: int,
    ) -> None:
        self.sources = sources
        # `empty` is what the array would be if the mask chose nothing.
        self.mask, self.recipe, self.empty, self.operations = mask, recipe, empty, operations

    def resolve(self) -> None:
        self.mask.resolve()

    def new_array(self) -> Array:
        return self.mask.adopt(wrap(self.empty._storage, self.empty._layout), self)


def _is_private(x: Array) -> bool:
    """Whether every write to the array goes through Clarion."""
    storage = x._storage
    return not (storage.exposures or storage.loans is not None or is_borrowed(x))


def select(x: Array, mask: Array, chooser: Chooser) -> Array | None:
    """Return a lazy ``x[mask]``, or None if it cannot be lazy. ``mask`` has the leading axes."""
    runtime, layout = x._storage.runtime, x._layout
    is_plain = mask._storage.runtime is runtime and _is_private(x) and _is_private(mask)
    if runtime.is_eager or not (is_plain and layout.size and mask._layout.shape):
        return None
    tape = runtime.current.tape
    for each in tape.masks:
        if (shared := each()) and shared.sources < _MOST_SOURCES and shared.equals(mask):
            break
    else:
        tape.resolve_selections(all_but=_MOST_MASKS - 1)
        tape.masks.append(weakref.ref(shared := _Mask(mask, chooser)))
    shape = (0, *layout.shape[len(mask._layout.shape) :])
    empty = wrap(Storage(runtime, 0), dense_layout(shape, layout.dtype))
    with shared.lock:
        if not shared.is_pending:
            return None
        shared.sources += 1
        source = _Source(x, shared.lock)
        return _Selection(shared, source, {source}, empty, 0).new_array()


def is_selected(x: Any) -> bool:
    return type(x) is Array and x._selection is not None


def mapped(
    function: Callable[..., Array], operands: Sequence[Any], is_power: bool = False
) -> Array | None:
    """Map a function lazily over scalars and selections by one mask. For others, return None."""
    selection = _mapped(function, operands, is_power)
    if selection is None:
        return None
    with selection.mask.lock:
        return selection.new_array() if selection.mask.is_pending else None


def _mapped(
    function: Callable[..., Array], operands: Sequence[Any], is_power: bool
) -> _Selection | None:
    first, operations, recipes, empties = None, 1, [], []
    key: list[Any] = [function]
    sources: set[_Source] = set()
    for each in operands:
        if type(each) is Array and (selection := each._selection) is not None:
            first = first or selection
            if selection is not first and (
                selection.mask is not first.mask or _rest(selection) != _rest(first)
            ):
                return None
            operations += selection.operations
            sources |= selection.sources
            recipes.append(selection.recipe)
            empties.append(selection.empty)
            key.append(selection.empty._layout)
        elif type(each) in DEVICE_NUMBERS or (type(each) is Array and each._layout.is_scalar):
            recipes.append(each)
            empties.append(each)
            # A device scalar never hits the cache, since its device and errors must be checked.
            key += type(each), object() if type(each) is Array else each
        else:
            return None
    if first is None or operations > _MOST_OPERATIONS:
        return None
    key += first.empty._storage.runtime.fp64, is_exact.get()
    if (layout := _layouts.get(tuple(key))) is None:
        # This raises what the operation would, and finds its dtype.
        layout = function(*empties)._layout
        if len(_layouts) > _MOST_LAYOUTS:
            _layouts.clear()
        _layouts[tuple(key)] = layout
    # Whether a power of integers raises depends on the elements that are chosen.
    if is_power and layout.dtype.kind in "iu":
        return None
    empty = wrap(first.empty._storage, layout)
    return _Selection(first.mask, _Step(function, recipes), sources, empty, operations)


def _rest(selection: _Selection) -> Shape:
    return selection.empty._layout.shape[1:]


def _operate_selected(self: Array, name: str, operands: Sequence[Any], in_place: bool) -> Any:
    """Apply an operator lazily. If that cannot be done, resolve the operands and return None."""
    function, old = getattr(operator, f"__{OPERATORS[name]}__"), self._selection
    if not in_place:
        if (result := mapped(function, operands, name == "power")) is not None:
            return result
    elif old is not None and (new := _mapped(function, operands, name == "power")) is not None:
        with old.mask.lock:
            if self._selection is old and new.empty._layout.dtype is old.empty._layout.dtype:
                return old.mask.adopt(self, new)
    for each in operands:
        if type(each) is Array and (selection := each._selection) is not None:
            selection.resolve()
    return None


def spread(x: Array, by: Array | None = None) -> tuple[Array, Array] | None:
    """Evaluate a selection on the whole arrays. Return those values, and the mask to apply to them.

    Return None if ``x`` has no selection, if its mask is not ``by``, or if resolving is cheaper.
    """
    if (selection := x._selection) is None:
        return None
    mask = selection.mask
    with mask.lock:
        if mask.source is None or not (by is None or mask.equals(by)):
            return None
        for source in selection.sources:
            if source.uses == _MOST_USES:
                return None
            source.uses += 1
        values = _follow(selection.recipe, _whole, {})
        chosen, rest = mask.source.array, len(_rest(selection))
        return values, chosen[(..., *[None] * rest)] if rest else chosen


add_methods(_operate_selected=_operate_selected)
