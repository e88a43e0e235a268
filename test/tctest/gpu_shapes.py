"""Small cases for each way in which a GPU takes a skinny product or a convolution."""

from tctest.products import Product
from tctest.windows import Sliding

MATRIX_VECTOR = {
    "along_k": Product("mk,nk->mn", {"m": 1, "n": 530, "k": 2056}, special=True),
    "across_k": Product("mk,kn->mn", {"m": 1, "n": 72, "k": 1032}, special=True),
    "three_rows": Product("mk,nk->mn", {"m": 3, "n": 37, "k": 520}, "f16", "i8"),
    "seven_rows": Product("mk,kn->mn", {"m": 7, "n": 40, "k": 264}, "f32", "bf16"),
    "odd": Product("mk,kn->mn", {"m": 1, "n": 131, "k": 77}, special=True),
    "few_columns": Product("km,kn->mn", {"m": 200, "n": 2, "k": 48}, "i32"),
    "batched": Product("bmk,bnk->bmn", {"b": 5, "m": 2, "n": 70, "k": 8}, "f64"),
    "dynamic": Product("bk,bnk->bn", {"b": 3, "n": 19, "k": 45}, dynamic="bnk"),
    "no_terms": Product("k,kn->n", {"n": 24, "k": 0}, dynamic="k"),
    "bytes": Product("mk,nk,n->mn", {"m": 1, "n": 21, "k": 528}, weight="i8"),
    "nibbles_along_k": Product(
        "mgk,ngk,ng->mn", {"m": 1, "n": 13, "g": 5, "k": 64}, weight="i4"
    ),
    "nibbles_across_k": Product(
        "mgk,gkn,gn->mn", {"m": 2, "n": 48, "g": 3, "k": 16}, weight="i4"
    ),
}

_PLANAR = "nchw,fchw->nfhw"
_INTERLEAVED = "nhwc,fhwc->nhwf"
_IMAGE = {"n": 2, "h": 5, "w": 8, "c": 64, "f": 24}

CUT_ALONG_K = {
    "many_parts": Product("mk,kn->mn", {"m": 17, "n": 24, "k": 640}),
    "uneven": Product("km,nk->nm", {"m": 9, "n": 33, "k": 7 * 23}, "i8"),
    "batched": Product("bmk,bnk->bmn", {"b": 2, "m": 16, "n": 64, "k": 512}),
    "groups": Product(
        "mgk,ngk,ng->mn", {"m": 1, "n": 20, "g": 6, "k": 32}, weight="i4"
    ),
    "interleaved": Sliding(_INTERLEAVED, _IMAGE, element="f16"),
    "planar": Sliding(_PLANAR, _IMAGE, element="bf16", special=True),
}

CONVOLUTIONS = {
    "interleaved": Sliding(_INTERLEAVED, _IMAGE, element="bf16", special=True),
    "planar": Sliding(_PLANAR, _IMAGE, element="f16", constant=False),
    "strided": Sliding(
        "nhwc,hwcf->nhwf", _IMAGE, stride=2, padding=(2, 1), element="bf16"
    ),
    "slabs_span_taps": Sliding(
        _INTERLEAVED, _IMAGE | {"c": 24}, dilation=2, element="f16", special=True
    ),
    "grouped": Sliding("ngchw,gfchw->ngfhw", _IMAGE | {"g": 2, "c": 16}, element="i8"),
    "padded_with_threes": Sliding(
        "nwc,wcf->nwf", _IMAGE | {"w": 21}, (5,), element="bf16", outside=3
    ),
    "unpadded": Sliding(_PLANAR, _IMAGE | {"c": 16}, padding=(0, 0)),
    "volume": Sliding(
        "ndhwc,dhwcf->ndhwf", _IMAGE | {"d": 3, "c": 8}, (2, 3, 3), element="bf16"
    ),
    "dynamic": Sliding(_INTERLEAVED, _IMAGE, element="bf16", dynamic="nhw"),
}
