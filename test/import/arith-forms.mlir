// RUN: tc-opt %s --tc-import --split-input-file --verify-diagnostics

func.func @rounding(%x: f32) -> f16 {
  // expected-error @+1 {{'arith.truncf' is not supported with a rounding mode other than to_nearest_even}}
  %0 = arith.truncf %x toward_zero : f32 to f16
  return %0 : f16
}

// -----

func.func @carry(%x: index) -> i1 {
  // expected-error @+1 {{'arith.addui_extended' is not supported on index}}
  %sum, %carry = arith.addui_extended %x, %x : index, i1
  return %carry : i1
}

// -----

func.func @wide(%x: tensor<2xf32>, %out: tensor<2xi64>) -> tensor<2xi64> {
  %y = linalg.map ins(%x : tensor<2xf32>) outs(%out : tensor<2xi64>) (%a: f32, %old: i64) {
    // expected-error @+1 {{'arith.fptosi' is not supported on integers of more than 64 bits}}
    %0 = arith.fptosi %a : f32 to i128
    %1 = arith.trunci %0 : i128 to i64
    linalg.yield %1 : i64
  }
  return %y : tensor<2xi64>
}

// -----

func.func @scaled(%x: f16) -> f32 {
  // expected-error @+1 {{'arith.scaling_extf' is not supported}}
  %0 = arith.scaling_extf %x, %x : f16, f16 to f32
  return %0 : f32
}

// -----

// expected-error @+1 {{a function's name cannot hold a NUL}}
func.func @"x\00y"() {
  return
}
