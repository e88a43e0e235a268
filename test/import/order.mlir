// RUN: tc-opt %s --tc-import | tc-opt | FileCheck %s

// The key moves to the front, and its comparator becomes attributes.
// CHECK-LABEL: func @plain_order
// CHECK: %[[R:.*]]:2 = tc.sort {as_unsigned, axis = 0 : i64, descending} ins(%arg1, %arg0 :
// CHECK-NOT: tc.yield
// CHECK: return %[[R]]#1
func.func @plain_order(%x: tensor<9xf32>, %key: tensor<9xi32>) -> tensor<9xf32> {
  %r:2 = iree_linalg_ext.sort dimension(0) outs(%x, %key : tensor<9xf32>, tensor<9xi32>) {
  ^bb0(%a: f32, %b: f32, %i: i32, %j: i32):
    %c = arith.cmpi ule, %j, %i : i32
    iree_linalg_ext.yield %c : i1
  } -> tensor<9xf32>, tensor<9xi32>
  return %r#0 : tensor<9xf32>
}

// CHECK-LABEL: func @spells_out_nan
// CHECK: tc.sort {axis = 0 : i64, descending, nan_first} ins
func.func @spells_out_nan(%x: tensor<9xf32>) -> tensor<9xf32> {
  %r = tm_tensor.sort dimension(0) outs(%x : tensor<9xf32>) {
  ^bb0(%a: f32, %b: f32):
    %greater = arith.cmpf ogt, %a, %b : f32
    %nan = arith.cmpf uno, %a, %a : f32
    %c = arith.ori %greater, %nan : i1
    tm_tensor.yield %c : i1
  } -> tensor<9xf32>
  return %r : tensor<9xf32>
}

// CHECK-LABEL: func @two_keys
// CHECK: tc.require {{.*}} "sort: expected {} in dimension 0 of tensor<?xi32>, got {}"
// CHECK: tc.sort {axis = 0 : i64} ins
// CHECK: tc.yield
func.func @two_keys(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %r:2 = iree_linalg_ext.sort dimension(0) outs(%x, %y : tensor<?xi32>, tensor<?xi32>) {
  ^bb0(%a: i32, %b: i32, %i: i32, %j: i32):
    %tie = arith.cmpi eq, %a, %b : i32
    %first = arith.cmpi slt, %a, %b : i32
    %second = arith.cmpi slt, %i, %j : i32
    %c = arith.select %tie, %second, %first : i1
    iree_linalg_ext.yield %c : i1
  } -> tensor<?xi32>, tensor<?xi32>
  return %r#1 : tensor<?xi32>
}

// CHECK-LABEL: func @start_of_an_argsort
// CHECK-NOT: linalg
// CHECK: %[[R:.*]]:2 = tc.top_k {{.*}} ins(%arg0 : tensor<99xf32>) {{.*}} -> tensor<4xf32>, tensor<4xi64>
// CHECK-NEXT: return %[[R]]#1
func.func @start_of_an_argsort(%x: tensor<99xf32>) -> tensor<4xi64> {
  %empty = tensor.empty() : tensor<99xi64>
  %positions = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<99xi64>) {
  ^bb0(%unused: i64):
    %i = linalg.index 0 : index
    %j = arith.index_cast %i : index to i64
    linalg.yield %j : i64
  } -> tensor<99xi64>
  %r:2 = tm_tensor.sort dimension(0) outs(%x, %positions : tensor<99xf32>, tensor<99xi64>) {
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %c = arith.cmpf oge, %a, %b : f32
    tm_tensor.yield %c : i1
  } -> tensor<99xf32>, tensor<99xi64>
  %best = tensor.extract_slice %r#1[0] [4] [1] : tensor<99xi64> to tensor<4xi64>
  return %best : tensor<4xi64>
}

// CHECK-LABEL: func @half_sum
// CHECK: tc.scan
// CHECK-NEXT: ^bb0(%{{.*}}: f32, %{{.*}}: f32)
func.func @half_sum(%x: tensor<9xf16>, %total: tensor<f16>) -> tensor<9xf16> {
  %r:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<9xf16>)
      outs(%x, %total : tensor<9xf16>, tensor<f16>) {
  ^bb0(%a: f16, %b: f16):
    %c = arith.addf %a, %b : f16
    iree_linalg_ext.yield %c : f16
  } -> tensor<9xf16>, tensor<f16>
  return %r#0 : tensor<9xf16>
}

// Newer files print it as a list.
// CHECK-LABEL: func @listed_dimensions
// CHECK: tc.scatter {index_axes = array<i64: 1, 0>
func.func @listed_dimensions(%t: tensor<7x3xi32>, %u: tensor<5xi32>, %i: tensor<5x2xi32>) -> tensor<7x3xi32> {
  %r = tm_tensor.scatter <dimension_map = [1, 0]> unique_indices(true)
      ins(%u, %i : tensor<5xi32>, tensor<5x2xi32>) outs(%t : tensor<7x3xi32>) {
  ^bb0(%a: i32, %b: i32):
    tm_tensor.yield %a : i32
  } -> tensor<7x3xi32>
  return %r : tensor<7x3xi32>
}

// Older files have no dimension_map.
// CHECK-LABEL: func @guarded_combiner
// CHECK: tc.scatter {index_axes = array<i64: 0>, index_dims = array<i64: 0>, window_axes = array<i64: -1, 1>}
// CHECK: %[[SAFE:.*]] = arith.select
// CHECK: arith.divui %{{.*}}, %[[SAFE]]
func.func @guarded_combiner(%t: tensor<7x3xi32>, %u: tensor<5x3xi32>, %i: tensor<5x1xi32>) -> tensor<7x3xi32> {
  %r = tm_tensor.scatter unique_indices(false) ins(%u, %i : tensor<5x3xi32>, tensor<5x1xi32>)
      outs(%t : tensor<7x3xi32>) {
  ^bb0(%a: i32, %b: i32):
    %c = arith.divui %b, %a : i32
    tm_tensor.yield %c : i32
  } -> tensor<7x3xi32>
  return %r : tensor<7x3xi32>
}
