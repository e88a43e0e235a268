"""Builds an ONNX graph, and runs it in ONNX Runtime on preallocated memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

from racing import aligned
from tctest.tensors import Array

_OPSET = 21


class Graph:
    def __init__(self, inputs: Sequence[Array]) -> None:
        self._inputs = {f"input{i}": aligned(x) for i, x in enumerate(inputs)}
        self.inputs = [*self._inputs]
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def _name(self, operand: object) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def multi(self, count: int, op: str, *operands: object, **fields: Any) -> list[str]:
        """An op with `count` results. Operands that are not names become constants."""
        outputs = [f"value{len(self._nodes)}_{i}" for i in range(count)]
        names = list(map(self._name, operands))
        self._nodes.append(helper.make_node(op, names, outputs, **fields))
        return outputs

    def __call__(self, op: str, *operands: object, **fields: Any) -> str:
        return self.multi(1, op, *operands, **fields)[0]

    def _session(self, outputs: Sequence[str], threads: int) -> Any:
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for name, x in self._inputs.items()
        ]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self._nodes, "main", inputs, results, self._constants)
        model = helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)]
        )
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        providers = ["CPUExecutionProvider"]
        return ort.InferenceSession(model.SerializeToString(), options, providers)

    def bind(
        self, outputs: Sequence[str], threads: int, in_place: bool = False
    ) -> tuple[Callable[[], object], Callable[[], list[Array]]]:
        """A call, and what reads its results. `in_place` overwrites the first input."""
        session = self._session(outputs, threads)
        results = list(map(aligned, session.run(outputs, self._inputs)))
        if in_place:
            results = [self._inputs[self.inputs[0]]]
        binding = session.io_binding()
        arrays = self._inputs | dict(zip(outputs, results, strict=True))
        values = {k: ort.OrtValue.ortvalue_from_numpy(x) for k, x in arrays.items()}
        for name in self.inputs:
            binding.bind_ortvalue_input(name, values[name])
        for name in outputs:
            binding.bind_ortvalue_output(name, values[name])
        # The public method's checks, in Python, cost as much as a small matmul.
        run = session._sess.run_with_iobinding
        call = functools.partial(run, binding._iobinding, ort.RunOptions())
        # This also keeps alive the values, which own what is bound.
        return call, lambda: [values[name].numpy() for name in outputs]
