"""The models as the peers' users would give them to PyTorch or to an exporter.

tc's functions update a static KV cache. A peer may keep that, or return a new
cache that is just long enough, whichever it runs faster.
"""

import dataclasses
from typing import Any

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from models import catalog
from tc_export import hub
from tc_export.decoder import Decode, Decoder, Prefill


class _Growing(Decoder):
    def forward(self, tokens: torch.Tensor, *past: torch.Tensor) -> list[torch.Tensor]:
        return self.extend(tokens, *past)


class _Static(Decoder):
    """Transformers' own static cache, which torch.compile is meant for."""

    def forward(
        self, token: torch.Tensor, position: torch.Tensor, *past: torch.Tensor
    ) -> list[torch.Tensor]:
        cache = transformers.StaticCache(self.model.config, past[0].shape[2])
        for i, layer in enumerate(cache.layers):
            layer.keys, layer.values = past[2 * i : 2 * i + 2]
            layer.cumulative_length, layer.is_initialized = position.clone(), True
            layer.device = token.device
        return [self.last_logits(token, cache), *past]


def _heads_last(x: torch.Tensor) -> torch.Tensor:
    return x.transpose(1, 2).flatten(2)


class _SharedBuffers(Decoder):
    """For ONNX: GroupQueryAttention updates the cache, as in onnxruntime-genai."""

    def forward(
        self, token: torch.Tensor, position: torch.Tensor, *past: torch.Tensor
    ) -> list[torch.Tensor]:
        present: list[torch.Tensor] = []
        lengths = position.int()[None], position.int() + 1

        def attend(module: Any, *qkv: torch.Tensor, scaling: float, **_: Any) -> Any:
            query, key, value = map(_heads_last, qkv[:3])
            old, heads = past[len(present) :][:2], qkv[0].shape[1]
            result, *new = torch.onnx.ops.symbolic_multi_out(
                "com.microsoft::GroupQueryAttention",
                [query, key, value, *old, *lengths],
                {"num_heads": heads, "kv_num_heads": qkv[1].shape[1], "scale": scaling},
                dtypes=[torch.float32] * 3,
                shapes=[x.shape for x in (query, *old)],
                version=1,
            )
            present.extend(new)
            return result.unflatten(2, (heads, -1)), None

        transformers.AttentionInterface.register("onnx_shared", attend)
        self.model.config._attn_implementation = "onnx_shared"
        output = self.model(token, position_ids=position[None, None], use_cache=False)
        return [output.logits[:, -1], *present]


def _multi_head_attention(
    module: Any, *operands: torch.Tensor, scaling: float, **_: Any
) -> tuple[torch.Tensor, None]:
    """ONNX Runtime's fused op, which no pattern then has to find."""
    query, key, value = map(_heads_last, operands[:3])
    heads, mask = operands[0].shape[1], operands[3]
    result = torch.onnx.ops.symbolic(
        "com.microsoft::MultiHeadAttention",
        [query, key, value] + ([] if mask is None else [None, None, mask]),
        {"num_heads": heads, "scale": scaling},
        dtype=torch.float32,
        shape=query.shape,
        version=1,
    )
    return result.unflatten(2, (heads, -1)), None


def _use_fused_attention(model: Any) -> None:
    name = "onnx_fused"
    transformers.AttentionInterface.register(name, _multi_head_attention)
    transformers.AttentionMaskInterface.register(
        name, transformers.masking_utils.eager_mask
    )
    model.config._attn_implementation = name


def load(files: catalog.Files, form: str) -> hub.Example:
    """`form` is "plain", "static" for a decode step, or "fused" for ONNX alone."""
    example = hub.load(catalog.request(files.name, files.folder))
    model, inputs = example.model, example.inputs
    if isinstance(model, Decode) and form != "plain":
        model = (_Static if form == "static" else _SharedBuffers)(model.model)
        return dataclasses.replace(example, model=model.eval())
    if isinstance(model, Decode):
        token, position, *cache = inputs
        past = [x[:, :, :position].contiguous() for x in cache]
        model, inputs = _Growing(model.model), [token, *past]
    elif isinstance(model, Prefill):
        model, inputs = _Growing(model.model), inputs[:1]
    if form == "fused":
        _use_fused_attention(model.model)
    return dataclasses.replace(example, model=model.eval(), inputs=inputs)


def count_flops(example: hub.Example) -> int:
    """Of matmuls, attention and direct convolutions."""
    with (
        torch.no_grad(),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        example.model(*example.inputs)
    return int(counter.get_total_flops())
