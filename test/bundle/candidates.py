"""Configs that the bundle times beside the cost model's.

The key is a problem's name or else its kind, and an architecture; "" is any.
tctest.gpu_problems.configured says how a config applies.
"""

from tctest.gpu_problems import Config, Problem

_ROWS: list[Config] = [
    {"threads": 128, "batch": 8, "rows": 1},
    {"threads": 128, "batch": 8, "rows": 2},
    {"threads": 512, "batch": 2, "rows": 1},
]

CANDIDATES: dict[tuple[str, str], list[Config]] = {
    ("softmax", ""): _ROWS,
    ("layer_norm", ""): _ROWS,
    ("transpose", ""): [
        {"tile_rows": 32, "tile_columns": 64},
        {"tile_rows": 64, "tile_columns": 32},
        {"tile_rows": 64, "tile_columns": 64},
    ],
}


def candidates_for(problem: Problem, target: str) -> list[Config]:
    if target.startswith("cpu"):
        return []
    arch = target.partition(":")[2]
    keys = [(x, y) for x in (problem.name, problem.kind) for y in (arch, "")]
    return next((CANDIDATES[key] for key in keys if key in CANDIDATES), [])
