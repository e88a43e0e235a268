// RUN: tc-opt %s --tc-import | FileCheck %s

// A bound is read by the host. What follows from the loop stays there, with its
// division guarded, and what follows from memory stays on the device.
// CHECK-LABEL: func.func @placed
// CHECK-SAME: %[[N:[^:]*]]: tensor<index>, %[[SCALE:[^:]*]]: tensor<f32>
// CHECK: %[[BOUND:.*]] = tensor.extract %[[N]][]
// CHECK: scf.for %[[I:.*]] = %{{.*}} to %[[BOUND]]
// CHECK:   %[[SAFE:.*]] = arith.select %{{.*}}, %{{.*}}, %[[I]]
// CHECK:   arith.divui %[[BOUND]], %[[SAFE]]
// CHECK:   %[[WEIGHT:.*]] = arith.sitofp
// CHECK:   %[[HOME:.*]] = linalg.generic {{.*}} ins(%[[SCALE]] : tensor<f32>)
// CHECK:     arith.mulf %{{.*}}, %[[WEIGHT]]
// CHECK:   linalg.generic {{.*}} ins(%{{.*}}, %[[HOME]] : tensor<4xf32>, tensor<f32>)
func.func @placed(%n: index, %scale: f32, %x: tensor<4xf32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    %q = arith.divui %n, %i : index
    %w = arith.index_cast %q : index to i32
    %f = arith.sitofp %w : i32 to f32
    %s = arith.mulf %scale, %f : f32
    %y = linalg.map ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) (%e: f32, %out: f32) {
      %sum = arith.addf %e, %s : f32
      linalg.yield %sum : f32
    }
    scf.yield %y : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @condition
// CHECK: %[[LOW:.*]] = arith.maxsi
// CHECK: %[[AT:.*]] = arith.minsi %[[LOW]]
// CHECK: %[[FLAG:.*]] = tensor.extract %{{.*}}[%[[AT]]] : tensor<4xi1>
// CHECK: scf.if %[[FLAG]]
func.func @condition(%flags: tensor<4xi1>, %at: index, %x: tensor<4xf32>) -> tensor<4xf32> {
  %flag = tensor.extract %flags[%at] : tensor<4xi1>
  %r = scf.if %flag -> tensor<4xf32> {
    %y = arith.negf %x : tensor<4xf32>
    scf.yield %y : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
