"""Each library's fastest way to multiply two matrices from Python.

Everything is allocated beforehand, aligned to a cache line.
"""

import ctypes
import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from tctest import paths
from tctest.builder import plain_matmul
from tctest.module_file import ELEMENT_NAMES
from tctest.tensors import Array, TensorType
from tctest.tools import compile_program

_CACHE_LINE = 64


@dataclasses.dataclass(frozen=True)
class Problem:
    a: Array
    b: Array
    result: TensorType
    threads: int
    constant_weights: bool


@dataclasses.dataclass(frozen=True)
class Contender:
    calls: list[Callable[[], object]]  # alternatives, of which the fastest counts
    read_result: Callable[[], Array]


def _aligned(array: Array) -> Array:
    memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _new_result(problem: Problem) -> Array:
    return _aligned(np.zeros(problem.result.shape, problem.result.dtype))


def numpy(problem: Problem) -> Contender:
    threadpoolctl.threadpool_limits(problem.threads)
    a, out = _aligned(problem.a), _new_result(problem)
    layouts = [_aligned(problem.b)]
    if problem.constant_weights:
        layouts.append(_aligned(problem.b.T).T)
    # np.dot costs less to call, but clears its output first.
    functions: list[Callable[..., object]] = [np.matmul, np.dot]
    calls: list[Callable[[], object]] = [
        functools.partial(function, a, b, out=out)
        for function in functions
        for b in layouts
    ]
    return Contender(calls, lambda: out)


def onnx_runtime(problem: Problem) -> Contender:
    # Imported here, to stay out of the other contenders' processes.
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    def describe(name: str, array: Array) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)

    out = _new_result(problem)
    inputs, initializers = {"a": _aligned(problem.a)}, []
    if problem.constant_weights:
        initializers.append(numpy_helper.from_array(problem.b, "b"))
    else:
        inputs["b"] = _aligned(problem.b)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["out"])],
        "matmul",
        [describe(name, array) for name, array in inputs.items()],
        [describe("out", out)],
        initializers,
    )
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", 17)]
    )
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = problem.threads
    session = ort.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    values = {
        name: ort.OrtValue.ortvalue_from_numpy(array)
        for name, array in (inputs | {"out": out}).items()
    }
    for name in inputs:
        binding.bind_ortvalue_input(name, values[name])
    binding.bind_ortvalue_output("out", values["out"])
    # The public method's checks, in Python, cost as much as a small matmul.
    run = session._sess.run_with_iobinding
    call = functools.partial(run, binding._iobinding, ort.RunOptions())
    # This also keeps alive the values, which own what is bound.
    return Contender([call], lambda: values["out"].numpy())


class _Runtime:
    """As much of libtc_runtime as the benchmark needs. It frees nothing."""

    def __init__(self, threads: int) -> None:
        self.library = ctypes.CDLL(str(paths.BUILD / "lib/libtc_runtime.so"))
        self.library.tc_status_message.restype = ctypes.c_char_p
        options = (ctypes.c_size_t * 2)(0, threads)
        options[0] = ctypes.sizeof(options)
        self.device = self.make("tc_device_open", b"cpu", options)

    def bind(self, name: str, *arguments: object) -> Callable[[], int | None]:
        """What comes back is a status."""
        function = self.library[name]
        function.restype = ctypes.c_void_p
        return functools.partial(function, *arguments)

    def check(self, status: int | None) -> None:
        if status:
            message = self.library.tc_status_message(ctypes.c_void_p(status))
            raise RuntimeError(message.decode())

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self.check(self.bind(name, *arguments, ctypes.byref(made))())
        return made

    def copy(self, name: str, buffer: ctypes.c_void_p, array: Array) -> Array:
        data, size = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        self.check(self.bind(name, buffer, data, size)())
        return array

    def buffer(self, array: Array) -> ctypes.c_void_p:
        numbers = {name: number for number, name in ELEMENT_NAMES.items()}
        element = numbers[TensorType.of(array).element]
        # tc_tensor_type: two 32-bit fields, then eight extents.
        tensor_type = (ctypes.c_int64 * 9)(element | array.ndim << 32, *array.shape)
        buffer = self.make("tc_buffer_create", self.device, tensor_type)
        self.copy("tc_buffer_write", buffer, array)
        return buffer


def tc(problem: Problem) -> Contender:
    a, b, out = problem.a, problem.b, _new_result(problem)
    program = plain_matmul(
        (*out.shape, len(b)),
        TensorType.of(a).element,
        problem.result.element,
        weights=b if problem.constant_weights else None,
    )
    runtime = _Runtime(problem.threads)
    with tempfile.TemporaryDirectory() as folder:
        path = compile_program(program, Path(folder)).path
        module = runtime.make("tc_module_open", bytes(path), None)
    prepared = runtime.make("tc_module_prepare", module, runtime.device, None)
    inputs = [runtime.buffer(x) for x in ([a] if problem.constant_weights else [a, b])]
    result = runtime.buffer(out)
    call = runtime.bind(
        "tc_context_call",
        runtime.make("tc_context_create", prepared, None),
        runtime.make("tc_module_find_function", module, b"main"),
        (ctypes.c_void_p * len(inputs))(*inputs),
        ctypes.c_size_t(len(inputs)),
        ctypes.byref(result),
        ctypes.c_size_t(1),
    )
    return Contender(
        [lambda: runtime.check(call())],
        lambda: runtime.copy("tc_buffer_read", result, out),
    )
