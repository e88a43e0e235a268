"""Reading images between their pixels."""

import numpy as np

from mps_cases.case import UNSIGNED, Case, Literal, array, keyword, whole, wide

ROUNDINGS = {
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "ceil": np.ceil,
    "floor": np.floor,
    "round_to_even": np.rint,
    "round_to_odd": lambda x: np.rint(x + 1) - 1,
}
PLACINGS = {
    "": lambda at, old, new: at * old / new,
    "center_result": lambda at, old, new: ((2 * at + 1) * old - new) / (2 * new),
    "align_corners": lambda at, old, new: at * (old - 1) / max(new - 1, 1),
}


def sampling_attributes(name, rounding, *flags):
    """Without a rounding, it is bilinear."""
    words = [keyword(name, "nearest" if rounding else "bilinear", "sampling_mode")]
    if rounding:
        words.append(keyword("nearest_rounding_mode", rounding))
    return ", ".join(filter(None, [*words, *flags]))


def resampled(x, positions, rounding):
    """Along each axis, at these positions."""
    for axis, at in enumerate(positions):
        at = np.clip(at, 0, x.shape[axis] - 1)
        if rounding:
            x = x.take(ROUNDINGS[rounding](at).astype(int), axis)
        else:
            x = np.apply_along_axis(
                lambda row, at=at: np.interp(at, range(len(row)), row), axis, x
            )
    return x


def resize(x, size, placing, rounding, given=None):
    positions = [
        PLACINGS[placing](np.arange(new), old, new)
        for old, new in zip(x.shape, size, strict=True)
    ]
    want = resampled(wide(x), positions, rounding)
    attributes = sampling_attributes("mode", rounding, placing)
    static = [[i for i in range(x.ndim) if x.shape[i] == size[i] or given]]
    return Case(
        "resize",
        [x, given or size],
        want,
        attributes,
        roundings=0 if rounding else 8,
        size=4,
        static=static,
        needs_type=bool(given),
    )


def resize_cases():
    x = whole(2, 4, 5, 3)
    for placing in PLACINGS:
        yield resize(x, [2, 7, 3, 3], placing, None)
        yield resize(x, [2, 4, 8, 1], placing, "round_prefer_ceil")
    for rounding in ROUNDINGS:
        yield resize(UNSIGNED, [36], "", rounding)
    yield resize(array(x, "f16"), [2, 8, 6, 3], "center_result", None, [8, 6])
    scale, offset = array([1, 0.5]), array([0, 0.25])
    want = resampled(wide(x[0, 0]), [np.arange(5), np.arange(2) * 2 - 0.5], None)
    attributes = sampling_attributes(
        "mode", None, "operandSegmentSizes = array<i32: 1, 1, 1, 1>"
    )
    yield Case(
        "resize", [x[0, 0], [5, 2], Literal(scale), Literal(offset)], want, attributes
    )


def sample_grid(x, grid, layout, padding, rounding, flags):
    """`x` is NHWC. Its padding is wider than any coordinate reaches."""
    margin, aligns = 20, "align_corners" in flags
    value = {"constant_values": 7} if padding == "constant" else {}
    widths = [[0, 0], [margin] * 2, [margin] * 2, [0, 0]]
    padded = np.pad(wide(x), widths, padding.replace("clampToE", "e"), **value)
    at = wide(grid)[..., ::-1]
    if "normalize" in flags:
        at = ((at + 1) * (np.array(x.shape[1:3]) - aligns) - (not aligns)) / 2
    want = np.empty((*grid.shape[:3], x.shape[3]))
    for place in np.ndindex(grid.shape[:3]):
        pixel = resampled(padded[place[0]], at[place][:, None] + margin, rounding)
        want[place] = pixel[0, 0]
    order = ["NHWC".index(letter) for letter in layout]
    attributes = sampling_attributes(
        "sampling_mode",
        rounding,
        flags,
        keyword("layout", layout, "tensor_data_layout"),
        keyword("padding_mode", padding),
    )
    return Case(
        "sample_grid",
        [x.transpose(order), grid, array(7)],
        want.transpose(order),
        attributes,
    )


def grid_cases():
    # Eighths make every step exact.
    x, grid = whole(2, 4, 5, 3), whole(2, 3, 6, 2, low=-40, high=41) / 8
    both = "normalize_coordinates, align_corners"
    yield sample_grid(x, grid / 4, "NCHW", "constant", None, "normalize_coordinates")
    yield sample_grid(x, grid, "NHWC", "reflect", None, both)
    yield sample_grid(x, grid, "NCHW", "symmetric", None, "normalize_coordinates")
    yield sample_grid(x, grid, "NHWC", "clampToEdge", "round_to_even", "align_corners")
    yield sample_grid(x, grid / 4, "NHWC", "constant", "round_prefer_floor", both)
