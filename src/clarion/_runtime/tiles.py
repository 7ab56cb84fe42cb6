"""Running fused work whose arrays do not fit on the device, a tile at a time.

Small arrays stay on the device, and the others are streamed: each view of them is gathered from the
host into a dense buffer, or scattered back from one. The next tile is uploaded while the current
one is computed and downloaded.

Every part records its progress, so that no write is repeated after a failure or Ctrl-C.
"""

from __future__ import annotations

import math
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._compiler.instructions import POSITION_SLOT, Target, View
from clarion._compiler.planner.expressions import Fused
from clarion._compiler.planner.statements import Slots
from clarion._compiler.schedule import tiling
from clarion._compiler.schedule.launches import Launch
from clarion._compiler.schedule.slices import slices
from clarion._compiler.schedule.stages import Stages, schedule
from clarion._compiler.schedule.tiling import Box
from clarion._core.callsite import Site
from clarion._core.errors import DeviceMemoryError
from clarion._core.layout import Shape, dense_strides
from clarion._core.sizes import format_size
from clarion._native import Arguments
from clarion._runtime.driver.programs import CompiledKernel
from clarion._runtime.launching import Launcher
from clarion._runtime.memory.blocks import Block
from clarion._runtime.memory.transfer import Copy

# Each of two tiles, and the small arrays together, take at most 1 / _SHARE of the free memory.
_SHARE = 4
_MIN_TILE_BYTES, _MAX_TILE_BYTES = 16 << 10, 256 << 20

CANNOT_BE_TILED = "This work cannot be tiled: its arrays must be on the device all at once."

_prefetchers = ThreadPoolExecutor(2, "clarion-tile")


class Tiled:
    """Fused work that runs in tiles. Its slots are indices into ``blocks``."""

    def __init__(
        self,
        launcher: Launcher,
        target: Target,
        fused: Fused,
        blocks: list[Block],
        arguments: Arguments,
        site: Site,
    ) -> None:
        self.blocks, self.arguments, self.site = blocks[:], arguments, site
        self.launcher, self.target = launcher, target
        self.pool = pool = launcher.pool
        # Any tile may need any element of these, so they stay on the device.
        self._indexed = {x.slot for views in tiling.views_of(fused) for x in views if x.is_indexed}
        room = pool.room() - sum(blocks[slot].allocation.nbytes for slot in self._indexed)
        self._most = min(max(room // _SHARE, _MIN_TILE_BYTES), pool.max_allocation)
        # Work that needs this work's results.
        self._later: list[Fused] = []
        self._rest: list[Tiled] = []
        while (shape := self._choose_tiles(fused)) is None:
            if not fused.has_phases:
                raise DeviceMemoryError(
                    f"this work on shape {fused.shape} cannot be tiled: its smallest tile takes "
                    f"more than the {format_size(self._most)} that the memory limit leaves for one"
                )
            # A row is too long for a tile, so its reduction takes a pass of its own.
            slots = self.slots()
            fused, rest = tiling.first_phase_apart(fused, slots)
            self.blocks += [pool.block(n, site) for n in slots.nbytes[len(self.blocks) :]]
            self._later.insert(0, rest)
        # For each slot of a split reduction's partial results, the stride between splits, in bytes.
        self.split_bytes: dict[int, int] = {}
        counts = tiling.tile_counts(fused, shape)
        splits = math.prod([counts[axis] for axis in fused.axes])
        if splits > 1 and any(fused.is_per_row(out) for out, _ in fused.stores):
            fused = self._split(fused, splits)
        self.fused = fused
        self._shape, self._count = shape, math.prod(counts) if fused.stores else 0
        self._tiles: dict[int, _Tile] = {}
        self._finished = 0

    @property
    def has_begun(self) -> bool:
        """Whether anything has been written, so that the work cannot start again."""
        return bool(self._finished or self._rest or any(x._receipts for x in self._tiles.values()))

    def slots(self) -> Slots:
        """Return an allocator of new slots, numbered after those of the blocks."""
        slots = Slots(())
        slots.nbytes = [0] * len(self.blocks)
        return slots

    def _choose_tiles(self, fused: Fused) -> Shape | None:
        self.streamed = self._choose_streamed(fused)
        views = [x for each in tiling.views_of(fused) for x in each if x.slot in self.streamed]
        return tiling.tile_shape(fused, views, min(self._most, _MAX_TILE_BYTES))

    def _choose_streamed(self, fused: Fused) -> set[int]:
        slots = {view.slot for views in tiling.views_of(fused) for view in views} - self._indexed
        streamed, room = set(), self._most
        for slot in sorted(slots, key=lambda slot: self.blocks[slot].allocation.nbytes):
            allocation = self.blocks[slot].allocation
            if not allocation.is_fixed:
                room -= 0 if allocation.is_borrowed else allocation.nbytes
                if allocation.is_borrowed or room < 0:
                    streamed.add(slot)
        return streamed

    def _split(self, fused: Fused, splits: int) -> Fused:
        slots = self.slots()
        stages = Stages(fused, slots)
        self._later.insert(0, stages.second(splits))
        for view in stages.partials.values():
            self.blocks.append(self.pool.block(slots.nbytes[view.slot], self.site))
            self.split_bytes[view.slot] = slots.nbytes[view.slot] // splits
            if slots.nbytes[view.slot] > self._most // _SHARE:
                self.streamed.add(view.slot)
        return stages.first

    def finish(self) -> None:
        # Evict first, so that a lack of host memory is found before anything is written.
        written = {out.slot for out, _ in self.fused.stores}
        for slot in self.streamed:
            self.pool.evicted(self.blocks[slot].allocation, writes=slot in written)
        try:
            while (number := self._finished) < self._count:
                for each in range(number, min(number + 2, self._count)):
                    if each not in self._tiles:
                        self._tiles[each] = _Tile(self, tiling.box(self.fused, self._shape, each))
                        self._tiles[each].prefetch()
                self._tiles[number].finish()
                self._finished += 1
                del self._tiles[number]
        finally:
            # After a failure the arrays' memory may be freed, so no upload may still be running.
            for tile in self._tiles.values():
                tile.end_prefetch()
        for number, work in enumerate(self._later):
            if number == len(self._rest):
                rest = Tiled(
                    self.launcher, self.target, work, self.blocks, self.arguments, self.site
                )
                self._rest.append(rest)
            self._rest[number].finish()


class _Tile:
    def __init__(self, whole: Tiled, box: Box) -> None:
        self._whole, self._box = whole, box
        self._slots = whole.slots()
        # For each of the tile's own slots, the view of the whole array that it holds a part of.
        self._uploads: dict[int, View] = {}
        self._downloads: dict[int, View] = {}
        loads = {view: self._moved(view, self._uploads) for view in tiling.views_of(whole.fused)[0]}
        fused = tiling.moved(
            whole.fused,
            box.shape,
            lambda view: self._in_place(view) if view.slot == POSITION_SLOT else loads[view],
            lambda view: self._moved(view, self._downloads),
        )
        self._launches, self._kernels = self._scheduled(fused)
        self._blocks = dict(enumerate(whole.blocks)) | {
            slot: whole.pool.block(nbytes, whole.site)
            for slot, nbytes in enumerate(self._slots.nbytes)
            if nbytes
        }
        self._receipts: list[Any] = []
        self._prefetched: Future[None] | None = None
        self._prefetch_failures: list[BaseException] = []

    def _scheduled(self, fused: Fused) -> tuple[list[Launch], list[CompiledKernel]]:
        whole, cache = self._whole, self._whole.launcher.kernels
        while True:
            parts = slices(fused, self._slots, whole.target)
            launches = [x for part in parts for x, _ in schedule(part, self._slots, whole.target)]
            kernels = cache.get([launch.source for launch in launches])
            if (limit := cache.exceeded_limit(launches, kernels)) is None:
                return launches, kernels
            whole.target = whole.target.within(limit)

    def _in_place(self, view: View) -> View:
        split = self._box.split * self._whole.split_bytes.get(view.slot, 0)
        return view._replace(offset=self._box.offset_of(view) + split)

    def _moved(self, view: View, copies: dict[int, View]) -> View:
        if view.slot not in self._whole.streamed:
            return self._in_place(view)
        axes, itemsize = tiling.moving_axes(view), view.dtype.itemsize
        extents = tuple([self._box.shape[axis] for axis in axes])
        strides = dict(zip(axes, dense_strides(extents, itemsize)))
        slot = self._slots.add(math.prod(extents) * itemsize)
        copies[slot] = self._in_place(view)
        return View(
            slot, view.dtype, 0, tuple([strides.get(a, 0) for a in range(len(view.strides))])
        )

    def prefetch(self) -> None:
        """Upload on another thread, so that the link stays busy from one tile to the next."""
        pool = self._whole.pool
        for slot in self._uploads:
            with pool.lease(self._blocks[slot].allocation) as leased:
                pool.place(leased, pool.device._connect().upload)
        # No thread can be started while the interpreter exits.
        with suppress(RuntimeError):
            self._prefetched = _prefetchers.submit(_upload, weakref.ref(self))

    def end_prefetch(self) -> None:
        """Cancel the upload on the other thread, or wait for it."""
        if self._prefetched is not None and not self._prefetched.cancel():
            self._prefetched.result()
        self._prefetched = None

    def finish(self) -> None:
        launcher = self._whole.launcher
        self.end_prefetch()
        if self._prefetch_failures:
            raise self._prefetch_failures.pop()
        self._copy(self._uploads, to_device=True)
        for launch, kernel in list(zip(self._launches, self._kernels))[len(self._receipts) :]:
            allocations = [self._blocks[slot].allocation for slot in launch.slots]
            arguments, site = self._whole.arguments, self._whole.site
            launcher.launch(launch, kernel, allocations, arguments, self._receipts, site)
        launcher.queue.flush()
        self._copy(self._downloads, to_device=False)

    def _copy(self, copies: dict[int, View], to_device: bool) -> None:
        pool = self._whole.pool
        for slot, view in list(copies.items()):
            whole, part = self._blocks[view.slot].allocation, self._blocks[slot].allocation
            host = self._on_host(view, pool.evicted(whole, writes=not to_device))
            pool.copy(part, Copy(host, view.dtype, 0, to_device))
            del copies[slot]

    def _on_host(self, view: View, home: NDArray[Any]) -> NDArray[Any]:
        axes = tiling.moving_axes(view)
        shape, strides = [self._box.shape[x] for x in axes], [view.strides[x] for x in axes]
        return np.ndarray(shape or [1], view.dtype, home, view.offset, strides or None)


def _upload(reference: weakref.ref[_Tile]) -> None:
    """Upload a tile. The thread pool keeps tasks and errors for a while, so neither may hold it."""
    if (tile := reference()) is not None:
        try:
            tile._copy(tile._uploads, to_device=True)
        except BaseException as error:
            tile._prefetch_failures.append(error)
