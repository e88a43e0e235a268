"""The back end of `torch.compile(model, backend="tc")`. See docs/pytorch.md.

AOTAutograd turns Dynamo's graph into one of ATen ops without mutation, and

  expansion   rewrites each op into those that torch-mlir lowers well
  partition   groups the ops that have such a form into segments
  segment     compiles each group
  host_graph  calls the segments, and leaves the other ops to PyTorch
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule

from tc._errors import UnavailableError
from tc._torch.gradients import leave_to_pytorch, split_off_backward
from tc._torch.options import Options
from tc._torch.overlap import guard_against_overlap
from tc._torch.weights import is_unwatchable

try:
    from tc._torch.host_graph import compile_graph
except ModuleNotFoundError as error:
    raise UnavailableError(
        f'backend="tc" needs {error.name}; install tc with its extra, as "tc[torch]"'
    ) from error


class _Forward:
    """Compiles the forward pass of one of Dynamo's graphs."""

    def __init__(self, examples: Sequence[Any], options: Options) -> None:
        self.changed: set[int] = set()  # positions among Dynamo's inputs
        self._unwatchable = {i for i, x in enumerate(examples) if is_unwatchable(x)}
        self._options = options

    def __call__(self, module: GraphModule, _: Sequence[Any]) -> Any:
        context = torch._guards.TracingContext.get()
        metadata = context.fw_metadata
        inputs = module.graph.find_nodes(op="placeholder")[len(metadata.tokens) :]
        held = set(metadata.static_input_indices if self._options.pack_weights else [])
        weights = set()
        for i, info in enumerate(metadata.input_info):
            # An input that stands for several overlapping ones has no position.
            position = getattr(inputs[i].meta["desc"], "idx", None)
            if info.mutates_data and position is not None:
                self.changed.add(position)
            if i in held and not (info.mutates_data or position in self._unwatchable):
                weights.add(inputs[i])
        with context.fake_mode:
            return make_boxed_func(compile_graph(module, weights, self._options))


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """`mode` and `name` mean something only to Inductor."""
    chosen = Options.of(options or {})
    forward = _Forward(examples, chosen)
    compiled = aot_autograd(
        fw_compiler=forward,
        bw_compiler=leave_to_pytorch,
        partition_fn=split_off_backward,
        keep_inference_input_mutations=True,
    )(module, examples)
    return guard_against_overlap(compiled, module, forward.changed, chosen.fallback)
