// RUN: tc-opt %s --split-input-file --verify-diagnostics | FileCheck %s
// RUN: tc-opt %S/../../docs/examples/time-embedding.mlir --emit-bytecode | tc-opt | FileCheck %s --check-prefix=BYTECODE
// BYTECODE: "mps.matmul"({{.*}}) <{transpose_lhs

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

// -----

func.func @attribute_of_another_kind_beside_properties(%a: tensor<2xf32>) {
  // expected-error @+1 {{'num_splits' failed to satisfy constraint: a 32- or 64-bit integer}}
  %0 = "mps.split"(%a, %a) <{}> {num_splits = "one"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @two_optional_operands(%a: tensor<2xf32>) {
  // expected-error @+1 {{requires 0 or 1 element, but found 2}}
  %0 = "mps.reduction_sum"(%a, %a, %a) : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @nothing_to_join(%a: tensor<si32>) {
  // expected-error @+1 {{expected 2 or more operands, but found 1}}
  %0 = "mps.concat"(%a) : (tensor<si32>) -> tensor<*xf32>
  return
}

// -----

func.func @scalar_operand(%a: f32) {
  // expected-error @+1 {{operand #0 must be tensor}}
  %0 = "mps.relu"(%a) : (f32) -> tensor<f32>
  return
}

// -----

func.func @shaped_element_type(%a: tensor<2xf32>) {
  // expected-error @+1 {{'resultElementType' failed to satisfy constraint: an element type}}
  %0 = "mps.cast"(%a) <{resultElementType = tensor<2xf16>}> : (tensor<2xf32>) -> tensor<2xf16>
  return
}

// -----

func.func @mpsx_operands(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{'mpsx.sdpa' op expected 5 operands, but found 1}}
  %0 = "mpsx.sdpa"(%a) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}
