"""Models without trained weights: the UNet of Stable Diffusion XL, and encoders."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from diffusers import UNet2DConditionModel

from tc_export import export

# Original size, crop and target size, as pairs.
_SIZE_CONDITIONS = 6


@dataclasses.dataclass(frozen=True)
class Sizes:
    channels: tuple[int, int, int]
    layers: tuple[int, int, int]  # of each transformer, at each resolution
    head: int
    groups: int
    text: int  # features of a token
    pooled_text: int
    condition: int  # features of each size condition
    latent: int  # an eighth of the image's side
    tokens: int
    batch: int = 2


FULL = Sizes((320, 640, 1280), (1, 2, 10), 64, 32, 2048, 1280, 256, 128, 64)
REDUCED = Sizes((32, 64, 128), (1, 1, 2), 32, 8, 64, 32, 8, 8, 5)


class Denoiser(torch.nn.Module):  # type: ignore[misc]
    """Takes the conditions as tensors, where diffusers takes a dictionary."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.unet = UNet2DConditionModel(
            block_out_channels=sizes.channels,
            down_block_types=["DownBlock2D", *["CrossAttnDownBlock2D"] * 2],
            up_block_types=[*["CrossAttnUpBlock2D"] * 2, "UpBlock2D"],
            transformer_layers_per_block=sizes.layers,
            # Despite its name, this is the number of heads.
            attention_head_dim=[x // sizes.head for x in sizes.channels],
            norm_num_groups=sizes.groups,
            cross_attention_dim=sizes.text,
            use_linear_projection=True,
            addition_embed_type="text_time",
            addition_time_embed_dim=sizes.condition,
            projection_class_embeddings_input_dim=sizes.pooled_text
            + _SIZE_CONDITIONS * sizes.condition,
        )

    def forward(self, latent: Any, step: Any, text: Any, pooled: Any, size: Any) -> Any:
        added = {"text_embeds": pooled, "time_ids": size}
        return self.unet(latent, step, text, added_cond_kwargs=added).sample


def _inputs(sizes: Sizes, dtype: torch.dtype) -> list[torch.Tensor]:
    side = 8.0 * sizes.latent
    inputs = [
        torch.randn(sizes.batch, 4, sizes.latent, sizes.latent),
        torch.tensor([500.0]),
        torch.randn(sizes.batch, sizes.tokens, sizes.text),
        torch.randn(sizes.batch, sizes.pooled_text),
        torch.tensor([[side, side, 0, 0, side, side]] * sizes.batch),
    ]
    return [x.to(dtype) for x in inputs]


def export_unet(stem: Path) -> None:
    """In f16, for 1024x1024 pixels, with no weights."""
    with torch.device("meta"):
        model, inputs = Denoiser(FULL).half().eval(), _inputs(FULL, torch.half)
    export(model, inputs, stem)


def export_reduced_unet(stem: Path, type_name: str) -> None:
    """With random weights, inputs, and the result that PyTorch computes in f32."""
    dtype = getattr(torch, type_name)
    torch.manual_seed(0)
    model, inputs = Denoiser(REDUCED).to(dtype).eval(), _inputs(REDUCED, dtype)
    export(model, inputs, stem)
    for i, x in enumerate(inputs):
        np.save(f"{stem}.in{i}.npy", x.numpy())
    with torch.no_grad():
        want = model.float()(*(x.float() for x in inputs))
    np.save(f"{stem}.out0.npy", want.to(dtype).numpy())


def export_encoder(stem: Path, layers: int) -> None:
    """A narrow BERT for 128 tokens, with random weights."""
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=128,
        num_attention_heads=2,
        intermediate_size=512,
    )
    model = transformers.BertModel(config, add_pooling_layer=False).eval()
    tokens = torch.ones(1, 128, dtype=torch.long)
    export(model, [tokens, tokens], stem)
