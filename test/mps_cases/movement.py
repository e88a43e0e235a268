"""Ops that only move elements, or ask where they are."""

import numpy as np

from mps_cases.case import UNSIGNED, Case, array, counting, whole


def shape_cases():
    x, thin = counting(2, 3, 4), counting(1, 3, 1, element="ui8")
    yield Case("identity", [x], x)
    yield Case("transpose", [x, 0, [-1]], x.swapaxes(0, 2))
    yield Case("permute", [x, [1, -1, 0]], x.transpose(1, 2, 0))
    yield Case("reshape", [x, [4, -1, 2]], x.reshape(4, 3, 2))
    yield Case("reshape", [array(7), [1, 1]], [array([[7]])])
    yield Case("reshape", [counting(0, 3), [-1, 1]], counting(0, 1))
    yield Case("flatten_2d", [x, 2], x.reshape(6, 4))
    yield Case("expand_dims", [x, [-1, 1]], x.reshape(2, 1, 3, 4, 1))
    yield Case("squeeze", [thin], thin.squeeze(), static=[[1]])
    yield Case("squeeze", [thin, [-1]], thin.squeeze(-1))
    yield Case("squeeze", [array([[7]])], array(7))
    yield Case(
        "broadcast_to", [thin, [2, 1, 1, 5]], np.broadcast_to(thin, (2, 1, 3, 5))
    )
    yield Case("tile", [x, [2, 1, 3]], np.tile(x, (2, 1, 3)))
    yield Case("reverse", [x], np.flip(x))
    yield Case("reverse", [x, [1]], np.flip(x, 1))
    image = counting(2, 3, 4, 6)
    blocks = image.reshape(2, 3, 2, 2, 3, 2)
    for flag, order in (
        ("", (0, 3, 5, 1, 2, 4)),
        (", pixel_shuffle", (0, 1, 3, 5, 2, 4)),
    ):
        deep = blocks.transpose(order).reshape(2, 12, 2, 3)
        attributes = f"block_size = 2 : ui32{flag}"
        yield Case("space_to_depth_2d", [image, 3, 2, 1], deep, attributes)
        last = [deep.transpose(0, 2, 3, 1), -2, 1, -1]
        yield Case("depth_to_space_2d", last, image.transpose(0, 2, 3, 1), attributes)
    blocks = image.reshape(2, 3, 2, 2, 2, 3)
    for flag, order in (
        ("", (3, 5, 0, 1, 2, 4)),
        ("pixel_shuffle", (0, 3, 5, 1, 2, 4)),
    ):
        batches = blocks.transpose(order).reshape(12, 3, 2, 2)
        yield Case("space_to_batch", [image, [2, -1], 0, [2, 3]], batches, flag)
        yield Case("batch_to_space", [batches, [2, 3], -4, [2, 3]], image, flag)
    yield Case("reshape", [x, array([-1, 8], "i64")], x.reshape(3, 8), static=[[], [0]])
    yield Case("shape", [x], np.array(x.shape), element="i32")
    yield Case("size", [x], 24, element="i32")
    yield Case("rank", [x], 3, element="i32")
    yield Case("dimension_size", [x, [-1, 0]], np.array([4, 2]), element="i32")


def slice_cases():
    x = counting(3, 4, 7, element="i32")
    yield Case("slice", [x, -1, -5, 3], x[..., 2:5])
    yield Case("slice", [x, 1, array(-3, "i32"), array([2], "ui64")], x[:, 1:3])
    yield Case("slice", [x, 0, 3, 0], x[3:])
    yield Case("split", [x, 1], np.split(x, 2, 1), "num_splits = 2 : ui32")
    yield Case("split", [x, 2, [1, 4, 2]], np.split(x, [1, 5], 2))
    regions = [
        (np.s_[1:, -9:3, 1::3], [[1, -9, 1], [99, -1, 7], [1, 1, 3]], ""),
        (np.s_[::-1, 3:0:-2, 5::-4], [[9, 3, -2], [-9, 0, -9], [-1, -2, -4]], ""),
        (np.s_[-1], [[-1, 0, 0], [0, 4, 7], [1, 1, 1]], "shrink_axis_mask = 1 : ui32"),
        (np.s_[2:1], [[2, 0, 0], [1, 4, 7], [1, 1, 1]], ""),
        (np.s_[1:3, 2:3, 3:5], [[1, -2, 3], [2, 1, 2], [1, 1, 1]], "end_is_size"),
        (
            np.s_[:2, 1, ::-2],
            [[1, 1, 1], [2, 2, 1], [1, 1, -2]],
            "begin_mask = 5 : ui32, end_mask = 4 : ui32, shrink_axis_mask = 2 : ui32",
        ),
    ]
    for region, bounds, attributes in regions:
        yield Case("strided_slice", [x, *bounds], x[region], attributes)
        updated = x.copy()
        updated[region] = update = -x[region]
        yield Case("strided_slice_update", [x, update, *bounds], updated, attributes)
    pieces = [x, x[:, :0], -x[:, :3]]
    yield Case("concat", [*pieces, -2], np.concatenate(pieces, 1))
    yield Case(
        "concat", [x, -x, 1], np.stack([x, -x], 2).reshape(3, 8, 7), "interleave"
    )
    for mode, widths in (
        ("constant", [[0, 0], [1, 2], [9, 0]]),
        ("reflect", [[2, 2], [0, 0], [1, 6]]),
        ("symmetric", [[3, 3], [0, 1], [0, 0]]),
        ("clampToEdge", [[5, 0], [1, 6], [0, 0]]),
    ):
        value = {"constant_values": -5} if mode == "constant" else {}
        want = np.pad(x, widths, mode.replace("clampToE", "e"), **value)
        attributes = f"paddingMode = #mps.padding_mode<{mode}>"
        yield Case("pad", [x, widths, array([-5], "i32")], want, attributes)


def index_cases():
    x = counting(2, 3, 5) + 1
    wraps = "allow_negative_indices = true"
    at = whole(2, 4, element="i32", low=0, high=3)
    yield Case("gather", [x, at, 1], x.take(at, 1), "batch_dims = 0 : ui32")
    yield Case("gather", [x, 2, -1], x[..., 2])
    batched = np.stack([x[i].take(at[i] - 2, 1) for i in range(2)])
    yield Case("gather", [x, at - 2, 2], batched, f"batch_dims = 1 : ui32, {wraps}")
    outside = array([-1, 2, 3, 2**40], "i64")
    yield Case("gather", [x[0, :, 0], outside, 0], array([0, 11, 0, 0]))
    yield Case("gather", [counting(256), UNSIGNED, 0], UNSIGNED, wraps)
    points = array([[1, 2], [0, -1], [1, 0]], "i64")
    yield Case("gather_nd", [x, points], x[tuple(points.T)], wraps, static=[[], [1]])
    batched = np.stack([x[i][at[i, :2], at[i, 2:]] for i in range(2)])
    points = at.reshape(2, 2, 2).swapaxes(1, 2)
    yield Case(
        "gather_nd", [x, points], batched, "batch_dims = 1 : ui32", static=[[], [2]]
    )
    at = whole(2, 4, 5, element="i32", low=0, high=3)
    yield Case("gather_along_axis", [x, at, 1], np.take_along_axis(x, at, 1))
    at = array([[0, 3], [-1, 4]], "i32")
    hot = at[:, None] == np.arange(4)[:, None]
    yield Case("one_hot", [at, 4, -2], hot, "resultElementType = f16", "f16")
    grid = np.indices((2, 3, 4))
    yield Case("get_coordinates", [[2, 3, 4], 1], grid[1], element="i32")
    yield Case(
        "get_coordinates", [[2, 3, 4], -1], grid[2], "resultElementType = f32", "f32"
    )
    yield Case("band_part", [x, 1, 2], np.tril(np.triu(x, -1), 2))
    yield Case("band_part", [x, -1, 0], np.tril(x))
