// RUN: tc-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @both_spellings
func.func @both_spellings(%a: tensor<2x2xf32>) {
  // CHECK: <{transpose_lhs = true, transpose_rhs = false}>
  %0 = "mps.matmul"(%a, %a) <{transpose_lhs = true, transpose_rhs = false}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: <{transpose_lhs = false, transpose_rhs = true}>
  %1 = "mps.matmul"(%a, %a) {transpose_lhs = false, transpose_rhs = true} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @misspelt_property(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{unknown attribute 'transpose_b'}}
  %0 = "mps.matmul"(%a, %a) <{transpose_b = true}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @property_of_an_op_without_any(%a: tensor<2xf32>) {
  // expected-error @+1 {{invalid properties {fast} for op mps.sigmoid}}
  %0 = "mps.sigmoid"(%a) <{fast}> : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @flag_of_another_kind(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{'transpose_lhs' failed to satisfy constraint}}
  %0 = "mps.matmul"(%a, %a) <{transpose_lhs = "yes"}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @missing_operand(%a: tensor<2xf32>) {
  // expected-error @+1 {{expected 2 operands, but found 1}}
  %0 = "mps.add"(%a) : (tensor<2xf32>) -> tensor<2xf32>
  return
}
