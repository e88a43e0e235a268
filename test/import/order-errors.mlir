// RUN: tc-opt %s --split-input-file --verify-diagnostics --tc-import

func.func @axis(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{dimension 1 is out of range}}
  %r:1 = iree_linalg_ext.sort dimension(1) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %c : i1
  } -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @yield(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{the region must take two elements of each tensor and yield i1}}
  %r:1 = iree_linalg_ext.sort dimension(0) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @accumulator(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expected tensor<f32>, got tensor<4xf32>}}
  %r:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<4xf32>) outs(%x, %x : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4xf32>, tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @float_indices(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{indices must be integers}}
  %r:2 = iree_linalg_ext.topk dimension(0) ins(%x : tensor<4xf32>) outs(%x, %x : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %c : i1
  } -> tensor<4xf32>, tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @batch(%x: tensor<4xf32>, %u: tensor<3xf32>, %i: tensor<2x1xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{scatter: expected 3 in dimension 0 of tensor<2x1xi32>, got 2}}
  %r:1 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%u, %i : tensor<3xf32>, tensor<2x1xi32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @repeated_axis(%x: tensor<4xf32>, %u: tensor<3xf32>, %i: tensor<3x2xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{scatter: a dimension is out of range or repeated}}
  %r:1 = iree_linalg_ext.scatter dimension_map = [0, 0] unique_indices(true) ins(%u, %i : tensor<3xf32>, tensor<3x2xi32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @ranks(%x: tensor<4xf32>, %u: tensor<f32>, %i: tensor<3x1xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{scatter: the ranks of updates, indices and outs do not fit}}
  %r:1 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%u, %i : tensor<f32>, tensor<3x1xi32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @no_region(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{scan: its region must take two elements of each tensor}}
  %r:1 = tc.scan {axis = 0} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}

// -----

func.func @other_result(%x: tensor<4xf32>, %y: tensor<5xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{sort: it needs inputs, and a result like each of its outs}}
  %r:1 = tc.sort {axis = 0} ins(%x : tensor<4xf32>) outs(%y : tensor<5xf32>) -> tensor<4xf32>
  return %r#0 : tensor<4xf32>
}
