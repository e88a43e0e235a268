"""Every kind of kernel that people write by hand, spelled as exporters spell it.

The benchmark times these programs, and the tests and the GPU bundle check them.
"""

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from tctest import image_kinds as images
from tctest import reference
from tctest import row_kinds as rows
from tctest.builder import Case
from tctest.exporter import Exporter
from tctest.tensors import Shape

Build = Callable[[Exporter, Shape], Case]


@dataclasses.dataclass(frozen=True)
class Family:
    timed_shapes: list[Shape]
    awkward_shape: Shape


ROWS = Family([(4096, 1024), (32, 50257), (65536, 49)], (19, 131))
IMAGES = Family([(8, 64, 112, 112), (1, 512, 14, 14)], (2, 20, 9, 11))
PRODUCTS = Family([(1024, 1024, 1024), (128, 3072, 768), (197, 768, 768)], (19, 33, 17))


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    family: Family
    build: Build
    bandwidth_bound: bool = False
    static: Build | None = None  # The same without `?`, if its shapes are dynamic.

    def case(self, shape: Shape | None = None) -> Case:
        return self.build(Exporter(self.name), shape or self.family.awkward_shape)


def _kinds(family: Family, bandwidth_bound: bool, **builds: Build) -> list[Kind]:
    return [Kind(name, family, x, bandwidth_bound) for name, x in builds.items()]


_WIDE, _POSITIVE = (-4, 4), (0.01, 8)
_ALL = [
    *_kinds(
        ROWS,
        bandwidth_bound=True,
        add=rows.add,
        chain=rows.chain,
        exp=rows.math_function("exp", np.exp, _WIDE),
        log=rows.math_function("log", np.log, _POSITIVE),
        tanh=rows.math_function("tanh", np.tanh, _WIDE),
        erf=rows.math_function("erf", reference.erf, _WIDE),
        sin=rows.math_function("sin", np.sin, _WIDE),
        cos=rows.math_function("cos", np.cos, _WIDE),
        pow=rows.math_function("powf", np.power, _POSITIVE, _WIDE),
        gelu=rows.gelu,
        row_sum=partial(rows.axis_sum, axis=1),
        row_max=rows.row_max,
        column_sum=partial(rows.axis_sum, axis=0),
        argmax=rows.argmax,
        softmax=rows.softmax,
        softmax_op=rows.softmax_op,
        layer_norm=rows.layer_norm,
        transpose=partial(rows.transpose, permutation=[1, 0]),
        concat=rows.concat,
        pad=rows.pad,
        sgd=rows.sgd,
    ),
    *_kinds(
        ROWS,
        bandwidth_bound=False,
        roll=rows.roll,
        embedding=rows.embedding,
        gather=rows.gather,
        scatter_set=partial(rows.scatter, adds=False),
        scatter_add=partial(rows.scatter, adds=True),
        scan=rows.scan,
        sort=rows.sort,
        top_k=rows.top_k,
        top_k_by_sort=rows.top_k_by_sort,
    ),
    *_kinds(
        IMAGES,
        bandwidth_bound=True,
        batch_norm=images.batch_norm,
        batch_norm_training=images.batch_norm_training,
        group_norm=images.group_norm,
        global_average_pool=images.global_average_pool,
        to_nhwc=partial(rows.transpose, permutation=images.TO_NHWC),
        concat_channels=rows.concat,
        pad_image=rows.pad,
    ),
    *_kinds(
        IMAGES,
        bandwidth_bound=False,
        max_pool=images.max_pool,
        average_pool=images.average_pool,
        resize_nearest=images.resize_nearest,
        resize_bilinear=images.resize_bilinear,
        local_response_norm=images.local_response_norm,
        **{
            name: partial(images.convolution, conv=conv, nhwc=nhwc)
            for name, (conv, nhwc) in images.CONVOLUTIONS.items()
        },
    ),
    Kind(
        "dynamic_matmul",
        PRODUCTS,
        partial(rows.matmul, dynamic=True),
        static=rows.matmul,
    ),
    Kind(
        "dynamic_softmax",
        ROWS,
        partial(rows.softmax, dynamic=True),
        static=rows.softmax,
    ),
]
KINDS = {kind.name: kind for kind in _ALL}
