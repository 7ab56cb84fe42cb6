"""Running a task on a stream of its own, which has finished when the task returns.

On one shared stream, tasks would cut each other's kernels at places that change from run to run,
and one task would get another's errors.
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
    # The queue of a stream that was dropped serves the next one.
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
    """Stands for a task in Dask's graph."""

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
        """Another process has other devices."""
        return Scoped, (self._task,)


class LocalTasks(Callback):
    """For the threaded and synchronous schedulers, which call this in the caller's thread."""

    def _pretask(self, key: Any, graph: dict[Any, Any], state: Any) -> None:
        if open_runtimes():
            graph[key] = Scoped(graph[key], entered.devices[-1] if entered.devices else None)
