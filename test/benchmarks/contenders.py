"""Each library's fastest way to multiply two matrices from Python.

Everything is allocated beforehand, aligned to a cache line.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import threadpoolctl

import tc as tc_package
from racing import Contender, aligned
from tctest.builder import plain_matmul
from tctest.tensors import Array, TensorType


@dataclasses.dataclass(frozen=True)
class Problem:
    a: Array
    b: Array
    result: TensorType
    threads: int
    constant_weights: bool

    @property
    def inputs(self) -> list[Array]:
        return [self.a] if self.constant_weights else [self.a, self.b]


def _new_result(problem: Problem) -> Array:
    return aligned(np.zeros(problem.result.shape, problem.result.dtype))


def numpy(problem: Problem) -> Contender:
    threadpoolctl.threadpool_limits(problem.threads)
    a, out = aligned(problem.a), _new_result(problem)
    layouts = [aligned(problem.b)]
    if problem.constant_weights:
        layouts.append(aligned(problem.b.T).T)
    # np.dot costs less to call, but clears its output first.
    functions: list[Callable[..., object]] = [np.matmul, np.dot]
    calls: list[Callable[[], object]] = [
        functools.partial(function, a, b, out=out)
        for function in functions
        for b in layouts
    ]
    return Contender(calls, lambda _: [out])


def onnx_runtime(problem: Problem) -> Contender:
    # Imported here, to stay out of the other contenders' processes.
    from onnx_graph import Graph

    graph = Graph(problem.inputs)
    weights = [problem.b] if problem.constant_weights else []
    product = graph("MatMul", *graph.inputs, *weights)
    call, read = graph.bind([product], problem.threads)
    return Contender([call], lambda _: read())


def tc(problem: Problem) -> Contender:
    program = plain_matmul(
        (*problem.result.shape, len(problem.b)),
        TensorType.of(problem.a).element,
        problem.result.element,
        weights=problem.b if problem.constant_weights else None,
    )
    main = tc_package.compile(program, threads=problem.threads, cache=False).main
    out = _new_result(problem)
    call = functools.partial(main, *map(aligned, problem.inputs), out=out)
    return Contender([call], lambda _: [out])
