"""Running each task on a stream of its own, and waiting for that stream before it returns.

On a shared stream, one task would split another's kernels at points that vary from run to run, and
would receive another's errors.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dask.callbacks import Callback
from dask.task_spec import GraphNode

from clarion._runtime.driver.device import Device, entered
from clarion._runtime.runtime import open_runtimes
from clarion._runtime.stream import Stream


@contextmanager
def _own_stream(device: Device) -> Iterator[None]:
    # This is cheap, since a new stream reuses the queue of one that was dropped.
    with (stream := Stream(device=device)):
        try:
            yield
            stream.synchronize()
        except Exception:
            # What a failed task left pending must not reach the stream's next task.
            with suppress(Exception):
                stream.synchronize()
            raise


class Scoped(GraphNode):
    """Wraps a task in Dask's graph, to run it on its own streams and with a default device."""

    def __init__(self, task: GraphNode, default: Device | None = None) -> None:
        self.key, self._dependencies = task.key, task.dependencies
        self._task, self._default = task, default

    def __call__(self, values: Any = ()) -> Any:
        with ExitStack() as stack:
            if self._default is not None:
                stack.enter_context(self._default)
            for runtime in open_runtimes():
                stack.enter_context(_own_stream(runtime.device))
            return self._task(values)

    def __repr__(self) -> str:
        return repr(self._task)

    def __reduce__(self) -> Any:
        """Drop the default device, which means nothing in another process."""
        return Scoped, (self._task,)


class LocalTasks(Callback):
    """Wraps the tasks of Dask's threaded and synchronous schedulers, from the caller's thread."""

    def _pretask(self, key: Any, graph: dict[Any, Any], state: Any) -> None:
        if open_runtimes():
            graph[key] = Scoped(graph[key], entered.devices[-1] if entered.devices else None)
