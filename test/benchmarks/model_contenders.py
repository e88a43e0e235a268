"""How each library builds a model, and how it then runs it. See docs/models.md.

Each function imports its library, to keep it out of the others' processes.
"""

import contextlib
import dataclasses
import functools
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from models.catalog import Files
from racing import Contender, aligned
from tctest import paths
from tctest.in_process import Call, Context, Device
from tctest.tensors import Array
from tctest.tools import call

# Neither is to report its use over the network. OpenVINO falls back to a stub.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

# IREE's default of 32 KiB is too little for some of its own layer norms.
_IREE_STACK_BYTES = 1 << 20
_IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    f"--iree-llvmcpu-stack-allocation-limit={_IREE_STACK_BYTES}",
]


@dataclasses.dataclass(frozen=True)
class Job:
    files: Files
    form: str
    folder: Path  # of what is built for it

    @property
    def updated(self) -> range:
        """The positions of the KV cache among the exported inputs."""
        inputs, outputs = (len(self.files.numbered(x)) for x in ("in", "out"))
        return range(inputs - outputs + 1, inputs)


@dataclasses.dataclass
class Stopwatch:
    wall: float = 0
    processor: float = 0  # of all threads and children

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        def used() -> float:
            who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
            return sum(x.ru_utime + x.ru_stime for x in map(resource.getrusage, who))

        wall, processor = time.perf_counter(), used()
        yield
        self.wall, self.processor = time.perf_counter() - wall, used() - processor


def _example(job: Job) -> Any:
    import peer_models

    example = peer_models.load(job.files, job.form)
    np.savez(job.folder / "inputs.npz", *(x.numpy() for x in example.inputs))
    return example


def _saved_inputs(job: Job) -> list[Array]:
    with np.load(job.folder / "inputs.npz") as arrays:
        return list(map(aligned, arrays.values()))


def build_tc(job: Job, watch: Stopwatch) -> None:
    with watch.running():
        module = job.folder / "model.tcm"
        call("tc-compile", "--no-cache", job.files.path("mlir"), "-o", module)


def run_tc(job: Job, threads: int) -> Contender:
    weights = [job.files.path("safetensors")]
    context = Context(job.folder / "model.tcm", Device("cpu", threads), weights)
    main = Call(context, "main", job.files.arrays("in"))
    return Contender([main], lambda _: main.read(job.updated))


def _onnx_session(job: Job, threads: int) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    path = job.folder / "model.onnx"
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


def build_onnx_runtime(job: Job, watch: Stopwatch) -> None:
    import onnxruntime  # noqa: F401 - not to be timed
    import torch
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    example = _example(job)
    if job.form == "plain" and hasattr(example.model, "model"):
        # The default, "sdpa", is exported with a test of every score for NaN.
        example.model.model.config._attn_implementation = "eager"
    with torch.no_grad():
        program = torch.onnx.export(example.model, tuple(example.inputs), verbose=False)
    if job.form == "fused":
        optimize_for_ort(program.model)
    program.save(job.folder / "model.onnx", external_data=True)
    with watch.running():
        _onnx_session(job, 0)


def run_onnx_runtime(job: Job, threads: int) -> Contender:
    import onnxruntime as ort

    session, inputs = _onnx_session(job, threads), _saved_inputs(job)
    results = [aligned(np.zeros(x.shape, np.float32)) for x in session.get_outputs()]
    if job.form == "fused" and len(inputs) > len(results) > 1:
        results[1:] = inputs[job.updated.start :]
    binding = session.io_binding()
    for bind, declared, arrays in [
        (binding.bind_ortvalue_input, session.get_inputs(), inputs),
        (binding.bind_ortvalue_output, session.get_outputs(), results),
    ]:
        for each, array in zip(declared, arrays, strict=True):
            bind(each.name, ort.OrtValue.ortvalue_from_numpy(array))
    run = functools.partial(session.run_with_iobinding, binding)
    # This also keeps alive the inputs, which are only borrowed.
    return Contender([run], lambda _: (results, inputs)[0])


def torch_contender(example: Any, model: Any) -> Contender:
    import torch

    def read(results: Any) -> list[Array]:
        return [
            x.numpy() for x in (results if isinstance(results, list) else [results])
        ]

    inputs = list(example.inputs)
    if inputs[0].ndim == 4:
        example.model.to(memory_format=torch.channels_last)
        inputs[0] = inputs[0].to(memory_format=torch.channels_last)
    return Contender([functools.partial(model, *inputs)], read)


def _torch_example(job: Job, threads: int) -> Any:
    import torch

    import peer_models

    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)
    return peer_models.load(job.files, job.form)


def run_eager(job: Job, threads: int) -> Contender:
    import torch

    example = _torch_example(job, threads)
    return torch_contender(example, torch.inference_mode()(example.model))


def run_inductor(job: Job, threads: int) -> Contender:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.folder / "inductor")
    # Weights become constants, which it may fold and pack.
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    # A pool of compilers would go on running while this process is stopped.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch

    torch.compiler.reset()
    example = _torch_example(job, threads)
    return torch_contender(example, torch.compile(example.model, dynamic=False))


def build_inductor(job: Job, watch: Stopwatch) -> None:
    """Its code depends on the number of threads, so other numbers compile again."""
    (first_call,) = run_inductor(job, 1).calls
    with watch.running():
        first_call()
    run_inductor(job, 2).calls[0]()


def _openvino_model(job: Job, threads: int) -> Any:
    import openvino as ov

    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # A virtual machine's two processors may be threads of one core.
        "ENABLE_HYPER_THREADING": True,
    }
    return ov.Core().compile_model(job.folder / "model.xml", "CPU", options)


def build_openvino(job: Job, watch: Stopwatch) -> None:
    import openvino as ov
    import torch
    from openvino._offline_transformations import apply_make_stateful_transformation

    example = _example(job)
    with torch.no_grad():
        model = ov.convert_model(
            torch.export.export(example.model, tuple(example.inputs))
        )
    model.reshape({i: list(x.shape) for i, x in enumerate(example.inputs)})
    if job.form == "static":
        parameters = model.get_parameters()[job.updated.start :]
        results = model.get_results()[-len(parameters) :]
        for i, parameter in enumerate(parameters):
            parameter.set_friendly_name(f"cache{i:04}")
        apply_make_stateful_transformation(
            model, list(zip(parameters, results, strict=True))
        )
    ov.save_model(model, job.folder / "model.xml", compress_to_fp16=False)
    with watch.running():
        _openvino_model(job, 0)


def run_openvino(job: Job, threads: int) -> Contender:
    import openvino as ov

    request = _openvino_model(job, threads).create_infer_request()
    states = sorted(request.query_state(), key=lambda state: state.name)
    inputs = [ov.Tensor(x) for x in _saved_inputs(job)]
    given = len(inputs) - len(states)
    request.set_input_tensors(dict(enumerate(inputs[:given])))
    for state, cache in zip(states, inputs[given:], strict=True):
        state.state = cache

    def read(_: object) -> list[Array]:
        return [x.data for x in (*request.output_tensors, *(x.state for x in states))]

    run = functools.partial(request.infer, share_outputs=True)
    return Contender([run], read, places_threads=True)


def build_iree(job: Job, watch: Stopwatch) -> None:
    tiling = ["--iree-opt-data-tiling"] * (job.form == "tiled")
    command = [paths.find_program("iree-compile") or "iree-compile", *_IREE_FLAGS]
    command += [*tiling, str(job.files.path("mlir")), f"-o={job.folder}/model.vmfb"]
    with watch.running():
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)


def run_iree(job: Job, threads: int) -> Contender:
    import iree.runtime as rt

    rt.flags.parse_flags(
        f"--task_topology_group_count={threads}",
        f"--task_worker_stack_size={2 * _IREE_STACK_BYTES}",
    )
    config = rt.Config("local-task" if threads > 1 else "local-sync")
    index = rt.ParameterIndex()
    index.load(str(job.files.path("safetensors")))
    instance, device = config.vm_instance, config.device
    *_, module = rt.load_vm_modules(
        rt.create_io_parameters_module(instance, index.create_provider(scope="model")),
        rt.create_hal_module(instance, device),
        rt.VmModule.mmap(instance, str(job.folder / "model.vmfb")),
        config=config,
    )
    inputs = [rt.asdevicearray(device, x) for x in job.files.arrays("in")]

    def read(result: Any) -> list[Array]:
        return [x.to_host() for x in (result, *(inputs[i] for i in job.updated))]

    return Contender([functools.partial(module.main, *inputs)], read, True)


@dataclasses.dataclass(frozen=True)
class Library:
    title: str
    package: str
    build: Callable[[Job, Stopwatch], None] | None
    run: Callable[[Job, int], Contender]
    # The forms to try, of which the fastest counts, by kind of model.
    convolutional: tuple[str, ...] = ("plain",)
    transformer: tuple[str, ...] = ("plain",)
    decode: tuple[str, ...] = ("plain", "static")


_ONNX, _IREE = ("plain", "fused"), ("tiled",)
LIBRARIES = {
    "tc": Library("tc", "", build_tc, run_tc, decode=("plain",)),
    "onnxruntime": Library(
        "ONNX Runtime",
        "onnxruntime",
        build_onnx_runtime,
        run_onnx_runtime,
        transformer=_ONNX,
        decode=_ONNX,
    ),
    "eager": Library("PyTorch", "torch", None, run_eager),
    "inductor": Library(
        "torch.compile", "torch", build_inductor, run_inductor, decode=("static",)
    ),
    "openvino": Library("OpenVINO", "openvino", build_openvino, run_openvino),
    "iree": Library(
        "IREE", "iree-base-compiler", build_iree, run_iree, _IREE, _IREE, _IREE
    ),
}
