"""The back end of `torch.compile(model, backend="tc")`. See docs/pytorch.md.

AOTAutograd turns Dynamo's graph into one of ATen ops without mutation, and

  expansion   rewrites each op into those that torch-mlir lowers well
  partition   groups the ops that have such a form into segments
  segment     compiles each group
  host_graph  calls the segments, and leaves the other ops to PyTorch
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule

from tc._errors import UnavailableError
from tc._torch.gradients import leave_to_pytorch, split_off_backward
from tc._torch.options import Options

try:
    from tc._torch.host_graph import compile_graph
except ModuleNotFoundError as error:
    raise UnavailableError(
        f'backend="tc" needs {error.name}; install tc with its extra, as "tc[torch]"'
    ) from error


def _compile_forward(options: Options, module: GraphModule, _: Sequence[Any]) -> Any:
    context = torch._guards.TracingContext.get()
    metadata = context.fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")[len(metadata.tokens) :]
    changed = {i for i, x in enumerate(metadata.input_info) if x.mutates_data}
    held = metadata.static_input_indices if options.pack_weights else []
    weights = {inputs[i] for i in held if i not in changed}
    with context.fake_mode:
        return make_boxed_func(compile_graph(module, weights, options))


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """`mode` and `name` mean something only to Inductor."""
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=functools.partial(_compile_forward, Options.of(options or {})),
        bw_compiler=leave_to_pytorch,
        partition_fn=split_off_backward,
        keep_inference_input_mutations=True,
    )(module, examples)
    return compiled
