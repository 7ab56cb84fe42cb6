"""A workbench and a queue on a context of another process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clarion._core.errors import BuildError, DriverError
from clarion._runtime.driver.binary_cache import key_of
from clarion._sanitizer.layer.connection import Connection, Owned, Script, number_in, words
from clarion._sanitizer.memory import Local
from clarion._sanitizer.ordering import Timeline
from clarion._sanitizer.workbench import ZEROS, Limits, ProgramQueue, Scratch, Twin, Workbench

# Constants from OpenCL's headers.
_PLATFORM_VERSION, _PLATFORM_NAME = 0x901, 0x902
_TYPE, _ADDRESS_BITS, _MAX_ALLOCATION, _MAX_PARAMETER_SIZE = 0x1000, 0x100D, 0x1010, 0x1017
_LOCAL_MEMORY, _NAME, _DRIVER_VERSION, _VERSION = 0x1023, 0x102B, 0x102D, 0x102F
_EXTENSIONS, _PLATFORM = 0x1030, 0x1031
_QUEUE_CONTEXT, _QUEUE_DEVICE, _QUEUE_PROPERTIES = 0x1090, 0x1091, 0x1093
_BUILD_LOG, _GROUP_SIZE, EVENT_STATUS = 0x1183, 0x11B0, 0x11D3
_CPU, _READ_WRITE, _OUT_OF_ORDER = 2, 1, 1


class Reference(NamedTuple):
    """The argument for a buffer, an image or a sampler."""

    value: int


class SharedPointer(NamedTuple):
    """The argument for SVM."""

    address: int


@dataclass
class RemoteTwin:
    handle: Any
    max_group_size: int
    before_launch: Callable[[Any], None] | None = None

    def set_arguments(self, script: Script, arguments: Sequence[Any]) -> None:
        kernel = self.handle.value
        for index, each in enumerate(arguments):
            if isinstance(each, SharedPointer):
                script.call("clSetKernelArgSVMPointer", kernel, index, each.address)
            elif isinstance(each, Local):
                script.call("clSetKernelArg", kernel, index, each.nbytes, 0)
            else:
                content = each if isinstance(each, bytes) else words(each.value if each else 0)
                script.call("clSetKernelArg", kernel, index, len(content), content)


class RemoteWorkbench(Workbench):
    def __init__(self, connection: Connection, context: int, device: int) -> None:
        self._connection, self._context, self._device = connection, context, device
        questions = (
            _LOCAL_MEMORY,
            _MAX_PARAMETER_SIZE,
            _MAX_ALLOCATION,
            _ADDRESS_BITS,
            _TYPE,
            _PLATFORM,
        )
        local, parameters, allocation, bits, type, platform = (
            connection.number("clGetDeviceInfo", device, each) for each in questions
        )
        is_nvidia = "cl_nv_compiler_options" in connection.text(
            "clGetDeviceInfo", device, _EXTENSIONS
        )
        super().__init__(
            self, Limits(local, parameters, allocation, bits, bool(type & _CPU), is_nvidia)
        )
        self._identity = "\n".join(
            [
                connection.text("clGetPlatformInfo", platform, x)
                for x in (_PLATFORM_NAME, _PLATFORM_VERSION)
            ]
            + [
                connection.text("clGetDeviceInfo", device, x)
                for x in (_NAME, _VERSION, _DRIVER_VERSION)
            ]
        )
        self._queue = connection.create(
            "clCreateCommandQueue", "clReleaseCommandQueue", context, device, 0
        )

    def key(self, kind: str, options: str, text: str) -> str:
        return key_of(kind, self._identity, options, text)

    def answer(self, text: str, options: str, room: int) -> bytes:
        kernel = self._kernel(self.compile(text, options), "clarion_answer")
        reply, script, one = self._create("an answer", room + -room % 16), Script(), words(1)
        kernel.set_arguments(script, [reply.handle])
        script.call(
            "clEnqueueNDRangeKernel",
            self._queue.value,
            kernel.handle.value,
            1,
            0,
            one,
            one,
            0,
            0,
            0,
        )
        self._connection.run(script)
        return self.read(reply, room, np.uint8).tobytes()

    def compile(self, text: str, options: str) -> Owned:
        connection, script = self._connection, Script()
        strings = script.evaluate("identity", text.encode())
        request = ("clCreateProgramWithSource", "clReleaseProgram", self._context, 1, strings, 0)
        program = connection.create(*request, script=script)
        try:
            connection.call(
                "clBuildProgram", program.value, 1, words(self._device), options.encode(), 0, 0
            )
        except BuildError as error:
            error.log = connection.text(
                "clGetProgramBuildInfo", program.value, self._device, _BUILD_LOG
            )
            raise
        return program

    def kernel(self, program: Owned, name: str, is_value: Sequence[bool]) -> Twin:
        return self._kernel(program, name)

    def _kernel(self, program: Owned, name: str) -> RemoteTwin:
        handle = self._connection.create(
            "clCreateKernel", "clReleaseKernel", program.value, name.encode()
        )
        question = (handle.value, self._device, _GROUP_SIZE)
        return RemoteTwin(handle, self._connection.number("clGetKernelWorkGroupInfo", *question))

    def local_argument(self, nbytes: int) -> Local:
        return Local(nbytes)

    def _create(self, purpose: str, nbytes: int) -> Scratch:
        request = (self._context, _READ_WRITE, nbytes, 0)
        buffer = self._connection.create("clCreateBuffer", "clReleaseMemObject", *request)
        self.clear(scratch := Scratch(purpose, nbytes, buffer, Reference(buffer.value)), nbytes)
        return scratch

    def clear(self, scratch: Scratch, nbytes: int) -> None:
        _clear(script := Script(), self._queue.value, scratch, nbytes)
        script.call("clFinish", self._queue.value)
        self._connection.run(script)

    def write(self, scratch: Scratch, values: NDArray[Any]) -> None:
        place = (self._queue.value, scratch.buffer.value, True, 0, values.nbytes)
        (script := Script()).call("clEnqueueWriteBuffer", *place, values.tobytes(), 0, 0, 0)
        script.call("clFinish", self._queue.value)
        self._connection.run(script)

    def read(self, scratch: Scratch, count: int, dtype: type[np.generic]) -> NDArray[Any]:
        room = (script := Script()).room(count * np.dtype(dtype).itemsize)
        place = (self._queue.value, scratch.buffer.value, True, 0, room.nbytes)
        script.call("clEnqueueReadBuffer", *place, room, 0, 0, 0)
        return np.frombuffer(self._connection.run(script).content(room), dtype)


def _clear(script: Script, queue: int, scratch: Scratch, nbytes: int) -> None:
    script.call(
        "clEnqueueFillBuffer", queue, scratch.buffer.value, ZEROS, len(ZEROS), 0, nbytes, 0, 0, 0
    )


class RemoteQueue(ProgramQueue):
    replays = True

    def __init__(
        self, connection: Connection, value: int, benches: Callable[[int, int], Workbench]
    ) -> None:
        self._connection, self._value, self._benches = connection, value, benches
        self.context, self._device, properties = (
            connection.number("clGetCommandQueueInfo", value, each)
            for each in (_QUEUE_CONTEXT, _QUEUE_DEVICE, _QUEUE_PROPERTIES)
        )
        self.is_in_order = not properties & _OUT_OF_ORDER
        self.timeline = Timeline(self.is_in_order)
        self.script = Script()
        """The calls that must come before the next launch. They are sent together with it."""

    @property
    def bench(self) -> Workbench:  # type: ignore[override]
        return self._benches(self.context, self._device)

    def clear(self, scratch: Scratch, nbytes: int) -> None:
        _clear(self.script, self._value, scratch, nbytes)

    def status(self, event: Owned) -> int:
        script = Script()
        script.call("clGetEventInfo", event.value, EVENT_STATUS, 4, status := script.room(4), 0)
        return number_in(self._connection.run(script).content(status), signed=True)

    def wait(self, event: Owned) -> None:
        with suppress(DriverError):
            self._connection.call("clWaitForEvents", 1, words(event.value))
