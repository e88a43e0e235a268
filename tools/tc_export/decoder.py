"""A Hugging Face language model as two functions over one static KV cache.

The cache is their last arguments: each layer's keys, then its values, as
[batch, heads, positions, features].
"""

import inspect
from typing import Any

import torch
import transformers
from transformers.cache_utils import StaticLayer


class _CallersLayer(StaticLayer):  # type: ignore[misc]
    """One layer's cache in tensors that the caller owns."""

    def __init__(
        self, keys: torch.Tensor, values: torch.Tensor, position: torch.Tensor
    ) -> None:
        super().__init__(keys.shape[2])
        self.keys, self.values, self.is_initialized = keys, values, True
        self.cumulative_length = position

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        # A slice, since index_copy_ becomes a scatter of single elements.
        start = self.cumulative_length.item()
        torch._check(start >= 0)
        torch._check(start + keys.shape[2] <= self.keys.shape[2])
        self.keys.narrow(2, start, keys.shape[2]).copy_(keys)
        self.values.narrow(2, start, values.shape[2]).copy_(values)
        return self.keys, self.values


class Decoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        self._keyword = "cache" if is_renamed else "past_key_values"

    def last_logits(self, tokens: torch.Tensor, cache: Any) -> torch.Tensor:
        options = {self._keyword: cache, "use_cache": True, "logits_to_keep": 1}
        return self.model(input_ids=tokens, **options).logits[:, -1]

    def extend(self, tokens: torch.Tensor, *past: torch.Tensor) -> list[torch.Tensor]:
        """The logits, then a new cache that is just long enough."""
        cache = transformers.DynamicCache()
        for i in range(len(past) // 2):
            cache.update(past[2 * i], past[2 * i + 1], i)
        logits = self.last_logits(tokens, cache)
        return [logits, *(x for each in cache.layers for x in (each.keys, each.values))]


class Prefill(Decoder):
    """Fills the start of the cache, and gives the logits after the last token."""

    def forward(self, tokens: torch.Tensor, *cache: torch.Tensor) -> torch.Tensor:
        logits, *states = self.extend(tokens)
        for whole, start in zip(cache, states, strict=True):
            whole[:, :, : tokens.shape[1]] = start
        return logits


class Decode(Decoder):
    """Adds one token to the cache at `position`, and gives the logits after it."""

    def forward(
        self, token: torch.Tensor, position: torch.Tensor, *cache: torch.Tensor
    ) -> torch.Tensor:
        pairs = zip(cache[0::2], cache[1::2], strict=True)
        layers = [_CallersLayer(keys, values, position) for keys, values in pairs]
        return self.last_logits(token, transformers.Cache(layers=layers))
