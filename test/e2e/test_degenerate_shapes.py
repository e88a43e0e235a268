"""Ops whose unit extents leave an emitter without a loop that it expects."""

import pytest

from tctest.snippets import MODES, Snippet, integers, mismatches


def one_tap_convolution():
    x, w, start = integers(2, 1, 3, 1), integers(1, 1, 1, 4), integers(2, 1, 2, 4)
    op = """%r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
        ins(%x, %w : !x, !w) outs(%start : !r) -> !r"""
    return Snippet(op, start + x[:, :, ::2] * w, x=x, w=w, start=start)


@pytest.mark.parametrize("mode", MODES)
def test_matches_numpy(mode, tmp_path):
    assert mismatches({"one_tap": one_tap_convolution()}, tmp_path, mode) == {}
