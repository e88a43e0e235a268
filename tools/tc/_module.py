"""Modules and their functions."""

import copyreg
import os
import threading
from collections.abc import Iterator
from typing import Any

from tc import _runtime
from tc._devices import shared_device
from tc._errors import ArgumentError, NotFoundError
from tc._parameters import Parameters, Params, Path, sort_parameters
from tc._runtime import Buffer, Device
from tc._types import TensorType

copyreg.pickle(Device, lambda x: (Device, (x.name, x.threads)))
copyreg.pickle(_runtime.ModuleFile, lambda x: (_runtime.open_bytes, (bytes(x),)))


class Module:
    """A compiled program, which `tc.compile` or `tc.load` makes.

    `module(*arrays)` calls its main function, and `module["name"]` is any function.
    Many threads may call it at once. The calls run in parallel, unless the module
    has mutable globals: then they take turns, on one copy of those.
    """

    def __init__(
        self,
        file: _runtime.ModuleFile,
        device: str | Device | None,
        parameters: Parameters,
        threads: int | None,
    ) -> None:
        if isinstance(device, Device) and threads is not None:
            raise ArgumentError("a tc.Device has its threads; leave out `threads`")
        self._file = file
        self._device = device
        self._parameters = parameters
        self._has_dropped_tensors = False
        self._threads = threads
        self._signatures = file.functions()
        self._positions = {x[0]: i for i, x in enumerate(self._signatures)}
        self._main = 0 if len(self) == 1 else self._positions.get("main")
        self._session: _runtime.Session | None = None
        # By process: in a forked child, nobody would release the parent's.
        self._preparing: dict[int, threading.Lock] = {}

    def _prepared(self) -> _runtime.Session:
        if self._session:
            return self._session
        with self._preparing.setdefault(os.getpid(), threading.Lock()):
            if not self._session:
                device = self._device
                if not isinstance(device, Device):
                    device = shared_device(self._file, device, self._threads)
                self._session = self._file.prepare(device, *self._parameters)
                # Only the CPU goes on reading them.
                if self._parameters.tensors and device.name != "cpu":
                    self._parameters = self._parameters._replace(tensors=())
                    self._has_dropped_tensors = True
            return self._session

    def prepare(self) -> "Module":
        """Opens the device, loads the code and packs the weights, if nothing has yet.

        Returns the module.
        """
        self._prepared()
        return self

    def fresh(self) -> "Module":
        """The same code and weights, with mutable globals that start anew."""
        session = self._prepared().fresh()
        other = Module(self._file, self._device, self._parameters, self._threads)
        other._session = session
        other._has_dropped_tensors = self._has_dropped_tensors
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """What `tc.load` was given. The copy is prepared by its first call."""
        if self._session and self._session.has_state:
            lost = "its mutable globals"
        elif self._has_dropped_tensors:
            lost = "the weights on its GPU"
        else:
            return Module, (self._file, self._device, self._parameters, self._threads)
        raise ArgumentError(
            f"cannot pickle or copy this module, which would lose {lost}; "
            "tc.load(bytes(module), ...) starts another"
        )

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        """Calls the main function, as `Function.__call__` does."""
        position = self._main if self._main is not None else self.main._position
        return (self._session or self._prepared()).call(position, arguments, out, False)

    async def call_async(self, *arguments: Any, out: Any = None) -> Any:
        """Calls the main function, as `Function.call_async` does."""
        return await self.main.call_async(*arguments, out=out)

    @property
    def main(self) -> "Function":
        """The only function, or the one named "main"."""
        return self["main"] if self._main is None else Function(self, self._main)

    def __getitem__(self, name: str) -> "Function":
        if name not in self._positions:
            names = ", ".join(self) or "none"
            raise NotFoundError(f"the module has no function {name!r}; it has {names}")
        return Function(self, self._positions[name])

    def __iter__(self) -> Iterator[str]:
        """The functions' names."""
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def targets(self) -> tuple[str, ...]:
        """All that the module has code for, such as "cuda:sm_80"."""
        return self._file.targets()

    @property
    def parameters(self) -> dict[tuple[str, str], TensorType]:
        """The weights that are outside the module, by scope and name."""
        return {
            (scope, key): TensorType(*tensor)
            for scope, key, tensor in self._file.parameters()
        }

    @property
    def target(self) -> str:
        """The one of `targets` that calls run. This prepares the module."""
        return self._prepared().target

    @property
    def device(self) -> Device:
        """Where calls run. This prepares the module."""
        return self._prepared().device

    def save(self, path: Path) -> None:
        """Writes a .tcm file, which appears whole or not at all."""
        self._file.save(path)

    def __bytes__(self) -> bytes:
        """What `save` writes, and `tc.load` takes."""
        return bytes(memoryview(self._file))

    def __repr__(self) -> str:
        return f"<tc.Module with {', '.join(self)} for {', '.join(self.targets)}>"


class Function:
    """One function of a module. `str` gives its signature."""

    __slots__ = ("_module", "_position")

    def __init__(self, module: Module, position: int) -> None:
        self._module = module
        self._position = position

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        """Runs the function without the GIL, and returns when the device is done.

        An argument is a NumPy array, a DLPack tensor, or for rank 0 a number. Its
        element type must be the signature's. It is used where it lies if it is dense,
        row-major and on the module's device.

        Returns None, the one result, or a tuple of them. They are NumPy arrays on the
        CPU, and `tc.Buffer`s elsewhere. `out` is a tensor to write the result into, or
        a tuple with a tensor or None for each; those are returned as they are.
        """
        module = self._module
        session = module._session or module._prepared()
        return session.call(self._position, arguments, out, False)

    def call_for_buffers(self, *arguments: Any) -> tuple[Buffer, ...]:
        """A call that always returns a tuple of buffers, for any `from_dlpack`."""
        session = self._module._prepared()
        buffers: tuple[Buffer, ...] = session.call(
            self._position, arguments, None, True
        )
        return buffers

    async def call_async(self, *arguments: Any, out: Any = None) -> Any:
        """A call to await, which runs on the runtime's threads.

        A module's awaited calls run one at a time, in the order that they start.
        Cancelling one does not stop it, so leave its tensors alone afterwards too.
        """
        from tc import _awaiting  # asyncio is slow to import

        session = self._module._prepared()
        return await _awaiting.call(session, self._position, arguments, out)

    @property
    def name(self) -> str:
        return self._module._signatures[self._position][0]

    @property
    def arguments(self) -> tuple[TensorType, ...]:
        _, types, _, _ = self._module._signatures[self._position]
        return tuple(TensorType(*x) for x in types)

    @property
    def results(self) -> tuple[TensorType, ...]:
        _, _, types, _ = self._module._signatures[self._position]
        return tuple(TensorType(*x) for x in types)

    @property
    def updated(self) -> tuple[int, ...]:
        """The positions of the arguments that a call updates in place."""
        return self._module._signatures[self._position][3]

    def __str__(self) -> str:
        updated = self.updated
        arguments = (
            f"updated {x}" if i in updated else str(x)
            for i, x in enumerate(self.arguments)
        )
        results = ", ".join(map(str, self.results))
        return f"{self.name}({', '.join(arguments)}) -> ({results})"

    def __repr__(self) -> str:
        return f"<tc.Function {self}>"


def load(
    source: Path | bytes | bytearray | memoryview,
    device: str | Device | None = None,
    *,
    params: Params = None,
    threads: int | None = None,
    prepare: bool = True,
) -> Module:
    """Opens a compiled module. It holds native code, so it must be trusted.

    Args:
        source: The path of a .tcm file, which is mapped, or such a file's bytes.
        device: "cpu", "cuda[:N]", "rocm[:N]", "sim[:ARCH]" or a `tc.Device`. By
            default, the best that both the module and the machine have.
        params: The weights that are outside the module: a .safetensors path,
            "SCOPE=PATH", "random", a mapping from names or (scope, name) pairs to host
            arrays, or a list of those. The module keeps the arrays, which must not
            change.
        threads: How many run a call on the CPU. By default, one for each processor.
        prepare: With False, the device and the weights are left until the first call,
            so that any module can be inspected.
    """
    if isinstance(source, str | os.PathLike):
        open(source, "rb").close()  # raises the usual subclasses of OSError
        file = _runtime.open_file(source)
    else:
        file = _runtime.open_bytes(source)
    module = Module(file, device, sort_parameters(params), threads)
    return module.prepare() if prepare else module
