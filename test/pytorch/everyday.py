"""Small modules and functions that people compile. Each case makes one, and a function
from a batch size to its arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn, randint, randn
from torch.nn import functional as F

Case = Callable[[], tuple[Any, Callable[[int], list[Any]]]]


def on(make: Callable[[], Any], *shapes: tuple[int, ...]) -> Case:
    return lambda: (make(), lambda n: [randn(n, *shape) for shape in shapes])


def of(function: Any, *shapes: tuple[int, ...]) -> Case:
    return on(lambda: function, *shapes)


def layers(make: Callable[[], list[Any]], *shape: int) -> Case:
    return on(lambda: nn.Sequential(*make()), shape)


def indexed(function: Any) -> Case:
    return lambda: (function, lambda n: [randn(n, 7, 5), randint(0, 5, (n, 4))])


def _assigned(x: Any, at: Any) -> Any:
    y = x.clone()
    y[:, 1:3, ::2] = 1.5
    y[:, 4] += x[:, 0]
    y[y > 1] = -1
    y[torch.arange(len(x)), at[:, 0]] = 7
    return y


def _rotary(x: Any) -> Any:
    angles = torch.outer(torch.arange(x.shape[1]), 100 ** -torch.linspace(0, 1, 4))
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos()], -1)


def _encoder(**options: Any) -> Any:
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


class _SelfAttention(nn.MultiheadAttention):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return super().forward(x, x, x, key_padding_mask=x[..., 0] > 9)


_IMAGE = (4, 9, 10)
CASES: dict[str, Case] = {
    "mlp": layers(
        lambda: [nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 3), nn.Softmax(-1)], 8
    ),
    "activations": of(
        lambda x: [
            f(x)
            for f in (
                F.silu,
                F.mish,
                F.elu,
                F.selu,
                F.leaky_relu,
                F.hardswish,
                F.glu,
                F.relu6,
                F.softplus,
                F.logsigmoid,
                F.hardsigmoid,
                F.softsign,
            )
        ],
        (6,),
    ),
    "lstm": on(lambda: nn.LSTM(5, 6, 2, batch_first=True, bidirectional=True), (3, 5)),
    "gru": on(lambda: nn.GRU(5, 6, batch_first=True), (3, 5)),
    "lstm_cell": on(lambda: nn.LSTMCell(5, 6), (5,)),
    "gru_cell": on(lambda: nn.GRUCell(5, 6), (5,)),
    "encoder": on(_encoder, (5, 16)),
    "encoder_pre_norm": on(
        lambda: _encoder(norm_first=True, activation="gelu"), (5, 16)
    ),
    "decoder": on(
        lambda: nn.TransformerDecoderLayer(16, 2, 32, batch_first=True),
        (5, 16),
        (7, 16),
    ),
    "self_attention": on(lambda: _SelfAttention(16, 2, batch_first=True), (5, 16)),
    "grouped_attention": of(
        lambda q, k: F.scaled_dot_product_attention(
            q, k, k, is_causal=True, enable_gqa=True
        ),
        (4, 5, 8),
        (2, 5, 8),
    ),
    "rotary": of(_rotary, (5, 8)),
    "embedding": lambda: (nn.Embedding(9, 4, 0), lambda n: [randint(0, 9, (n, 3))]),
    "embedding_bag": lambda: (nn.EmbeddingBag(9, 4), lambda n: [randint(0, 9, (n, 3))]),
    "norms": layers(
        lambda: [
            *(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True)),
            *(nn.LayerNorm(10), nn.RMSNorm(10), nn.LocalResponseNorm(3), nn.PReLU(4)),
        ],
        *_IMAGE,
    ),
    "conv1d": layers(
        lambda: [
            nn.Conv1d(4, 6, 3, 2, 1),
            nn.MaxPool1d(2),
            nn.ConvTranspose1d(6, 2, 3),
        ],
        *(4, 12),
    ),
    "conv2d": layers(
        lambda: [
            nn.Conv2d(4, 4, 3, padding=1, groups=4, padding_mode="reflect"),
            nn.Conv2d(4, 8, 2, padding="same", dilation=2, groups=2),
            *(nn.PixelShuffle(2), nn.ConvTranspose2d(2, 3, 3, 2, 1, 1), nn.Flatten()),
        ],
        *_IMAGE,
    ),
    "conv3d": layers(
        lambda: [nn.Conv3d(2, 3, 2), nn.MaxPool3d(2), nn.AvgPool3d(2)], 2, 5, 5, 5
    ),
    "pooling": of(
        lambda x: [
            *(F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, ceil_mode=True)),
            *(F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
            *(F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (4, 3))),
            F.adaptive_max_pool2d(x, 1),
        ],
        _IMAGE,
    ),
    "interpolate": of(
        lambda x: [
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, size=(5, 13), mode="bilinear"),
            F.interpolate(x, scale_factor=1.5, mode="bicubic", align_corners=True),
        ],
        _IMAGE,
    ),
    "grid_sample": of(
        lambda x, grid: F.grid_sample(x, grid, align_corners=False), _IMAGE, (3, 3, 2)
    ),
    "padding": of(
        lambda x: [
            F.pad(x, (1, 2, 2, 0), m) for m in ("constant", "replicate", "circular")
        ],
        _IMAGE,
    ),
    "patches": of(lambda x: (F.unfold(x, 3), x.unfold(2, 3, 2) * 2), _IMAGE),
    "reads": indexed(
        lambda x, at: [
            *(x[:, at[0]], x[:, -at[0], at[1]], x[:, 0].gather(1, at), x.flip(1)),
            *(x.index_select(2, at[0]), x.roll(2, 1), x[0].diagonal() + 1, x.tril()),
            *(x[torch.arange(len(x)), at[:, 0]], x[:, at, -at], x[at % 2, :, at]),
            F.one_hot(at, 5),
        ]
    ),
    "writes": indexed(_assigned),
    "scatters": indexed(
        lambda x, at: [
            x[:, 0].scatter(1, at, 2.0),
            x[:, 0].scatter_add(-1, at, x[:, 1]),
            x.index_add(1, at[0], x[:, :4]),
        ]
    ),
    "scans": of(lambda x: (x.cumsum(1), x.cumprod(-1), (x > 0).cumsum(0)), (7, 5)),
    "order": of(
        lambda x: (x.topk(3), x.topk(2, 1, False), x.sort(1), x.argmax(), x.min(1)),
        (7, 5),
    ),
    "einsum": of(
        lambda x, y: (
            torch.einsum("bij,bkj->bik", x, y),
            torch.einsum("bij,ckj->bc", x, y),
        ),
        (3, 5),
        (4, 5),
    ),
    "statistics": of(
        lambda x: [
            *(x.std(1), x.var(), x.norm(dim=-1), x.logsumexp(0), x.prod(1), x.mean(0)),
            *((x > 0).all(1), (x > 0).any(), F.normalize(x), torch.cdist(x, x + 1)),
        ],
        (3, 5),
    ),
    "losses": indexed(
        lambda x, at: [
            F.cross_entropy(x[:, 0], at[:, 0], label_smoothing=0.1),
            F.mse_loss(x, x.sin()),
            F.binary_cross_entropy_with_logits(x, x.sigmoid()),
            F.cosine_similarity(x, x.cos()),
        ]
    ),
    "integers": indexed(
        lambda _, at: (
            (at - 2) // 2,
            (at - 2) % 3,
            at / 2,
            at**2,
            at & 1,
            at.clamp(1, 3),
        )
    ),
    "shapes": of(
        lambda x: [
            *(x.repeat(2, 1, 2), x.repeat_interleave(2, 1), torch.stack(x.unbind(1))),
            *(x.transpose(0, 1).reshape(3, -1) / x.shape[0] ** 0.5, x[1:] - x[:-1]),
            torch.eye(len(x)),
        ],
        (3, 5),
    ),
}
