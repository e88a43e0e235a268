"""Convolutions spelled with linalg's three Winograd transforms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tctest.snippets import Snippet, integers

# Each scheme F(m, r), on both axes and on each alone.
FORMS = [(m, r, axes) for m, r in [(2, 3), (4, 3), (2, 5)] for axes in ["hw", "h", "w"]]

Shape = tuple[int, ...]


def transform_shapes(m: int, r: int, axes: str) -> dict[str, tuple[Shape, Shape]]:
    """What each transform takes and gives, for 7 images of 3 x 2 tiles."""
    mh, rh = (m, r) if "h" in axes else (1, 1)
    mw, rw = (m, r) if "w" in axes else (1, 1)
    tile = (mh + rh - 1, mw + rw - 1)
    return {
        "filter": ((5, rh, rw, 3), (*tile, 3, 5)),
        "input": ((7, 3 * mh + rh - 1, 2 * mw + rw - 1, 3), (*tile, 3, 2, 7, 3)),
        "output": ((*tile, 3, 2, 7, 5), (7, 3 * mh, 2 * mw, 5)),
    }


def convolution(m: int, r: int, axes: str, element: str = "f32") -> Snippet:
    """The operands are small whole numbers, so rounding leaves the exact result."""
    shapes = transform_shapes(m, r, axes)
    w, u, x, v, p, y = (
        integers(*shape, element=element) for pair in shapes.values() for shape in pair
    )
    windows = sliding_window_view(x, w.shape[1:3], (1, 2))
    maps = ", ".join(
        f"affine_map<(a, b, h, w, n, f, c) -> (a, b, {rest})>"
        for rest in ["h, w, n, c", "c, f", "h, w, n, f"]
    )
    fmr = f"fmr(F_{m}_{r})"
    return Snippet(
        f"""%U = linalg.winograd_filter_transform {fmr} ins(%w : !w) outs(%u : !u) -> !u
        %V = linalg.winograd_input_transform {fmr} ins(%x : !x) outs(%v : !v) -> !v
        %P = linalg.contract indexing_maps = [{maps}]
            ins(%V, %U : !v, !u) outs(%p : !p) -> !p
        %Y = linalg.winograd_output_transform {fmr} ins(%P : !p) outs(%y : !r) -> !r
        %r = math.roundeven %Y : !r""",
        y + np.einsum("nhwcij,fijc->nhwf", windows, w),
        w=w,
        u=u,
        x=x,
        v=v,
        p=0 * p,
        y=y,
    )
