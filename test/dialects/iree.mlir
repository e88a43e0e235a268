// RUN: tc-opt %s --split-input-file --verify-diagnostics | tc-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @round_trip
func.func @round_trip(%f: tensor<2xf32>, %i: tensor<2xi32>, %s: i32) {
  // CHECK: util.unfoldable_constant dense<3> : tensor<5xui8>
  %0 = util.unfoldable_constant dense<3> : tensor<5xui8>
  // CHECK: util.unfoldable_constant 1.500000e+00 : f32
  %1 = util.unfoldable_constant 1.5 : f32
  // CHECK: check.expect_true(%arg2) : i32
  check.expect_true(%s) : i32
  // CHECK: check.expect_false(%arg2) : i32
  check.expect_false(%s) : i32
  // CHECK: check.expect_all_true(%arg1) : tensor<2xi32>
  check.expect_all_true(%i) : tensor<2xi32>
  // CHECK: check.expect_eq(%arg1, %arg1) : tensor<2xi32>
  check.expect_eq(%i, %i) : tensor<2xi32>
  // CHECK: check.expect_eq_const(%arg1, dense<[7, 9]> : tensor<2xi32>) : tensor<2xi32>
  check.expect_eq_const(%i, dense<[7, 9]> : tensor<2xi32>) : tensor<2xi32>
  // CHECK: check.expect_almost_eq(%arg0, %arg0) : tensor<2xf32>
  check.expect_almost_eq(%f, %f) : tensor<2xf32>
  // CHECK: check.expect_almost_eq(%arg0, %arg0, atol 5.000000e-01, rtol 2.500000e-01) :
  check.expect_almost_eq(%f, %f, atol 0.5, rtol 0.25) : tensor<2xf32>
  // CHECK: check.expect_almost_eq_const(%arg0, dense<1.500000e+00> : tensor<2xf32>, rtol 5.000000e-01) :
  check.expect_almost_eq_const(%f, dense<1.5> : tensor<2xf32>, rtol 0.5) : tensor<2xf32>
  // CHECK: %{{.*}} = "hal.ex.shared_device"() : () -> !hal.device
  %device = hal.ex.shared_device : !hal.device
  // CHECK: check.expect_almost_eq(%arg0, %arg0, atol 5.000000e-01) :
  check.expect_almost_eq<%device>(%f, %f, tolerance 0.5) : tensor<2xf32>
  return
}

// -----

func.func @literal_of_another_shape(%i: tensor<2xi32>) {
  // expected-error @+1 {{expected a literal of 'tensor<2xi32>', got 'tensor<3xi32>'}}
  check.expect_eq_const(%i, dense<1> : tensor<3xi32>) : tensor<2xi32>
  return
}

// -----

func.func @almost_equal_integers(%i: tensor<2xi32>) {
  // expected-error @+1 {{must be floating-point}}
  check.expect_almost_eq(%i, %i) : tensor<2xi32>
  return
}

// -----

func.func @unknown_tolerance(%f: f32) {
  // expected-error @+1 {{expected 'rtol'}}
  check.expect_almost_eq(%f, %f, atol 0.5, ulps 2.0) : f32
  return
}

// -----

// CHECK: func.func private @declared(tuple<!flow.readonly, tensor<2xf32>>)
util.func private @declared(!flow.dispatch.tensor<readonly:tensor<2xf32>>)

// -----

util.func @missing_keyword(%t: tensor<2xf32>, %i: index) {
  // expected-error @+1 {{expected 'for'}}
  %0 = flow.tensor.slice %t[%i to %i] : tensor<2xf32> -> tensor<1xf32>
  util.return
}

// -----

util.func @too_few_types(%i: index) {
  // expected-error @+1 {{expected a type for each operand}}
  %0:2 = util.optimization_barrier %i, %i : index
  util.return
}

// -----

util.func @too_many_types(%i: index) {
  // expected-error @+1 {{expected no more types than operands}}
  %0 = util.optimization_barrier %i : index, index
  util.return
}
