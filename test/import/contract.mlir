// What the earlier passes of import remove must not get past the last.
// RUN: tc-opt %s --tc-check-imported --split-input-file --verify-diagnostics

// expected-error @+1 {{a scalar argument or result is not supported after import}}
func.func @scalar_argument(%a: f32) {
  return
}

// -----

// expected-error @+1 {{tensor<2xsi32> is not supported here: it has a sign}}
func.func @sign(%a: tensor<2xsi32>) {
  return
}

// -----

func.func @splat() {
  // expected-error @+1 {{a splat constant is not supported after import}}
  %0 = arith.constant dense<1> : tensor<4xi32>
  return
}

// -----

func.func @splat_op(%x: tensor<f32>) {
  %0 = tensor.extract %x[] : tensor<f32>
  // expected-error @+1 {{'tensor.splat' is not supported}}
  %1 = tensor.splat %0 : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{a private function is not supported after import}}
func.func private @hidden() {
  return
}
