"""Calls modules through libtc_runtime, without starting a process for each call.

context = Context(module.path, Device("cpu", threads=2))
(y,) = context.run("main", x, w)

Each object frees what it holds when it goes, and keeps alive what that borrows.

With `guarded`, or TC_GUARD_PAGES=1, `run` on the CPU repeats each call in memory of
the test's own, which has guard pages and no slack. It must give the same bits.
"""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tctest import paths
from tctest.guarded_memory import ALLOCATOR, GuardedMemory, Placement
from tctest.module_file import ELEMENT_NAMES
from tctest.tensors import Array, TensorType, from_bytes, to_bytes

_ELEMENT_NUMBERS = {name: number for number, name in ELEMENT_NAMES.items()}


class CallError(Exception):
    pass


class _TensorType(ctypes.Structure):
    _fields_ = [
        ("element", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("dims", ctypes.c_int64 * 8),
    ]


class _PrepareOptions(ctypes.Structure):
    _fields_ = [
        ("size", ctypes.c_size_t),
        ("parameters", ctypes.POINTER(ctypes.c_char_p)),
        ("parameter_count", ctypes.c_size_t),
    ]


class _Function(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("argument_count", ctypes.c_size_t),
        ("arguments", ctypes.c_void_p),
        ("result_count", ctypes.c_size_t),
        ("results", ctypes.c_void_p),
        ("updated_count", ctypes.c_size_t),
        ("updated_arguments", ctypes.POINTER(ctypes.c_size_t)),
    ]


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(paths.BUILD / "lib/libtc_runtime.so"))
    library.tc_status_message.restype = ctypes.c_char_p
    library.tc_buffer_type.restype = ctypes.POINTER(_TensorType)
    library.tc_tensor_type_bytes.restype = ctypes.c_int64
    return library


def _bind(name: str, *arguments: object) -> Callable[[], int | None]:
    """What comes back is a status."""
    function = _library()[name]
    function.restype = ctypes.c_void_p
    return functools.partial(function, *arguments)


def _check(status: int | None) -> None:
    if status:
        message = _library().tc_status_message(ctypes.c_void_p(status)).decode()
        _library().tc_status_free(ctypes.c_void_p(status))
        raise CallError(message)


def _make(name: str, *arguments: object) -> ctypes.c_void_p:
    made = ctypes.c_void_p()
    _check(_bind(name, *arguments, ctypes.byref(made))())
    return made


class _Owned:
    """A handle that ctypes passes as a pointer."""

    def __init__(self, kind: str, handle: ctypes.c_void_p, *borrowed: object) -> None:
        self._as_parameter_ = handle
        # The finalizer holds what is borrowed, so even a cycle is freed in order.
        weakref.finalize(self, _free, kind, handle, borrowed)


def _free(kind: str, handle: ctypes.c_void_p, _borrowed: object) -> None:
    _library()[f"tc_{kind}_free"](handle)


class Device(_Owned):
    def __init__(self, name: str, threads: int = 0, allocator: int = 0) -> None:
        self.name, self.threads = name, threads
        options = (ctypes.c_size_t * 3)(0, threads, allocator)
        options[0] = ctypes.sizeof(options)
        super().__init__("device", _make("tc_device_open", name.encode(), options))


def _type_of(array: Array) -> _TensorType:
    element = _ELEMENT_NUMBERS[TensorType.of(array).element]
    return _TensorType(element, array.ndim, array.shape)


class _Buffer(_Owned):
    @staticmethod
    def of(array: Array, device: Device) -> "_Buffer":
        handle = _make("tc_buffer_create", device, ctypes.byref(_type_of(array)))
        buffer = _Buffer("buffer", handle, device)
        buffer.write(array)
        return buffer

    def write(self, array: Array) -> None:
        data = to_bytes(array)
        _check(_bind("tc_buffer_write", self, data, ctypes.c_size_t(len(data)))())

    def read(self) -> Array:
        held = _library().tc_buffer_type(self).contents
        size = _library().tc_tensor_type_bytes(ctypes.byref(held))
        data = np.empty(size, np.uint8)
        _check(_bind("tc_buffer_read", self, data.ctypes, ctypes.c_size_t(size))())
        shape = tuple(held.dims[: held.rank])
        return from_bytes(data.data, TensorType(shape, ELEMENT_NAMES[held.element]))


class _GuardedBuffer(_Buffer):
    def __init__(self, array: Array, placement: Placement, read_only: bool) -> None:
        self.memory = GuardedMemory(
            to_bytes(array), array.itemsize, placement, read_only
        )
        data, tensor = ctypes.c_void_p(self.memory.address), _type_of(array)
        handle = _make("tc_buffer_wrap", None, ctypes.byref(tensor), data, None)
        super().__init__("buffer", handle, self.memory)


def _open(module: Path | memoryview) -> _Owned:
    """Bytes are borrowed."""
    if isinstance(module, Path):
        return _Owned("module", _make("tc_module_open", bytes(module), None))
    options = (ctypes.c_size_t * 2)(0, True)
    options[0] = ctypes.sizeof(options)
    data, size = np.asarray(module).ctypes, ctypes.c_size_t(len(module))
    return _Owned("module", _make("tc_module_from_bytes", data, size, options), module)


def _find_function(module: _Owned, name: str) -> _Function:
    found = _make("tc_module_find_function", module, name.encode())
    return ctypes.cast(found, ctypes.POINTER(_Function)).contents


def _handles(buffers: Sequence[_Buffer]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(buffers))(*(x._as_parameter_ for x in buffers))


def _bind_call(
    context: _Owned,
    function: _Function,
    arguments: Sequence[_Buffer],
    results: ctypes.Array[ctypes.c_void_p],
) -> Callable[[], int | None]:
    return _bind(
        "tc_context_call",
        context._as_parameter_,
        ctypes.byref(function),
        _handles(arguments),
        ctypes.c_size_t(len(arguments)),
        results,
        ctypes.c_size_t(len(results)),
    )


class Context(_Owned):
    def __init__(
        self,
        module: Path | memoryview,
        device: Device,
        parameters: Sequence[Path] = (),
        guarded: bool = "TC_GUARD_PAGES" in os.environ,
    ) -> None:
        self.device = device
        self.module = _open(module)
        unscoped = [b"=" + bytes(x) for x in parameters]
        files = (ctypes.c_char_p * len(unscoped))(*unscoped)
        options = _PrepareOptions(ctypes.sizeof(_PrepareOptions), files, len(files))
        prepared = self._prepare(device, options)
        super().__init__(
            "context", _make("tc_context_create", prepared, None), prepared
        )
        # Each has a context, since calls may change its state.
        self._placements: dict[Placement, _Owned] = {}
        if guarded and device.name == "cpu":
            twin = Device("cpu", device.threads, ctypes.addressof(ALLOCATOR))
            prepared = self._prepare(twin, options)
            for placement in Placement:
                handle = _make("tc_context_create", prepared, None)
                self._placements[placement] = _Owned("context", handle, prepared)

    def _prepare(self, device: Device, options: _PrepareOptions) -> _Owned:
        handle = _make("tc_module_prepare", self.module, device, ctypes.byref(options))
        return _Owned("prepared_module", handle, self.module, device)

    def run(
        self, function: str, *inputs: Array, updated: Sequence[int] = ()
    ) -> list[Array]:
        call = Call(self, function, inputs)
        call()
        for placement in self._placements:
            wants = call.read(range(len(inputs)))
            self._repeat(placement, function, inputs, wants)
        return call.read(updated)

    def _repeat(
        self,
        placement: Placement,
        name: str,
        inputs: Sequence[Array],
        wants: Sequence[Array],
    ) -> None:
        function = _find_function(self.module, name)
        updated = function.updated_arguments[: function.updated_count]
        arguments = [
            _GuardedBuffer(x, placement, read_only=i not in updated)
            for i, x in enumerate(inputs)
        ]
        results = [
            _GuardedBuffer(np.ones_like(x), placement, read_only=False)
            for x in wants[: function.result_count]
        ]
        context = self._placements[placement]
        _check(_bind_call(context, function, arguments, _handles(results))())
        for buffer, want in zip(results + arguments, wants, strict=True):
            if to_bytes(buffer.read()) != to_bytes(want):
                raise CallError(f"{name} gives other bits, {placement}")
            if not buffer.memory.is_intact_around():
                raise CallError(f"{name} writes outside a tensor, {placement}")


class Call:
    """A call to repeat on the same buffers, of which only the first allocates."""

    def __init__(self, context: Context, name: str, inputs: Sequence[Array]) -> None:
        function = _find_function(context.module, name)
        self._device = context.device
        self._arguments = [_Buffer.of(x, context.device) for x in inputs]
        self._handles = (ctypes.c_void_p * function.result_count)()
        self._results: list[_Buffer] = []
        self._call = _bind_call(context, function, self._arguments, self._handles)
        self._context = context

    def __call__(self) -> None:
        if status := self._call():
            _check(status)
        if not self._results:
            handles = map(ctypes.c_void_p, self._handles)
            self._results = [_Buffer("buffer", x, self._device) for x in handles]

    def write(self, position: int, array: Array) -> None:
        """Gives an argument new contents of the same type."""
        self._arguments[position].write(array)

    def read(self, updated: Sequence[int] = ()) -> list[Array]:
        """The results, then the arguments at the positions in `updated`."""
        buffers = [*self._results, *(self._arguments[i] for i in updated)]
        return [buffer.read() for buffer in buffers]
