"""Configs that the bundle times beside the cost model's.

The key is a problem's name or else its kind, and an architecture; "" is any.
tctest.gpu_problems.configured says how a config applies.
"""

from tctest.gpu_problems import Config, Problem

_ROWS: list[Config] = [
    {"threads": 128, "batch": 4, "rows": 1},
    {"threads": 128, "batch": 4, "rows": 4},
    {"threads": 256, "batch": 2, "rows": 1},
    {"threads": 512, "batch": 1, "rows": 1},
]


def _wgmma(tile_m: int, tile_n: int, stages: int, **others: int) -> Config:
    """Amends the cost model's config, which must be on wgmma too."""
    sizes = {"tile_m": tile_m, "tile_n": tile_n, "tile_k": 64, "stages": stages}
    roles = {"warpgroups": 2, "take_turns": 0, "cluster_m": 2, "cluster_n": 1}
    return sizes | roles | others


# Makes a config whole, where the cost model's is not on wgmma.
_LONE_WARPGROUP: Config = {
    "instruction": '"wgmma"',
    "warpgroups": 1,
    "cluster_m": 1,
    "group_m": 1,
    "tma_stores": 1,
}
_WGMMA_LARGE = [
    _wgmma(128, 256, 4, cluster_m=1, group_m=16),
    _wgmma(128, 256, 4, group_m=4),
    _wgmma(128, 256, 4, tma_stores=0),
    _wgmma(256, 128, 4, cluster_m=1, cluster_n=2),
    _wgmma(128, 128, 6, take_turns=1),
    _wgmma(128, 192, 4, take_turns=1),
]
_WGMMA_FEW_TILES = [
    _wgmma(128, 160, 5, cluster_m=1),
    _wgmma(128, 160, 5, cluster_m=1, cluster_n=2),
    _wgmma(128, 160, 5, take_turns=1),
    _wgmma(128, 192, 4),
    _wgmma(256, 96, 4, cluster_m=1, cluster_n=2),
    _wgmma(128, 128, 6),
]


def _tiled(instruction: str, *sizes: tuple[int, ...]) -> list[Config]:
    keys = ["tile_m", "tile_n", "tile_k", "warps_m", "warps_n", "stages", "group_m"]
    return [
        {"instruction": f'"{instruction}"', **dict(zip(keys, row, strict=True))}
        for row in sizes
    ]


_MMA = "mma.m16n8k16.bf16"
_MMA_LARGE = _tiled(
    _MMA,
    (128, 256, 32, 2, 4, 4, 8),
    (128, 256, 64, 2, 4, 2, 8),
    (128, 256, 64, 2, 4, 3, 8),
    (256, 128, 32, 4, 2, 4, 4),
    (128, 128, 32, 2, 2, 5, 8),
    (128, 160, 64, 4, 2, 2, 8),
)
_MFMA = "v_mfma_f32_16x16x16_bf16"
_MFMA_LARGE = _tiled(
    _MFMA,
    (256, 256, 64, 2, 4, 1, 4),
    (256, 256, 32, 2, 4, 2, 4),
    (160, 256, 64, 2, 4, 1, 4),
    (256, 128, 64, 4, 2, 1, 4),
    (128, 128, 64, 2, 2, 1, 8),
    (128, 128, 64, 2, 2, 2, 8),
)


def _dot(*rows: tuple[int, ...]) -> list[Config]:
    """Amends the cost model's config, which must be a matrix-vector kernel's too."""
    keys = ["threads_k", "threads_n", "patches", "k_parts"]
    return [dict(zip(keys, row, strict=True)) for row in rows]


_ONE_ROW = _dot(
    (256, 4, 1, 1),
    (128, 4, 2, 1),
    (128, 8, 1, 1),
    (64, 8, 1, 2),
    (32, 8, 1, 4),
    (16, 16, 1, 8),
)


def _cut(configs: list[Config], *parts: int) -> list[Config]:
    return [{**config, "k_parts": n} for config, n in zip(configs, parts, strict=True)]


def _flash(tile_m: int, tile_k: int, warps: int, **others: object) -> Config:
    return {"tile_m": tile_m, "tile_k": tile_k, "warps": warps, **others}


_MFMA_ATTENTION = [
    _flash(128, 32, 4),
    _flash(256, 64, 8),
    _flash(256, 128, 8),
    _flash(64, 32, 2),
    {"head_group": 1},
    _flash(
        128,
        64,
        4,
        head_group=8,
        holds_queries=1,
        instruction='"v_mfma_f32_16x16x16_bf16"',
    ),
]

CANDIDATES: dict[tuple[str, str], list[Config]] = {
    ("matmul", "sm_80"): _MMA_LARGE,
    ("matmul_bias_gelu", "sm_80"): _MMA_LARGE[::2],
    ("matmul_16x4096x4096", "sm_80"): _cut(
        _tiled(_MMA, (16, 32, 128, 1, 2, 6, 1), *[(16, 64, 128, 1, 4, 4, 1)] * 3),
        1,
        1,
        2,
        4,
    ),
    ("matmul_1x4096x4096", ""): _ONE_ROW,
    ("matmul", "gfx942"): _MFMA_LARGE,
    ("matmul_bias_gelu", "gfx942"): _MFMA_LARGE[::2],
    ("matmul_2048x10240x1280", "gfx942"): [
        *_tiled(_MFMA, (192, 256, 64, 2, 4, 1, 4), (160, 256, 64, 2, 4, 1, 4)),
        *_MFMA_LARGE[::2],
    ],
    ("matmul_2048x1280x5120", "gfx942"): _tiled(
        _MFMA,
        (128, 128, 64, 2, 2, 2, 4),
        (128, 64, 128, 2, 2, 1, 4),
        (64, 160, 64, 2, 2, 2, 8),
        (96, 96, 64, 2, 2, 2, 8),
    ),
    ("matmul_16x4096x4096", "gfx942"): _cut(
        _tiled(_MFMA, (16, 32, 256, 1, 2, 2, 1), *[(16, 64, 256, 1, 4, 1, 1)] * 3),
        1,
        1,
        4,
        8,
    ),
    ("matmul", "sm_90a"): _WGMMA_LARGE,
    ("matmul_2048x1280x5120", "sm_90a"): _WGMMA_FEW_TILES,
    ("matmul_16x4096x4096", "sm_90a"): [
        {**_wgmma(64, 32, 16), **_LONE_WARPGROUP},
        {**_wgmma(64, 32, 8, tile_k=128), **_LONE_WARPGROUP},
        *_cut([{**_wgmma(64, 64, 12), **_LONE_WARPGROUP}] * 2, 1, 2),
        *_cut(_tiled(_MMA, *[(16, 64, 128, 1, 4, 6, 1)] * 2), 1, 2),
    ],
    ("matmul_bias_gelu", "sm_90a"): [
        *_WGMMA_LARGE[2:5],
        _wgmma(64, 256, 4, take_turns=1),
        _wgmma(128, 160, 5, take_turns=1),
    ],
    ("convolution", "sm_90a"): _WGMMA_FEW_TILES,
    ("convolution", "sm_80"): _tiled(
        _MMA,
        (128, 160, 32, 2, 2, 3, 8),
        (128, 160, 64, 4, 2, 2, 8),
        (128, 128, 32, 2, 2, 4, 8),
        (256, 64, 32, 4, 1, 4, 8),
    ),
    ("convolution", "gfx942"): _cut(
        _tiled(
            _MFMA,
            (128, 160, 64, 2, 2, 1, 4),
            (128, 160, 64, 4, 2, 1, 4),
            (64, 160, 64, 2, 2, 2, 4),
            (256, 160, 64, 4, 2, 1, 4),
        ),
        1,
        2,
        1,
        5,
    ),
    ("attention", "sm_90a"): [
        {"take_turns": 0},
        {"is_persistent": 0},
        {"tile_k": 192, "stages": 3},
        {"tile_k": 160, "stages": 3},
        {"tile_m": 192},
        {"tile_m": 192, "tile_k": 64},
    ],
    ("causal_attention", "sm_90a"): [
        {"take_turns": 0},
        {"is_persistent": 0, "head_group": 8},
        {"is_persistent": 0, "head_group": 1},
        {"tile_k": 160},
        {"tile_k": 96, "stages": 3},
        {"tile_k": 64, "stages": 4},
    ],
    ("attention", "sm_80"): [
        _flash(128, 64, 4, holds_queries=1),
        _flash(128, 64, 4),
        _flash(128, 128, 8, holds_queries=1),
        _flash(64, 64, 4, holds_queries=1),
        _flash(256, 128, 8),
    ],
    ("causal_attention", "sm_80"): [
        _flash(128, 64, 8, holds_queries=1),
        _flash(128, 128, 8, holds_queries=1),
        _flash(64, 64, 4, holds_queries=1),
        _flash(256, 64, 8),
        {"head_group": 1},
    ],
    ("attention", "gfx942"): _MFMA_ATTENTION,
    ("causal_attention", "gfx942"): _MFMA_ATTENTION,
    ("softmax", ""): _ROWS,
    ("layer_norm", ""): _ROWS,
    ("transpose", ""): [
        {"tile_rows": 64, "tile_columns": 128},
        {"tile_rows": 128, "tile_columns": 128},
        {"tile_rows": 256, "tile_columns": 32},
        {"tile_rows": 64, "tile_columns": 64, "lanes": 1, "turned_rows": 1},
    ],
}


def candidates_for(problem: Problem, target: str) -> list[Config]:
    if target.startswith("cpu"):
        return []
    arch = target.partition(":")[2]
    keys = [(x, y) for x in (problem.name, problem.kind) for y in (arch, "")]
    return next((CANDIDATES[key] for key in keys if key in CANDIDATES), [])
