"""Runs hand-written GPU LLVM IR on the simulator, through its driver API."""

import ctypes
import functools
import itertools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tctest import paths
from tctest.tensors import Array
from tctest.tools import call

NVIDIA = "sm_80"
HOPPER = "sm_90a"
AMD = "gfx942"
LANES = {NVIDIA: 32, AMD: 64}
BARRIER = {
    NVIDIA: "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)",
    AMD: """fence syncscope("workgroup") release
            call void @llvm.amdgcn.s.barrier()
            fence syncscope("workgroup") acquire""",
}


class DriverError(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.status = status


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(paths.BUILD / "lib/libtc_sim.so"))
    context = ctypes.c_void_p()
    assert library.tcsimInit(0) == 0
    assert library.tcsimDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert library.tcsimCtxSetCurrent(context) == 0
    return library


def driver(name: str, *arguments: object) -> None:
    """Calls tcsimNAME. Python integers are passed in 64 bits."""
    words = (ctypes.c_int64(x) if isinstance(x, int) else x for x in arguments)
    status = getattr(_library(), f"tcsim{name}")(*words)
    if status != 0:
        message = ctypes.c_char_p()
        _library().tcsimGetErrorString(status, ctypes.byref(message))
        raise DriverError(status, (message.value or b"").decode())


def create(name: str, *arguments: object) -> int:
    """Calls a function whose first parameter receives a handle or an address."""
    handle = ctypes.c_int64()
    driver(name, ctypes.byref(handle), *arguments)
    return handle.value


def kernel(
    arch: str, body: str, name: str = "k", attributes: str = "", more: str = ""
) -> str:
    """A kernel of (ptr %in, ptr %out, i64 %n, `more`) with %tid and %bid, both i32."""
    parameters = ", ".join(filter(None, ["ptr %in, ptr %out, i64 %n", more]))
    convention, thread_id, block_id = (
        ("amdgpu_kernel", "amdgcn.workitem.id.x", "amdgcn.workgroup.id.x")
        if arch == AMD
        else ("ptx_kernel", "nvvm.read.ptx.sreg.tid.x", "nvvm.read.ptx.sreg.ctaid.x")
    )
    return f"""
        define {convention} void @{name}({parameters}) {attributes} {{
        entry:
          %tid = call i32 @llvm.{thread_id}()
          %bid = call i32 @llvm.{block_id}()
          {body}
          ret void
        }}"""


def load(value: str, type_: str, base: str = "%in", index: str = "%tid") -> str:
    """IR for `value = base[index]`, through a generic pointer."""
    return f"""
        {value}.from = getelementptr {type_}, ptr {base}, i32 {index}
        {value} = load {type_}, ptr {value}.from"""


def store(value: str, type_: str, base: str = "%out", index: str = "%tid") -> str:
    """IR for `base[index] = value`, through a generic pointer."""
    place = f"{value}.to.{base[1:]}"
    return f"""
        {place} = getelementptr {type_}, ptr {base}, i32 {index}
        store {type_} {value}, ptr {place}"""


_numbers = itertools.count()


def fresh(stem: str) -> str:
    """A name that no other IR has."""
    return f"{stem}.{next(_numbers)}"


def when(condition: str, code: str) -> str:
    """IR that runs `code` if `icmp condition` holds."""
    name = fresh("when")
    return f"""
        %{name} = icmp {condition}
        br i1 %{name}, label %{name}.then, label %{name}.end
      {name}.then:
        {code}
        br label %{name}.end
      {name}.end:
    """


def compile_image(text: str, arch: str) -> bytes:
    builtins = next(paths.LLVM_BIN.parent.glob("lib/clang/*/lib/*/*builtins-x86_64.a"))
    with tempfile.TemporaryDirectory() as folder:
        source, code, image = (Path(folder, f"k.{kind}") for kind in ("ll", "o", "so"))
        source.write_text(text)
        call("sim-compile", source, arch, code)
        call("ld.lld", "-shared", code, builtins, "-o", image)
        return image.read_bytes()


class Image:
    def __init__(self, text: str, arch: str = NVIDIA):
        self.module = create("ModuleLoadData", compile_image(text, arch))
        self.lanes = LANES[AMD if arch.startswith("gfx") else NVIDIA]

    def function(self, name: str = "k") -> int:
        return create("ModuleGetFunction", self.module, name.encode())

    def run(
        self,
        data: Array | None = None,
        out: tuple[int | Sequence[int], type] = (1, np.int32),
        *,
        n: int = 0,
        name: str = "k",
        grid: Sequence[int] = (1, 1, 1),
        block: Sequence[int] | None = None,
        shared_bytes: int = 0,
        more: Callable[[int, int], Array] | None = None,
    ) -> Array:
        """Launches, by default one warp, and returns `out`: a shape and a type.

        `more` makes the bytes of a fourth argument from the two buffers' addresses.
        """
        source = np.ascontiguousarray(np.zeros(1) if data is None else data)
        result: Array = np.empty(*out)
        buffers = [create("MemAlloc", x.nbytes) for x in (source, result)]
        values = [ctypes.c_int64(x) for x in (*buffers, n)]
        last = more(*buffers) if more else np.zeros(1)
        places = [*map(ctypes.addressof, values), last.ctypes.data]
        parameters = (ctypes.c_void_p * 4)(*places)
        shape = (*grid, *(block or (self.lanes, 1, 1)), shared_bytes)
        try:
            driver("MemcpyHtoDAsync", buffers[0], source.ctypes.data, source.nbytes, 0)
            driver("LaunchKernel", self.function(name), *shape, 0, parameters, 0)
            driver("MemcpyDtoHAsync", result.ctypes.data, buffers[1], result.nbytes, 0)
        finally:
            for buffer in buffers:
                driver("MemFree", buffer)
        return result
