// RUN: tc-opt %s --tc-import --mlir-print-local-scope | FileCheck %s --implicit-check-not=call --implicit-check-not=private

#id = affine_map<(d0) -> (d0)>

func.func private @square(%x: f32) -> f32 {
  %0 = arith.mulf %x, %x : f32
  return %0 : f32
}

func.func private @squares(%t: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %0 = linalg.map ins(%t : tensor<4xf32>) outs(%e : tensor<4xf32>) (%x: f32, %out: f32) {
    %y = func.call @square(%x) : (f32) -> f32
    linalg.yield %y : f32
  }
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @inlines
// CHECK-COUNT-2: arith.mulf
func.func @inlines(%t: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @squares(%t) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = call @squares(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @splats_and_casts
// CHECK: %[[TWO:.*]] = arith.constant 2.000000e+00 : f32
// CHECK: %[[TWOS:.*]] = linalg.fill ins(%[[TWO]]
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[TWOS]] :
func.func @splats_and_casts(%t: tensor<4xf32>) -> tensor<4xf32> {
  %two = arith.constant dense<2.0> : tensor<4xf32>
  %0 = tensor.cast %t : tensor<4xf32> to tensor<4xf32>
  %1 = arith.mulf %0, %two : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @scalars(
// CHECK-SAME: %arg0: tensor<f32>, %arg1: tensor<4xf32>) -> (tensor<f32>, tensor<4xf32>, tensor<4xf32>, tensor<i32>)
// CHECK: %[[ROOT:.*]] = linalg.generic {{.*}} iterator_types = []} ins(%arg0 :
// CHECK: math.sqrt %in
// CHECK: %[[FILLED:.*]] = linalg.generic {{.*}} ins(%[[ROOT]] : tensor<f32>)
// CHECK: %[[SCALED:.*]] = linalg.generic {{.*}} ins(%arg1, %[[ROOT]] :
// CHECK: ^bb0(%[[X:.*]]: f32, %[[SCALE:.*]]: f32, %{{.*}}: f32)
// CHECK: arith.mulf %[[X]], %[[SCALE]]
// CHECK: %[[SEVEN:.*]] = linalg.fill ins(%c7_i32
// CHECK: return %[[ROOT]], %[[FILLED]], %[[SCALED]], %[[SEVEN]]
func.func @scalars(%s: f32, %t: tensor<4xf32>) -> (f32, tensor<4xf32>, tensor<4xf32>, i32) {
  %seven = arith.constant 7 : i32
  %root = math.sqrt %s : f32
  %e = tensor.empty() : tensor<4xf32>
  %0 = linalg.fill ins(%root : f32) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  %1 = linalg.map ins(%t : tensor<4xf32>) outs(%e : tensor<4xf32>) (%x: f32, %out: f32) {
    %y = arith.mulf %x, %root : f32
    linalg.yield %y : f32
  }
  return %root, %0, %1, %seven : f32, tensor<4xf32>, tensor<4xf32>, i32
}

// CHECK-LABEL: @signed_division
// CHECK: ^bb0(%[[X:.*]]: i32, %[[Y:.*]]: i32, %{{.*}}: i32)
// CHECK: %[[BY_ZERO:.*]] = arith.cmpi eq, %[[Y]], %c0
// CHECK: %[[NEXT:.*]] = arith.addi %[[Y]], %c1
// CHECK: %[[BY_MINUS_ONE:.*]] = arith.cmpi eq, %[[NEXT]], %c0
// CHECK: %[[NEGATED:.*]] = arith.subi %c0{{.*}}, %[[X]]
// CHECK: %[[DIVIDEND:.*]] = arith.select %[[BY_MINUS_ONE]], %[[NEGATED]], %[[X]]
// CHECK: %[[UNSAFE:.*]] = arith.ori %[[BY_ZERO]], %[[BY_MINUS_ONE]]
// CHECK: %[[DIVISOR:.*]] = arith.select %[[UNSAFE]], %c1{{.*}}, %[[Y]]
// CHECK: arith.divsi %[[DIVIDEND]], %[[DIVISOR]]
func.func @signed_division(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = linalg.div ins(%a, %b : tensor<4xi32>, tensor<4xi32>) outs(%a : tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @division_by_a_constant
// CHECK-NOT: arith.select
// CHECK: arith.remsi %in, %c3_i32
func.func @division_by_a_constant(%a: tensor<4xi32>) -> tensor<4xi32> {
  %three = arith.constant 3 : i32
  %0 = linalg.map ins(%a : tensor<4xi32>) outs(%a : tensor<4xi32>) (%x: i32, %out: i32) {
    %y = arith.remsi %x, %three : i32
    linalg.yield %y : i32
  }
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @gather
// CHECK: %[[LOW:.*]] = arith.maxsi %in, %c0
// CHECK: %[[INDEX:.*]] = arith.minsi %[[LOW]], %c8
// CHECK: %[[FOUND:.*]] = tensor.extract %arg0[%[[INDEX]]]
// CHECK: %[[ZERO:.*]] = arith.constant 0.000000e+00
// CHECK: arith.addf %[[FOUND]], %[[ZERO]]
func.func @gather(%table: tensor<9xf32>, %none: tensor<0xf32>, %at: tensor<4xindex>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %0 = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%at : tensor<4xindex>) outs(%e : tensor<4xf32>) {
  ^bb0(%i: index, %out: f32):
    %x = tensor.extract %table[%i] : tensor<9xf32>
    %y = tensor.extract %none[%i] : tensor<0xf32>
    %z = arith.addf %x, %y : f32
    linalg.yield %z : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @half_matmul
// CHECK: %[[ZEROS:.*]] = linalg.fill {{.*}} -> tensor<2x4xf32>
// CHECK: %[[SUMS:.*]] = linalg.generic {{.*}} "reduction"]} {{.*}} outs(%[[ZEROS]]
// CHECK-NEXT: ^bb0(%[[A:.*]]: f16, %[[B:.*]]: f16, %[[SUM:.*]]: f32)
// CHECK-NEXT: %[[WIDE_A:.*]] = arith.extf %[[A]]
// CHECK-NEXT: %[[WIDE_B:.*]] = arith.extf %[[B]]
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.mulf %[[WIDE_A]], %[[WIDE_B]]
// CHECK-NEXT: arith.addf %[[SUM]], %[[PRODUCT]]
// CHECK: %[[ROUNDED:.*]] = linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK: arith.truncf
// CHECK: return %[[ROUNDED]]
func.func @half_matmul(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) -> tensor<2x4xf16> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xf16>
  %0 = linalg.matmul ins(%a, %b : tensor<2x3xf16>, tensor<3x4xf16>) outs(%zeros : tensor<2x4xf16>) -> tensor<2x4xf16>
  return %0 : tensor<2x4xf16>
}

// Only the sum is widened.
// CHECK-LABEL: @half_sum_and_max
// CHECK: %[[INIT:.*]] = linalg.generic {{.*}} ins(%arg1 : tensor<bf16>) outs(%{{.*}} : tensor<f32>)
// CHECK: %[[BOTH:.*]]:2 = linalg.generic {{.*}} outs(%arg1, %[[INIT]] :
// CHECK: arith.maximumf {{.*}} : bf16
// CHECK: arith.addf {{.*}} : f32
// CHECK: %[[ROUNDED:.*]] = linalg.generic {{.*}} ins(%[[BOTH]]#1
// CHECK: return %[[BOTH]]#0, %[[ROUNDED]]
func.func @half_sum_and_max(%a: tensor<9xbf16>, %init: tensor<bf16>) -> (tensor<bf16>, tensor<bf16>) {
  %0:2 = linalg.reduce ins(%a, %a : tensor<9xbf16>, tensor<9xbf16>) outs(%init, %init : tensor<bf16>, tensor<bf16>) dimensions = [0]
      (%x: bf16, %y: bf16, %max: bf16, %sum: bf16) {
    %m = arith.maximumf %x, %max : bf16
    %s = arith.addf %y, %sum : bf16
    linalg.yield %m, %s : bf16, bf16
  }
  return %0#0, %0#1 : tensor<bf16>, tensor<bf16>
}
