"""The thread that runs handlers. It lives from the first call until the last program is dropped."""

import gc
import threading
import time
from typing import Protocol

from clarion._core.errors import HostCallError
from clarion._runtime.driver import calls
from clarion._runtime.tape import handling

# It polls without a pause for this long after a request, since more are likely.
_EAGER_SECONDS = 0.002
_PAUSE_SECONDS = 0.0005
# However busy it is, it pauses this often, so that the main thread can handle Ctrl-C.
_BUSY_SECONDS = 0.05


class Job(Protocol):
    def serve(self) -> bool:
        """Answer what is waiting, and return whether anything was. It never raises."""

    @property
    def is_over(self) -> bool: ...


def _refuse_handlers(name: str) -> None:
    if handling.is_handling:
        raise HostCallError(handling.REFUSAL)


class Server:
    def __init__(self) -> None:
        # The collector may release a program anywhere, even under this lock.
        self._changed = threading.Condition(threading.RLock())
        self._jobs: list[Job] = []
        self._programs = 0
        self._was_collecting = False
        self.thread: threading.Thread | None = None

    def retain(self) -> None:
        with self._changed:
            self._programs += 1

    def release(self) -> None:
        with self._changed:
            self._programs -= 1
            self._changed.notify()

    def submit(self, job: Job) -> None:
        with self._changed:
            if not self._jobs:
                # Releasing an OpenCL object may wait for the kernel with the GIL held.
                self._was_collecting = gc.isenabled()
                gc.disable()
            self._jobs.append(job)
            if self.thread is None:
                self.thread = threading.Thread(target=self._run, name="clarion-host", daemon=True)
                self.thread.start()
            self._changed.notify()

    def _run(self) -> None:
        handling.is_handling = True
        while self._wait_for_jobs():
            with calls.intercept(_refuse_handlers):
                self._serve_all()

    def _wait_for_jobs(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or not self._programs)
            if not self._jobs:
                self.thread = None
            return bool(self._jobs)

    def _serve_all(self) -> None:
        last_request = last_pause = time.monotonic()
        while self._jobs:
            if sum(job.serve() for job in self._jobs[:]):
                last_request = time.monotonic()
            now = time.monotonic()
            if now - last_request > _EAGER_SECONDS or now - last_pause > _BUSY_SECONDS:
                time.sleep(_PAUSE_SECONDS)
                last_pause = now
            with self._changed:
                self._jobs = [job for job in self._jobs if not job.is_over]
                if not self._jobs and self._was_collecting:
                    gc.enable()


server = Server()
