// RUN: tc-compile %s --target=cpu,sim:sm_80 -o %t.tcm
// RUN: memory-parameters-test %t.tcm cpu
// RUN: memory-parameters-test %t.tcm sim

!matrix = tensor<128x128xf32>
!row = tensor<1x128xf32>
util.global private @table = #flow.parameter.named<"model"::"table"> : !matrix
util.global private @weight = #flow.parameter.named<"weight"> : !matrix

// The table is read as it is, and the weight packed.
func.func @main(%at: index) -> !row {
  %table = util.global.load @table : !matrix
  %weight = util.global.load @weight : !matrix
  %zero = arith.constant dense<0.0> : !row
  %x = tensor.extract_slice %table[%at, 0] [1, 128] [1, 1] : !matrix to !row
  %y = linalg.matmul ins(%x, %weight : !row, !matrix) outs(%zero : !row) -> !row
  return %y : !row
}
