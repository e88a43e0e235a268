"""Graphs of several ops. Each check gets a function that calls the module."""

import dataclasses

import numpy as np
import pytest

from mps_cases.case import array, counting, whole
from mps_cases.sums import softmax
from mps_cases.windows import convolution, window_attributes
from tctest.in_process import CallError

GRAPHS = {}


@dataclasses.dataclass
class Graph:
    text: str
    files: dict = dataclasses.field(default_factory=dict)

    def __call__(self, check):
        self.check = check
        GRAPHS[check.__name__] = self


def lists(results):
    return [x.tolist() for x in results]


SHAPE_ARITHMETIC = """
!t = tensor<*xsi32>
!c = tensor<1xsi32>
func.func @main(%x: tensor<2x3x8xf32>) -> tensor<*xf32> {
  %c0 = "mps.constant"() {value = dense<0> : !c} : () -> !c
  %c1 = "mps.constant"() {value = dense<1> : !c} : () -> !c
  %c2 = "mps.constant"() {value = dense<2> : !c} : () -> !c
  %shape = "mps.shape"(%x) : (tensor<2x3x8xf32>) -> !t
  %tail = "mps.slice"(%shape, %c0, %c1, %c2) : (!t, !c, !c, !c) -> !t
  %three, %eight = "mps.split"(%tail, %c0) : (!t, !c) -> (!t, !t)
  %scalar = "mps.squeeze"(%eight) : (!t) -> !t
  %four = "mps.divide"(%scalar, %c2) : (!t, !c) -> !t
  %two = "mps.gather"(%shape, %c0, %c0) : (!t, !c, !c) -> !t
  %six = "mps.multiply"(%two, %three) : (!t, !t) -> !t
  %one = "mps.subtract"(%three, %two) : (!t, !t) -> !t
  %sum = "mps.add"(%one, %c1) : (!t, !c) -> !t
  %all = "mps.concat"(%six, %sum, %four, %c0) : (!t, !t, !t, !c) -> !t
  %wide = "mps.cast"(%all) {resultElementType = si64} : (!t) -> tensor<3xsi64>
  %y = "mps.reshape"(%x, %wide) : (tensor<2x3x8xf32>, tensor<3xsi64>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}
"""


@Graph(
    SHAPE_ARITHMETIC
    + SHAPE_ARITHMETIC[SHAPE_ARITHMETIC.index("func") :]
    .replace("main", "any")
    .replace("2x3x8", "?x?x?")
)
def computed_shapes(run):
    x, other = counting(2, 3, 8), counting(3, 4, 6)
    assert lists(run("main", x)) == lists([x.reshape(6, 2, 4)])
    assert lists(run("any", other)) == lists([other.reshape(12, 2, 3)])
    with pytest.raises(CallError, match="reshape: expected 42 elements, got 6x2x3"):
        run("any", counting(2, 3, 7))


@Graph("""
!t = tensor<*xf32>
!i = tensor<*xsi32>
!c = tensor<1xsi32>
func.func @heads(%x: tensor<?x8xf32>) -> !t {
  %c0 = "mps.constant"() {value = dense<0> : !c} : () -> !c
  %c2 = "mps.constant"() {value = dense<2> : !c} : () -> !c
  %tail = "mps.constant"() {value = dense<[2, -1]> : tensor<2xsi32>}
      : () -> tensor<2xsi32>
  %rows = "mps.dimension_size"(%x, %c0) : (tensor<?x8xf32>, !c) -> !i
  %shape = "mps.concat"(%rows, %tail, %c0) : (!i, tensor<2xsi32>, !c) -> !i
  %heads = "mps.reshape"(%x, %shape) : (tensor<?x8xf32>, !i) -> !t
  %scores = "mps.matmul"(%heads, %heads) {transpose_rhs} : (!t, !t) -> !t
  %y = "mps.softmax"(%scores, %c2) : (!t, !c) -> !t
  return %y : !t
}
func.func @add(%x: tensor<?xf32>, %y: tensor<?xf32>) -> !t {
  %0 = "mps.add"(%x, %y) : (tensor<?xf32>, tensor<?xf32>) -> !t
  return %0 : !t
}
func.func @add_to_three(%x: tensor<?xf32>, %y: tensor<3xf32>) -> !t {
  %0 = "mps.relu"(%x) : (tensor<?xf32>) -> !t
  %1 = "mps.add"(%0, %y) : (!t, tensor<3xf32>) -> !t
  return %1 : !t
}
func.func @stretch(%x: tensor<?xf32>, %y: tensor<?xf32>) -> !t {
  %shape = "mps.shape"(%y) : (tensor<?xf32>) -> !i
  %0 = "mps.broadcast_to"(%x, %shape) : (tensor<?xf32>, !i) -> !t
  return %0 : !t
}
func.func @declared(%x: tensor<?xf32>) -> tensor<3xf32> {
  %0 = "mps.reverse"(%x) : (tensor<?xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
func.func @largest(%x: tensor<?xf32>) -> tensor<i32> {
  %0 = "mps.reduction_argmax"(%x) : (tensor<?xf32>) -> tensor<i32>
  return %0 : tensor<i32>
}
func.func @window(%x: tensor<3xf32>, %start: !c) -> tensor<2xf32> {
  %c0 = "mps.constant"() {value = dense<0> : !c} : () -> !c
  %c2 = "mps.constant"() {value = dense<2> : !c} : () -> !c
  %0 = "mps.slice"(%x, %c0, %start, %c2) : (tensor<3xf32>, !c, !c, !c) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
""")
def dynamic_extents(run):
    for rows in (0, 1, 5):
        heads = whole(rows, 2, 4)
        (got,) = run("heads", heads.reshape(rows, 8))
        np.testing.assert_allclose(
            got, softmax(np.float64(heads @ heads.mT)), rtol=2e-6, atol=1e-37
        )
    one, two, three = array([5]), array([1, 2]), array([1, 7, 3])
    assert lists(run("stretch", one, three)) == [[5, 5, 5]]
    assert lists(run("stretch", three, one)) == [[1, 7, 3]]
    assert lists(run("largest", three)) == [1]
    for function, inputs, message in (
        ("add", [one, three], "mps.add: .* dynamic extent that is 1.*1 and 3"),
        ("add_to_three", [one, three], "expected 3xf32, got 1xf32"),
        ("stretch", [two, three], "does not broadcast to that shape"),
        ("declared", [two], "declared as tensor<3xf32>, but axis 0 has extent 2"),
        ("largest", [counting(0)], "a reduced axis of .* is empty"),
        ("window", [three, array([2], "i32")], "2 elements from 2 on are outside"),
    ):
        with pytest.raises(CallError, match=message):
            run(function, *inputs)


IMAGE, FILTERS = whole(1, 2, 6, 6), whole(3, 2, 3, 3)
CONV = convolution("conv_2d", IMAGE, FILTERS, "NCHW OIHW", [1, 1], [1, 1], [[1, 1]] * 2)


@Graph(f"""
!t = tensor<*xf32>
!x = tensor<?x2x6x6xf32>
!w = tensor<3x2x3x3xf32>
func.func @main() {{
  %x = "mps.placeholder"() : () -> !x
  %w = "mps.placeholder"() : () -> !w
  %0 = "mps.conv_2d"(%x, %w) <{{{CONV.attributes}}}> : (!x, !w) -> !t
  %1 = "mps.relu"(%0) : (!t) -> !t
  %2:2 = "mps.pooling_max"(%1) <{{window_sizes = dense<[1, 1, 2, 2]> : tensor<4xui64>,
      {window_attributes([1, 1, 2, 2], [1] * 4, 0, "TF_VALID")}}}> : (!t) -> (!t, !t)
  %axis = "mps.constant"() {{value = dense<3> : tensor<si32>}} : () -> tensor<si32>
  %3:2 = "mps.sort"(%2#0, %axis) : (!t, tensor<si32>) -> (!t, !t)
  %4 = "mps.reverse"(%3#0) : (!t) -> !t
}}""")
def no_return(run):
    """Indices that nothing uses do not become results."""
    want = np.maximum(CONV.want, 0).reshape(1, 3, 3, 2, 3, 2).max((3, 5))
    assert lists(run("main", IMAGE, FILTERS)) == lists([np.flip(np.sort(want))])


@Graph("""
!v = tensor<2xsi32>
func.func @total(%x: !v) -> (!v, !v) {
  %first = "mps.constant"() {value = dense<[10, 20]> : !v} : () -> !v
  %v = "mps.variable_from_tensor"(%first) : (!v) -> !v
  %old = "mps.read_variable"(%v) : (!v) -> !v
  "mps.assign_variable"(%v, %x) : (!v, !v) -> ()
  %sum = "mps.add"(%old, %v) : (!v, !v) -> !v
  "mps.assign_variable"(%v, %sum) : (!v, !v) -> ()
  %new = "mps.read_variable"(%v) : (!v) -> !v
  return %old, %new : !v, !v
}
func.func @state(%local: !v, %state: !v) -> !v
    attributes {mps.stateInputIndices = array<i64: 1>} {
  %a = "mps.variable_from_tensor"(%local) : (!v) -> !v
  %b = "mps.variable_from_tensor"(%state) : (!v) -> !v
  %sum = "mps.add"(%a, %b) : (!v, !v) -> !v
  "mps.assign_variable"(%a, %b) : (!v, !v) -> ()
  "mps.assign_variable"(%b, %sum) : (!v, !v) -> ()
  return %a : !v
}
""")
def variables(run):
    x, y = array([1, 2], "i32"), array([5, 7], "i32")
    assert lists(run("total", x)) == [[10, 20], [11, 22]]
    assert lists(run("total", y)) == [[11, 22], [16, 29]]
    assert lists(run("state", x, y, updated=[0, 1])) == [[5, 7], [1, 2], [6, 9]]


@Graph(
    """
!v = tensor<2xf16>
!s = tensor<2xsi32>
func.func @main() -> (tensor<1x2xf16>, !v, !v, tensor<3xf32>) {
  %0 = "mps.constant"() <{value = #mps.buffer_tensor<bare> : !v}> : () -> !v
  %1 = "mps.constant"() {value = #mps.buffer_tensor<"with word"> : !v} : () -> !v
  %2 = "mps.constant"() {value = dense_resource<bare> : !v} : () -> !v
  %shape = "mps.constant"() {value = #mps.buffer_tensor<shape> : !s} : () -> !s
  %3 = "mps.reshape"(%0, %shape) : (!v, !s) -> tensor<1x2xf16>
  %4 = "mps.read_data_from_file"() <{file_path = "weights.bin", offset = 8 : ui64}>
      : () -> tensor<3xf32>
  return %3, %1, %2, %4 : tensor<1x2xf16>, !v, !v, tensor<3xf32>
}
{-#
  dialect_resources: {
    mps: {
      bare: "0x003C0040",
      "with word": "0x1000000000420044",
      shape: "0x0100000002000000"
    },
    builtin: { bare: "0x0200000000450046" }
  }
#-}
""",
    {"weights.bin": counting(6).tobytes()},
)
def data_out_of_line(run):
    assert lists(run("main")) == [[[1, 2]], [3, 4], [5, 6], [2, 3, 4]]
