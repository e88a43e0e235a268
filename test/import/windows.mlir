// Slices and pads that upstream's canonicalizer would get wrong.
// RUN: tc-compile %s -o %t.tcm
// RUN: tc-run %t.tcm --check

func.func @crop_then_pad() {
  %x = util.unfoldable_constant dense<[1, 2, 3]> : tensor<3xi32>
  %nine = arith.constant 9 : i32
  %0 = tensor.pad %x low[-1] high[0] {
  ^bb0(%i: index):
    tensor.yield %nine : i32
  } : tensor<3xi32> to tensor<2xi32>
  %1 = tensor.pad %0 low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %nine : i32
  } : tensor<2xi32> to tensor<3xi32>
  check.expect_eq_const(%1, dense<[9, 2, 3]> : tensor<3xi32>) : tensor<3xi32>
  return
}

func.func @least_index() {
  %x = util.unfoldable_constant dense<[1, 2, 3]> : tensor<3xi32>
  %least = arith.constant -9223372036854775808 : index
  %0 = tensor.extract_slice %x[%least] [2] [1] : tensor<3xi32> to tensor<2xi32>
  check.expect_eq_const(%0, dense<1> : tensor<2xi32>) : tensor<2xi32>
  %1 = tensor.insert_slice %0 into %x[1] [2] [%least] : tensor<2xi32> into tensor<3xi32>
  check.expect_eq_const(%1, dense<[1, 1, 3]> : tensor<3xi32>) : tensor<3xi32>
  return
}

func.func @pad_into_fill() {
  %x = util.unfoldable_constant dense<[1, 2]> : tensor<2xi32>
  %nine = arith.constant 9 : i32
  %empty = tensor.empty() : tensor<5xi32>
  %fill = linalg.fill ins(%nine : i32) outs(%empty : tensor<5xi32>) -> tensor<5xi32>
  %0 = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %nine : i32
  } : tensor<2xi32> to tensor<3xi32>
  %1 = tensor.insert_slice %0 into %fill[0] [3] [2] : tensor<3xi32> into tensor<5xi32>
  check.expect_eq_const(%1, dense<[9, 9, 1, 9, 2]> : tensor<5xi32>) : tensor<5xi32>
  return
}
