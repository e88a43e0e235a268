// RUN: tc-opt %s --tc-import --split-input-file | FileCheck %s

// The nest is one op, which reads the scalar argument from device memory.
// CHECK-LABEL: func.func @nest
// CHECK-SAME: -> (tensor<4xf32> {tc.in_place = 1 : i64})
// CHECK-NOT: tensor.extract
// CHECK: tc.serial{{.*}} : (tensor<f32>, tensor<4x6xf32>, tensor<4xf32>) -> tensor<4xf32>
// CHECK: scf.for
// CHECK: scf.for
// CHECK: memref.store
// CHECK-NOT: linalg
// CHECK: return
func.func @nest(%a: memref<4x6xf32>, %y: memref<4xf32>, %scale: f32) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 6 {
      %e = affine.load %a[%i, %j] : memref<4x6xf32>
      %sum = affine.load %y[%i] : memref<4xf32>
      %next = math.fma %e, %scale, %sum : f32
      affine.store %next, %y[%i] : memref<4xf32>
    }
  }
  return
}

// -----

// Of a nest that also works on whole tensors, only the inner loop is serial.
// CHECK-LABEL: func.func @inner
// CHECK: scf.for
// CHECK: tc.serial
// CHECK: tc.yield
// CHECK: linalg.generic
// CHECK: scf.yield
func.func @inner(%x: tensor<4xindex>) -> tensor<4xindex> {
  %r = affine.for %n = 0 to 3 iter_args(%t = %x) -> tensor<4xindex> {
    %u = affine.for %i = 0 to 2 iter_args(%s = %t) -> tensor<4xindex> {
      %w = tensor.insert %n into %s[%i] : tensor<4xindex>
      affine.yield %w : tensor<4xindex>
    }
    %sum = arith.addi %u, %t : tensor<4xindex>
    affine.yield %sum : tensor<4xindex>
  }
  return %r : tensor<4xindex>
}

// -----

// The check runs over the rows alone.
// CHECK-LABEL: func.func @split_assert
// CHECK: %[[ALL:.*]] = linalg.generic {{.*}} iterator_types = ["reduction"]} ins(%arg0 : tensor<3xi32>) outs(%{{.*}} : tensor<i1>)
// CHECK: %[[OK:.*]] = tensor.extract %[[ALL]][]
// CHECK: tc.require %[[OK]], "negative"
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "parallel"]
// CHECK-NOT: arith.cmpi
// CHECK: linalg.yield
func.func @split_assert(%rows: tensor<3xi32>, %x: tensor<3x5xi32>) -> tensor<3x5xi32> {
  %zero = arith.constant 0 : i32
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%rows : tensor<3xi32>) outs(%x : tensor<3x5xi32>) {
  ^bb0(%row: i32, %e: i32):
    %ok = arith.cmpi sge, %row, %zero : i32
    cf.assert %ok, "negative"
    %sum = arith.addi %row, %e : i32
    linalg.yield %sum : i32
  } -> tensor<3x5xi32>
  return %r : tensor<3x5xi32>
}

// -----

// CHECK-NOT: @constant
// CHECK: ml_program.global private mutable @zeros : tensor<2xi8>
// CHECK: ml_program.global private mutable @scalar(dense<-0.000000e+00> : tensor<f32>) : tensor<f32>
// CHECK: func.func @__initializer{{.*}}() attributes {tc.initializer}
util.global private mutable @constant = dense<[1, 2]> : tensor<2xui8>
util.global private mutable @zeros = dense<0> : tensor<2xui8>
util.global private mutable @scalar = -0.0 : f32
util.initializer {
  %c = util.global.load @constant : tensor<2xui8>
  util.global.store %c, @zeros : tensor<2xui8>
  util.return
}
util.func @set(%x: f32) {
  util.global.store %x, @scalar : f32
  util.return
}
