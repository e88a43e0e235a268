"""Contractions at sizes for which a CPU's cost model picks each way to tile."""

import numpy as np

from tctest.builder import Case, Function
from tctest.tensors import DTYPES, TensorType

# M, N, K; how the operands lie; whether the right one is a weight; and what
# --remarks then says for cpu:x86-64-v3.
CPU_TILINGS = {
    "streamed rows": ((3, 4500, 131), "mk,kn", False, "tile_k=4 "),
    "cut along K": ((1, 1031, 2048), "mk,kn", False, "kernel reduce_1031x"),
    "cut with weights": ((9, 37, 8192), "mk,nk", True, "kernel reduce_333x"),
    "dot products": ((3, 301, 1031), "mk,nk", False, "along_k=1"),
    "several panels": ((1, 1021, 301), "mk,kn", True, "panel_n=16 .* streams=1"),
    "shallow blocks": ((13, 2053, 131), "mk,kn", False, "prefetch=1.* tile_k=28 "),
    "prefetched weights": ((67, 521, 1031), "mk,nk", True, "prefetch=1"),
    "packed rows": ((1031, 67, 131), "km,nk", False, "pack_lhs=1 pack_rhs=1"),
    "large result": ((521, 521, 7), "mk,kn", False, "pack_rhs=0"),
}


def contraction(name: str, element: str) -> Case:
    """In small whole numbers, so that a missing term cannot hide in a bound."""
    sizes, layouts, constant, _ = CPU_TILINGS[name]
    extents = dict(zip("mnk", sizes, strict=True))
    generator = np.random.default_rng(0)
    limit = 128 if element == "i8" else 4
    lhs, rhs = (
        generator.integers(-limit, limit, [extents[i] for i in layout]).astype(
            DTYPES[element]
        )
        for layout in layouts.split(",")
    )
    function = Function(f"{name.replace(' ', '_')}_{element}")
    a = function.argument(lhs)
    b = function.constant(rhs, True, False) if constant else function.argument(rhs)
    sum_type = TensorType(sizes[:2], "i32" if element == "i8" else "f32")
    left, right = layouts.split(",")
    operands = (a, left), (b, right), (function.fill(sum_type, 1), "mn")
    product = function.contraction("contract", "mnk", operands, explicit_maps=True)
    return function.finish([product], name)
