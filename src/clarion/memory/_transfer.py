"""Copies between the host and a block. Each is over when it returns."""

from typing import Any

from numpy.typing import NDArray

from clarion._driver.device import Device
from clarion.memory._pool import Block, pool_of


def upload(device: Device, host: NDArray[Any]) -> Block:
    """Copy a contiguous array that is not empty into a new block."""
    pool, queue = pool_of(device), device._connect().upload
    block = pool.allocate(host.nbytes, queue)
    pool.retrying(queue, queue.write, block.buffer, host)
    return block


def download(device: Device, block: Block, offset: int, host: NDArray[Any]) -> None:
    """Fill a contiguous array that is not empty from ``offset`` bytes into a block."""
    queue = device._connect().download
    pool_of(device).retrying(queue, queue.read, block.buffer, offset, host)
